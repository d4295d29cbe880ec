"""Runs the sampler of `native/sampler/`, adds up its samples and writes them to the logs."""

from __future__ import annotations

import sys
from time import monotonic_ns

from jitscope.model.vocabulary import HOTSPOTS, STAGES
from jitscope.recorder import activities
from jitscope.recorder.background import Background, wait_for_exit
from jitscope.recorder.log import line
from jitscope.recorder.sampling.stacks import StackReader
from jitscope.recorder.sampling.sums import Sums
from jitscope.recorder.timer import FREE_THREADED, timer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from types import CodeType
    from typing import Any

    from jitscope.recorder.log import Log
    from jitscope.recorder.sampling.with_gil import SamplerWithGil
    from jitscope.recorder.session import Session
    from jitscope.recorder.traits import Traits

_native: Any = timer if hasattr(timer, "start_sampling") else None

_READ_S = 1.0
# The rest is written whenever the recording has grown by this part, so that a log does not grow with the hours.
_WRITTEN_EVERY = 1 / 20
_LEANING = (
    "Hotspots were sampled with the GIL, which blames code that releases it, such as file access. The sampler that "
    "does without needs Linux and jitscope's C extension."
)
_UNSAFE = (
    "--hotspots took no samples: in a free-threaded Python, reading another thread's frames can crash the program."
)


class Sampler:
    """Samples the stacks of one process: outside builds and kernels for the rest, and within builds for hotspots."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._reader = StackReader()
        self._begin_afresh()

    def _begin_afresh(self) -> None:
        self._background = Background(self._read_in_background, _READ_S)
        self._openers: dict[Log, int] = {}  # the threads that opened the logs which want the rest, oldest first
        self._lead: int | None = None  # the thread whose time is the rest, while that is sampled
        self._samples_builds = False
        self._with_gil: SamplerWithGil | None = None  # stands in for hotspots where the native sampler cannot run
        self._rest = Sums()
        self._hotspots = Sums()
        self._began = self._last_read = self._rest_written = monotonic_ns()

    def learn(self, imported: Traits, frameworks: Iterable[Traits]) -> None:
        """The program has imported one of the frameworks."""
        self._reader.owners.declare(frameworks)
        self._reader.waits.add(imported)

    def pass_over(self, code: CodeType) -> None:
        """A framework has made this code out of a function of the user's, and launches kernels from it."""
        self._reader.rewritten.add((code.co_qualname, code.co_filename, code.co_firstlineno, code.co_linetable))

    # Starting and stopping

    def want(self, hotspots: bool) -> None:
        """Sample for the open logs from now on. Called by the thread that has just opened or closed one."""
        lead = self._choose_lead() if _native else None
        if _native and (lead, hotspots) != (self._lead, self._samples_builds):
            self.pause()
            self._lead = lead
            self._samples_builds = hotspots
            self._start(has_forked=False)
        self._began = self._rest_written = monotonic_ns()
        self._session.builds.on_start = None
        if hotspots and FREE_THREADED:
            self._session.warn("no-hotspots", _UNSAFE)
        elif hotspots and not self._samples_builds:
            self._sample_with_gil()

    def _choose_lead(self) -> int | None:
        """The rest is that of the thread which opened the oldest log."""
        this_thread = _native.thread_address()
        self._openers = {log: self._openers.get(log, this_thread) for log in self._session.logs if log.wants_rest}
        return next(iter(self._openers.values()), None)

    def pause(self) -> None:
        """End the threads, and return once they are gone."""
        self._background.stop()
        if _native and (thread := _native.stop_sampling()):
            wait_for_exit(thread)
        if self._with_gil:
            self._with_gil.thread.stop()

    def resume_after_fork(self) -> None:
        """Start the threads again in the parent, and do their job if forks keep ending them before they get to it."""
        if monotonic_ns() - self._last_read > _READ_S * 1e9:
            self._catch_up()
        self._start(has_forked=True)

    def _start(self, has_forked: bool) -> None:
        if self._lead is None and not self._samples_builds:
            return
        import_code = getattr(sys.modules["_frozen_importlib"]._find_and_load, "__code__", None)
        try:
            _native.start_sampling(self._lead, self._samples_builds, import_code, has_forked)
        except OSError:  # a sandbox forbids the reads, or there is no room for a thread
            self._lead, self._samples_builds = None, False
        else:
            self._background.request()

    def forked(self) -> None:
        """This is a new child process, which has no threads and wants nothing yet."""
        self._begin_afresh()

    def _sample_with_gil(self) -> None:
        from jitscope.recorder.sampling.with_gil import SamplerWithGil

        if self._with_gil is None:
            self._with_gil = SamplerWithGil(self._hotspots, self._session.flusher.request)
            self._session.warn("hotspots-lean", _LEANING)
        self._session.builds.on_start = self._with_gil.watch

    # Writing, for which the caller holds the session's lock

    def write_hotspots(self) -> None:
        if self._samples_builds:
            self._read()
        if rows := self._hotspots.take():
            self._session.write(line("hotspots", rows=rows), HOTSPOTS)

    def write_rest(self) -> None:
        self._read()
        self._rest_written = monotonic_ns()
        if rows := self._rest.take():
            text = line("host", time=self._rest_written, rows=rows)
            for log in self._session.logs:
                if log.wants_rest:
                    log.write(text)

    def _read_in_background(self) -> None:
        self._background.request()
        self._catch_up()

    def _catch_up(self) -> None:
        if not self._session.lock.acquire(blocking=False):  # its holder may be waiting for this thread to end
            return
        try:
            self._read()
            self.write_hotspots()
            now = monotonic_ns()
            if now - self._rest_written > (now - self._began) * _WRITTEN_EVERY:
                self.write_rest()
        except Exception as error:
            self._session.failed(error)
        finally:
            self._session.lock.release()

    def _read(self) -> None:
        self._last_read = monotonic_ns()
        for sample in _native.take_samples() if _native else ():
            ns, samples, state, stack = sample[:4]
            if state >= activities.IN_STAGE:
                name, file, first_line, _ = self._reader.hotspot(stack)
                self._hotspots.add((STAGES[state - activities.IN_STAGE], name, file, first_line), ns, samples)
            else:
                self._rest.add(self._reader.rest_row(sample), ns, samples)
