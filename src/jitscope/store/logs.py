"""Reads the log of one process."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jitscope.model.records import Notice
from jitscope.model.totals import Totals
from jitscope.model.vocabulary import PASSES

Event = dict[str, Any]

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
                self.totals[event.pop("kernel")].add(Totals(**event))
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
