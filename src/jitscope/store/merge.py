"""Merges the logs of all processes into one capture."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jitscope.model import histogram
from jitscope.model.records import Build, Capture, Hotspot, Kernel, LlvmReport, Notice, Pass, Process, Remark, Step
from jitscope.model.totals import Totals
from jitscope.model.vocabulary import LOG_SUFFIX
from jitscope.store import gaps, logs, machine
from jitscope.store.logs import ProcessLog


def merge(folder: Path, start_ns: int, wall_ns: int) -> Capture:
    """`start_ns` is since the epoch. What the last process spent on our own counting comes off `wall_ns`."""
    found = sorted(filter(None, map(logs.read, folder.glob(f"*{LOG_SUFFIX}"))), key=_started)
    ends = [(log.end["time"] + log.header["epoch"], log.end["settling"]) for log in found if log.end]
    capture = Capture(wall_s=max(wall_ns - max(ends, default=(0, 0))[1], 0) / 1e9, machine=machine.describe())
    for index, log in enumerate(found):
        capture.processes.append(_process(log, start_ns))
        kept = sorted(number for number, event in log.builds.items() if not event["void"] and log.steps[number])
        ids = {number: len(capture.builds) + position for position, number in enumerate(kept, 1)}
        capture.builds += _builds(log, index, ids, start_ns)
        capture.passes += [_pass(row, ids[number]) for number in kept for row in log.passes[number].values()]
        capture.llvm_reports += [_llvm(event, ids[event["build"]]) for event in log.llvm if event["build"] in ids]
        capture.remarks += [_remark(event, ids[event["build"]]) for event in log.remarks if event["build"] in ids]
    capture.hotspots = _hotspots(found)
    capture.builds.sort(key=lambda build: build._spans[0][0] if build._spans else 0)
    capture.kernels, unseen = _kernels(found, start_ns)
    capture.warnings = list(dict.fromkeys(gaps.explain(folder, found, capture, unseen)))
    return capture


def kernel_row(description: dict[str, Any], totals: Totals, rank: int | None) -> Kernel:
    seen = not description.get("unseen")
    timed = seen and totals.timed > 0
    median = histogram.median(totals.histogram) if timed and totals.histogram else None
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
        device=description.get("device"),
        flops=totals.flops if totals.flops_calls == totals.calls > 0 else None,
        bytes=totals.bytes if totals.bytes_calls == totals.calls > 0 else None,
        footprint_bytes=totals.footprint if totals.bytes_calls == totals.calls else None,
        estimated=totals.estimated,
        _unit=description.get("unit"),
        _histogram=tuple(sorted(totals.histogram.items())),
    )


def _started(log: ProcessLog) -> int:
    return int(log.header["start"] + log.header["epoch"])


def _process(log: ProcessLog, start_ns: int) -> Process:
    return Process(
        pid=log.header["pid"],
        host=log.header["host"],
        rank=log.header["rank"],
        complete=bool(log.end and log.end["complete"]),
        python=log.header["python"],
        frameworks=log.frameworks,
        _start_s=(_started(log) - start_ns) / 1e9,
        _end_s=(log.end["time"] + log.header["epoch"] - start_ns) / 1e9 if log.end else None,
    )


def _builds(log: ProcessLog, process: int, ids: dict[int, int], start_ns: int) -> Iterator[Build]:
    offset = log.header["epoch"] - start_ns
    for number in ids:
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
            _chains=tuple(map(tuple, event["chains"])),
            _spans=tuple(((a + offset) / 1e9, (b + offset) / 1e9, thread) for a, b, thread in log.spans[number]),
            **{
                key: event[key]
                for key in ("name", "framework", "file", "line", "cache", "cause", "failed", "signature")
            },
            **{f"_{key}": event[key] for key in ("unit", "reason", "cache_reason", "can_cache", "draft", "ours")},
        )


def _pass(row: dict[str, Any], build: int) -> Pass:
    sized = row["sized"] == row["runs"]
    return Pass(
        build=build,
        total_s=row["total"] / 1e9,
        unchanged_runs=row["unchanged"] if row["judged"] == row["runs"] else None,
        size_before=row["size_before"] if sized else None,
        size_after=row["size_after"] if sized else None,
        _skip=row["skip"] and (*row["skip"], row["skippable"] / 1e9),
        **{key: row[key] for key in ("name", "tool", "kind", "runs")},
    )


def _llvm(event: dict[str, Any], build: int) -> LlvmReport:
    elapsed = event["elapsed"] and event["elapsed"] / 1e9
    return LlvmReport(
        build=build, function=event["function"], name=event["name"], elapsed_s=elapsed, raw_text=event["text"]
    )


def _remark(event: dict[str, Any], build: int) -> Remark:
    return Remark(build=build, **{key: event[key] for key in ("id", "message", "file", "line")})


def _hotspots(found: list[ProcessLog]) -> list[Hotspot]:
    spots: dict[tuple[Any, ...], Hotspot] = {}
    for stage, name, file, line, ns, samples in (row for log in found for row in log.hotspots):
        empty = Hotspot(stage=stage, name=name, file=file, line=line, total_s=0.0, samples=0)
        spot = spots.setdefault((stage, name, file, line), empty)
        spot.total_s, spot.samples = spot.total_s + ns / 1e9, spot.samples + samples
    return sorted(spots.values(), key=lambda spot: -spot.total_s)


def _kernels(found: list[ProcessLog], start_ns: int) -> tuple[list[Kernel], list[Notice]]:
    """One row per kernel and rank, and a warning for each kernel whose calls cannot be seen."""
    merged: dict[tuple[str, int | None], tuple[dict[str, Any], Totals]] = {}
    activity: dict[tuple[str, int | None], list[Any]] = defaultdict(list)
    for index, log in enumerate(found):
        offset = log.header["epoch"] - start_ns
        for number, description in log.kernels.items():
            if log.totals[number].calls or description.get("unseen"):
                entry = merged.setdefault((description["key"], log.header["rank"]), (description, Totals()))
                entry[1].add(log.totals[number])
                activity[description["key"], log.header["rank"]] += [
                    (index, (start + offset) / 1e9, (end + offset) / 1e9, calls, total / 1e9)
                    for start, end, calls, total in log.activity[number]
                ]
    rows = [kernel_row(description, totals, rank) for (_, rank), (description, totals) in merged.items()]
    for row, key in zip(rows, merged, strict=True):
        row._activity = tuple(activity[key])
    unseen = gaps.unseen([(each["name"], each["unseen"]) for each, _ in merged.values() if each.get("unseen")])
    return sorted(rows, key=lambda row: -(row.total_s or 0)), unseen
