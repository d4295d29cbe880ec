"""DaCe's passes, transformations and schedule-tree visitors, whoever wrote them."""

from __future__ import annotations

from _thread import _local
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import dace

from jitscope.frameworks.dace.causes import Variant
from jitscope.recorder.builds import both
from jitscope.recorder.passes import owner_of

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build, Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_PIPELINES = "dace.transformation.pass_pipeline"
_TREES = "dace.sdfg.analysis.schedule_tree.treenodes"
_SIMPLIFY = "sdfg.simplify(skip={%s})"
_SIMPLIFY_1_0 = "from dace.transformation.passes import SimplifyPass; SimplifyPass(skip={%s}).apply_pass(sdfg, {})"


class _Running(_local):
    def __init__(self) -> None:
        self.passes: list[object] = []


class PassWatcher:
    """Times each run of a pass.

    `optimizing` opens an optimize step in the build of an SDFG, where no step has been named for it yet.
    """

    def __init__(self, session: Session, hooks: Hooks, optimizing: Callable[[Any], Finish | None]) -> None:
        self._builds = session.builds
        self._passes = session.passes
        self._optimizing = optimizing
        self._running = _Running()
        simplify = _SIMPLIFY_1_0 if dace.__version__.startswith("1.") else _SIMPLIFY
        self._skip_advice = f"`{simplify}`, where `sdfg` comes from `to_sdfg(simplify=False)`"
        hooks.wrap_overrides(
            f"{_PIPELINES}:Pass", "DaCe's passes", {"apply_pass": self._pass, "apply_subpass": self._subpass}
        )
        hooks.wrap_overrides(
            "dace.transformation.transformation:TransformationBase", "transformations", {"apply": self._transformation}
        )
        hooks.wrap_overrides(f"{_TREES}:ScheduleNodeVisitor", "schedule-tree passes", {"visit": self._visitor})

    def _subpass(self, pipeline: Any, sdfg: Any, member: Any, *_: object, **__: object) -> Finish | None:
        """One run, although the pipeline may apply the pass to each nested SDFG in turn."""
        if not self._passes.wanted:
            return None
        name, build = type(member).__name__, self._builds.current
        is_part_of_simplify = type(pipeline).__name__ == "SimplifyPass" and name in pipeline._pass_names
        if not (is_part_of_simplify and build and _user_can_simplify(build)):
            return self._run(member, sdfg, None)
        skipped = "".join(f"{each!r}, " for each in sorted(pipeline.skip))  # which the advice must keep
        return self._run(member, sdfg, (self._skip_advice.replace("%s", f"{skipped}%s"), repr(name)))

    def _pass(self, subject: Any, sdfg: Any = None, *_: object, **__: object) -> Finish | None:
        is_pass = self._passes.wanted and not _is_a(subject, "Pipeline") and not _is_a(subject, "TransformationBase")
        return both(self._optimizing(sdfg), self._run(subject, sdfg, None) if is_pass else None)

    def _run(self, subject: Any, sdfg: Any, skip: tuple[str, str] | None) -> Finish | None:
        if self._is_running(subject):
            return None
        name = type(subject).__name__
        if name.startswith("PatternMatchAndApply"):
            name = "search for " + ", ".join(type(each).__name__ for each in subject.transformations)
        elif not subject.modifies():
            return self._start(subject, name, kind="analysis")
        before = self._passes.aside(_size, sdfg)

        def judge(result: object) -> tuple[bool, int | None, int | None]:
            return result is None, before, _size(sdfg)  # a pass returns None if it changed nothing

        return self._start(subject, name, judge=judge, skip=skip)

    def _transformation(self, subject: Any, *args: Any, **kwargs: Any) -> Finish | None:
        sdfg = next((each for each in (*args[::-1], *kwargs.values()) if isinstance(each, dace.SDFG)), None)
        finish = self._optimizing(sdfg)
        if not self._passes.wanted or self._is_running(subject):
            return finish
        return both(finish, self._start(subject, type(subject).__name__))

    def _visitor(self, subject: Any, node: Any = None, *_: object, **__: object) -> Finish | None:
        if not self._passes.wanted or type(node).__name__ != "ScheduleTreeRoot" or self._is_running(subject):
            return None
        return self._start(subject, type(subject).__name__)

    def _is_running(self, subject: object) -> bool:
        """Through a pipeline or `super()`, one run reaches several hooks."""
        running = self._running.passes
        return bool(running) and running[-1] is subject

    def _start(self, subject: object, name: str, **details: Any) -> Finish | None:
        finish = self._passes.start(owner_of(type(subject)), name, **details)
        running = self._running.passes
        running.append(subject)

        def leave(_: object, __: object) -> None:
            running.pop()

        return both(finish, leave)


def _user_can_simplify(build: Build) -> bool:
    """The user has no say in how GT4Py and NDSL simplify an SDFG, or DaCe that of a nested program."""
    if isinstance(build.state, Variant):
        return not (build.state.is_nested or build.driver)
    return not build.framework.startswith("gt4py")


def _is_a(subject: object, base: str) -> bool:
    return any(cls.__name__ == base for cls in type(subject).__mro__)


def _size(sdfg: Any) -> int | None:
    """States and their nodes, those of nested SDFGs included."""
    if not isinstance(sdfg, dace.SDFG):
        return None
    return sum(1 for _ in sdfg.all_nodes_recursive())
