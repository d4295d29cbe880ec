"""Keeps the libraries' own disk caches out of a build that we are going to store.

Their keys leave out the code of functions, and of the libraries themselves, so what they supply may be stale.
"""

from __future__ import annotations

from _thread import _local
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from jitscope.buildcache.interception import intercept

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

_DICTIONARY = "pytools.persistent_dict:WriteOncePersistentDict"
_OWNERS = ("loopy-", "meshmode-")  # how the names of those caches begin


class _Thread(_local):
    is_bypassing = False


_thread = _Thread()


def install(hooks: Hooks) -> None:
    intercept(hooks, f"{_DICTIONARY}.__getitem__", _fetch)
    intercept(hooks, f"{_DICTIONARY}.store_if_not_present", _store)


@contextmanager
def own_caches() -> Iterator[None]:
    """Within, those caches have nothing and take nothing, on this thread."""
    outer, _thread.is_bypassing = _thread.is_bypassing, True
    try:
        yield
    finally:
        _thread.is_bypassing = outer


def _is_bypassed(dictionary: Any) -> bool:
    return _thread.is_bypassing and dictionary.identifier.startswith(_OWNERS)


def _fetch(original: Any, dictionary: Any, /, key: Any) -> Any:
    if _is_bypassed(dictionary):
        raise KeyError("jitscope's cache stands in for this one")
    return original(dictionary, key)


def _store(original: Any, dictionary: Any, /, key: Any, value: Any) -> None:
    if not _is_bypassed(dictionary):
        original(dictionary, key, value)
