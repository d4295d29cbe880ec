"""The folder of a run's logs, beside its recording. Each `jitscope run` of a job signs in and out with a file.

Nothing is locked. Whoever finds that all have signed out merges the logs; if nobody does, they can be read as they are.
"""

from __future__ import annotations

import contextlib
import glob
import json
import os
import platform
import shutil
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from jitscope.model.errors import JitscopeError
from jitscope.model.machine import Machine
from jitscope.model.records import Capture, Notice
from jitscope.store import clocks, machine, merge, shapes
from jitscope.store.events import SHAPES

_MARK = ".logs-"
_MAX_NOTE = 1 << 24
_STARTED = shapes.fields(
    command=shapes.list_of(shapes.text),
    rank=shapes.count,
    ranks=shapes.count,
    host=shapes.text,
    start=shapes.count,
    machine=shapes.MACHINE,
)
_ENDED = shapes.fields(
    status=shapes.integer, start=shapes.count, wall=shapes.count, clock=shapes.maybe(SHAPES["clock"])
)


@dataclass
class Launcher:
    """One `jitscope run`."""

    folder: Path
    rank: int
    ranks: int
    _clock: dict[str, Any] | None = None

    def sign_out(self, status: int, start_ns: int, wall_ns: int) -> None:
        """The folder may be gone, or the disk full. The merge then says what is missing."""
        with contextlib.suppress(OSError):
            partial = self.folder / f"{self.rank}.ending"
            partial.write_text(json.dumps({"status": status, "start": start_ns, "wall": wall_ns, "clock": self._clock}))
            partial.replace(self.folder / f"{self.rank}.ended")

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
    """All launchers of a job give the same `job`. If an earlier job had it too, they all move on to the next folder."""
    for attempt in count(1):
        folder = target.with_name(f"{target.name[:180]}{_MARK}{job}" + f".{attempt}" * (attempt > 1))
        folder.mkdir(exist_ok=True)
        note = {"command": command, "rank": rank, "ranks": ranks, "host": platform.node(), "start": time.time_ns()}
        with contextlib.suppress(FileExistsError), (folder / f"{rank}.started").open("x") as file:
            json.dump(note | {"machine": vars(machine.describe())}, file)
            file.flush()
            written = os.fstat(file.fileno()).st_mtime_ns
            clock = {"behind": written - time.time_ns(), "whole_seconds": written % 10**9 == 0}
            return Launcher(folder, rank, ranks, clock)
    raise AssertionError


def is_folder(path: Path) -> bool:
    return path.is_dir() and any(path.glob("*.started"))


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
    """Remove a merged job's logs, and those of earlier runs to the same file, which it has replaced."""
    start = started_ns(launcher.folder)
    for folder in folders_in(target.parent, target.name):
        with contextlib.suppress(OSError):
            if max(path.stat().st_mtime_ns for path in folder.iterdir()) < start:
                shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(launcher.folder, ignore_errors=True)


def read(folder: Path) -> Capture:
    """Merge what is there, whether or not the job has ended."""
    started = sorted(filter(None, (_note(path, _STARTED) for path in folder.glob("*.started"))), key=_by_rank)
    if not started:
        raise JitscopeError(f"{folder} is a damaged folder of logs: it does not say what was run. Record again.")
    ended = {note["rank"]: end for note in started if (end := _note(folder / f"{note['rank']}.ended", _ENDED))}
    first = started[0]
    readings = [(note["host"], ended[note["rank"]].get("clock")) for note in started if note["rank"] in ended]
    shifts = clocks.corrections(readings, first["host"])
    timed = [note for note in started if note["rank"] in ended or note["host"] == first["host"]]
    start = min(ended.get(note["rank"], note)["start"] + shifts.get(note["host"], 0) for note in timed)
    is_over = len(ended) == len(started)
    wall = max(end["wall"] for end in ended.values()) if is_over else None
    capture = merge.merge(folder, start, wall, first["host"])
    capture.command, capture.machine = first["command"], _machine(first["machine"])
    capture.exit_status = next((end["status"] for end in ended.values() if end["status"]), 0 if is_over else None)
    capture.warnings[:0] = _gaps(len(started), len(ended), first["ranks"])
    return capture


def _by_rank(note: dict[str, Any]) -> int:
    return int(note["rank"])


def _machine(note: dict[str, Any]) -> Machine:
    return Machine(**{name: note.get(name) for name in Machine.__dataclass_fields__})  # type: ignore[arg-type]


def _note(path: Path, check: shapes.Check) -> dict[str, Any] | None:
    with contextlib.suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size < _MAX_NOTE and check(note := shapes.parse(path.read_bytes())):
            return dict(note)
    return None


def _gaps(started: int, ended: int, ranks: int) -> list[Notice]:
    found = []
    if ended < started:
        message = "This run was killed, or is still going. The report is from its logs, up to the last thing in them."
        found.append(Notice(id="unfinished", message=message))
    if started < ranks:
        message = f"Only {started:,} of the job's {ranks:,} ranks ran under `jitscope run` with this output file."
        found.append(Notice(id="missing-ranks", message=message))
    return found
