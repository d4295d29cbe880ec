"""The recording of a sweep, which is saved as cases finish, and from which a sweep is resumed."""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

from jitscope.bench.plan import key_of
from jitscope.model.cases import CaseResult
from jitscope.model.errors import JitscopeError
from jitscope.model.records import Capture
from jitscope.store import database, machine

COMMAND = ["jitscope", "bench"]  # a recording's command goes on with the target


def _is_sweep_of(capture: Capture, target: str) -> bool:
    command = capture.command
    return command[:2] == COMMAND and len(command) > 2 and Path(command[2]).resolve() == Path(target).resolve()


def latest(folder: Path, target: str) -> Path | None:
    """The newest recording with a time for one of these benchmarks."""
    for path in sorted(folder.glob("*.db"), key=lambda path: -path.stat().st_mtime_ns):
        with contextlib.suppress(JitscopeError, OSError):
            if not database.is_recording(path):
                continue
            found = database.read(path)
            if _is_sweep_of(found, target) and any(map(_done, found.cases)):
                return path
    return None


def _done(case: CaseResult) -> bool:
    return case.median_s is not None


class Sweep:
    """The results of a sweep so far, and the file that they are saved to."""

    def __init__(self, path: Path, words: list[str], cold: bool) -> None:
        self.path = path
        self._machine = machine.describe()
        if cold:
            self._machine.settings["caches"] = "cold"
        self.capture = Capture(command=[*COMMAND, *words], machine=self._machine)
        self._results: dict[str, CaseResult | None] = {}
        self._started = self._next_save = time.monotonic()

    def resume(self) -> None:
        """Take over the cases in the file, if they were measured alike."""
        earlier, ours = database.read(self.path), self._machine
        theirs, target = earlier.machine, self.capture.command[2]
        if theirs is None or not _is_sweep_of(earlier, target):
            raise JitscopeError(
                f"{self.path} is not from `jitscope bench {target}`, so it cannot be resumed. Change -o."
            )
        # Not the host's name, since a cluster's next job may get another node.
        before, now = ({"processor": each.cpu, "cores": each.cores, **each.settings} for each in (theirs, ours))
        for name in (before | now).keys() - {"CUDA_VISIBLE_DEVICES"}:
            if before.get(name) != now.get(name):
                raise JitscopeError(
                    f"{self.path} was measured with {name} = {before.get(name, 'unset')}, and now it is "
                    f"{now.get(name, 'unset')}. Resume it as it was started, or give -o another name."
                )
        self._results = {key_of(case): case for case in earlier.cases}
        self._started -= earlier.wall_s or 0.0

    def remaining(self, blanks: list[CaseResult]) -> list[CaseResult]:
        """The cases that have no time yet. Calling this also fixes the order of the results."""
        self._results = dict.fromkeys(map(key_of, blanks)) | self._results
        return [blank for blank in blanks if not _done(self._results[key_of(blank)] or blank)]

    @property
    def cases(self) -> list[CaseResult]:
        return [case for case in self._results.values() if case]

    def add(self, result: CaseResult) -> None:
        """Keep a result and save, unless the file is so large that saving would take over a tenth of the time."""
        self._results[key_of(result)] = result
        if (start := time.monotonic()) >= self._next_save:
            with contextlib.suppress(OSError):  # the last save reports it
                self.save(None)
            took = time.monotonic() - start
            self._next_save = start + (10 * took if took > 0.2 else 0)

    def remember_stream(self, bandwidths: dict[str, float]) -> None:
        self._machine.stream_gbyte_per_s |= bandwidths
        machine.remember_stream(bandwidths)

    def save(self, status: int | None) -> None:
        self.capture.cases, self.capture.exit_status = self.cases, status
        self.capture.wall_s = time.monotonic() - self._started
        database.save(self.capture, self.path)
