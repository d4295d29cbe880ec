"""Merges the logs of all processes into one capture."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jitscope.model import histogram
from jitscope.model.records import Build, Capture, Kernel, Notice, Process, Step
from jitscope.model.totals import Totals
from jitscope.model.vocabulary import LOG_SUFFIX
from jitscope.store import gaps, logs
from jitscope.store.logs import ProcessLog


def merge(folder: Path, start_ns: int, wall_ns: int) -> Capture:
    """`start_ns` is since the epoch. What the last process spent on our own counting comes off `wall_ns`."""
    found = sorted(filter(None, map(logs.read, folder.glob(f"*{LOG_SUFFIX}"))), key=_started)
    ends = [(log.end["time"] + log.header["epoch"], log.end["settling"]) for log in found if log.end]
    capture = Capture(wall_s=max(wall_ns - max(ends, default=(0, 0))[1], 0) / 1e9)
    for index, log in enumerate(found):
        capture.processes.append(_process(log))
        capture.builds += _builds(log, index, len(capture.builds), start_ns)
    capture.builds.sort(key=lambda build: build._spans[0][0] if build._spans else 0)
    capture.kernels, unseen = _kernels(found)
    capture.warnings = list(dict.fromkeys(gaps.explain(folder, found, capture, unseen)))
    return capture


def kernel_row(description: dict[str, Any], totals: Totals, rank: int | None) -> Kernel:
    seen, timed = not description.get("unseen"), totals.timed > 0
    median = histogram.median(totals.histogram) if totals.histogram else None
    return Kernel(
        name=description["name"],
        framework=description["framework"],
        file=description.get("file"),
        line=description.get("line"),
        rank=rank,
        calls=totals.calls if seen else None,
        untimed_calls=totals.untimed if seen else None,
        total_s=totals.total / 1e9 if timed else None,
        min_s=totals.low / 1e9 if timed else None,
        median_s=min(max(median, totals.low), totals.high) / 1e9 if median is not None else None,
        max_s=totals.high / 1e9 if timed else None,
        clock=description["clock"],
        flops=totals.flops if totals.flops_calls == totals.calls > 0 else None,
        bytes=totals.bytes if totals.bytes_calls == totals.calls > 0 else None,
        footprint_bytes=totals.footprint if totals.bytes_calls == totals.calls else None,
        estimated=totals.estimated,
        _unit=description.get("unit"),
        _histogram=tuple(sorted(totals.histogram.items())),
    )


def _started(log: ProcessLog) -> int:
    return int(log.header["start"] + log.header["epoch"])


def _process(log: ProcessLog) -> Process:
    return Process(
        pid=log.header["pid"],
        host=log.header["host"],
        rank=log.header["rank"],
        complete=bool(log.end and log.end["complete"]),
        python=log.header["python"],
        frameworks=log.frameworks,
    )


def _builds(log: ProcessLog, process: int, earlier: int, start_ns: int) -> Iterator[Build]:
    kept = sorted(number for number, event in log.builds.items() if not event["void"] and log.steps[number])
    ids = {number: earlier + position for position, number in enumerate(kept, 1)}
    offset = log.header["epoch"] - start_ns
    for number in kept:
        event = log.builds[number]
        yield Build(
            id=ids[number],
            rank=log.header["rank"],
            parent=ids.get(event["parent"]),
            steps=[
                Step(stage=stage, name=name or stage, total_s=ns / 1e9)
                for (stage, name), ns in log.steps[number].items()
            ],
            _process=process,
            _spans=tuple(((a + offset) / 1e9, (b + offset) / 1e9, thread) for a, b, thread in log.spans[number]),
            **{
                key: event[key]
                for key in ("name", "framework", "file", "line", "cache", "cause", "failed", "signature")
            },
            **{f"_{key}": event[key] for key in ("unit", "reason", "cache_reason", "can_cache", "draft")},
        )


def _kernels(found: list[ProcessLog]) -> tuple[list[Kernel], list[Notice]]:
    """One row per kernel and rank, and a warning for each kernel whose calls cannot be seen."""
    merged: dict[tuple[str, int | None], tuple[dict[str, Any], Totals]] = {}
    for log in found:
        for number, description in log.kernels.items():
            if log.totals[number].calls or description.get("unseen"):
                entry = merged.setdefault((description["key"], log.header["rank"]), (description, Totals()))
                entry[1].add(log.totals[number])
    rows = [kernel_row(description, totals, rank) for (_, rank), (description, totals) in merged.items()]
    unseen = gaps.unseen([(each["name"], each["unseen"]) for each, _ in merged.values() if each.get("unseen")])
    return sorted(rows, key=lambda row: -(row.total_s or 0)), unseen
