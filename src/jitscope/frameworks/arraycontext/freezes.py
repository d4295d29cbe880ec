"""Records a build for each `freeze` of an expression that its array context has not built before."""

from __future__ import annotations

from _thread import _local
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.arraycontext import causes, steps
from jitscope.model import vocabulary
from jitscope.recorder.callsite import asker
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.builds import Builds, Finish
    from jitscope.recorder.hooks import Hooks

_PYTATO = "arraycontext.impl.pytato"


class _Freeze:
    """A call of `freeze` that is under way."""

    __slots__ = ("context", "dag", "end_build", "mark")

    def __init__(self, context: Any) -> None:
        self.context = context
        self.mark = timer.mark()
        self.dag: Any = None  # without its data, as the context's table of programs has it
        self.end_build: Finish | None = None


class _Thread(_local):
    def __init__(self) -> None:
        self.freezes: list[_Freeze] = []


class Freezes:
    def __init__(self, hooks: Hooks, builds: Builds) -> None:
        self._builds = builds
        self._thread = _Thread()
        self._seen: set[tuple[int, int]] = set()  # the id of a context and the hash of a DAG
        self._first: dict[int, tuple[int, str]] = {}  # the context's id and the unit, by the hash of a DAG
        hooks.wrap(f"{_PYTATO}:PytatoPyOpenCLArrayContext.freeze", "the builds of `freeze`", self._freeze)
        hooks.wrap(f"{_PYTATO}.utils:_normalize_pt_expr", "the builds of `freeze`", after=self._look_up)

    def _freeze(self, context: Any, *_: object, **__: object) -> Finish:
        self._thread.freezes.append(_Freeze(context))
        return self._end_freeze

    def _end_freeze(self, result: object, error: BaseException | None) -> None:
        freeze = self._thread.freezes.pop()
        if freeze.end_build:
            freeze.end_build(result, error)

    def _look_up(self, result: tuple[Any, Any], *_: object) -> None:
        """Begin a build if the context is about to miss in its table.

        Asking the table compares whole DAGs, so it is asked only once for each hash. If two DAGs share one, the build
        of the second begins with its transforms.
        """
        freezes = self._thread.freezes
        if not freezes or freezes[-1].dag is not None:
            return
        freeze = freezes[-1]
        freeze.dag = result[0]
        key = id(freeze.context), hash(freeze.dag)
        if key not in self._seen:
            self._seen.add(key)
            if freeze.dag not in freeze.context._freeze_prg_cache:
                self.begin_build()

    def begin_build(self) -> None:
        """Make the `freeze` under way a build from its start, unless there is none or it is one already."""
        freezes = self._thread.freezes
        if not freezes or freezes[-1].end_build or freezes[-1].dag is None:
            return
        freeze, asked = freezes[-1], asker()
        is_in_function = asked.function not in (None, "<module>")
        name = f"freeze in {asked.function}" if is_in_function else "freeze"
        build = self._builds.new(steps.FRAMEWORK, name, asked.file, asked.line)
        build.signature = f"-> {causes.signature_of([causes.type_of(each) for each in freeze.dag.values()])}"
        build.set_library_kernel(str(build.id))
        first_context, first_unit = self._first.setdefault(hash(freeze.dag), (id(freeze.context), build.unit))
        if first_context != id(freeze.context):
            build.unit = first_unit
            build.explain_rebuild((causes.OTHER_CONTEXT, vocabulary.REDEFINED))
        freeze.end_build = self._builds.enter(build, *steps.PREPARING, since=freeze.mark)
