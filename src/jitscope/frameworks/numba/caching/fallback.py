"""Numba's own cache, which serves a function with `cache=True` wherever ours refuses it, and nowhere else."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core.caching import NullCache
from numba.np.ufunc.wrappers import GufWrapperCache

from jitscope.buildcache.entries import Artifact, DamagedEntryError
from jitscope.buildcache.manifest import digest
from jitscope.frameworks.numba.caching.switches import MEASURES

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.buildcache.request import Key
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.numba.caching.subjects import Subject
    from jitscope.recorder.hooks import Hooks

NAME = "Numba's own cache"

_OWNERS = (
    "numba.core.dispatcher:Dispatcher",
    "numba.np.ufunc.ufuncbuilder:UFuncDispatcher",
    "numba.core.ccallback:CFunc",
)


def is_enabled(cache: Any) -> bool:
    return not isinstance(cache, NullCache) and getattr(cache, "_enabled", True)


def can_store(result: Any) -> bool:
    """Numba's own test, without the warning that it gives."""
    return all(each.can_cache for each in result.lifted) and not result.library.has_dynamic_globals


def save(cache: Any, subject: Subject, signature: Any, result: Any) -> None:
    """We may replace a kernel that Numba would have kept. The stored loops around that would look for the old one."""
    if subject.kind == "ufunc" and can_store(result):
        GufWrapperCache(subject.function).flush()
    cache.save_overload(signature, result)


class Note(NamedTuple):
    """That a build was refused, and what Numba's cache got in its place."""

    reason: str
    symbol: str  # of that build. Numba keeps one for each signature, so another variant may have replaced it.


class Refusals:
    """Notes of the refusals that took a compile to find out. With one, a later run goes straight to Numba's cache."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def note_for(self, key: Key) -> Note | None:
        try:
            stored = self._runtime.store.read(self._path_of(key))
        except DamagedEntryError:
            return None
        if stored is None:
            return None
        self._runtime.store.mark_used(self._path_of(key))
        return Note(**stored.details)

    def remember(self, key: Key, note: Note) -> None:
        self._runtime.publish(_key_of_note(key), {}, Artifact(b"", note._asdict()))

    def forget(self, key: Key) -> None:
        self._runtime.store.discard(self._path_of(key))

    def _path_of(self, key: Key) -> Path:
        return self._runtime.store.path_for(_key_of_note(key).slot, key.manifest, {})


def _key_of_note(key: Key) -> Key:
    return key._replace(name=f"the refusal of {key.name}", slot=digest("refusal", key.slot))


def allow_missing_folders(runtime: Runtime, hooks: Hooks) -> None:
    """Let `cache=True` pass where Numba finds no folder for it, since our cache needs none."""

    def place(owner: type, name: str) -> None:
        hooks.set(owner, name, _tolerant(runtime, getattr(owner, name)))

    for owner in _OWNERS:
        hooks.at(f"{owner}.enable_caching", MEASURES, place)


def _tolerant(runtime: Runtime, enable_caching: Callable[[Any], None]) -> Callable[[Any], None]:
    @functools.wraps(enable_caching)
    def enable_if_possible(owner: Any) -> None:
        try:
            enable_caching(owner)
        except RuntimeError as error:
            if runtime.refusal or "no locator available" not in str(error):
                raise

    return enable_if_possible
