"""Runs builds side by side while the program goes on. A job does its heavy work in processes of its own.

Threads exist only while there is work, and `threading` never learns of them. They block no signals, because the
processes that they start would inherit that.
"""

from __future__ import annotations

import enum
import weakref
from _thread import allocate_lock, get_native_id, start_new_thread
from abc import ABC, abstractmethod
from time import monotonic, sleep

from jitscope.recorder.background import wait_for_exit

_POLL_S = 0.01
_CANCEL_S = 2.0  # that cancelled jobs get to clean up


class Ending(enum.Enum):
    """How a run of a job ended. After all but the first, it will be run again."""

    DONE = "it has its result, or its error"
    BLOCKED = "another process is doing its work"
    INTERRUPTED = "a signal such as Ctrl-C has stopped it"
    OUT_OF_MEMORY = "it may succeed on its own"


class Job(ABC):
    """One build. It keeps its own result."""

    is_done = False

    @abstractmethod
    def run(self) -> Ending:
        """Do the work, on any thread. A job that is blocked waits for a little while before it says so."""

    @abstractmethod
    def stop(self) -> None:
        """Make the run that is under way on another thread end soon."""

    def is_blocked(self) -> bool:
        """Whether other jobs had better go first. It must answer at once."""
        return False


class Jobs:
    """A queue, of which up to `limit` jobs run at once.

    After an interruption the queue is paused: until the next `submit`, only jobs that are waited for start.
    """

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._lock = allocate_lock()
        self._queued: list[Job] = []
        self._running: set[Job] = set()
        self._wanted: list[Job] = []  # once for each thread that waits
        self._threads: set[int] = set()
        self._is_paused = False
        _queues.add(self)

    def submit(self, job: Job) -> None:
        with self._lock:
            self._queued.append(job)
            self._is_paused = False
        self._start_thread()

    def wait(self, job: Job) -> None:
        """Return once the job is done. It goes before those that nobody waits for, and need not have been submitted."""
        with self._lock:
            if job.is_done:
                return
            self._wanted.append(job)
            if job not in self._running and job not in self._queued:
                self._queued.append(job)
        try:
            while not job.is_done:
                self._keep_going()
        finally:
            self._wanted.remove(job)

    def finish(self) -> None:
        """Return once all jobs are done and their threads are gone. A pause leaves jobs undone."""
        while self._has_work():
            self._keep_going()
        while self._threads:
            wait_for_exit(self._threads.pop())

    def cancel(self) -> None:
        """Pause, and stop the jobs that are running."""
        with self._lock:
            self._is_paused = True
        deadline = monotonic() + _CANCEL_S
        while self._running and monotonic() < deadline:
            for job in list(self._running):
                job.stop()
            sleep(_POLL_S)

    def forked(self) -> None:
        """Start afresh in a new child process. A job of the parent's is run here only if it is waited for."""
        self._lock = allocate_lock()
        self._queued, self._running, self._wanted, self._threads = [], set(), [], set()

    def _has_work(self) -> bool:
        with self._lock:
            return bool(self._running or self._startable())

    def _keep_going(self) -> None:
        """Let a moment pass, in which the work goes on."""
        if not self._start_thread() and (job := self._take()):
            self._run(job)
        sleep(_POLL_S)

    def _start_thread(self) -> bool:
        """Start a thread if there is a job for it. Returns False if that is not possible."""
        with self._lock:
            is_needed = len(self._running) < self.limit and bool(self._startable())
        try:
            if is_needed:
                start_new_thread(self._work, ())
        except RuntimeError:  # the interpreter is shutting down, or allows no more threads
            return False
        return True

    def _work(self) -> None:
        self._threads.add(get_native_id())
        while job := self._take():
            self._run(job)

    def _startable(self) -> list[Job]:
        """The queued jobs that may start, the most urgent first."""
        wanted = [job for job in self._queued if job in self._wanted]
        if self._is_paused:
            return wanted
        return wanted + [job for job in self._queued if job not in self._wanted]

    def _take(self) -> Job | None:
        with self._lock:
            startable = self._startable()
            if not startable or len(self._running) >= self.limit:
                return None
            job = next((job for job in startable if not job.is_blocked()), startable[0])
            self._queued.remove(job)
            self._running.add(job)
            return job

    def _run(self, job: Job) -> None:
        ending = Ending.INTERRUPTED
        try:
            ending = job.run()
        finally:
            self._note(job, ending)

    def _note(self, job: Job, ending: Ending) -> None:
        with self._lock:
            self._running.remove(job)
            if ending is Ending.DONE:
                job.is_done = True
                return
            self._queued.insert(0, job)
            if ending is Ending.INTERRUPTED:
                self._is_paused = True
            if ending is Ending.OUT_OF_MEMORY:
                self.limit = 1


_queues: weakref.WeakSet[Jobs] = weakref.WeakSet()


def finish_all() -> None:
    """Wait for the jobs of every queue, so that their time falls on this side of a measurement's start or end."""
    for queue in list(_queues):
        queue.finish()
