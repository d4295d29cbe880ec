"""Finds out after the run whether a disk cache missed on a kernel that it holds, by reading its older entries."""

from __future__ import annotations

import dataclasses
import pickle
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple

from jitscope.frameworks.loopy import causes, ordering
from jitscope.frameworks.loopy.passes import name_of
from jitscope.model import vocabulary
from jitscope.model.causes import Cause, dictionary_missed, dictionary_name
from jitscope.recorder.values import describe_value

_MAX_CANDIDATES = 4
_MAX_ITEMS = 32  # of a tuple or a dictionary in a key
_SIZE_TOLERANCE = 0.1  # the entries of one kernel pickle to nearly one size

_ENTRY = "SELECT rowid, length(key_value) FROM dict WHERE keyhash = ?"
_CONTENT = "SELECT key_value FROM dict WHERE rowid = ?"
_OLDER = """SELECT rowid FROM dict
    WHERE rowid < :before AND abs(length(key_value) - :size) < :tolerance AND instr(key_value, :name)
    ORDER BY abs(length(key_value) - :size), rowid DESC LIMIT :most"""


class _Row(NamedTuple):
    number: int
    size: int


def kernel_in(value: Any) -> Any:
    """The first kernel in a key or a value of a cache, or None."""
    return next((leaf for leaf in _leaves(value) if name_of(leaf)), None)


def _leaves(value: Any, depth: int = 3) -> Iterator[Any]:
    """The items of nested tuples, lists and dictionaries."""
    if depth == 0 or type(value) not in (tuple, list, dict) or len(value) > _MAX_ITEMS:
        yield value
        return
    for item in value.items() if type(value) is dict else value:
        yield from _leaves(item, depth - 1)


class History:
    """What the caches held before the given misses, each a cache and a key."""

    def __init__(self, misses: Iterable[tuple[Any, Any]], deadline: float) -> None:
        self._deadline = deadline
        self._stored: dict[tuple[int, int], _Row] = {}  # what this process went on to store, by the ids of the two
        self._first_rows: dict[str, int] = {}  # the first of those in each file
        for cache, key in misses:
            for found in _query(cache, _ENTRY, (cache.key_builder(key),)):
                row = self._stored[id(cache), id(key)] = _Row(*found)
                self._first_rows[cache.filename] = min(row.number, self._first_rows.get(cache.filename, row.number))

    def explain(self, cache: Any, key: Any) -> tuple[Cause, str | None] | None:
        """The cause and the `cache_reason` of a miss on a kernel that the cache held under another key."""
        row, kernel = self._stored.get((id(cache), id(key))), kernel_in(key)
        if row is None or kernel is None:
            return None
        nearest: tuple[Cause, None] | None = None
        for old_key, old_value in self._older_entries(cache, row, kernel):
            if old_key == key:
                field = _unstable_field(cache.key_builder, old_key, key) or "the kernel"
                return Cause(causes.UNSTABLE_FIELD, field), vocabulary.UNSTABLE_KEY
            changes = _changes(old_key, key)
            if len(changes) != 1:
                continue
            ((old, new),) = changes
            if name_of(new):
                if what := ordering.reordered(old, new):
                    return Cause(causes.REORDERED, what), vocabulary.UNSTABLE_KEY
                if ordering.retransformed(old, new):  # by an edit, or by a transformation that picks from a set
                    nearest = causes.RETRANSFORMED, None
            elif not cache.identifier.startswith("loopy") and _same_kernel(old_value, _entry(cache, row.number)[1]):
                name = dictionary_name(cache.identifier)
                return Cause(causes.OTHER_KEY, name, describe_value(old), describe_value(new)), vocabulary.VARYING_KEY
        return nearest

    def explain_lone_miss(self, cache: Any, key: Any) -> Cause:
        """The cause for a build that only this cache did not serve."""
        if (id(cache), id(key)) in self._stored:
            return dictionary_missed(cache.identifier)
        return Cause(causes.NOT_STORED, details=[dictionary_missed(cache.identifier)])

    def _older_entries(self, cache: Any, row: _Row, kernel: Any) -> Iterator[tuple[Any, Any]]:
        """The keys and values that are nearest in size to a row, among those that mention the kernel's name."""
        if monotonic() > self._deadline:
            return
        wanted = {
            "before": self._first_rows[cache.filename],
            "size": row.size,
            "tolerance": row.size * _SIZE_TOLERANCE,
            "name": str(name_of(kernel)).partition(",")[0].encode(),
            "most": _MAX_CANDIDATES,
        }
        for (number,) in _query(cache, _OLDER, wanted):
            if monotonic() > self._deadline:
                return
            yield _entry(cache, number)


def _query(cache: Any, query: str, values: Any) -> list[Any]:
    try:
        with closing(sqlite3.connect(f"{Path(cache.filename).absolute().as_uri()}?mode=ro", uri=True)) as database:
            return database.execute(query, values).fetchall()
    except sqlite3.Error:  # the program has removed its cache, or another process has it locked
        return []


def _entry(cache: Any, row: int) -> tuple[Any, Any]:
    """A row's key and value, which are None if it cannot be read."""
    try:
        ((content,),) = _query(cache, _CONTENT, (row,))
        key, value = pickle.loads(content)
    except Exception:  # stored by a program with classes of its own
        return None, None
    return key, value


def _changes(old_key: Any, key: Any) -> list[tuple[Any, Any]]:
    """The parts in which two keys of the same form differ."""
    old, new = list(_leaves(old_key)), list(_leaves(key))
    if list(map(type, old)) != list(map(type, new)):
        return []
    try:
        return [(before, after) for before, after in zip(old, new, strict=True) if before != after]
    except ValueError:  # an array
        return []


def _same_kernel(old_value: Any, value: Any) -> bool:
    kernel = kernel_in(value)
    return kernel is not None and bool(kernel == kernel_in(old_value))


def _unstable_field(digest: Any, old: Any, new: Any) -> str | None:
    """The innermost named field in which two equal keys have different digests."""
    pairs: list[tuple[str | None, Any, Any]] = []
    if isinstance(new, tuple):
        pairs = [(None, *pair) for pair in zip(old, new, strict=True)]
    elif isinstance(new, Mapping):
        pairs = [(None, old[name], new[name]) for name in new]
    elif dataclasses.is_dataclass(new):
        names = getattr(new, "hash_fields", None) or [field.name for field in dataclasses.fields(new)]
        pairs = [(name, getattr(old, name), getattr(new, name)) for name in names]
    for name, before, after in pairs:
        try:
            if digest(before) != digest(after):
                return _unstable_field(digest, before, after) or name
        except TypeError:  # a field that is not hashed
            continue
    return None
