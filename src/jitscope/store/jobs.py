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

    def sign_out(self, status: int, start_ns: int, wall_ns: int) -> bool:
        """False if the folder is gone, or the disk full."""
        partial = self.folder / f"{self.rank}.ending"
        try:
            partial.write_text(json.dumps({"status": status, "start": start_ns, "wall": wall_ns, "clock": self._clock}))
            partial.replace(self.folder / f"{self.rank}.ended")
        except OSError:
            return False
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
    """All launchers of a job give the same `job`. A job may hold several runs, so its folders are numbered.

    A rank joins the first that it is not yet in, or else begins the next.
    """
    stem = f"{target.name[:180]}{_MARK}{job}."
    note = {"command": command, "rank": rank, "ranks": ranks, "host": platform.node(), "pid": os.getpid()}
    note |= {"start": time.time_ns(), "machine": vars(machine.describe())}
    while True:
        found = (path.name.removeprefix(stem) for path in target.parent.glob(glob.escape(stem) + "*"))
        numbers = sorted(int(each) for each in found if each.isdecimal())
        free = (n for n in numbers if not (target.with_name(f"{stem}{n}") / f"{rank}.started").exists())
        folder = target.with_name(f"{stem}{next(free, max(numbers, default=0) + 1)}")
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


def is_folder(path: Path) -> bool:
    return path.is_dir() and any(each.stat().st_size for each in path.glob("*.started"))


def started_ns(folder: Path) -> int:
    """By the file system's clock, which is also that of a recording's file."""
    with contextlib.suppress(OSError, ValueError):
        return min(path.stat().st_mtime_ns for path in folder.glob("*.started"))
    return 0


def folders_in(parent: Path, name: str | None = None) -> list[Path]:
    """Those of one recording, or of any."""
    pattern = ("*" if name is None else glob.escape(name[:180])) + _MARK + "*"
    return [path for path in parent.glob(pattern) if is_folder(path)]


def newer_than(target: Path) -> Path | None:
    """The logs of a run that should have replaced `target`, but was killed or is still going."""
    latest = max(folders_in(target.resolve().parent, target.resolve().name), key=started_ns, default=None)
    return latest if latest and (not target.is_file() or started_ns(latest) > target.stat().st_mtime_ns) else None


def clear(launcher: Launcher, target: Path) -> None:
    """Remove a merged job's logs, and those of earlier runs to the same file that are known to be over."""
    start = started_ns(launcher.folder)
    earlier = [each for each in folders_in(target.parent, target.name) if started_ns(each) < start and _is_dead(each)]
    for folder in (*earlier, launcher.folder):
        with contextlib.suppress(OSError):  # under another name first, so that nobody joins it meanwhile
            shutil.rmtree(folder.rename(folder.with_name(f".jitscope-{secrets.token_hex(4)}")), ignore_errors=True)


def _is_dead(folder: Path) -> bool:
    """A launcher on another host cannot be asked, and a job may write nothing for hours."""
    notes = (_note(path, _Started) for path in folder.glob("*.started") if not path.with_suffix(".ended").exists())
    can_ask = os.path.isdir("/proc/self")
    return all(can_ask and note.host == platform.node() and not _is_running(note.pid) for note in filter(None, notes))


def _is_running(pid: int) -> bool:
    """A killed launcher stays in /proc until its parent, or a slow init, has waited for it."""
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[:1] != [b"Z"]
    except OSError as error:
        return not isinstance(error, (FileNotFoundError, ProcessLookupError))


def read(folder: Path) -> Capture:
    """Merge what is there, whether or not the job has ended."""
    notes = (_note(path, _Started) for path in folder.glob("*.started"))
    started = sorted(filter(None, notes), key=lambda note: note.rank)
    if not started:
        raise JitscopeError(f"{folder} is a damaged folder of logs: it does not say what was run. Record again.")
    ends = [(note, _note(folder / f"{note.rank}.ended", _Ended)) for note in started]
    ended = [(note.host, end) for note, end in ends if end]
    first, is_over = started[0], len(ended) == len(started)
    shifts = clocks.corrections([(host, end.clock) for host, end in ended], first.host)
    spans = [(end.start + shifts.get(host, 0), end.wall) for host, end in ended]
    running = [note for note, end in ends if note.host == first.host and not end]
    start = min([start for start, _ in spans] + [note.start for note in running], default=first.start)
    capture = merge.merge(folder, start, max(map(sum, spans)) - start if is_over else None, first.host)
    capture.command, capture.machine = first.command, first.machine
    capture.exit_status = next((end.status for _, end in ended if end.status), 0 if is_over else None)
    silent = {note.rank for note in started if first.ranks > 1} - {each.rank for each in capture.processes}
    capture.warnings[:0] = _gaps(len(started), len(ended), first.ranks, sorted(silent))
    return capture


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
