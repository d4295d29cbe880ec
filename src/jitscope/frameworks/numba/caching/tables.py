"""The registrations in Numba's plain tables: data models, boxing, `typeof`, rewrites and the like.

Look-ups in these are too many to observe. A row for a foreign class counts for the builds that meet that class. Any
other foreign row is *general*, and counts for every build.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

from numba.core import pythonapi
from numba.core.datamodel import default_manager
from numba.core.rewrites.registry import rewrite_registry
from numba.core.typing.asnumbatype import as_numba_type
from numba.core.typing.typeof import typeof_impl

from jitscope.buildcache.snapshots import Snapshot
from jitscope.frameworks.numba.caching import ownership

# The modules whose lists and dictionaries are open to extensions, and the ends of those tables' names.
_OPEN_MODULES = ["core.analysis", "core.ir_utils", "core.typeinfer", "core.postproc", "np.ufunc_db"]
_OPEN_MODULES += ["parfors.parfor", "parfors.array_analysis"]
_OPEN_TABLES = ("_extensions", "_extension", "_handlers", "_functions_map", "_db", "_usedefs")


def _tables_by_class() -> list[Mapping[Any, Any]]:
    boxing = [each.functions for each in (pythonapi._boxers, pythonapi._unboxers, pythonapi._reflectors)]
    return [default_manager._handlers, typeof_impl.registry, as_numba_type.lookup, *boxing]


def rows_for(cls: type) -> list[tuple[int, Any]]:
    """What is registered for a foreign class and its foreign bases, each with its table's number."""
    rows = []
    for base in cls.__mro__:
        if not ownership.is_own_class(base):
            rows += [(number, table[base]) for number, table in enumerate(_tables_by_class()) if base in table]
    by_abstract_base = typeof_impl.dispatch(cls)
    if ownership.holds_foreign_code(by_abstract_base):
        rows.append((-1, by_abstract_base))
    return rows


class GeneralRows:
    """Finds the general rows. Rows can be overwritten, so all tables are read again once any has changed."""

    def __init__(self) -> None:
        # By the identities of a row's key and value. The row is kept, so that neither is used again.
        self._verdicts: dict[tuple[int, int], tuple[Any, bool]] = {}
        self._snapshot: Snapshot | None = None
        self._found: list[tuple[Any, Any]] = []

    def find(self, have_modules_changed: bool) -> list[tuple[Any, Any]]:
        """The modules are Numba's, which hold the tables."""
        if have_modules_changed or self._snapshot is None or not self._snapshot.is_current():
            self._snapshot = Snapshot()
            self._found = self._search(self._snapshot)
        return self._found

    def _search(self, snapshot: Snapshot) -> list[tuple[Any, Any]]:
        general = [row for row in _open_rows(snapshot) if self._is_foreign(row)]
        for table in _tables_by_class():
            snapshot.add(table.values())
            foreign = filter(self._is_foreign, list(table.items()))
            general += [(key, value) for key, value in foreign if not _is_met_as_a_class(key)]
        return general

    def _is_foreign(self, row: tuple[Any, Any]) -> bool:
        key, value = row
        identities = id(key), id(value)
        if identities not in self._verdicts:
            self._verdicts[identities] = row, ownership.holds_foreign_code(value)
        return self._verdicts[identities][1]


def _is_met_as_a_class(key: Any) -> bool:
    return isinstance(key, type) and not ownership.is_own_class(key)


def _open_rows(snapshot: Snapshot) -> Iterator[tuple[Any, Any]]:
    yield from _rows_in(as_numba_type.functions, "as_numba_type", snapshot)
    yield from _rows_in(rewrite_registry.rewrites, "rewrites", snapshot)
    for module in _OPEN_MODULES:
        for name, table in getattr(sys.modules.get(f"numba.{module}"), "__dict__", {}).items():
            if name.endswith(_OPEN_TABLES):
                yield from _rows_in(table, name, snapshot)


def _rows_in(table: Any, key: Any, snapshot: Snapshot) -> Iterator[tuple[Any, Any]]:
    """The values in nested lists and dictionaries, each with its innermost key."""
    if isinstance(table, dict):
        snapshot.add(table.values())
        for inner_key, value in table.items():
            yield from _rows_in(value, inner_key, snapshot)
    elif isinstance(table, list):
        snapshot.add(table)
        for value in table:
            yield from _rows_in(value, key, snapshot)
    else:
        yield key, table
