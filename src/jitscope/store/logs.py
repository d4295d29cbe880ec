"""Reads the log of one process. Its process may still be writing, or may have died in the middle of a line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from jitscope.model.errors import JitscopeError
from jitscope.model.records import Notice
from jitscope.model.totals import Totals
from jitscope.model.vocabulary import FORMAT, PASSES
from jitscope.store import shapes
from jitscope.store.events import PASS_SUMS, SHAPES, Event

MAX_LINE = 1 << 26
_MAX_WINDOWS = 200  # per kernel
_TOTALS = frozenset(vars(Totals()))


@dataclass
class Builds:
    """Nearly all of a log's size, which can go once it has been merged."""

    latest: dict[int, Event] = field(default_factory=dict)  # the last description of each
    steps: dict[int, dict[tuple[str, str], int]] = field(default_factory=lambda: defaultdict(dict))
    spans: dict[int, list[list[int]]] = field(default_factory=lambda: defaultdict(list))
    passes: dict[int, dict[tuple[str, str], Event]] = field(default_factory=lambda: defaultdict(dict))
    llvm: list[Event] = field(default_factory=list)
    remarks: list[Event] = field(default_factory=list)


@dataclass
class ProcessLog:
    """The events of one process, added up. Times are nanoseconds on its monotonic clock."""

    path: Path
    header: Event
    clock: Event | None = None
    offset: int = 0  # to add to its times, for the time since the run began
    frameworks: dict[str, str] = field(default_factory=dict)
    builds: Builds = field(default_factory=Builds)
    has_worked: bool = False
    hotspots: list[list[Any]] = field(default_factory=list)
    under_way: dict[int, Event] = field(default_factory=dict)
    kernels: dict[int, Event] = field(default_factory=dict)
    totals: dict[int, Totals] = field(default_factory=lambda: defaultdict(Totals))
    activity: dict[int, list[list[int]]] = field(default_factory=lambda: defaultdict(list))
    warnings: list[Notice] = field(default_factory=list)
    is_pool_worker: bool = False
    end: Event | None = None  # set if nothing came after it
    last_seen: int = 0
    damaged_lines: int = 0

    def read(self) -> None:
        """Add up all that follows the header."""
        for event in islice(_events(self.path), 1, None):
            if event is None:
                self.damaged_lines += 1
            else:
                self._add(event)

    def _add(self, event: Event) -> None:
        self.end, kind = None, event["event"]
        self.has_worked |= kind in ("framework", "building", "build", "kernel")
        self.last_seen = max(self.last_seen, event.get("time", 0) if kind in ("building", "end") else 0)
        match kind:
            case "framework":
                self.frameworks[event["name"]] = event["version"]
            case "building":
                self.under_way[event["id"]] = event
            case "build":
                self._add_build(event)
            case "llvm":
                self.builds.llvm.append(event)
            case "remark":
                self.builds.remarks.append(event)
            case "hotspots":
                self.hotspots += event["rows"]
            case "kernel":
                self.kernels[event["id"]] = event
            case "calls":
                self._add_calls(event)
            case "warning":
                self.warnings.append(Notice(id=event["id"], message=event["message"]))
            case "worker":
                self.is_pool_worker = True
            case "end":
                self.end = event

    def _add_build(self, event: Event) -> None:
        number, builds = event["id"], self.builds
        builds.latest[number], steps = event, builds.steps[number]
        for stage, step, ns in event["steps"]:
            steps[stage, step] = steps.get((stage, step), 0) + ns
        for row in event.pop("passes"):
            if row["asked_for"] or PASSES in self.header["extras"]:  # another log may be the one that wants it
                row["skippable"] = row["total"] if row.get("skip") else 0
                known = builds.passes[number].setdefault((row["tool"], row["name"]), row)
                if known is not row:
                    known.update({key: known[key] + row[key] for key in (*PASS_SUMS, "skippable")})
                    known["skip"] = known.get("skip") or row.get("skip")
        if event.get("span"):
            builds.spans[number].append(event["span"])
            self.last_seen = max(self.last_seen, event["span"][1])
            self.under_way.pop(number, None)

    def _add_calls(self, event: Event) -> None:
        totals = self.totals[event["kernel"]]
        for bucket, count in (event.pop("histogram", None) or {}).items():
            totals.histogram[int(bucket)] = totals.histogram.get(int(bucket), 0) + count
        if len(event) > 2:  # a histogram comes by itself
            change = Totals(**{name: value for name, value in event.items() if value and name in _TOTALS})
            totals.add(change)
            if window := event.get("window"):
                self.last_seen = max(self.last_seen, window[1])
                _add_window(self.activity[event["kernel"]], [*window, change.calls, change.total])


def _add_window(windows: list[list[int]], new: list[int]) -> None:
    """A window is a start, an end, calls and their time. When there are too many, the closest are joined."""
    windows.append(new)
    if len(windows) > _MAX_WINDOWS:
        widths = sorted(second[1] - first[0] for first, second in pairwise(windows))
        joined = windows[:1]
        for start, end, calls, total in windows[1:]:
            if end - joined[-1][0] <= widths[len(widths) // 2]:
                joined[-1] = [joined[-1][0], end, joined[-1][2] + calls, joined[-1][3] + total]
            else:
                joined.append([start, end, calls, total])
        windows[:] = joined


def begin(path: Path) -> ProcessLog | None:
    """Read only who wrote it. None if that cannot be read."""
    header, clock, *_ = *islice(_events(path), 2), None, None
    if header is None or header["event"] != "process":
        return None
    if header["format"] > FORMAT:
        raise JitscopeError(
            f"{path} is a log in format {header['format']}, and this jitscope reads up to format {FORMAT}. "
            "Upgrade jitscope to open it."
        )
    return ProcessLog(path, header, clock if clock and clock["event"] == "clock" else None, last_seen=header["start"])


def _events(path: Path) -> Iterator[Event | None]:
    """None stands for a damaged line. A torn last line is passed over, and a line that is too long ends the log."""
    try:
        with path.open("rb") as file:
            while line := file.readline(MAX_LINE):
                if line.endswith(b"\n"):
                    yield _checked(line)
                elif len(line) == MAX_LINE:
                    yield None
                    return
    except OSError:
        yield None


def _checked(line: bytes) -> Event | None:
    try:
        event: Event = shapes.parse(line)
        return event if SHAPES[event["event"]](event) else None
    except (ValueError, LookupError, TypeError):
        return None
