"""What happened when, by process and thread.

Builds have a place in time. Single calls have none: only the stretches that they were counted in are known.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from jitscope.analysis import groups
from jitscope.model.recording import Recording
from jitscope.model.records import Build, Kernel, Process

DRIVER = 0  # stands for a thread of a driver's


class Slice(NamedTuple):
    """One of the times that a build was entered. It includes the builds that ran inside it."""

    start_s: float
    end_s: float
    build: Build
    kind: str  # "first build", "built again", "cache load" or "failed"
    depth: int = 0


class Window(NamedTuple):
    """A stretch in which `calls` were counted, which took `total_s` together."""

    start_s: float
    end_s: float
    calls: int
    total_s: float


@dataclass
class Track:
    """Slices that nest. A thread whose builds overlap in part has several tracks."""

    thread: int
    slices: list[Slice] = field(default_factory=list)

    @property
    def name(self) -> str:
        return "driver" if self.thread == DRIVER else f"thread {self.thread}"


class Activity(NamedTuple):
    name: str
    kernel: Kernel
    windows: list[Window]


@dataclass
class Lifeline:
    """One process. If it was cut off, `end_s` is the last that was heard of it."""

    process: Process | None
    start_s: float
    end_s: float
    tracks: list[Track]
    activity: list[Activity]  # costliest first

    @property
    def name(self) -> str:
        if self.process is None:
            return "process"
        rank = "" if self.process.rank is None else f"rank {self.process.rank}, "
        return f"{rank}process {self.process.pid}" + ("" if self.process.complete else " (cut off)")


def lifelines(recording: Recording) -> list[Lifeline]:
    """The processes that built or called something. No time is negative, even where hosts' clocks disagree."""
    starts = [span[0] for build in recording.builds for span in build._spans]
    shift = -min([0.0, *starts])
    spans, activity = _spans(recording.builds, shift), _activity(recording.kernels, shift)
    found = []
    for index in sorted({*spans, *activity}):
        process = recording.processes[index] if index < len(recording.processes) else None
        tracks = [track for thread, slices in spans[index].items() for track in _tracks(thread, slices)]
        stretches: list[Slice | Window] = [each for track in tracks for each in track.slices]
        stretches += [window for each in activity[index] for window in each.windows]
        times = [time for each in stretches for time in (each.start_s, each.end_s)]
        if process:
            times += [max(time + shift, 0.0) for time in (process._start_s, process._end_s) if time is not None]
        found.append(Lifeline(process, min(times), max(times), tracks, activity[index]))
    return found


def joined(windows: Iterable[Window]) -> list[Window]:
    """In order, with those that overlap made one."""
    result: list[Window] = []
    for window in sorted(windows):
        if result and window.start_s < result[-1].end_s:
            start, end, calls, total = result[-1]
            result[-1] = Window(start, max(end, window.end_s), calls + window.calls, total + window.total_s)
        else:
            result.append(window)
    return result


def _spans(builds: list[Build], shift: float) -> dict[int, dict[int, list[Slice]]]:
    spans: dict[int, dict[int, list[Slice]]] = defaultdict(lambda: defaultdict(list))
    seen = set()
    for build in builds:
        again = (build._process, build._unit) in seen and not build._uncompiled
        if not build._uncompiled:
            seen.add((build._process, build._unit))
        compiled = "built again" if again else "first build"
        kind = "failed" if build.failed else "cache load" if build.cache == "hit" else compiled
        for start, end, thread in build._spans:
            spans[build._process][thread].append(Slice(start + shift, max(start, end) + shift, build, kind))
    return spans


def _tracks(thread: int, slices: list[Slice]) -> list[Track]:
    tracks: list[tuple[Track, list[float]]] = []  # each with the ends of its open slices
    for each in sorted(slices, key=lambda each: (each.start_s, -each.end_s)):
        place = next((place for place in tracks if _fits(each, place[1])), None)
        if place is None:
            tracks.append(place := (Track(thread), []))
        track, ends = place
        track.slices.append(each._replace(depth=len(ends)))
        ends.append(each.end_s)
    return [track for track, _ in tracks]


def _fits(new: Slice, ends: list[float]) -> bool:
    while ends and ends[-1] <= new.start_s:
        ends.pop()
    return not ends or new.end_s <= ends[-1]


def _activity(kernels: list[Kernel], shift: float) -> dict[int, list[Activity]]:
    activity: dict[int, list[Activity]] = defaultdict(list)
    for name, kernel in groups.kernels(kernels):
        for rows in groups.grouped(kernel._activity, lambda row: row[0]):
            windows = (
                Window(max(start + shift, 0.0), max(start + shift, end + shift, 0.0), calls, total)
                for _, start, end, calls, total in rows
            )
            activity[rows[0][0]].append(Activity(name, kernel, joined(windows)))
    return activity
