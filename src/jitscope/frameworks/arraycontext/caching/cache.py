"""Follows the two ways from a DAG to a program: a compiled function's first call, and `freeze`.

Both are below the MPI collectives of a distributed function, so ranks need not agree on a hit.
"""

from __future__ import annotations

from _thread import _local
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.states import Miss, Refused
from jitscope.frameworks.arraycontext.caching.programs import Finished, Output
from jitscope.frameworks.arraycontext.caching.request import DagRequest, is_whole
from jitscope.frameworks.loopy.caching import bypass

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks


class _Freeze:
    """One call of `freeze`, which has an attempt once it has found no program in its context's memory."""

    def __init__(self, actx: Any, at_end: ExitStack) -> None:
        self.actx = actx
        self.at_end = at_end
        self.attempt: Attempt[DagRequest] | None = None


class _Thread(_local):
    transforming: Attempt[DagRequest] | None = None  # the innermost attempt whose transforms are running
    freeze: _Freeze | None = None


class _FreezePrograms(dict[Any, Any]):
    """Takes the place of the dictionary in which a context remembers its programs for `freeze`, by their DAGs."""

    def __init__(self, cache: Cache, remembered: dict[Any, Any]) -> None:
        super().__init__(remembered)
        self._cache = cache

    def __missing__(self, dag: Any) -> Any:
        executable = self._cache.look_up_freeze(dag)
        super().__setitem__(dag, executable)
        return executable

    def __setitem__(self, dag: Any, executable: Any) -> None:
        super().__setitem__(dag, executable)
        self._cache.store_freeze(dag, executable)


class Cache:
    """Follows each DAG through its attempt."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._thread = _Thread()

    def watch_downloads(self, hooks: Hooks) -> None:
        for method in ("_get", "map_to_host"):
            hooks.wrap(f"pyopencl.array:Array.{method}", "the cache", self._reading_contents)

    def watch_device(self, hooks: Hooks) -> None:
        hooks.wrap_property("pyopencl:Device.max_compute_units", "the cache", self._reading_compute_units)

    # A compiled function, or one part of it

    def transform(self, original: Any, caller: Any, /, dict_of_named_arrays: Any, *, prg_id: Any = None) -> Any:
        def make_request() -> DagRequest:
            from arraycontext.impl.pytato.compile import _prg_id_to_kernel_name

            name = _prg_id_to_kernel_name(caller.f if prg_id is None else prg_id)
            return DagRequest(self._runtime, caller.actx, dict_of_named_arrays, name)

        with self._attempt(make_request) as (attempt, found):
            if found:
                tags = {name: output.tags for name, output in found.outputs.items()}
                axes = {name: output.axes for name, output in found.outputs.items()}
                return found.executable, tags, axes
            executable, tags, axes = original(caller, dict_of_named_arrays, prg_id=prg_id)
            _finish(attempt, Finished(executable, {name: Output(tags[name], axes[name]) for name in tags}))
            return executable, tags, axes

    # `freeze`

    def freeze(self, original: Any, actx: Any, /, array: Any) -> Any:
        if type(actx._freeze_prg_cache) is dict:
            actx._freeze_prg_cache = _FreezePrograms(self, actx._freeze_prg_cache)
        outer = self._thread.freeze
        with ExitStack() as at_end:
            self._thread.freeze = _Freeze(actx, at_end)
            try:
                result = original(actx, array)
            finally:
                self._thread.freeze = outer
        if self._thread.transforming:
            self._thread.transforming.observe(lambda request: request.froze(actx, array, result))
        return result

    def look_up_freeze(self, dag: Any) -> Any:
        """The executable for the `freeze` under way. Raises KeyError to have the context build it."""
        freeze = self._thread.freeze
        if freeze is None:
            raise KeyError(dag)
        actx = freeze.actx
        attempt, found = freeze.at_end.enter_context(self._attempt(lambda: DagRequest(self._runtime, actx, dag, None)))
        if found is None:
            freeze.attempt = attempt
            raise KeyError(dag)
        freeze.at_end.close()
        actx._dag_transform_cache[dag] = found.outputs, "frozen_result"
        return found.executable

    def store_freeze(self, dag: Any, executable: Any) -> None:
        freeze = self._thread.freeze
        if freeze is None or freeze.attempt is None:
            return
        transformed, _name = freeze.actx._dag_transform_cache[dag]
        outputs = {name: Output(array.expr.tags, array.expr.axes) for name, array in transformed.items()}
        _finish(freeze.attempt, Finished(executable, outputs))
        freeze.at_end.close()

    # Both

    @contextmanager
    def _attempt(self, make_request: Callable[[], DagRequest]) -> Iterator[tuple[Attempt[DagRequest], Finished | None]]:
        """Look a program up. If there is none, the transforms that run within are watched."""
        outer, self._thread.transforming = self._thread.transforming, None
        try:
            with ExitStack() as stack:
                attempt: Attempt[DagRequest] = stack.enter_context(Attempt(self._runtime, reporting.has_missed()))
                hit = attempt.look_up(make_request)
                found = attempt.state
                if isinstance(found, Miss):
                    attempt.observe(DagRequest.starts_transforming)
                    self._thread.transforming = attempt
                    stack.enter_context(bypass.own_caches())
                yield attempt, hit.result if hit else None
                if type(found) is Miss and type(attempt.state) is Refused and not self._runtime.refusal:
                    found.request.remember_refusal(attempt.state.reason)
        finally:
            self._thread.transforming = outer

    def _reading_contents(self, *_: object, **__: object) -> None:
        if self._thread.transforming:
            self._thread.transforming.refuse("its transforms read the contents of an array")

    def _reading_compute_units(self, _device: object) -> None:
        if self._thread.transforming:
            self._thread.transforming.observe(DagRequest.read_compute_units)


def _finish(attempt: Attempt[DagRequest], finished: Finished) -> None:
    """Store a fresh program. Loopy generates its code now, and not at the call that follows."""
    if isinstance(attempt.state, Miss) and is_whole(finished.executable):
        finished.executable.program.translation_unit_info(None)
    attempt.store(finished)
