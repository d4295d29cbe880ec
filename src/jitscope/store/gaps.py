"""Warnings for what a capture is missing."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from jitscope.model.records import Capture, Notice
from jitscope.model.wording import duration, names, plural
from jitscope.store.logs import ProcessLog


def unseen(kernels: list[tuple[str, str]]) -> list[Notice]:
    """`kernels` are names, each with the reason that its calls cannot be seen."""
    return [
        Notice(id="untimed", message=f"Calls of {names(n for n, w in kernels if w == why)} are not timed: {why}.")
        for why in dict.fromkeys(why for _, why in kernels)
    ]


def explain(
    folder: Path, found: list[ProcessLog], unread: list[Path], capture: Capture, unseen: list[Notice]
) -> Iterator[Notice]:
    failures = [_opening(path) for path in sorted(folder.glob("*.failed")) if path.is_file()]
    if not folder.is_dir():
        yield Notice(
            id="logs-lost",
            message=f"The folder of logs, {folder}, was removed during the run. "
            "Put the recording somewhere that the program does not clear.",
        )
        return
    if unread:
        yield Notice(
            id="damaged-log",
            message=f"{plural(len(unread), 'log')} could not be read at all: {names(path.name for path in unread)}.",
        )
    for failure in failures:
        yield Notice(id="not-started", message=f"The recorder could not start in {failure}.")
    for log in found:
        yield from log.warnings
        if log.damaged_lines:
            damage = f"{plural(log.damaged_lines, 'line')} of the log of process {log.header.pid}"
            yield Notice(id="damaged-log", message=f"{damage} could not be read, so its figures may be too low.")
    yield from _cut_off(found)
    yield from unseen
    if untimed := [kernel for kernel in capture.kernels if kernel.untimed_calls]:
        yield Notice(
            id="untimed",
            message=f"{plural(sum(kernel.untimed_calls or 0 for kernel in untimed), 'call')} of "
            f"{names(kernel.name for kernel in untimed)} gave no device time. Either the launch failed or had not "
            "finished, or its OpenCL queue was made without profiling, before the recording began or outside PyOpenCL.",
        )
    if not (capture.builds or capture.kernels or failures):
        yield Notice(id="nothing-recorded", message=f"Nothing was recorded: {_why_nothing(found)}")


def _opening(path: Path) -> str:
    with path.open(errors="replace") as file:
        return file.read(1000)


def _cut_off(found: list[ProcessLog]) -> Iterator[Notice]:
    # A pool's workers are killed as a matter of course, and have written each task's calls by then.
    lost = [log for log in found if log.under_way or not (log.end or log.is_pool_worker)]
    lost = [log for log in lost if log.has_worked]
    if lost:
        rank = "" if lost[0].header.rank is None else f" (rank {lost[0].header.rank})"
        who = f"Process {lost[0].header.pid}{rank} was" if len(lost) == 1 else f"{len(lost):,} processes were"
        begun = [(event.time + log.offset, event.name) for log in lost for event in log.under_way.values()]
        since = duration(max(min(begun)[0], 0) / 1e9) if begun else None
        building = f", while building {names(name for _, name in begun)} (begun {since} into the run)" if begun else ""
        yield Notice(
            id="incomplete",
            message=f"{who} killed, still running, or left without disk space{building}. "
            "Everything up to the last second before that is here.",
        )


def _why_nothing(found: list[ProcessLog]) -> str:
    if not found:
        return (
            "no Python process loaded the recorder. It is passed on through PYTHONPATH, which Python ignores "
            "under -E, -I and -S, and which a launcher that clears the environment drops."
        )
    if imported := {name for log in found for name in log.frameworks}:
        return f"the program imported {names(sorted(imported), 9)}, but built and called nothing."
    return "the program imported no framework that jitscope supports. `jitscope doctor` lists them."
