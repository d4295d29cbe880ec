"""Places hooks in a framework, reports those that have nowhere to go, and takes them all out again."""

from __future__ import annotations

import sys

from jitscope.recorder.timer import timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any

    from jitscope.recorder.session import Session

    Callback = Callable[..., Any] | None

_ABSENT = object()


class Hooks:
    """A hook point is written "module:attribute.attribute", and is hooked when its module is imported.

    `measures` completes the sentence "... will be missing" in the warning for a point that does not exist.
    """

    def __init__(self, session: Session, owner: str) -> None:
        self.points: dict[str, bool | None] = {}  # whether each is in place; None until its module is imported
        self._session = session
        self._owner = owner
        self._undo: list[Callable[[], None]] = []

    def at(self, point: str, measures: str, place: Callable[[Any, str], None]) -> None:
        """Call `place(parent, attribute name)` once the point exists."""
        module_name, _, path = point.partition(":")
        *parents, name = path.split(".")
        self.points[point] = None

        def apply(module: ModuleType) -> None:
            try:
                parent: Any = module
                for step in parents:
                    parent = getattr(parent, step)
                getattr(parent, name)
                place(parent, name)
                self.points[point] = True
            except Exception as error:
                self.points[point] = False
                self._session.warn(
                    "hook-missing",
                    f"This version of {self._owner} has no usable {point.replace(':', '.')} ({error}), "
                    f"so {measures} will be missing. `jitscope doctor` lists the tested versions.",
                    lasting=True,
                )

        self._session.imports.when_imported(module_name, apply)

    def wrap(self, point: str, measures: str, before: Callback = None, after: Callback = None) -> None:
        """Watch the calls of a function or method. `Hook` describes the two callbacks."""
        self.at(point, measures, lambda parent, name: self.replace(parent, name, before, after))

    def replace(self, parent: Any, name: str, before: Callback = None, after: Callback = None) -> None:
        """Hook one attribute of a class, or a module's function under all the names its package has for it."""
        original = getattr(parent, name)
        hook = self.hook(original, before, after)
        if isinstance(parent, type):
            self._set(parent, name, hook)
        else:
            self.rebind(parent.__name__.partition(".")[0], [hook])

    def rebind(self, package: str, hooks: list[Any]) -> None:
        """Put each hook wherever the package's modules have bound the function that it wraps."""
        _rebind(package, {id(hook.__wrapped__): hook for hook in hooks})
        self._undo.append(lambda: _rebind(package, {id(hook): hook.__wrapped__ for hook in hooks}))

    def hook(self, original: Any, before: Callback = None, after: Callback = None) -> Any:
        hook = timer.Hook(original, self._session.failed, before, after)
        hook.__doc__ = original.__doc__
        hook.__module__ = getattr(original, "__module__", "")
        self._undo.append(hook.disarm)  # for the references to it that the program has taken meanwhile
        return hook

    def on_removal(self, undo: Callable[[], None]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        while self._undo:
            self._undo.pop()()

    def _set(self, cls: type, name: str, hook: Any) -> None:
        previous = vars(cls).get(name, _ABSENT)
        setattr(cls, name, hook)

        def undo() -> None:
            if vars(cls).get(name) is not hook:  # someone has wrapped ours in turn
                return
            if previous is _ABSENT:
                delattr(cls, name)
            else:
                setattr(cls, name, previous)

        self._undo.append(undo)


def _rebind(package: str, replacements: dict[int, Any]) -> None:
    for module_name, module in list(sys.modules.items()):
        if module is not None and (module_name == package or module_name.startswith(package + ".")):
            namespace = vars(module)
            for name, value in list(namespace.items()):
                if id(value) in replacements:
                    namespace[name] = replacements[id(value)]
