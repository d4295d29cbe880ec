"""Watches pytools' persistent dictionaries on the way of a plain OpenCL program, which are asked outside its build.

One may hold generated source, as for PyOpenCL's scans, and one holds the code that passes a kernel its arguments.
An entry is stored only after a miss. Neither holds anything compiled, so where jitscope's cache has a say, that alone
decides whether the build is a hit. They do not travel with its entries.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from jitscope.model.causes import dictionary_missed
from jitscope.recorder.lookalikes import kernel_names

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Builds
    from jitscope.recorder.hooks import Hooks

_INVOKERS = "pyopencl-invoker-cache"
_MAX_DEPTH = 3
_MAX_ITEMS = 32


class Dictionaries:
    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._stored_in: dict[int, str] = {}  # the dictionary's name, by the hash of source that is not built yet
        self._latest: dict[str, Build] = {}  # by the name of a kernel
        for kind in ("WriteOncePersistentDict", "PersistentDict"):
            hooks.wrap(f"pytools.persistent_dict:{kind}.store", "misses in pytools' caches", self._store)

    def built(self, build: Build, source: str) -> None:
        identifier = self._stored_in.pop(hash(source), None)
        if identifier and not build.ours:
            build.note_miss(dictionary_missed(identifier))
        self._latest.update(dict.fromkeys(kernel_names(source), build))

    def _store(self, cache: Any, key: Any, value: Any, *_: object, **__: object) -> None:
        if self._builds.current:
            return
        if not cache.identifier.startswith(_INVOKERS):
            for text in _texts_in(value, _MAX_DEPTH):
                if "kernel" in text:
                    self._stored_in[hash(text)] = cache.identifier
        elif (build := self._latest.get(key[0])) and not build.ours:
            build.note_miss(dictionary_missed(cache.identifier))
            self._builds.amend(build)


def _texts_in(value: Any, depth: int) -> Iterator[str]:
    """The strings in a value, and in its items and attributes."""
    if isinstance(value, str):
        yield value
    elif depth > 0:
        for part in _parts_of(value)[:_MAX_ITEMS]:
            yield from _texts_in(part, depth - 1)


def _parts_of(value: Any) -> list[Any] | tuple[Any, ...]:
    if isinstance(value, (tuple, list)):
        return value
    if isinstance(value, dict):
        return list(dict.values(value))
    return list(vars(value).values()) if type(value).__dictoffset__ else []
