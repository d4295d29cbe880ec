"""The folder of a run's logs, beside its recording. Each `jitscope run` of a job signs in and out with a file.

Nothing is locked. Whoever finds that all have signed out merges the logs; if nobody does, they can be read as they are.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import platform
import secrets
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from jitscope.model.clock import clock_reading
from jitscope.model.errors import JitscopeError
from jitscope.model.machine import Machine
from jitscope.model.records import Capture, Notice
from jitscope.model.wording import plural
from jitscope.store import clocks, machine, merge, shapes
from jitscope.store.events import Clock
from jitscope.store.shapes import Count, Integer

_MARK = ".logs-"
_MAX_NOTE = 1 << 24


class _Started(Struct):
    """What a launcher writes as it signs in."""

    command: list[str]
    rank: Count
    ranks: Count
    host: str
    pid: Count
    start: Count
    machine: Machine

    def __post_init__(self) -> None:
        shapes.check_machine(self.machine)


class _Ended(Struct):
    """What a launcher writes as it signs out."""

    status: Integer
    start: Count
    wall: Count
    clock: Clock | None = None


_Note = TypeVar("_Note", _Started, _Ended)


@dataclass
class Launcher:
    """One `jitscope run`."""

    folder: Path
    rank: int
    ranks: int
    _clock: dict[str, Any] | None = None
    has_signed_out: bool = False

    def sign_out(self, status: int, start_ns: int, wall_ns: int) -> bool:
        """Say how the program ended. Returns False if the folder is gone, or the disk full."""
        partial = self.folder / f"{self.rank}.ending"
        try:
            partial.write_text(json.dumps({"status": status, "start": start_ns, "wall": wall_ns, "clock": self._clock}))
            partial.replace(self.folder / f"{self.rank}.ended")
        except OSError:
            return False
        self.has_signed_out = True
        return True

    def counts(self) -> tuple[int, int]:
        """The launchers that have signed in, and out."""
        return len([*self.folder.glob("*.started")]), len([*self.folder.glob("*.ended")])

    def claim(self, signed_in: int) -> bool:
        """Whether this launcher is the one to merge."""
        try:
            (self.folder / f"merged-{signed_in}").mkdir()
        except OSError:
            return False
        return True


def sign_in(target: Path, job: str, rank: int, ranks: int, command: list[str]) -> Launcher:
    """Join the folder of this run's logs. All launchers of a job give the same `job`."""
    stem = f"{target.name[:180]}{_MARK}{job}."
    note = {"command": command, "rank": rank, "ranks": ranks, "host": platform.node(), "pid": os.getpid()}
    note |= {"start": time.time_ns(), "machine": vars(machine.describe())}
    while True:
        folder = _folder_for(rank, target.parent, stem)
        folder.mkdir(exist_ok=True)
        try:
            with (folder / f"{rank}.started").open("x") as file:
                json.dump(note, file)
                file.flush()
                return Launcher(folder, rank, ranks, clock_reading(file.fileno()))
        except (FileExistsError, FileNotFoundError):  # taken or merged meanwhile
            continue
        except OSError:
            with contextlib.suppress(OSError):
                (folder / f"{rank}.started").unlink(missing_ok=True)
                folder.rmdir()
            raise


def _folder_for(rank: int, parent: Path, stem: str) -> Path:
    """The first of a job's folders that this rank is not yet in, or else the next. Each run of the job has one."""
    suffixes = [path.name.removeprefix(stem) for path in parent.glob(glob.escape(stem) + "*")]
    numbers = sorted(int(suffix) for suffix in suffixes if suffix.isdecimal())
    for number in numbers:
        folder = parent / f"{stem}{number}"
        if not (folder / f"{rank}.started").exists():
            return folder
    return parent / f"{stem}{max(numbers, default=0) + 1}"


def is_folder(path: Path) -> bool:
    """Whether this is the folder of a run's logs."""
    return path.is_dir() and any(each.stat().st_size for each in path.glob("*.started"))


def started_ns(folder: Path) -> int:
    """When a run began, by the file system's clock, which is also that of a recording's file."""
    with contextlib.suppress(OSError, ValueError):
        return min(path.stat().st_mtime_ns for path in folder.glob("*.started"))
    return 0


def folders_in(parent: Path, name: str | None = None) -> list[Path]:
    """The folders of logs of one recording, or of any."""
    pattern = ("*" if name is None else glob.escape(name[:180])) + _MARK + "*"
    return [path for path in parent.glob(pattern) if is_folder(path)]


def newer_than(target: Path) -> Path | None:
    """The logs of a run that should have replaced `target`, but was killed or is still going."""
    resolved = target.resolve()
    latest = max(folders_in(resolved.parent, resolved.name), key=started_ns, default=None)
    if latest and target.is_file() and started_ns(latest) <= target.stat().st_mtime_ns:
        return None
    return latest


def clear(launcher: Launcher, target: Path) -> None:
    """Remove a merged job's logs, and those of earlier runs to the same file that are known to be over."""
    start = started_ns(launcher.folder)
    earlier = [each for each in folders_in(target.parent, target.name) if started_ns(each) < start and _is_dead(each)]
    for folder in (*earlier, launcher.folder):
        with contextlib.suppress(OSError):  # under another name first, so that nobody joins it meanwhile
            shutil.rmtree(folder.rename(folder.with_name(f".jitscope-{secrets.token_hex(4)}")), ignore_errors=True)


def _is_dead(folder: Path) -> bool:
    """Whether a run is known to be over.

    A launcher on another host cannot be asked, and a job may write nothing for hours.
    """
    for path in folder.glob("*.started"):
        if path.with_suffix(".ended").exists():
            continue
        note = _note(path, _Started)
        if note is None:
            continue
        can_ask = note.host == platform.node() and os.path.isdir("/proc/self")
        if not can_ask or _is_running(note.pid):
            return False
    return True


def _is_running(pid: int) -> bool:
    try:
        status = Path(f"/proc/{pid}/stat").read_bytes()
    except (FileNotFoundError, ProcessLookupError):
        return False
    except OSError:
        return True
    # A killed launcher stays in /proc, as a zombie, until its parent or a slow init has waited for it.
    after_name = status.rpartition(b")")[2]
    return after_name.split()[:1] != [b"Z"]


def read(folder: Path) -> Capture:
    """Merge what is there, whether or not the job has ended."""
    notes = (_note(path, _Started) for path in folder.glob("*.started"))
    started = sorted(filter(None, notes), key=lambda note: note.rank)
    if not started:
        raise JitscopeError(f"{folder} is a damaged folder of logs: it does not say what was run. Record again.")
    first = started[0]
    ends = [(note, _note(folder / f"{note.rank}.ended", _Ended)) for note in started]
    ended = [(note.host, end) for note, end in ends if end]
    is_over = len(ended) == len(started)

    start_ns, wall_ns = _extent(ends)
    capture = merge.merge(folder, start_ns, wall_ns, first.host)
    capture.command, capture.machine = first.command, first.machine
    if failures := [end.status for _, end in ended if end.status]:
        capture.exit_status = failures[0]
    elif is_over:
        capture.exit_status = 0

    silent: set[int] = set()
    if first.ranks > 1:
        silent = {note.rank for note in started} - {process.rank for process in capture.processes}
    capture.warnings[:0] = _gaps(len(started), len(ended), first.ranks, sorted(silent))
    return capture


def _extent(launchers: list[tuple[_Started, _Ended | None]]) -> tuple[int, int | None]:
    """When a job began, on the clock of its first launcher's host, and how long it took if it is over."""
    first, _ = launchers[0]
    shifts = clocks.corrections([(note.host, end.clock) for note, end in launchers if end], first.host)
    starts, finishes = [], []
    for note, end in launchers:
        if end:
            start = end.start + shifts.get(note.host, 0)
            starts.append(start)
            finishes.append(start + end.wall)
        elif note.host == first.host:  # another host's clock is known only once a launcher there has ended
            starts.append(note.start)
    start = min(starts)
    if len(finishes) < len(launchers):
        return start, None
    return start, max(finishes) - start


def _note(path: Path, shape: type[_Note]) -> _Note | None:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size < _MAX_NOTE:
            return shapes.parser(shape)(path.read_bytes())  # type: ignore[no-any-return]
    return None


def _gaps(started: int, ended: int, ranks: int, silent: list[int]) -> list[Notice]:
    found = []
    if ended < started:
        message = "This run was killed, ran out of disk space, or is still going. The report is from its logs."
        found.append(Notice(id="unfinished", message=message))
    if started < ranks:
        message = f"Only {started:,} of the job's {ranks:,} ranks ran under `jitscope run` with this output file."
        found.append(Notice(id="missing-ranks", message=message))
    if silent:
        message = (
            f"{plural(len(silent), 'rank')} left no log, the first being rank {silent[0]}. It ran no Python, ran it "
            "with -E, -I or -S, or could not write."
        )
        found.append(Notice(id="missing-ranks", message=message))
    return found
