"""Keeps the warnings of a parse, so that a hit can give them again.

`warnings.catch_warnings` would not do: it is not safe among threads, and it makes Python forget what it has shown.
"""

from __future__ import annotations

import sys
import warnings
from _thread import _local
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from jitscope.recorder.hooks import Hooks

# The modules whose `warnings.warn` the front end and the gtir passes reach.
_MODULES = ("gt4py.cartesian.utils.base", "gt4py.cartesian.gtc.passes.gtir_definitive_assignment_analysis")


class Notice(NamedTuple):
    """A warning, and the line that it is attributed to."""

    message: str
    category: type[Warning]
    module: str
    line: int


class _Thread(_local):
    kept: list[Notice] | None = None


_thread = _Thread()


class _Warnings:
    """Stands in for the module `warnings`."""

    def __getattr__(self, name: str) -> Any:
        return getattr(warnings, name)

    def warn(self, message: str, category: type[Warning] = UserWarning, stacklevel: int = 1) -> None:
        if _thread.kept is not None:
            frame = sys._getframe(stacklevel)
            _thread.kept.append(Notice(message, category, frame.f_globals["__name__"], frame.f_lineno))
        warnings.warn(message, category, stacklevel=stacklevel + 1)


def install(hooks: Hooks) -> None:
    def place(module: Any, name: str) -> None:
        hooks.set(module, name, _Warnings())

    for module in _MODULES:
        hooks.at(f"{module}:warnings", "the cache", place, optional=True)


@contextmanager
def kept() -> Iterator[list[Notice]]:
    """Collect this thread's warnings. They are given as usual, too."""
    outer = _thread.kept
    notices: list[Notice] = []
    _thread.kept = notices
    try:
        yield notices
    finally:
        _thread.kept = outer


def repeat(notices: Iterable[Notice]) -> None:
    """Give the warnings again, subject to the program's filters."""
    for message, category, module, line in notices:
        namespace = vars(sys.modules[module]) if module in sys.modules else {}
        registry = namespace.setdefault("__warningregistry__", {})
        warnings.warn_explicit(message, category, namespace.get("__file__", module), line, module, registry)
