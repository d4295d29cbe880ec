"""Follows a build into the worker process that GT4Py hands its compile to, which is its default.

GT4Py sends its configuration along with each job, and a ticket travels in that. The functions that it sends by name are
left alone: a job that is still queued when a recording ends could no longer be pickled.
"""

from __future__ import annotations

import os
import sys
from time import monotonic_ns
from typing import TYPE_CHECKING, Any

from jitscope.frameworks.gt4py.next import FRAMEWORK
from jitscope.frameworks.gt4py.next.toolchain import Job
from jitscope.recorder.timer import timer

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks
    from jitscope.recorder.session import Session

_RUNNERS = "gt4py.next.otf.runners"
_EXECUTORS = ("gt4py.next.otf.recipes:OTFCompileWorkflow", "gt4py.next.program_processors.runners.roundtrip:Roundtrip")
_TICKET = "_jitscope_ticket"  # a worker that is not recorded makes it an attribute of `config`, which nothing reads
_STARTING = ("setup", "starting the worker")


def is_starting() -> bool:
    """Whether this is a new worker, which is importing the program again."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and getattr(multiprocessing.current_process(), "_inheriting", False)


class WorkerWatcher:
    """Sends tickets in the program's process, and takes them up in a worker."""

    def __init__(self, session: Session, hooks: Hooks) -> None:
        self._builds = session.builds
        self._clock_at_start = monotonic_ns() - timer.mark()
        self._is_first_job = True
        self._arrived: tuple[dict[str, Any], int] | None = None  # a ticket, and the mark from which its job counts
        for point in ("get_default_runner", "ProcessRunner.submit"):
            hooks.wrap_here(f"{_RUNNERS}:{point}", "the start of workers", self._builds.stepper(*_STARTING))
        hooks.wrap_here(f"{_RUNNERS}:_config_snapshot", "compiles in workers", after=self._send)
        hooks.wrap_here(f"{_RUNNERS}:_apply_config_overrides", "compiles in workers", self._receive)
        for executor in _EXECUTORS:
            hooks.wrap(f"{executor}.__call__", "compiles in workers", self._execute)

    def _send(self, settings: dict[str, Any], *_: object) -> None:
        build = self._builds.current
        if build and isinstance(build.state, Job):
            build.shared_as = os.urandom(8).hex()
            settings[_TICKET] = {
                "shared_as": build.shared_as,
                "identity": (build.name, build.file, build.line),
                "cached": build.state.cached,
                "sent": monotonic_ns(),
            }

    def _receive(self, settings: dict[str, Any]) -> None:
        ticket = settings.pop(_TICKET, None)
        since = timer.mark()
        if ticket and self._is_first_job:
            # The worker was started for this job, so its imports count, less any build that they set off.
            claimed = monotonic_ns() - since - self._clock_at_start
            since -= max(monotonic_ns() - ticket["sent"] - claimed, 0)
        self._is_first_job = False
        self._arrived = (ticket, since) if ticket else None

    def _execute(self, *_: object) -> Finish | None:
        if self._arrived is None:
            return None
        (ticket, since), self._arrived = self._arrived, None
        build = self._builds.new(FRAMEWORK, *ticket["identity"])
        build.shared_as = ticket["shared_as"]
        build.cache = None
        build.state = Job()
        build.state.cached = ticket["cached"]
        self._builds.enter(build, *_STARTING, since)(None, None)
        return self._builds.enter(build)
