"""The text report: one screen, from where the time went to what to fix."""

from __future__ import annotations

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import IO, Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jitscope.model.recording import Recording
from jitscope.model.records import Build, Hotspot, Kernel, Pass
from jitscope.model.vocabulary import STAGES
from jitscope.model.wording import duration, figure, plural, size
from jitscope.reports import cases, terminal
from jitscope.reports.tables import Place, Row, fitted
from jitscope.reports.terminal import location, plain

ROWS, FINDINGS, WARNINGS = 6, 3, 4


def write(recording: Recording, stream: IO[str]) -> None:
    terminal.write(lambda width: _parts(recording, width), stream)


def _parts(recording: Recording, width: int) -> Iterator[RenderableType]:
    yield _summary(recording, width)
    if recording.builds:
        yield Group(_builds(recording.builds, width), _steps(recording.builds, width))
    if recording.passes:
        yield _passes(recording.passes, ROWS if recording.builds else 4 * ROWS, width)
    if recording.hotspots:
        yield _hotspots(recording.hotspots, width)
    if recording.kernels:
        yield _kernels(recording.kernels, width)
    if recording.cases:
        yield cases.table(recording.cases, width)
    if recording.findings:
        yield _findings(recording)
    if recording.warnings:
        lines = [plain(f"warning [{each.id}]: {each.message}", "yellow") for each in recording.warnings[:WARNINGS]]
        if hidden := recording.warnings[WARNINGS:]:
            lines.append(Text(f"and {plural(len(hidden), 'more warning')}, in `--format json`", "dim"))
        yield Text("\n").join(lines)


def _summary(recording: Recording, width: int) -> Text:
    command = [os.path.basename(word) for word in recording.command[:1]] + recording.command[1:]
    notes = [f"exit status {recording.exit_status}"] * bool(recording.exit_status)
    working = sum(bool(process.frameworks) for process in recording.processes)  # CMake's launcher is Python too
    notes += [plural(working, "process")] * (working > 1)
    title = plain(f"jitscope: {shlex.join(command)}", "bold")
    title.truncate(max(width - 34, 20), overflow="ellipsis")
    title.append(f" ({', '.join(notes)})" if notes else "")

    wall = recording.wall_s
    parts = {"building": recording.building_s, "kernels": recording.kernels_s, "the rest": recording.rest_s}
    shares = [
        f"{name} {duration(seconds)}" + (f" ({seconds / wall:.0%})" if wall and seconds is not None else "")
        for name, seconds in parts.items()
    ]
    if recording.passes and not recording.processes:  # a compiler's report
        listed = sum(row.total_s for row in recording.passes if row.kind == "pass")
        return Text("\n").join([title, Text(f"Stated total {duration(wall)}; the passes add up to {duration(listed)}")])
    lines = [title, Text(f"Wall time {duration(wall)}: {', '.join(shares)}")]
    if recording._overlapping:
        lines.append(Text("Work ran side by side, so the rows below add up to more than their share.", "dim"))
    return Text("\n").join(lines)


def _builds(builds: list[Build], width: int) -> Table:
    """One row per function, however often it was built."""
    by_unit = defaultdict(list)
    for build in builds:
        by_unit[build._unit].append(build)
    groups = sorted(by_unit.values(), key=lambda group: -sum(build.total_s for build in group))

    def cells(group: list[Build]) -> list[str]:
        total = sum(build.total_s for build in group)
        stages = [sum(build.stages[stage] for build in group) for stage in STAGES]
        compiled = [build for build in group if not build._draft] or group
        outcomes = Counter("failed" if build.failed else build.cache or "-" for build in compiled)
        cache = "/".join(outcome for outcome, _ in outcomes.most_common(2))
        return [f"{len(compiled):,}", duration(total), *(_share(each, total) for each in stages), cache]

    shown = ROWS - 1 if len(groups) > ROWS else ROWS
    rows: list[Row] = [(group[0], cells(group)) for group in groups[:shown]]
    if others := groups[shown:]:
        rows.append((f"{len(others):,} more", [*cells([build for group in others for build in group])[:-1], ""]))
    optional = ["other", "load", "setup", "cache", "parse", "codegen", "compile", "optimize"]
    return fitted("Builds", ["n", "total", *STAGES, "cache"], rows, width, optional)


def _steps(builds: list[Build], width: int) -> Text:
    totals: dict[str, float] = defaultdict(float)
    for step in (step for build in builds for step in build.steps):
        totals[step.name] += step.total_s
    text = Text("By step:", "dim")
    for name in sorted(totals, key=lambda name: -totals[name]):
        if text.cell_len + len(name) > 2 * width - 30:
            break
        text.append_text(plain(f" {name} {duration(totals[name])},"))
    text.right_crop()
    return text


def _passes(passes: list[Pass], count: int, width: int) -> Table:
    """One row per pass, over all builds. LLVM's analyses are inside its passes, so they stay out of the shares."""
    groups = defaultdict(list)
    for row in passes:
        if row.kind == "pass" or row.tool != "llvm":
            groups[row.tool, row.name].append(row)
    ranked = sorted(groups.values(), key=lambda group: -sum(row.total_s for row in group))
    whole = sum(row.total_s for group in ranked for row in group)

    def cells(group: list[Pass]) -> list[str]:
        total = sum(row.total_s for row in group)
        runs, unchanged, before, after = (
            _count([getattr(row, key) for row in group])
            for key in ("runs", "unchanged_runs", "size_before", "size_after")
        )
        sizes = "-" if before == "-" else f"{before} > {after}"
        return [plain(group[0].tool).plain, duration(total), _share(total, whole), runs, unchanged, sizes]

    shown = count - 1 if len(ranked) > count else count
    rows: list[Row] = [(Place(group[0].name), cells(group)) for group in ranked[:shown]]
    if others := ranked[shown:]:
        rows.append(
            (f"{len(others):,} more", ["", *cells([row for group in others for row in group])[1:3], "", "", ""])
        )
    return fitted("Passes", ["tool", "total", "share", "runs", "unchanged", "size"], rows, width, ["size", "share"])


def _count(values: list[int | None]) -> str:
    return "-" if None in values else f"{sum(filter(None, values)):,}"


def _hotspots(spots: list[Hotspot], width: int) -> Table:
    """The hottest of each stage, with more for the stages that have more."""
    whole = sum(spot.total_s for spot in spots)
    rows: list[Row] = []
    for stage in STAGES:
        found = [spot for spot in spots if spot.stage == stage]
        total = sum(spot.total_s for spot in found)
        for spot in [each for each in found[: 3 if total > whole / 20 else 1] if each.total_s > total / 50]:
            rows.append((spot, [stage, f"~{duration(spot.total_s)}", _share(spot.total_s, total), f"{spot.samples:,}"]))
    return fitted("Hotspots (sampled)", ["stage", "time", "of stage", "samples"], rows, width, ["samples"])


def _share(part: float, total: float) -> str:
    return "" if not part else "<1%" if part < total * 0.005 else f"{part / total:.0%}"


def _kernels(kernels: list[Kernel], width: int) -> Table:
    ranked = sorted(kernels, key=lambda kernel: -(kernel.total_s or 0))
    count = ROWS - 1 if len(ranked) > ROWS else ROWS
    shown, others = ranked[:count], ranked[count:]
    headings = ["calls", "total", "median", "max", "clock"]
    has_work = any(kernel.bytes is not None for kernel in shown)
    has_ranks = any(kernel.rank is not None for kernel in shown)
    headings += ["rank"] * has_ranks + ["GFLOP/s", "GB/s", "FLOP/B", "footprint"] * has_work

    def cells(kernel: Kernel) -> list[str]:
        mark = "~" * kernel.estimated
        times = map(duration, (kernel.total_s, kernel.median_s, kernel.max_s))
        rates = [_marked(each, figure, mark) for each in (kernel.gflop_per_s, kernel.gbyte_per_s, kernel.flop_per_byte)]
        return [
            "-" if kernel.calls is None else f"{kernel.calls:,}",
            *times,
            kernel.clock if kernel.clock and kernel.total_s is not None else "untimed",
            *["-" if kernel.rank is None else str(kernel.rank)] * has_ranks,
            *[*rates, _marked(kernel.footprint_bytes, size, mark)] * has_work,
        ]

    rows: list[Row] = [(_numbered(kernel, ranked), cells(kernel)) for kernel in shown]
    if others:
        timed = [kernel for kernel in others if kernel.total_s is not None]
        calls = f"{sum(kernel.calls or 0 for kernel in others):,}" if any(each.calls for each in others) else "-"
        total = duration(sum(kernel.total_s or 0 for kernel in timed) if timed else None)
        rows.append((f"{len(others):,} more", [calls, total] + [""] * (len(headings) - 2)))
    title = "Kernels (~ estimated)" if any(kernel.estimated for kernel in shown) else "Kernels"
    return fitted(title, headings, rows, width, ["max", "footprint", "FLOP/B", "clock", "GB/s", "GFLOP/s"])


def _numbered(kernel: Kernel, everything: list[Kernel]) -> Place:
    """Number the kernels that would otherwise look alike."""
    alike = [
        each for each in everything if (each.name, each.line, each.rank) == (kernel.name, kernel.line, kernel.rank)
    ]
    number = next(position for position, each in enumerate(alike, 1) if each is kernel)
    return Place(f"{kernel.name} #{number}" if len(alike) > 1 else kernel.name, kernel.file, kernel.line)


def _marked(value: Any, show: Callable[[Any], str], mark: str) -> str:
    return "-" if value is None else mark + show(value)


def _findings(recording: Recording) -> Table:
    table = terminal.table("Cost", "<Findings")
    for finding in recording.findings[:FINDINGS]:
        place = location(finding.file, finding.line)
        message = Text.assemble(plain(place and f"{place}: ", "cyan"), plain(finding.message))
        table.add_row(duration(finding.cost_s), message.append(f" [{finding.id}]", "dim"))
    if others := recording.findings[FINDINGS:]:
        cost = duration(sum(finding.cost_s for finding in others))
        table.add_row(cost, f"{len(others):,} more, in `jitscope report --format json`", style="dim")
    return table
