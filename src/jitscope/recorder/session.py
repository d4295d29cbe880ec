"""The recorder of one process. It exists while at least one log is open, and leaves no hook behind."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import os
from _thread import RLock
from time import monotonic_ns

from jitscope.model.totals import Totals
from jitscope.model.vocabulary import CUDA, HOTSPOTS, MAX_SIZES, PASSES
from jitscope.recorder import adapters, lifecycle
from jitscope.recorder.background import Background
from jitscope.recorder.builds import Build, Builds
from jitscope.recorder.imports import ImportWatcher
from jitscope.recorder.kernels import Kernel
from jitscope.recorder.log import Log, line
from jitscope.recorder.passes import Passes
from jitscope.recorder.timer import NATIVE, timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import ModuleType
    from typing import Any

    from jitscope.recorder.hotspots import Sampler

NOWHERE = os.devnull + os.sep  # begins the folder of a log that nobody will read

_FLUSH_S = 0.4  # so that a killed process loses under a second of calls
_MANY_KERNELS = 50  # from here on, half as often


class Session:
    """Hands builds, calls and warnings to every open log: that of `jitscope run`, and one per `record()`."""

    def __init__(self) -> None:
        self.logs: list[Log] = []
        self.lock = RLock()
        self.builds = Builds(self.write)
        self.passes = Passes(self.builds)
        self.sampler: Sampler | None = None
        self.imports = ImportWatcher(self.failed)
        self.flusher = Background(self._flush, _FLUSH_S)
        self.adapters: dict[str, adapters.Adapter] = {}
        # Asked at an OpenCL kernel's first launch whether it comes from a code generator; see `Origin` there.
        self.kernel_origins: list[Callable[[str], Any]] = []
        self._kernels: dict[str, Kernel] = {}
        self._called: list[Kernel] = []
        self._uncounted: dict[Kernel, None] = {}
        self._preamble = ""  # what a log that opens later needs to know too
        self.is_busy = False  # at the last flush, some calls were still running on a device
        self._ended = False
        self._worker: int | None = None
        self._settling_ns = 0
        self._lifecycle = lifecycle.install(self)

    def watch(self, framework: adapters.Framework) -> None:
        def start(module: ModuleType) -> None:
            adapters.start(self, framework, module)

        self.imports.when_imported(framework.module, start)

    def add_adapter(self, name: str, version: str, adapter: adapters.Adapter) -> None:
        self.adapters[name] = adapter
        self._announce(line("framework", name=name, version=version))
        if not NATIVE:
            self.warn(
                "no-c-timer",
                "The C timer is not in use, so each call carries a few microseconds of overhead. Install "
                "jitscope with a C compiler, for the interpreter that runs the program.",
                lasting=True,
            )

    def kernel(self, key: str, **fields: object) -> Kernel:
        """The kernel that `key` names in any process. `fields` describe it; see `store/events.py`."""
        with self.lock:
            if key not in self._kernels:
                self._kernels[key] = Kernel(len(self._kernels), self.wake, {"key": key, **fields})
            return self._kernels[key]

    def wants(self, extra: str) -> bool:
        return any(extra in log.extras for log in self.logs)

    def list_untimed(self, build: Build, why: str) -> None:
        """Give what was built a row among the kernels, though its calls cannot be seen."""
        place = {"name": build.name, "framework": build.framework, "file": build.file, "line": build.line}
        self.wake(self.kernel(f"{build.unit}:{why}", **place, unit=build.unit, clock=None, unseen=why))

    def list_launched(self, build: Build) -> None:
        """The same for a CUDA kernel, whose launch path we leave alone."""
        if not self.wants(CUDA):
            self.list_untimed(build, "run with --cuda to time kernels on the GPU")

    def wake(self, kernel: Kernel) -> None:
        kernel.woke = monotonic_ns()
        self._called.append(kernel)
        self.flusher.request()

    def write(self, text: str, extra: str | None = None) -> None:
        """With `extra`, only to the logs that asked for it."""
        with self.lock:
            self._ended = False
            for log in self.logs:
                if extra is None or extra in log.extras:
                    log.write(text)

    def warn(self, identifier: str, message: str, lasting: bool = False) -> None:
        """A lasting warning also goes to the logs that open later."""
        if lasting:
            self._announce(line("warning", id=identifier, message=message))
            return
        with self.lock:
            for log in self.logs:
                log.warn(identifier, message)

    def failed(self, error: BaseException) -> None:
        """Deal with an exception from one of our callbacks."""
        self.warn("hook-failed", describe_fault(error))

    def flush(self) -> None:
        """Write the calls counted so far."""
        with self.lock:
            self.is_busy = bool(self._guarded(self._collect))

    def checkpoint(self, final: bool = False) -> None:
        """Write every finished call, with its FLOPs and bytes."""
        with self.lock:
            self._guarded(self._collect)
            kernels, self._uncounted = self._uncounted, {}
            changes = [(kernel, self._guarded(kernel.take_work) or Totals()) for kernel in kernels]
            self._guarded(lambda: self._hand_on(changes, final))

    def settle(self, only: Log | None = None) -> None:
        """Write all there is to know, however long that takes. `only` is a log that closes before the others."""
        with self.lock:
            running = self._wait([only] if only else self.logs)
            if only and running:
                only.warn("still-running", f"{_launches(running)} still running as the block ended, and left out.")
            start = monotonic_ns()
            for adapter in list(self.adapters.values()):
                if not only:
                    self._guarded(adapter.give_up)
                self._guarded(adapter.settle)
            self.checkpoint(final=True)
            self._settling_ns += monotonic_ns() - start

    def mark_worker(self) -> None:
        """Say that this process writes its calls after each task, so that killing it when idle loses nothing."""
        if self._worker != os.getpid():
            self._worker = os.getpid()
            self.write(line("worker"))

    def mark_end(self, complete: bool, logs: Iterable[Log] | None = None) -> None:
        """Say that nothing has been lost so far. A process that is `complete` ended in an orderly way."""
        if self._ended and not complete:  # multiprocessing ends a finished child with os._exit
            return
        self._ended = logs is None and complete
        for log in logs or self.logs:
            if log.started:
                log.write(line("end", time=monotonic_ns(), settling=self._settling_ns, complete=complete))
        self._settling_ns = 0

    def open_log(self, folder: str) -> None:
        with self.lock:
            log = Log(folder)
            running = self._wait([log])  # or what was launched earlier would count in this log
            self.checkpoint()
            self.logs.append(log)
            log.write(self._preamble)
            if running:
                log.warn(
                    "still-running", f"{_launches(running)} still running as the block began, and may count in it."
                )
            self._serve_extras()

    def close_log(self, folder: str) -> None:
        with self.lock:
            closing = [log for log in self.logs if log.folder == folder]
            self.settle(closing[0] if 0 < len(closing) < len(self.logs) else None)
            self.mark_end(True, closing)
            self.logs = [log for log in self.logs if log.folder != folder]
            self._serve_extras()

    def close(self) -> None:
        self.imports.close()
        timer.stop_timing()
        for adapter in reversed(self.adapters.values()):
            adapter.hooks.remove()
        self._lifecycle.remove()
        self.stop_threads()

    def stop_threads(self) -> None:
        self.flusher.stop()
        if self.sampler:
            self.sampler.thread.stop()

    def forked(self) -> None:
        self.lock = RLock()
        self.flusher = Background(self._flush, _FLUSH_S)
        self.logs = [Log(log.folder) for log in self.logs]
        self._called, self._uncounted, self._settling_ns = [], {}, 0
        self.builds.forked()
        self.sampler = None
        self._serve_extras()
        for kernel in self._kernels.values():
            kernel.forked()
        for adapter in self.adapters.values():
            adapter.forked()

    def _wait(self, logs: list[Log]) -> int:
        for_calls = not all(log.folder.startswith(NOWHERE) for log in logs)
        return self._guarded(lambda: sum(each.wait(for_calls) for each in list(self.adapters.values()))) or 0

    def _serve_extras(self) -> None:
        self.passes.wanted = self.wants(PASSES)
        if not self.wants(HOTSPOTS):
            self.builds.on_start = None
            return
        from jitscope.recorder.hotspots import Sampler

        self.sampler = self.sampler or Sampler(self.flusher.request)
        self.builds.on_start = self.sampler.watch

    def _announce(self, text: str) -> None:
        if text not in self._preamble:
            self._preamble += text
            self.write(text)

    def _guarded(self, function: Callable[[], Any]) -> Any:
        """Do work of our own, which may fail, and is no part of a build or a call."""
        resume = self.builds.wait()
        try:
            return function()
        except Exception as error:
            self.failed(error)
        finally:
            resume(None, None)

    def _flush(self) -> None:
        self.flusher.interval_s = _FLUSH_S * (2 if len(self._called) >= _MANY_KERNELS else 1)
        self.flush()
        if self.is_busy:
            self.flusher.request()

    def _collect(self) -> bool:
        busy = [adapter.poll() for adapter in list(self.adapters.values())]
        if self.sampler and (spots := self.sampler.take()):
            self.write(line("hotspots", rows=spots), HOTSPOTS)
        changes = []
        for _ in range(len(self._called)):
            kernel = self._called.pop()
            change, overflow = kernel.take_calls()
            changes.append((kernel, change))
            if kernel.count_work:
                self._uncounted[kernel] = None
            if overflow:
                self.warn(
                    "not-counted",
                    f"`{kernel.name}` ran at more than {MAX_SIZES} sizes, so its FLOPs and bytes are not given.",
                )
        self._hand_on(changes, False)
        return any(busy)

    def _hand_on(self, changes: list[tuple[Kernel, Totals]], final: bool) -> None:
        self._ended &= not changes
        for log in self.logs:
            log.add_calls(changes, final)


def _launches(count: int) -> str:
    return "An OpenCL launch or copy was" if count == 1 else f"{count:,} OpenCL launches or copies were"


def describe_fault(error: BaseException) -> str:
    """The warning for an exception in our own code. The program's own interruptions are raised again."""
    if not isinstance(error, Exception) or _from_signal_handler(error):
        raise error
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    where = f" at {trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else ""
    return (
        f"A jitscope hook raised {type(error).__name__}{where} ({str(error)[:200]}). The program went on, but "
        "some of its time may be missing, or its builds uncached. Please report this."
    )


def _from_signal_handler(error: BaseException) -> bool:
    handlers = [getattr(_signal.getsignal(number), "__code__", None) for number in _signal.valid_signals()]
    trace = error.__traceback__
    while trace and not any(trace.tb_frame.f_code is code for code in handlers):
        trace = trace.tb_next
    return trace is not None


active: Session | None = None
_guard = RLock()


def join(folder: str, frameworks: Iterable[adapters.Framework]) -> Session:
    """Start logging to `folder`, unless this process already does."""
    global active
    with _guard:
        first, session = active is None, active or Session()
        active = session
        if all(log.folder != folder for log in session.logs):
            session.open_log(folder)
        for framework in frameworks if first else ():
            session.watch(framework)
        return session


def leave(folder: str) -> None:
    """Finish the log in `folder`. With the last one, the hooks go too."""
    global active
    with _guard:
        if active is None:
            return
        try:
            active.close_log(folder)
        finally:
            if all(log.folder == folder for log in active.logs):
                session, active = active, None
                session.close()


def _at_exit() -> None:
    for log in list(active.logs) if active else ():
        leave(log.folder)


def _before_fork() -> None:
    if active:
        active.flush()  # which empties every tally, so that the parent's next call starts the thread again
        active.stop_threads()


def _in_parent() -> None:
    if active and active.is_busy:  # no call would start the thread again
        active.flusher.request()


def _in_child() -> None:
    global _guard
    _guard = RLock()
    if active:
        active.forked()


atexit.register(_at_exit)
os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
