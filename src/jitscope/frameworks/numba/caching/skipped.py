"""Makes up for the helpers that a hit did not compile.

Numba compiles an overload or a `register_jitable` function once, and later callers get that version even if its
globals have changed since. After a hit there is no such version. So when a build finds that one of those values has
changed, the old ones are put back while the skipped compile is done after all, for the helpers that it leaves behind.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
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
    from jitscope.frameworks.numba.caching.inputs import Subject
    from jitscope.frameworks.numba.caching.memory import Memory
    from jitscope.frameworks.numba.caching.objects import NumbaWalker


class _Hit(NamedTuple):
    subject: Subject
    flags: Any  # of its caller
    helpers: set[int]
    snapshot: list[list[snapshots.Kept]]
    entry: Path


class Skipped:
    def __init__(self, runtime: Runtime, memory: Memory) -> None:
        self._runtime, self._memory = runtime, memory
        self._hits: list[_Hit] = []
        # Once for each function or class, since no build hits after its values have changed.
        self._kept: dict[int, tuple[Any, list[snapshots.Kept]]] = {}

    def add(self, subject: Subject, walker: NumbaWalker, entry: Path) -> None:
        helpers = walker.helpers()
        if not any(type(each) is FunctionType for each in helpers):
            return
        snapshot = [self._keep(each, walker) for each in walker.objects.values()]
        snapshot += [[snapshots.of_name(vars(module), name)] for module, name in walker.loose]
        snapshot += [list(map(snapshots.of_container, walker.containers.get(id(None), {}).values()))]
        changeable = {*map(id, helpers), *(id(module) for module, _ in walker.loose)}
        self._hits.append(_Hit(subject, ConfigStack.top_or_none(), changeable, snapshot, entry))

    def _keep(self, subject: Any, walker: NumbaWalker) -> list[snapshots.Kept]:
        if id(subject) not in self._kept:
            containers = walker.containers.get(id(subject), {}).values()
            self._kept[id(subject)] = (
                subject,
                [*snapshots.of_subject(subject), *map(snapshots.of_container, containers)],
            )
        return self._kept[id(subject)][1]

    def catch_up(self) -> None:
        changed, self._memory.changed = set(map(id, self._memory.changed)), []
        due = [hit for hit in self._hits if hit.helpers & changed]
        self._hits = [hit for hit in self._hits if not hit.helpers & changed]
        for hit in due:
            if not self._compile(hit):
                remove(hit.entry)
                self._runtime.warn(
                    "cache-changed-late",
                    f"A value that an overload or a register_jitable function uses changed after `{hit.subject.name}` "
                    "was loaded from the cache, in a way that cannot be undone. Builds from here on see the new value, "
                    "where plain Numba may have kept the old one. The entry is removed, so the next run is exact.",
                )

    def _compile(self, hit: _Hit) -> bool:
        subject, owner = hit.subject, hit.subject.owner
        try:
            with snapshots.put_back(kept for each in hit.snapshot for kept in each), _inheriting(hit.flags):
                if inputs.walk(subject, self._memory)[1].differs:
                    return False
                if subject.kind == "ufunc":
                    contexts = owner.targetdescr.typing_context, owner.targetdescr.target_context
                    signature = subject.arguments, subject.return_type
                    compiler.compile_extra(*contexts, owner.py_func, *signature, subject.flags, owner.locals)
                else:
                    getattr(owner, "_compiler", owner).compile(subject.arguments, subject.return_type)
        except Exception:  # such as an array that has been made read-only
            return False
        return True


@contextmanager
def _inheriting(flags: Any) -> Iterator[None]:
    """From that caller or from none, and not from the compile under way."""
    stack = ConfigStack()._stk._stack
    outer, stack[:] = stack[:], [flags] * (flags is not None)
    try:
        yield
    finally:
        stack[:] = outer
