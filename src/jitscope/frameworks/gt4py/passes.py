"""The passes of GT4Py's two intermediate forms, gtir and oir."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from gt4py import eve

from jitscope.frameworks.gt4py.stencils import stencil_of
from jitscope.recorder.passes import owner_of
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_PASSES = "gt4py.cartesian.gtc.passes"
Replaced = tuple[tuple[Any, ...], dict[str, Any]] | None  # the arguments that a hooked call gets instead


def size_of(node: Any) -> int:
    """The nodes of a tree. eve's own walk takes as long as a pass does."""
    if isinstance(node, list):
        return sum(map(size_of, node))
    if not isinstance(node, eve.Node):
        return 0
    return 1 + sum(size_of(getattr(node, name)) for name in node.__datamodel_fields__.keys())  # noqa: SIM118


def install(session: Session, hooks: Hooks) -> None:
    """Hand each pipeline timed steps. Hooking a visitor's `visit` would cost a call for every node."""
    passes = session.passes

    def watched(step: Any, skip: tuple[str, str] | None = None) -> Any:
        name = getattr(step, "__name__", type(step).__name__)

        def before(tree: Any) -> Finish | None:
            if name.startswith("check_"):
                return passes.start(owner_of(step), name, kind="analysis")
            size = passes.aside(size_of, tree)

            def judge(result: Any) -> tuple[bool | None, int, int]:
                is_unchanged = None if result is tree else result == tree  # it may have been changed in place
                return is_unchanged, size, size_of(result)

            return passes.start(owner_of(step), name, judge=judge, skip=skip)

        is_visitor = isinstance(step, type) and issubclass(step, eve.NodeVisitor)
        return timer.Hook(step().visit if is_visitor else step, session.failed, before, None)

    def gtir(pipeline: Any, steps: Sequence[Any]) -> Replaced:
        if not passes.wanted:
            return None
        return (pipeline, [watched(step) for step in steps]), {}

    def oir(pipeline: Any, oir: Any) -> Replaced:
        if not passes.wanted:
            return None
        build = session.builds.current
        stencil = stencil_of(build)
        can_skip = stencil is None or stencil.can_set_options
        is_ndsls = build is not None and build.driver == "ndsl"
        advice = _ndsl_skip_advice(pipeline) if is_ndsls else _skip_advice(pipeline)
        steps = []
        for step in pipeline.steps:
            if can_skip and step in pipeline.all_steps():
                steps.append(watched(step, (advice, repr(step.__name__) if is_ndsls else step.__name__)))
            else:
                steps.append(watched(step))
        return (SimpleNamespace(steps=steps), oir), {}

    hooks.wrap(f"{_PASSES}.gtir_pipeline:GtirPipeline.apply", "gtir passes", gtir)
    hooks.wrap(f"{_PASSES}.oir_pipeline:DefaultPipeline.run", "oir passes", oir)


def _skip_advice(pipeline: Any) -> str:
    """How to skip the oir passes that `%s` stands for."""
    if pipeline.add_steps or type(pipeline).__name__ != "DefaultPipeline":  # a new one would lose the user's own
        return f"`%s`, added to the `skip` of its `oir_pipeline`; these names are in {_PASSES}.oir_pipeline"
    # The option replaces the backend's own list, so it has to repeat what is skipped now.
    skipped = "".join(f"{each.__name__}, " for each in dict.fromkeys(pipeline.skip))
    return (
        f"`oir_pipeline=DefaultPipeline(skip=[{skipped}%s])` in the stencil's decorator; all of these names are "
        f"in {_PASSES}.oir_pipeline"
    )


def _ndsl_skip_advice(pipeline: Any) -> str:
    """The same for NDSL, which makes the pipeline itself, from the passes' names."""
    skipped = "".join(f"{each.__name__!r}, " for each in dict.fromkeys(pipeline.skip))
    return f"`skip_passes=({skipped}%s,)` in the call of `from_origin_domain` or `from_dims_halo` that makes it"
