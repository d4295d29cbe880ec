"""The recorder of one process. It exists while at least one log is open, and leaves no hook behind."""

from __future__ import annotations

import atexit
import os
import sys
from _thread import RLock
from time import monotonic_ns

from jitscope.model.totals import Totals
from jitscope.model.vocabulary import CUDA, HOTSPOTS, MAX_SIZES, PASSES
from jitscope.recorder import adapters, lifecycle
from jitscope.recorder.background import Background
from jitscope.recorder.builds import Build, Builds
from jitscope.recorder.extensions import why_no_timer
from jitscope.recorder.faults import describe_fault
from jitscope.recorder.imports import ImportWatcher
from jitscope.recorder.kernels import Kernel, Kernels
from jitscope.recorder.log import Log, line
from jitscope.recorder.passes import Passes
from jitscope.recorder.sampling.sampler import Sampler
from jitscope.recorder.timer import NATIVE, timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import ModuleType
    from typing import Any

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
        self.sampler = Sampler(self)
        self.imports = ImportWatcher(self.failed)
        self.flusher = Background(self._flush_in_background, _FLUSH_S)
        self.adapters: dict[str, adapters.Adapter] = {}
        # A framework that generates kernels adds a function here. The one that launches them asks it, by their names.
        self.kernel_origins: list[Callable[[str], Any]] = []
        self.device_is_busy = False  # at the last flush, some calls were still running on a device
        self.is_forking = False  # a thread is within `os.fork`
        self._kernels = Kernels(self.wake)
        self._preamble = ""  # what a log that opens later needs to know too
        self._has_ended = False  # every log says that the process ended in order, and nothing has followed
        self._is_watching = False  # for the imports of frameworks
        self._worker_pid: int | None = None
        self._settling_ns = 0  # spent in `settle` since the last `end` event
        self._lifecycle = lifecycle.install(self)

    # Frameworks and their kernels

    def watch(self, framework: adapters.Framework) -> None:
        """Start a framework's adapter once the program imports the framework."""

        def start(module: ModuleType) -> None:
            adapters.start(self, framework, module)

        self.imports.when_imported(framework.module, start)

    def watch_all(self, frameworks: Iterable[adapters.Framework]) -> None:
        """Those that are already imported start now. The rest begins after that, as the clock of a block does."""
        for framework in frameworks:
            self.watch(framework)
        with self.lock:
            self._is_watching = True
            self._switch_extras()

    def add_adapter(self, name: str, version: str, adapter: adapters.Adapter) -> None:
        self.adapters[name] = adapter
        self._announce(line("framework", name=name, version=version))
        if not NATIVE:
            self.warn(
                "no-c-timer",
                "Each call carries a few microseconds of overhead, and the rest is not split. The C timer is not in "
                f"use: {why_no_timer()}.",
                lasting=True,
            )

    def wants(self, extra: str) -> bool:
        """Whether any open log has asked for `extra`, such as passes."""
        return any(extra in log.extras for log in self.logs)

    def kernel(self, key: str, **fields: object) -> Kernel:
        """The kernel that `key` names in any process. `fields` describe it; see `store/events.py`."""
        with self.lock:
            return self._kernels.find_or_add(key, fields)

    def list_untimed(self, build: Build, why: str) -> None:
        """Give what was built a row among the kernels, though its calls cannot be seen."""
        place = {"name": build.name, "framework": build.framework, "file": build.file, "line": build.line}
        self.wake(self.kernel(f"{build.unit}:{why}", **place, unit=build.unit, clock=None, unseen=why))

    def list_launched(self, build: Build) -> None:
        """Give a GPU kernel such a row, unless `--cuda` times it. Its launch path is left alone."""
        if not self.wants(CUDA):
            self.list_untimed(build, "run with --cuda to time kernels on the GPU")

    def wake(self, kernel: Kernel) -> None:
        """Have a kernel's calls written at the next flush."""
        self._kernels.mark_called(kernel)
        self.flusher.request()

    # Writing

    def write(self, text: str, extra: str | None = None) -> None:
        """Append lines to every log, or only to those that asked for `extra`."""
        with self.lock:
            self._has_ended = False
            for log in self.logs:
                if extra is None or extra in log.extras:
                    log.write(text)

    def warn(self, identifier: str, message: str, lasting: bool = False) -> None:
        """Write a warning to every log. A `lasting` one also goes to the logs that open later."""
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
            self.device_is_busy = bool(self._guarded(self._collect))

    def checkpoint(self, final: bool = False) -> None:
        """Write every finished call, with its FLOPs and bytes."""
        with self.lock:
            self._guarded(self._collect)
            changes = []
            for kernel in self._kernels.take_uncounted():
                work = self._guarded(kernel.take_work)
                changes.append((kernel, work or Totals()))
            self._guarded(lambda: self._write_calls(changes, final))

    def settle(self, only: Log | None = None) -> None:
        """Write all there is to know, however long that takes. `only` is a log that closes before the others."""
        with self.lock:
            running = self._wait_for_devices([only] if only else self.logs)
            if only and running:
                only.warn("still-running", f"{_launches(running)} still running as the block ended, and left out.")
            self._guarded(self.sampler.write_rest)
            start = monotonic_ns()
            for adapter in list(self.adapters.values()):
                if not only:
                    self._guarded(adapter.give_up)
                self._guarded(adapter.settle)
            self.checkpoint(final=True)
            self._settling_ns += monotonic_ns() - start

    def mark_worker(self) -> None:
        """Say that this process writes its calls after each task, so that killing it when idle loses nothing."""
        if self._worker_pid != os.getpid():
            self._worker_pid = os.getpid()
            self.write(line("worker"))

    def mark_end(self, complete: bool, logs: Iterable[Log] | None = None) -> None:
        """Say that nothing has been lost so far. A process that is `complete` ended in an orderly way."""
        if self._has_ended and not complete:  # multiprocessing ends a finished child with os._exit
            return
        self._has_ended = logs is None and complete
        for log in logs or self.logs:
            if log.started:
                fields = {"settling": self._settling_ns, "contention": self.builds.contention.totals()}
                log.write(line("end", time=monotonic_ns(), complete=complete, **fields))
        self._settling_ns = 0

    # Opening, closing and forking

    def open_log(self, folder: str) -> None:
        with self.lock:
            log = Log(folder, wants_rest=not folder.startswith(NOWHERE))
            running = self._wait_for_devices([log])  # or what was launched earlier would count in this log
            self.checkpoint()
            self._guarded(self.sampler.write_rest)
            self.logs.append(log)
            log.write(self._preamble)
            if running:
                message = f"{_launches(running)} still running as the block began, and may count in it."
                log.warn("still-running", message)
            self._switch_extras()

    def close_log(self, folder: str) -> None:
        with self.lock:
            closing = [log for log in self.logs if log.folder == folder]
            others_stay_open = 0 < len(closing) < len(self.logs)
            self.settle(only=closing[0] if others_stay_open else None)
            self.mark_end(True, closing)
            self.logs = [log for log in self.logs if log.folder != folder]
            self._switch_extras()

    def close(self) -> None:
        """Take out every hook, and end our threads."""
        self.imports.close()
        timer.stop_timing()
        for adapter in reversed(self.adapters.values()):
            adapter.hooks.remove()
        self._lifecycle.remove()
        self.stop_threads()

    def stop_threads(self) -> None:
        self.flusher.stop()
        self.sampler.pause()

    def forked(self) -> None:
        """Start afresh in a new child process, with logs of its own in the same folders."""
        self.lock = RLock()
        self.flusher = Background(self._flush_in_background, _FLUSH_S)
        self.logs = [Log(log.folder) for log in self.logs]
        self._settling_ns = 0
        self.builds.forked()
        timer.forget_other_threads()
        self.sampler.forked()
        self._switch_extras()
        self._kernels.forked()
        for adapter in self.adapters.values():
            adapter.forked()

    def _wait_for_devices(self, logs: list[Log]) -> int:
        """Give asynchronous calls a little time to finish, and return how many have not."""
        for_calls = not all(log.folder.startswith(NOWHERE) for log in logs)

        def wait() -> int:
            return sum(adapter.wait(for_calls) for adapter in list(self.adapters.values()))

        return self._guarded(wait) or 0

    def _switch_extras(self) -> None:
        """Record passes and take samples only while a log asks for them."""
        self.passes.wanted = self.wants(PASSES)
        if self._is_watching:
            self.sampler.want(hotspots=self.wants(HOTSPOTS))

    def _announce(self, text: str) -> None:
        """Write lines once to every log, also to those that open later."""
        if text not in self._preamble:
            self._preamble += text
            self.write(text)

    def _guarded(self, function: Callable[[], Any]) -> Any:
        """Do work of our own, which is no part of a build or a call. If it fails, warn and return None."""
        resume = self.builds.wait()
        try:
            return function()
        except Exception as error:
            self.failed(error)
            return None
        finally:
            resume(None, None)

    def _flush_in_background(self) -> None:
        has_many_kernels = self._kernels.called_count >= _MANY_KERNELS
        self.flusher.interval_s = 2 * _FLUSH_S if has_many_kernels else _FLUSH_S
        self.flush()
        if self.device_is_busy:
            self.flusher.request()

    def _collect(self) -> bool:
        """Write the samples and the calls that have finished. Return whether a device is still running some."""
        busy = [adapter.poll() for adapter in list(self.adapters.values())]
        self.sampler.write_hotspots()
        changes = []
        for kernel in self._kernels.take_called():
            change, has_too_many_sizes = kernel.take_calls()
            changes.append((kernel, change))
            if has_too_many_sizes:
                self.warn(
                    "not-counted",
                    f"`{kernel.name}` ran at more than {MAX_SIZES} sizes, so its FLOPs and bytes are not given.",
                )
        self._write_calls(changes, final=False)
        return any(busy)

    def _write_calls(self, changes: list[tuple[Kernel, Totals]], final: bool) -> None:
        if changes:
            self._has_ended = False
        for log in self.logs:
            log.add_calls(changes, final)


def _launches(count: int) -> str:
    return "An OpenCL launch or copy was" if count == 1 else f"{count:,} OpenCL launches or copies were"


# The process's one session

active: Session | None = None
_guard = RLock()


def join(folder: str, frameworks: Iterable[adapters.Framework]) -> Session:
    """Start logging to `folder`, unless this process already does."""
    global active
    with _guard:
        is_first = active is None
        if active is None:
            active = Session()
        session = active
        if all(log.folder != folder for log in session.logs):
            session.open_log(folder)
        if is_first:
            session.watch_all(frameworks)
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
    if active:
        for log in list(active.logs):
            leave(log.folder)


def _before_fork() -> None:
    if active:
        _finish_loading_traits()
        active.flush()  # which empties every tally, so that the parent's next call starts the thread again
        active.stop_threads()


def _finish_loading_traits() -> None:
    """Another thread may be importing them for its first span, and a child would wait for that import forever."""
    if "jitscope.recorder.traits" in sys.modules:
        from jitscope.recorder.traits import by_framework  # not at start-up: it imports more than built-in modules

        by_framework()


def _in_parent() -> None:
    if active and active.device_is_busy:  # no call would start the thread again
        active.flusher.request()
    if active and not active.is_forking:  # `lifecycle` waits for `os.fork` to return
        active.sampler.resume_after_fork()


def _in_child() -> None:
    global _guard
    _guard = RLock()
    if active:
        active.forked()


atexit.register(_at_exit)
os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
