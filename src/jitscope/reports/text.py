"""The text report: one screen, from where the time went to what to fix."""

from __future__ import annotations

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from jitscope.model.recording import Recording
from jitscope.model.records import Build, Kernel
from jitscope.model.vocabulary import STAGES
from jitscope.model.wording import duration, plural
from jitscope.reports import terminal
from jitscope.reports.terminal import location, plain

ROWS, FINDINGS, WARNINGS = 6, 3, 4
_NAME_WIDTH = 44


def write(recording: Recording, stream: IO[str]) -> None:
    console = terminal.console(stream)
    with console.capture() as captured:
        for position, part in enumerate(_parts(recording, console.width)):
            console.print(*[""] * bool(position), end="\n" * bool(position))
            console.print(part)
    text = "".join(line.rstrip() + "\n" for line in captured.get().splitlines())
    encoding = console.encoding
    stream.write(text.encode(encoding, "replace").decode(encoding))


def _parts(recording: Recording, width: int) -> Iterator[RenderableType]:
    yield _summary(recording, width)
    if recording.builds:
        yield _builds(recording.builds, width)
    if recording.kernels:
        yield _kernels(recording.kernels, width)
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
    notes += [plural(len(recording.processes), "process")] * (len(recording.processes) > 1)
    title = plain(f"jitscope: {shlex.join(command)}", "bold")
    title.truncate(max(width - 34, 20), overflow="ellipsis")
    title.append(f" ({', '.join(notes)})" if notes else "")

    wall = recording.wall_s
    parts = {"building": recording.building_s, "kernels": recording.kernels_s, "the rest": recording.rest_s}
    shares = [
        f"{name} {duration(seconds)}" + (f" ({seconds / wall:.0%})" if wall and seconds is not None else "")
        for name, seconds in parts.items()
    ]
    lines = [title, Text(f"Wall time {duration(wall)}: {', '.join(shares)}")]
    if recording._overlapping:
        lines.append(Text("Work ran side by side, so the rows below add up to more than their share.", "dim"))
    return Text("\n").join(lines)


def _name(name: str, file: str | None, line: int | None, room: int) -> Text:
    """A name with its place, in `room` columns. The place loses its start, and the name its end."""
    text, place = plain(name), plain(location(file, line)).plain
    text.truncate(max(room * 2 // 3, room - len(place) - 1), overflow="ellipsis")
    left = room - text.cell_len - 1
    if len(place) > left or os.path.isabs(place):
        place = os.path.basename(place)
    return text.append(f" {place}" if 0 < len(place) <= left else "", "dim")


def _fit(headings: list[str], rows: list[list[str]], width: int, optional: list[str]) -> tuple[list[int], int]:
    """The columns that fit, giving up `optional` ones in order, and the room that this leaves for names."""
    widths = [max(map(len, column)) + 2 for column in zip(headings, *rows, strict=True)]
    kept = list(range(len(headings)))
    for heading in optional:
        if heading in headings and width - sum(widths[i] for i in kept) < 22:
            kept.remove(headings.index(heading))
    return kept, max(min(width - sum(widths[i] for i in kept), _NAME_WIDTH), 10)


def _table(
    title: str,
    headings: list[str],
    rows: list[tuple[Build | Kernel | str, list[str]]],
    width: int,
    optional: list[str],
) -> Table:
    kept, room = _fit(headings, [cells for _, cells in rows], width, optional)
    table = terminal.table(f"<{title}", *(headings[i] for i in kept))
    for subject, cells in rows:
        if isinstance(subject, str):
            table.add_row(subject, *(cells[i] for i in kept), style="dim")
        else:
            table.add_row(_name(subject.name, subject.file, subject.line, room), *(cells[i] for i in kept))
    return table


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
    rows: list[tuple[Build | Kernel | str, list[str]]] = [(group[0], cells(group)) for group in groups[:shown]]
    if others := groups[shown:]:
        rows.append((f"{len(others):,} more", [*cells([build for group in others for build in group])[:-1], ""]))
    optional = ["other", "load", "setup", "cache", "parse", "codegen", "compile", "optimize"]
    return _table("Builds", ["n", "total", *STAGES, "cache"], rows, width, optional)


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
        rates = [_figure(each, mark) for each in (kernel.gflop_per_s, kernel.gbyte_per_s, kernel.flop_per_byte)]
        return [
            "-" if kernel.calls is None else f"{kernel.calls:,}",
            *times,
            kernel.clock if kernel.clock and kernel.total_s is not None else "untimed",
            *["-" if kernel.rank is None else str(kernel.rank)] * has_ranks,
            *[*rates, _size(kernel.footprint_bytes, mark)] * has_work,
        ]

    rows: list[tuple[Build | Kernel | str, list[str]]] = [(kernel, cells(kernel)) for kernel in shown]
    if others:
        timed = [kernel for kernel in others if kernel.total_s is not None]
        calls = f"{sum(kernel.calls or 0 for kernel in others):,}" if any(each.calls for each in others) else "-"
        total = duration(sum(kernel.total_s or 0 for kernel in timed) if timed else None)
        rows.append((f"{len(others):,} more", [calls, total] + [""] * (len(headings) - 2)))
    title = "Kernels (~ estimated)" if any(kernel.estimated for kernel in shown) else "Kernels"
    return _table(title, headings, rows, width, ["max", "footprint", "FLOP/B", "clock", "GB/s", "GFLOP/s"])


def _figure(value: float | None, mark: str) -> str:
    return "-" if value is None else mark + (f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}")


def _size(size: int | None, mark: str) -> str:
    if size is None:
        return "-"
    power = min((len(str(size)) - 1) // 3, 4)
    return f"{_figure(size / 1000**power, mark)} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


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
