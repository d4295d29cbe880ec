"""The text report: one screen, from where the time went to what to fix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import IO

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from jitscope.analysis import groups
from jitscope.analysis.overview import overview
from jitscope.model.memory import without_collecting
from jitscope.model.recording import Recording
from jitscope.model.records import Build
from jitscope.model.wording import duration, plural
from jitscope.reports import cases, tables, terminal
from jitscope.reports.terminal import location, plain
from jitscope.reports.terminal_tables import Row, fitted

ROWS, FINDINGS, WARNINGS = 6, 3, 4

# The columns that give way on a narrow screen, in order.
_OPTIONAL_STAGES = ["other", "load", "setup", "cache", "parse", "codegen", "compile", "optimize"]
_OPTIONAL_RATES = ["max", "footprint", "FLOP/B", "clock", "GFLOP/s", "GB/s", "STREAM"]


@without_collecting()
def write(recording: Recording, stream: IO[str]) -> None:
    terminal.write(lambda width: _parts(recording, width), stream)


def _parts(recording: Recording, width: int) -> Iterator[RenderableType]:
    yield _summary(recording, width)
    if recording.builds:
        builds = tables.builds(groups.functions(recording.builds), ROWS)
        yield Group(_table(builds, width, _OPTIONAL_STAGES), _steps(recording.builds, width))
    if recording.passes:
        passes = tables.passes(groups.passes(recording.passes), ROWS if recording.builds else 4 * ROWS)
        yield _table(passes, width, ["size", "share"])
    if recording.hotspots:
        yield _table(tables.hotspots(recording.hotspots), width, ["samples"])
    if recording.kernels:
        kernels = tables.kernels(recording.kernels, ROWS if recording.builds or recording.processes else 4 * ROWS)
        # Without its clock, a dispatch row would pass for a kernel's time.
        yield _table(kernels, width, [each for each in _OPTIONAL_RATES if each != "clock" or not kernels.notes])
    if recording.over_ranks:
        yield _table(tables.over_ranks(recording.over_ranks, ROWS), width, ["ranks", "min"])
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
    found = overview(recording)
    title = plain(f"jitscope: {found.command}", "bold")
    title.truncate(max(width - 34, 20), overflow="ellipsis")
    title.append(f" ({', '.join(found.remarks)})" if found.remarks else "")
    return Text("\n").join([title, plain(found.sentence), *(Text(note, "dim") for note in found.notes)])


def _table(table: tables.Table, width: int, optional: list[str]) -> Group:
    rows: list[Row] = [(line.subject, [cell.text for cell in table.cells(line)]) for line in table.lines]
    laid_out = fitted(table.title, table.headings, rows, width, optional)
    return Group(laid_out, *(Text(note, "dim") for note in table.notes))


def _steps(builds: list[Build], width: int) -> Text:
    text = Text("By step:", "dim")
    for step in groups.steps(builds):
        if text.plain.endswith(",") and text.cell_len + len(step.name) > 2 * width - 30:
            break
        text.append_text(plain(f" {step.name} {duration(step.total_s)},"))
    text.right_crop()
    return text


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
