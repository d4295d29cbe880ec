"""Puts the cache in the place of a framework's function. Unlike a hook, it can then skip that function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks


def intercept(hooks: Hooks, point: str, handler: Callable[..., Any], optional: bool = False) -> None:
    """Have `handler(original, ...)` called instead of a method, or of a function that is reached through its module."""

    def place(parent: Any, name: str) -> None:
        original = getattr(parent, name)

        @functools.wraps(original)
        def intercepted(*args: Any, **kwargs: Any) -> Any:
            return handler(original, *args, **kwargs)

        hooks.set(parent, name, intercepted)

    hooks.at(point, "the cache", place, optional)
