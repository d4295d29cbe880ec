"""Reaches the function inside a method that pytools has memoized. That runs on a miss only, and the outside each time.

The recorder watches such a function, and the cache takes its place. The watcher stays outermost, whichever came first.
"""

from __future__ import annotations

from collections.abc import Callable
from types import CellType
from typing import Any


def watch(method: Any, make_hook: Callable[[Any], Any]) -> Callable[[], None]:
    """Put a hook around the function. Returns what takes it out again."""
    cell = _cell_of(method)
    cell.cell_contents = make_hook(lambda *args, **kwargs: method.__wrapped__(*args, **kwargs))

    def undo() -> None:
        cell.cell_contents = method.__wrapped__

    return undo


def replace(method: Any, function: Callable[..., Any]) -> None:
    """Have another function called in its place, for good."""
    cell = _cell_of(method)
    is_watched = cell.cell_contents is not method.__wrapped__
    method.__wrapped__ = function
    if not is_watched:
        cell.cell_contents = function


def _cell_of(method: Any) -> CellType:
    cell: CellType = method.__closure__[method.__code__.co_freevars.index("function")]
    return cell
