"""Makes up for the helpers that a hit did not compile.

Numba compiles an overload or a `register_jitable` function once, and later callers get that version even if its
globals have changed since. After a hit there is no such version. So when a build finds that one of those values has
changed, the old ones are put back while the skipped compile is done after all, for the helpers that it leaves behind.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import compiler
from numba.core.targetconfig import ConfigStack

from jitscope.buildcache import snapshots
from jitscope.buildcache.store import remove
from jitscope.frameworks.numba.caching import inputs

if TYPE_CHECKING:
    from pathlib import Path

    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.numba.caching.history import History
    from jitscope.frameworks.numba.caching.inputs import Subject
    from jitscope.frameworks.numba.caching.objects import NumbaWalker


class _SkippedCompile(NamedTuple):
    """A hit, with all that it takes to do its compile later."""

    subject: Subject
    flags: Any  # of its caller
    helpers: set[int]  # the identities of the functions, classes and modules whose change makes it due
    snapshots: list[list[snapshots.Snapshot]]
    entry: Path


class Skipped:
    """The hits of this process that would have compiled helpers of the program's."""

    def __init__(self, runtime: Runtime, history: History) -> None:
        self._runtime = runtime
        self._history = history
        self._compiles: list[_SkippedCompile] = []
        # Taken once for each function or class, since no build hits after its values have changed.
        self._snapshots: dict[int, tuple[Any, list[snapshots.Snapshot]]] = {}

    def add(self, subject: Subject, walker: NumbaWalker, entry: Path) -> None:
        """Keep the values that a hit's helpers would have been compiled with."""
        helpers = walker.helpers()
        if not any(type(each) is FunctionType for each in helpers):
            return
        kept = [self._snapshots_of(each, walker) for each in walker.subjects.values()]
        kept.append([snapshots.of_name(vars(module), name) for module, name in walker.module_attributes])
        kept.append([snapshots.of_container(each) for each in walker.containers_of(None)])
        changeable = {id(each) for each in helpers} | {id(module) for module, _ in walker.module_attributes}
        self._compiles.append(_SkippedCompile(subject, ConfigStack.top_or_none(), changeable, kept, entry))

    def _snapshots_of(self, subject: Any, walker: NumbaWalker) -> list[snapshots.Snapshot]:
        if id(subject) not in self._snapshots:
            taken = list(snapshots.of_subject(subject))
            taken += map(snapshots.of_container, walker.containers_of(subject))
            self._snapshots[id(subject)] = subject, taken
        return self._snapshots[id(subject)][1]

    def catch_up(self) -> None:
        """Do the compiles whose helpers have been found to have changed."""
        changed = {id(each) for each in self._history.changed}
        self._history.changed = []
        due = [each for each in self._compiles if each.helpers & changed]
        self._compiles = [each for each in self._compiles if not each.helpers & changed]
        for skipped in due:
            if not self._compile_with_old_values(skipped):
                self._give_up_on(skipped)

    def _compile_with_old_values(self, skipped: _SkippedCompile) -> bool:
        """Return False if the values cannot be put back."""
        try:
            with snapshots.put_back(chain.from_iterable(skipped.snapshots)), _inheriting(skipped.flags):
                _, walker = inputs.walk(skipped.subject, self._history)
                if walker.has_met_change:
                    return False
                _compile(skipped.subject)
        except Exception:  # such as an array that has been made read-only
            return False
        return True

    def _give_up_on(self, skipped: _SkippedCompile) -> None:
        remove(skipped.entry)
        self._runtime.warn(
            "cache-changed-late",
            f"A value that an overload or a register_jitable function uses changed after `{skipped.subject.name}` "
            "was loaded from the cache, in a way that cannot be undone. Builds from here on see the new value, "
            "where plain Numba may have kept the old one. The entry is removed, so the next run is exact.",
        )


def _compile(subject: Subject) -> None:
    """Run Numba's pipeline, and drop its result."""
    owner = subject.owner
    if subject.kind == "ufunc":
        contexts = subject.typing_context, subject.target_context
        signature = subject.arguments, subject.return_type
        compiler.compile_extra(*contexts, owner.py_func, *signature, subject.flags, owner.locals)
    elif subject.kind == "jit":
        owner._compiler.compile(subject.arguments, subject.return_type)
    else:
        owner.compile(subject.arguments, subject.return_type)


@contextmanager
def _inheriting(flags: Any) -> Iterator[None]:
    """Have compiles inherit these flags, or none, and not those of the compile under way."""
    stack = ConfigStack()._stk._stack
    outer = list(stack)
    stack[:] = [] if flags is None else [flags]
    try:
        yield
    finally:
        stack[:] = outer
