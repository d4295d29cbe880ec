"""Times an array context's transforms of DAGs and of Loopy kernels, and lists each as a pass."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.arraycontext import steps
from jitscope.recorder.passes import owner_of

if TYPE_CHECKING:
    from jitscope.recorder.builds import Builds, Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.passes import Judge, Passes

_CONTEXT = "arraycontext.impl.pytato:_BasePytatoArrayContext"

# The functions that are passes, by module. Versions and forks differ in which they have.
_PASSES = {
    "pytato.transform": ("deduplicate", "deduplicate_data_wrappers", "materialize_with_mpms"),
    "pytato.transform.materialize": ("materialize_with_mpms",),
    "pytato.transform.calls": ("inline_calls", "tag_all_calls_to_be_inlined", "concatenate_calls"),
    "pytato.transform.dead_code_elimination": ("eliminate_dead_code",),
    "pytato.transform.einsum_distributive_law": ("apply_distributive_property_to_einsums",),
    "pytato.transform.metadata": ("unify_axes_tags",),
    "pytato.transform.remove_broadcasts_einsum": ("rewrite_einsums_with_no_broadcasts",),
    "pytato.distributed.partition": ("find_distributed_partition",),
    "pytato.distributed.verify": ("verify_distributed_partition",),
    "pytato.distributed.tags": ("number_distributed_tags",),
    "pytato.target.loopy.codegen": ("generate_loopy",),
    "meshmode.array_context": (
        "fuse_same_discretization_entity_loops",
        "contract_arrays",
        "_prepare_kernel_for_parallelization",
        "_combine_einsum_domains",
        "_alias_global_temporaries",
        "_single_grid_work_group_transform",
    ),
}


class Transforms:
    """`before_transform` is called as a context starts to transform, since that shows that it is building."""

    def __init__(self, hooks: Hooks, builds: Builds, passes: Passes, before_transform: Callable[[], None]) -> None:
        self._builds = builds
        self._passes = passes
        self._before_transform = before_transform
        methods = {
            "transform_dag": self._method("transform_dag", steps.DAG_TRANSFORMS),
            "transform_loopy_program": self._method("transform_loopy_program", steps.LOOPY_TRANSFORMS),
        }
        hooks.wrap_overrides(_CONTEXT, "the time for transforms", methods)
        hooks.wrap("pytato.transform:map_and_copy", "the passes of `transform_dag`", self._map, optional=True)
        for module, functions in _PASSES.items():
            for name in functions:
                tool = module.partition(".")[0]
                hooks.wrap(f"{module}:{name}", f"the pass {name}", self._function(tool, name), optional=True)

    def _method(self, method: str, step: tuple[str, str]) -> Callable[..., Finish | None]:
        def before(context: Any, *args: Any, **_: object) -> Finish | None:
            self._before_transform()
            frame = self._builds.frame
            if frame is None or not steps.is_building(self._builds):
                return None
            if (frame.stage, frame.step) == step:  # it was called through `super()`
                return None
            if (frame.stage, frame.step) == steps.TRACING:  # for the tags of an argument
                return None
            if not self._passes.wanted:
                return self._builds.step(*step)
            cls = next(each for each in type(context).__mro__ if method in vars(each))
            return self._passes.start(owner_of(cls), f"{cls.__name__}.{method}", step, judge=_judge(args))

        return before

    def _function(self, tool: str, name: str) -> Callable[..., Finish | None]:
        def before(*args: Any, **_: object) -> Finish | None:
            return self._passes.start(tool, name, judge=_judge(args)) if self._lists_passes() else None

        return before

    def _map(self, *args: Any, **kwargs: Any) -> Finish | None:
        """A pass that applies a function to each node has that function's name."""
        if not self._lists_passes():
            return None
        function = args[1] if len(args) > 1 else kwargs.get("map_fn")
        name = getattr(function, "__name__", "map_and_copy")
        return self._passes.start(owner_of(function), name, judge=_judge(args))

    def _lists_passes(self) -> bool:
        return self._passes.wanted and steps.is_building(self._builds)


def _judge(args: tuple[Any, ...]) -> Judge:
    """DAGs and kernels are immutable, so a pass's input can be compared with its result."""

    def judge(result: Any) -> tuple[bool | None, int | None, int | None]:
        if not args or type(result) is not type(args[0]):
            return None, None, None
        program = args[0]
        size = _size(program)
        if result is program or result == program:
            return True, size, size
        return False, size, _size(result)

    return judge


def _size(program: Any) -> int | None:
    """The nodes of a DAG, or the instructions of a kernel."""
    import loopy as lp
    import pytato as pt

    if isinstance(program, lp.LoopKernel):
        return len(program.instructions)
    if isinstance(program, lp.TranslationUnit):
        kernels = [each.subkernel for each in program.callables_table.values() if hasattr(each, "subkernel")]
        return sum(len(each.instructions) for each in kernels)
    if isinstance(program, (pt.Array, pt.DictOfNamedArrays)):
        return int(pt.analysis.get_num_nodes(program, count_duplicates=False))
    return None
