"""The compiles of one process, and what becomes of them at a fork and at the exit."""

from __future__ import annotations

import atexit
import contextlib
import sys
import threading
from typing import TYPE_CHECKING

from jitscope.buildcache import capacity, reporting
from jitscope.buildcache.jobs import Jobs
from jitscope.buildcache.manifest import digest_of
from jitscope.model.errors import JitscopeError
from jitscope.recorder.forks import at_fork

if TYPE_CHECKING:
    from jitscope.buildcache.request import Key
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.gt4py.caching.compiled.compiles import Compile


class Background:
    """Starts compiles and waits for them. No error of one goes unreported."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._jobs: Jobs | None = None  # made for the first compile
        self._latest: dict[tuple[str, str], Compile] = {}  # of each key
        self._unclaimed: list[Compile] = []  # whose library or error has not reached the program
        self._will_see_exit = True
        atexit.register(self.at_exit)
        at_fork(self, before="before_fork", after_in_child="in_child")

    def start(self, key: Key, job: Compile) -> None:
        self._latest = {identity: each for identity, each in self._latest.copy().items() if not each.is_done}
        self._latest[_identity(key)] = job
        self._unclaimed.append(job)
        self._queue().submit(job)
        if not self._can_leave_running():
            self.library_of(job)

    def under_way(self, key: Key) -> Compile | None:
        job = self._latest.get(_identity(key))
        return job if job and not job.is_done else None

    def library_of(self, job: Compile) -> bytes:
        """Wait for the compile. If it fails, raise `SystemExit`, as GT4Py does."""
        with reporting.waiting():  # the compile's own thread records this time
            self._queue().wait(job)
        if job.library is not None or _is_error_noticed(job):
            with contextlib.suppress(ValueError):
                self._unclaimed.remove(job)
        if job.library is None:
            raise SystemExit(job.error)
        return job.library

    def _can_leave_running(self) -> bool:
        """A forked process or a pool's worker ends without exit handlers, so it would lose its compiles."""
        processes = sys.modules.get("multiprocessing.process")
        is_worker = processes is not None and processes.parent_process() is not None
        return self._will_see_exit and not is_worker

    def _queue(self) -> Jobs:
        if self._jobs is None:
            self._jobs = Jobs(self._limit())
        return self._jobs

    def _limit(self) -> int:
        try:
            return capacity.chosen() or capacity.default()
        except JitscopeError as error:
            limit = capacity.default()
            self._runtime.warn("bad-jobs", f"{error} This run uses {limit}.")
            return limit

    # The life of the process

    def before_fork(self) -> None:
        """Finish, so that the child has every library and the fork meets no thread of ours."""
        if self._jobs:
            self._jobs.finish()

    def in_child(self) -> None:
        self._will_see_exit = False
        self._unclaimed = []
        if self._jobs:
            self._jobs.forked()

    def at_exit(self) -> None:
        """Finish the compiles for the next run, and fail as the program would have if one of them does."""
        self._will_see_exit = False
        if self._jobs is None:
            return
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self._jobs.cancel()
            return
        try:
            self._jobs.finish()
        except KeyboardInterrupt:
            self._jobs.cancel()
            return
        errors = [job.error for job in self._unclaimed if job.error]
        if errors:
            print(*errors, sep="\n", file=sys.stderr)
            _end_with_status(1)


def _identity(key: Key) -> tuple[str, str]:
    return key.slot, digest_of(key.manifest)


def _is_error_noticed(job: Compile) -> bool:
    """Whether a `SystemExit` here does what one at the definition would have. It ends another thread in silence."""
    return threading.get_ident() in (job.defining_thread, threading.main_thread().ident)


def _end_with_status(status: int) -> None:
    """Change the exit status from within an exit handler.

    `os._exit` would skip the other handlers and leave the program's files unwritten. So the C library is asked to
    flush and call `_exit` once Python has shut down. It runs its handlers in reverse order.
    """
    import ctypes

    library = ctypes.CDLL(None)
    register = library["__cxa_atexit"]
    register(library["_exit"], ctypes.c_void_p(status), None)
    register(library["fflush"], None, None)
