"""Reads the log of one process."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from jitscope.model.records import Notice
from jitscope.model.totals import Totals
from jitscope.model.vocabulary import PASSES

Event = dict[str, Any]

_MAX_WINDOWS = 200  # per kernel
_PASS_SUMS = ("total", "skippable", "runs", "judged", "unchanged", "sized", "size_before", "size_after")


@dataclass
class ProcessLog:
    """The events of one process, added up. Times are nanoseconds on its monotonic clock."""

    header: Event
    frameworks: dict[str, str] = field(default_factory=dict)
    builds: dict[int, Event] = field(default_factory=dict)  # the last description of each
    steps: dict[int, dict[tuple[str, str], int]] = field(default_factory=lambda: defaultdict(dict))
    spans: dict[int, list[list[int]]] = field(default_factory=lambda: defaultdict(list))
    passes: dict[int, dict[tuple[str, str], Event]] = field(default_factory=lambda: defaultdict(dict))
    llvm: list[Event] = field(default_factory=list)
    hotspots: list[list[Any]] = field(default_factory=list)
    under_way: dict[int, str] = field(default_factory=dict)
    kernels: dict[int, Event] = field(default_factory=dict)
    totals: dict[int, Totals] = field(default_factory=lambda: defaultdict(Totals))
    activity: dict[int, list[list[int]]] = field(default_factory=lambda: defaultdict(list))
    remarks: list[Event] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    is_pool_worker: bool = False
    end: Event | None = None  # set if nothing came after it
    damaged_lines: int = 0

    def add(self, event: Event) -> None:
        self.end = None
        match event.pop("event"):
            case "framework":
                self.frameworks[event["name"]] = event["version"]
            case "building":
                self.under_way[event["id"]] = event["name"]
            case "build":
                self._add_build(event)
            case "llvm":
                self.llvm.append(event)
            case "hotspots":
                self.hotspots += event["rows"]
            case "kernel":
                self.kernels[event["id"]] = event
            case "calls":
                event["histogram"] = {int(bucket): count for bucket, count in event.get("histogram", {}).items()}
                if window := event.pop("window", None):
                    _add_window(self.activity[event["kernel"]], [*window, event["calls"], event.get("total", 0)])
                self.totals[event.pop("kernel")].add(Totals(**event))
            case "remark":
                self.remarks.append(event)
            case "warning":
                self.warnings.append(Notice(**event))
            case "worker":
                self.is_pool_worker = True
            case "end":
                self.end = event

    def _add_build(self, event: Event) -> None:
        number = event["id"]
        self.builds[number] = event
        for stage, step, ns in event["steps"]:
            self.steps[number][stage, step] = self.steps[number].get((stage, step), 0) + ns
        for row in event.pop("passes"):
            if row["asked_for"] or PASSES in self.header["extras"]:  # another log may be the one that wants it
                row["skippable"] = row["total"] if row["skip"] else 0
                known = self.passes[number].setdefault((row["tool"], row["name"]), row)
                if known is not row:
                    known.update({key: known[key] + row[key] for key in _PASS_SUMS}, skip=known["skip"] or row["skip"])
        if event["span"]:
            self.spans[number].append(event["span"])
            self.under_way.pop(number, None)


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


def read(path: Path) -> ProcessLog | None:
    """None if the process died before it finished its first line. A torn last line is passed over."""
    log = None
    with path.open("rb") as lines:
        for line in lines:
            try:
                event = json.loads(line)
                if log:
                    log.add(event)
                elif event["event"] == "process":
                    log = ProcessLog(event)
            except (ValueError, KeyError, TypeError, AttributeError):
                if log and line.endswith(b"\n"):
                    log.damaged_lines += 1
    return log
