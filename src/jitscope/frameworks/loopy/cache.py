"""Watches Loopy's disk caches, and finds out after the run whether a miss was on an unchanged kernel."""

from __future__ import annotations

import dataclasses
import pickle
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.loopy import causes
from jitscope.model import vocabulary
from jitscope.model.causes import Cause

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds, Finish
    from jitscope.recorder.hooks import Hooks

# Explaining a miss unpickles stored kernels, so it gets a budget.
_MAX_MISSES = 200
_MAX_CANDIDATES = 20
_BUDGET_S = 2.0


class CacheWatcher:
    """Gives each build its `cache`. A build asks several caches, and has missed if any of them did."""

    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._misses: list[tuple[Build, Any, Any]] = []
        cache = "pytools.persistent_dict:WriteOncePersistentDict"
        hooks.wrap(f"{cache}.fetch", "Loopy's cache hits and misses", self._fetch)
        hooks.wrap(f"{cache}.store", "the time for cache writes", builds.stepper("load", "writing the cache"))

    def _fetch(self, cache: Any, key: Any) -> Finish | None:
        build, finish = self._builds.current, self._builds.step("load", "reading the cache")
        if build is None or finish is None or not cache.identifier.startswith("loopy"):
            return finish

        def fetched(result: object, error: BaseException | None) -> None:
            finish(result, error)
            if build.cache == "miss":
                return
            build.cache = "miss" if error else "hit"
            if error and len(self._misses) < _MAX_MISSES:
                self._misses.append((build, cache, key))

        return fetched

    def explain_misses(self) -> None:
        misses, self._misses = self._misses, []
        deadline = monotonic() + _BUDGET_S
        for build, cache, key in misses:
            if monotonic() > deadline:
                return
            equal_key = next((old for old in _stored_keys(cache, key, build.name) if old == key), None)
            if equal_key is not None:
                build.cache_reason = vocabulary.UNSTABLE_KEY
                field = _unstable_field(cache.key_builder, equal_key, key) or "the kernel"
                build.explain(Cause(causes.UNSTABLE_FIELD, field))
                self._builds.amend(build)


def _stored_keys(cache: Any, key: Any, name: str) -> Iterator[Any]:
    """The newest keys that mention a kernel of this name, other than `key` itself."""
    query = "SELECT key_value FROM dict WHERE keyhash != ? AND instr(key_value, ?) ORDER BY rowid DESC LIMIT ?"
    with closing(sqlite3.connect(f"{Path(cache.filename).absolute().as_uri()}?mode=ro", uri=True)) as database:
        rows = database.execute(query, (cache.key_builder(key), name.encode(), _MAX_CANDIDATES)).fetchall()
    for (row,) in rows:
        try:
            yield pickle.loads(row)[0]
        except Exception:  # stored by a program with classes of its own
            continue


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
