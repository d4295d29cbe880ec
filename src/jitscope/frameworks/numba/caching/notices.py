"""The warnings of a compile, which a hit shows again."""

from __future__ import annotations

import functools
import sys
import warnings
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core.errors import NumbaWarning

from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.switches import MEASURES

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.traces import Scopes
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks


class Notice(NamedTuple):
    """One warning, as it was given."""

    category: type[Warning]
    text: str
    attributes: dict[str, Any] | None  # of the warning, if it was given as an object and not as text
    file: str
    line: int
    module: str | None  # that remembers which of its warnings have been shown
    is_helpers: bool = False  # whether it came from one of Numba's helpers, which is compiled once in a process

    @property
    def names_a_place(self) -> bool:
        """Whether it points to the program's source, so that it holds only while those lines stay where they are."""
        return not ownership.is_numbas_file(self.file) or "line " in self.text

    def is_repeat_of(self, other: Notice) -> bool:
        """Numba collects warnings, and gives them again with more formatting."""
        return other.category is self.category and other.text in self.text

    def show(self) -> None:
        if self.is_helpers:
            if any(self.is_repeat_of(each) or each.is_repeat_of(self) for each in _from_helpers):
                return
            _from_helpers.append(self)
        message: Any = self.text
        if self.attributes is not None:  # Numba's warnings would format their text once more
            message = self.category.__new__(self.category, self.text)
            vars(message).update(self.attributes)
        namespace = getattr(sys.modules.get(self.module or ""), "__dict__", None)
        if namespace is None:
            warnings.warn_explicit(message, self.category, self.file, self.line)
        else:
            registry = namespace.setdefault("__warningregistry__", {})
            warnings.warn_explicit(message, self.category, self.file, self.line, self.module, registry)


_from_helpers: list[Notice] = []  # that this process has shown


class Notices:
    """The warnings of one build, whatever the program's filters made of them."""

    def __init__(self) -> None:
        self.given: list[Notice] = []
        self._filters: object = None
        self._others: list[Notice] = []  # of its callees and overloads, which show theirs themselves

    def start(self) -> None:
        """Call this under the compiler lock, since another thread's compile changes the filters."""
        self._filters = warnings.filters

    def add(self, notice: Notice) -> None:
        is_being_collected = warnings.filters is not self._filters  # `catch_warnings` has filters of its own
        if not is_being_collected and not any(map(notice.is_repeat_of, self._others)):
            self.given.append(notice)

    def to_store(self, from_helpers: list[Notice]) -> list[Notice]:
        """Those that were given, and those that its helpers would give if no earlier build had compiled them."""
        stored = [each._replace(is_helpers=any(map(each.is_repeat_of, from_helpers))) for each in self.given]
        for notice in from_helpers:
            if not any(each.is_repeat_of(notice) for each in stored):
                stored.append(notice._replace(is_helpers=True))
        return stored

    def add_other(self, notice: Notice) -> None:
        self._others.append(notice)


class NoticeObserver:
    """Watches `warnings.warn` and `warnings.warn_explicit`, only while Numba compiles."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        self._is_watching = False  # Numba's compiler lock guards this
        hooks.wrap("numba.core.compiler:CompilerBase._compile_core", MEASURES, self._compiling)

    def _compiling(self, _: object) -> Finish | None:
        if self._is_watching:
            return None
        originals = {"warn": warnings.warn, "warn_explicit": warnings.warn_explicit}
        ours = {"warn": self._watched_warn(warnings.warn), "warn_explicit": self._watched(warnings.warn_explicit)}
        vars(warnings).update(ours)
        self._is_watching = True

        def finish(*_: object) -> None:
            self._is_watching = False
            for name, original in originals.items():
                if getattr(warnings, name) is ours[name]:
                    setattr(warnings, name, original)

        return finish

    def _watched_warn(self, original: Any) -> Any:
        @functools.wraps(original)
        def warn(message: Any, category: Any = None, stacklevel: int = 1, *args: Any, **kwargs: Any) -> Any:
            frame = sys._getframe(1)
            for _ in range(stacklevel - 1):
                frame = frame.f_back or frame
            self._note(message, category, frame.f_code.co_filename, frame.f_lineno, frame.f_globals.get("__name__"))
            return original(message, category, max(stacklevel, 1) + 1, *args, **kwargs)

        return warn

    def _watched(self, original: Any) -> Any:
        @functools.wraps(original)
        def warn_explicit(message: Any, category: Any, filename: str, lineno: int, *args: Any, **kwargs: Any) -> Any:
            self._note(message, category, filename, lineno, None)
            return original(message, category, filename, lineno, *args, **kwargs)

        return warn_explicit

    def _note(self, message: Any, category: Any, file: str, line: int, module: str | None) -> None:
        if isinstance(message, Warning):
            notice = Notice(type(message), str(message), dict(vars(message)), file, line, module)
        else:
            notice = Notice(category or UserWarning, str(message), None, file, line, module)
        trace = self._scopes.trace
        if trace is not None and trace.is_reused and issubclass(notice.category, NumbaWarning):
            trace.notices.append(notice)
            _from_helpers.append(notice)
        is_spoken_for = False
        for scope in reversed(self._scopes.stack):
            if scope.notices and is_spoken_for:
                scope.notices.add_other(notice)
            elif scope.notices:
                scope.notices.add(notice)
            is_spoken_for = is_spoken_for or scope.trace is None or scope.notices is not None
