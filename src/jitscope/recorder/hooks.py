"""Places hooks in a framework, reports those that have nowhere to go, and takes them all out again."""

from __future__ import annotations

import sys

from jitscope.recorder.timer import timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from types import ModuleType
    from typing import Any, Protocol

    from jitscope.recorder.imports import ImportWatcher

    class Host(Protocol):
        """The recorder's session, or the build cache."""

        imports: ImportWatcher

        def warn(self, identifier: str, message: str, lasting: bool = False) -> None: ...
        def failed(self, error: BaseException) -> None: ...

    Callback = Callable[..., Any] | None

_ABSENT = object()


class Hooks:
    """The hooks that one owner, such as a framework's adapter, has placed.

    A hook point is written "module:attribute.attribute", and is hooked when its module is imported.

    `measures` completes the sentence "... will be missing" in the warning for a point that does not exist.
    """

    def __init__(self, session: Host, owner: str) -> None:
        self.points: dict[str, bool | None] = {}  # whether each is in place; None until its module is imported
        self._session = session
        self._owner = owner
        self._undo: list[Callable[[], None]] = []

    def at(self, point: str, measures: str, place: Callable[[Any, str], None], optional: bool = False) -> None:
        """Call `place(parent, attribute name)` once the point exists. Only some versions have an `optional` one."""
        module_name, _, path = point.partition(":")
        *parents, name = path.split(".")
        self.points[point] = None

        def apply(module: ModuleType) -> None:
            try:
                parent: Any = module
                for step in parents:
                    parent = getattr(parent, step)
                if optional and not hasattr(parent, name):
                    return
                getattr(parent, name)  # raises if it is missing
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

    def wrap(
        self, point: str, measures: str, before: Callback = None, after: Callback = None, optional: bool = False
    ) -> None:
        """Watch the calls of a function or method. `Hook` describes the two callbacks."""
        self.at(point, measures, lambda parent, name: self.replace(parent, name, before, after), optional)

    def wrap_here(
        self, point: str, measures: str, before: Callback = None, after: Callback = None, optional: bool = False
    ) -> None:
        """As `wrap`, for a function that is only ever reached through its own module. It is quicker to place."""

        def place(parent: Any, name: str) -> None:
            original = vars(parent)[name]
            if isinstance(original, (staticmethod, classmethod)):
                self.set(parent, name, type(original)(self.hook(original.__func__, before, after)))
            else:
                self.set(parent, name, self.hook(original, before, after))

        self.at(point, measures, place, optional)

    def wrap_property(self, point: str, measures: str, before: Callback = None, after: Callback = None) -> None:
        """As `wrap`, for the reads of a property."""

        def place(cls: Any, name: str) -> None:
            original = vars(cls)[name]
            self.set(cls, name, original.getter(self.hook(original.fget, before, after)))

        self.at(point, measures, place)

    def wrap_overrides(self, point: str, measures: str, methods: Mapping[str, Callback]) -> None:
        """Give `before` callbacks to methods of a class and of all its subclasses, present and future."""

        def hook_class(cls: type) -> None:
            for name, before in methods.items():
                method = vars(cls).get(name)
                if callable(method) and not isinstance(method, (staticmethod, timer.Hook)):
                    self.replace(cls, name, before)

        def place(module: Any, name: str) -> None:
            base = getattr(module, name)
            original = vars(base).get("__init_subclass__")

            def init_subclass(cls: Any, /, **options: Any) -> None:
                if original:
                    original.__get__(None, cls)(**options)
                else:
                    super(base, cls).__init_subclass__(**options)
                hook_class(cls)

            for cls in _with_subclasses(base):
                hook_class(cls)
            self.set(base, "__init_subclass__", classmethod(init_subclass))

        self.at(point, measures, place)

    def replace(self, parent: Any, name: str, before: Callback = None, after: Callback = None) -> None:
        """Hook one attribute of a class, or a module's function under all the names its package has for it."""
        original = getattr(parent, name)
        hook = self.hook(original, before, after)
        if isinstance(parent, type):
            self.set(parent, name, hook)
        else:
            package = parent.__name__.partition(".")[0]
            self.rebind(package, [hook])

    def rebind(self, package: str, hooks: list[Any]) -> None:
        """Put each hook wherever the package's modules have bound the function that it wraps."""
        _rebind(package, {id(hook.__wrapped__): hook for hook in hooks})
        self._undo.append(lambda: _rebind(package, {id(hook): hook.__wrapped__ for hook in hooks}))

    def hook(self, original: Any, before: Callback = None, after: Callback = None) -> Any:
        """Make a hook without placing it. It is switched off when the hooks are removed."""
        hook = timer.Hook(original, self._session.failed, before, after)
        hook.__doc__ = original.__doc__
        hook.__module__ = getattr(original, "__module__", "")
        self._undo.append(hook.disarm)  # for the references to it that the program has taken meanwhile
        return hook

    def on_removal(self, undo: Callable[[], None]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        """Undo everything, latest first."""
        while self._undo:
            self._undo.pop()()

    def set(self, cls: Any, name: str, hook: Any) -> None:
        """Give a class or a module an attribute until the hooks are removed."""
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


def _with_subclasses(base: type) -> list[type]:
    classes = [base]
    for cls in classes:  # which grows meanwhile
        classes += type.__subclasses__(cls)
    return classes


def _rebind(package: str, replacements: dict[int, Any]) -> None:
    """In every loaded module of a package, swap the values whose `id` is in `replacements`."""
    prefix = package + "."
    for module_name, module in list(sys.modules.items()):
        is_in_package = module_name == package or module_name.startswith(prefix)
        if not is_in_package or module is None:
            continue
        namespace = vars(module)
        for name, value in list(namespace.items()):
            if id(value) in replacements:
                namespace[name] = replacements[id(value)]
