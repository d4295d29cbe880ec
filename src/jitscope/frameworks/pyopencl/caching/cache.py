"""The hooks that take `Program.build` through the cache.

`build` works out the options, and has `_build_and_catch_errors` build the `_Program` in `_prg`. A hit puts a loaded
program in that place. The inner hook does the work, so it lies within the recorder's, whichever was placed first.
"""

from __future__ import annotations

import atexit
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from jitscope.buildcache import reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.states import Miss, Refused, Verifying
from jitscope.frameworks.pyopencl.caching import claims
from jitscope.frameworks.pyopencl.caching.drivers import Driver
from jitscope.frameworks.pyopencl.caching.loaded import LoadedPrograms
from jitscope.frameworks.pyopencl.caching.pocl import driver as pocl
from jitscope.frameworks.pyopencl.caching.pocl.machine_code import Collector
from jitscope.frameworks.pyopencl.caching.request import Order, ProgramRequest
from jitscope.frameworks.pyopencl.caching.slots import FRAMEWORK, Slots
from jitscope.model.causes import statement

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

Finish = Callable[[Any, BaseException | None], None]


class Cache:
    """The cache of OpenCL programs in this process."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._slots = Slots(runtime.store, runtime.remote)
        self._loaded = LoadedPrograms()
        self._collector = Collector(runtime)
        self._drivers: dict[int, Driver] = {}  # by platform
        self._under_way: dict[int, str | None] = {}  # by the `id` of a Program: why it is refused, if it is

    def install(self, hooks: Hooks) -> None:
        self._loaded.install(hooks)
        pocl.install(hooks)
        hooks.wrap("pyopencl:Program.build", "the cache", self._build)
        hooks.wrap("pyopencl:Program._build_and_catch_errors", "the cache", self._driver_build)
        hooks.wrap("pyopencl:Program.compile", "the cache", self._return_to_source)
        atexit.register(self._collector.add_to_entries)

    def _build(self, program: Any, options: Any = None, devices: Any = None, *_: object, **__: object) -> Finish | None:
        fields = vars(program)
        self._return_to_source(program)
        if "_source" not in fields or "_context" not in fields:  # it is made from binaries, or cannot be built
            return None
        refusal = None
        if fields["_prg"] is not None:
            refusal = "this Program object has been built or used before"
        elif not _are_all_of(fields["_context"], devices):
            refusal = "it is built for other devices than all those of its context"
        if fields["_prg"] is None and not self._runtime.refusal:
            # This keeps PyOpenCL from its own cache of binaries, which misses some changes to included files.
            try:
                program._prg = cl._cl._Program(fields["_context"], fields["_source"])
            except (cl.Error, TypeError):  # which `build` is about to raise
                return None
        self._under_way[id(program)] = refusal

        def finish(_: object, __: object) -> None:
            self._under_way.pop(id(program), None)

        return finish

    def _return_to_source(self, program: Any, *_: object, **__: object) -> None:
        """Before a loaded program is built again, which needs the source."""
        fields = vars(program)
        origin = self._loaded.origin_of(fields["_prg"]) if fields.get("_prg") is not None else None
        if origin:
            program._prg = _from_source(fields["_context"], origin.source)

    def _driver_build(self, program: Any, build_func: object, options_bytes: bytes, **_: object) -> Finish | None:
        if id(program) not in self._under_way:
            return None
        is_part = _is_part_of_another_build()
        attempt: Attempt[ProgramRequest] = Attempt(self._runtime, quiet=is_part)
        try:
            self._look_up(attempt, program, options_bytes)
        except BaseException:
            attempt.end()
            raise

        def finish(_: object, error: BaseException | None) -> None:
            with attempt:
                if error is None and attempt.is_building:
                    self._store(attempt, program._prg, is_part)

        return finish

    def _look_up(self, attempt: Attempt[ProgramRequest], program: Any, options: bytes) -> None:
        hit = attempt.look_up(lambda: self._request(program, options))
        if hit:
            program._prg = hit.result
            program._jitscope_was_loaded = True  # for the recorder
            self._collector.watch(hit.request)
        elif isinstance(attempt.state, Miss):
            request = attempt.state.request
            if request.source_to_build != request.order.source:
                program._prg = _from_source(request.order.context, request.source_to_build)

    def _request(self, program: Any, options: bytes) -> ProgramRequest:
        if refusal := self._under_way[id(program)]:
            raise UntrackableError(refusal)
        source = program._source if isinstance(program._source, bytes) else program._source.encode()
        order = Order(program._context, source, options)
        return ProgramRequest(order, self._driver_of(order.context.devices[0].platform), self._slots, self._loaded)

    def _driver_of(self, platform: Any) -> Driver:
        if platform.int_ptr not in self._drivers:
            self._drivers[platform.int_ptr] = pocl.Pocl(platform) if pocl.is_pocl(platform) else Driver(platform)
        return self._drivers[platform.int_ptr]

    def _store(self, attempt: Attempt[ProgramRequest], built: Any, is_part: bool) -> None:
        state = attempt.state
        if isinstance(state, Verifying):
            attempt.store(built)
            return
        if isinstance(state, Miss):
            key = state.request.key
            entry = self._runtime.store.path_for(key.slot, key.manifest, {})
            with claims.writing(self._runtime.store, entry) as is_ours:
                is_stored_by_another = state.cause is None and os.path.exists(entry)
                if is_ours and not is_stored_by_another:
                    attempt.store(built)
                    self._collector.watch(state.request)
        if is_part:
            _note_miss(attempt)


def _from_source(context: Any, source: bytes) -> Any:
    """A `_Program` that is yet to be built. PyOpenCL 2025 only takes text."""
    try:
        return cl._cl._Program(context, source.decode())
    except UnicodeDecodeError:  # so the program itself gave bytes
        return cl._cl._Program(context, source)


def _are_all_of(context: Any, devices: Any) -> bool:
    return devices is None or (isinstance(devices, (list, tuple)) and list(devices) == context.devices)


def _is_part_of_another_build() -> bool:
    """Whether the outcome of this thread's build, such as Loopy's, is about more than this program."""
    build = reporting.current_build()
    return build is not None and (build.framework != FRAMEWORK or build.cache in ("miss", "refused"))


def _note_miss(attempt: Attempt[ProgramRequest]) -> None:
    """A build whose program has gone to the driver's compiler is no hit."""
    build = reporting.current_build()
    if build is None:
        return
    cause = statement("its OpenCL program was not in the cache")
    if isinstance(attempt.state, Refused):
        cause = statement(f"its OpenCL program is not cached, because {attempt.state.reason}")
    build.note_miss(cause)
