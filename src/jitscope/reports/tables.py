"""The reports' tables as headings and cells, which each format then lays out in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jitscope.analysis import groups, sweeps
from jitscope.analysis.groups import DISPATCH, BuildGroup, PassGroup
from jitscope.analysis.rates import rates
from jitscope.model.cases import CaseResult
from jitscope.model.fields import known_sum
from jitscope.model.recording import Recording
from jitscope.model.records import Hotspot, Kernel, Spread
from jitscope.model.vocabulary import STAGES
from jitscope.model.wording import duration, figure, percent, printable, size
from jitscope.reports.terminal_tables import Place

FOOTNOTES = 9
DISPATCH_NOTE = "A dispatch row times only the enqueue, not the kernel's work."


class Cell(NamedTuple):
    text: str
    value: float | None = None  # to sort by


class Line(NamedTuple):
    subject: Place | str  # text in place of a subject sums up the others
    cells: dict[str, Cell]  # by heading
    item: Any = None  # what the line is about


@dataclass
class Table:
    title: str
    headings: list[str]
    lines: list[Line]
    notes: list[str] = field(default_factory=list)
    hidden: int = 0  # rows that have no line of their own

    def cells(self, line: Line) -> list[Cell]:
        return [line.cells.get(heading, Cell("")) for heading in self.headings]


def _cell(value: Any, show: Callable[[Any], str] = "{:,}".format, mark: str = "") -> Cell:
    return Cell("-") if value is None else Cell(mark + show(value), value)


def _time(seconds: float | None) -> Cell:
    return _cell(seconds, duration)


def _share(part: float, total: float) -> Cell:
    return Cell(percent(part, total), part)


def _more(others: Sequence[Any], cells: dict[str, Cell], item: Any = None) -> Line:
    return Line(f"{len(others):,} more", cells, item)


def summary(recording: Recording, room: int, room_for_cases: int) -> Iterator[Table]:
    """Every table that the recording has rows for."""
    if recording.builds:
        yield builds(groups.functions(recording.builds), room)
    if recording.passes:
        yield passes(groups.passes(recording.passes), room)
    if recording.hotspots:
        yield hotspots(recording.hotspots)
    if recording.kernels:
        yield kernels(recording.kernels, room)
    if recording.over_ranks:
        yield over_ranks(recording.over_ranks, room)
    if recording.cases:
        yield cases(recording.cases, room_for_cases)


def builds(functions: list[BuildGroup], room: int) -> Table:
    def cells(group: BuildGroup) -> dict[str, Cell]:
        stages = {stage: _share(seconds, group.total_s) for stage, seconds in group.stages.items()}
        return {"n": _cell(group.count), "total": _time(group.total_s), **stages}

    def line(group: BuildGroup) -> Line:
        first, cache = group.builds[0], Cell("/".join(group.outcomes[:2]))
        return Line(Place(first.name, first.file, first.line), cells(group) | {"cache": cache}, group)

    shown, others = groups.split(functions, room)
    lines = list(map(line, shown))
    if others:
        rest = groups.add_groups(others)
        lines.append(_more(others, cells(rest), rest))
    return Table("Builds", ["n", "total", *STAGES, "cache"], lines, hidden=len(others))


def passes(ranked: list[PassGroup], room: int) -> Table:
    whole = sum(group.total_s for group in ranked)

    def line(group: PassGroup) -> Line:
        before, after = _cell(group.size_before), _cell(group.size_after)
        cells = {
            "tool": Cell(printable(group.tool)),
            "total": _time(group.total_s),
            "share": _share(group.total_s, whole),
            "runs": _cell(group.runs),
            "unchanged": _cell(group.unchanged_runs),
            "size": before if before.value is None else Cell(f"{before.text} > {after.text}", after.value),
        }
        return Line(Place(group.name), cells, group)

    shown, others = groups.split(ranked, room)
    lines = list(map(line, shown))
    if others:
        total = sum(group.total_s for group in others)
        lines.append(_more(others, {"total": _time(total), "share": _share(total, whole)}))
    return Table("Passes", ["tool", "total", "share", "runs", "unchanged", "size"], lines, hidden=len(others))


def hotspots(spots: list[Hotspot]) -> Table:
    def line(spot: Hotspot, stage_s: float) -> Line:
        cells = {"stage": Cell(spot.stage), "time": _cell(spot.total_s, duration, "~")}
        cells |= {"of stage": _share(spot.total_s, stage_s), "samples": _cell(spot.samples)}
        return Line(Place(spot.name, spot.file, spot.line), cells, spot)

    lines = [line(*each) for each in groups.hottest(spots)]
    return Table("Hotspots (sampled)", ["stage", "time", "of stage", "samples"], lines)


def kernels(rows: list[Kernel], room: int) -> Table:
    ranked, others = groups.split(groups.kernels(rows), room)
    lines = [Line(Place(name, each.file, each.line), _kernel_cells(each), each) for name, each in ranked]
    headings = ["calls", "total", "median", "max", "clock"]
    headings += _known(lines, "rank")
    if any(kernel.bytes is not None for _, kernel in ranked):
        headings += ["GFLOP/s", "GB/s", *_known(lines, "STREAM"), "FLOP/B", "footprint"]
    else:
        headings += _known(lines, "GFLOP/s")
    if others:
        lines.append(_more(others, _kernel_sums([kernel for _, kernel in others])))
    marked = any(line.cells[name].text.startswith("~") for line in lines[: len(ranked)] for name in headings)
    title = "Kernels (~ estimated)" if marked else "Kernels"
    notes = [DISPATCH_NOTE] * any(kernel.clock == DISPATCH for kernel in rows)
    return Table(title, headings, lines, notes, len(others))


def over_ranks(spreads: list[Spread], room: int) -> Table:
    """The costliest of each kind, so that slow builds do not crowd the kernels out."""

    def line(spread: Spread) -> Line:
        cells = {"of": Cell(DISPATCH if spread.clock == DISPATCH else spread.kind), "ranks": _cell(spread.ranks)}
        cells |= {"min": _time(spread.min_s), "median": _time(spread.median_s), "max": _time(spread.max_s)}
        slowest = Cell(f"rank {spread.slowest_rank}", spread.slowest_rank)
        return Line(Place(spread.name, spread.file, spread.line), cells | {"slowest": slowest}, spread)

    kernels, builds = ([each for each in spreads if each.kind == kind] for kind in ("kernel", "build"))
    kernels = kernels[: room - min(len(builds), room // 3)]
    lines = list(map(line, kernels + builds[: room - len(kernels)]))
    others = spreads[len(lines) :]
    lines += [_more(others, {})] * bool(others)
    return Table("Over ranks", ["of", "ranks", "min", "median", "max", "slowest"], lines, hidden=len(others))


def _kernel_cells(kernel: Kernel) -> dict[str, Cell]:
    mark = "~" * kernel.estimated
    return {
        "calls": _cell(kernel.calls),
        "total": _time(kernel.total_s),
        "median": _time(kernel.median_s),
        "max": _time(kernel.max_s),
        "clock": Cell(kernel.clock if kernel.clock and kernel.total_s is not None else "untimed"),
        "rank": _cell(kernel.rank, str),
        "footprint": _cell(kernel.footprint_bytes, size, mark),
        **_rate_cells(kernel, mark),
    }


def _kernel_sums(rows: list[Kernel]) -> dict[str, Cell]:
    clocks = {kernel.clock for kernel in rows if kernel.total_s is not None}
    return {
        "calls": _cell(known_sum(kernel.calls for kernel in rows)),
        "total": _time(known_sum(kernel.total_s for kernel in rows)),
        "clock": Cell("" if DISPATCH not in clocks else "mixed" if len(clocks) > 1 else DISPATCH),
    }


def _rate_cells(row: Kernel | CaseResult, mark: str = "") -> dict[str, Cell]:
    found = rates(row)
    return {
        "GFLOP/s": _cell(found.gflop_per_s, figure, mark),
        "GB/s": _cell(found.gbyte_per_s, figure, mark),
        "STREAM": _cell(found.stream_share, lambda share: percent(share, 1) or "0%", mark),
        "FLOP/B": _cell(found.flop_per_byte, figure, mark),
    }


def _known(lines: list[Line], *headings: str) -> list[str]:
    return [heading for heading in headings if any(line.cells[heading].value is not None for line in lines)]


def cases(rows: list[CaseResult], room: int) -> Table:
    """In the order in which they ran. Where there is no room for all, those that went wrong are kept first."""
    kept, others = groups.split(sorted(rows, key=lambda case: case.status not in ("wrong", "failed")), room)
    chosen, shared = set(map(id, kept)), sweeps.shared_parameters(rows)
    shown = [case for case in rows if id(case) in chosen]
    marks, footnotes = _footnotes(kept)
    lines = [
        Line(Place(sweeps.short_label(case, shared)), _case_cells(case) | {"notes": marks[id(case)]}, case)
        for case in shown
    ]
    headings = ["status"] * any(case.status != "ok" for case in shown) + ["median", *_known(lines, "interval")]
    headings += ["clock"] * any(case.clock not in (None, "host") for case in shown)
    headings += _known(lines, "GFLOP/s", "GB/s", "STREAM", "build") + ["notes"] * bool(footnotes)
    lines += [_more(others, {})] * bool(others)
    notes = ["All with " + ", ".join(f"{name}={value}" for name, value in shared.items())] * bool(shared)
    notes += [DISPATCH_NOTE] * any(case.clock == DISPATCH for case in shown)
    return Table("Cases", headings, lines, notes + footnotes, len(others))


def _footnotes(rows: Sequence[CaseResult]) -> tuple[dict[int, Cell], list[str]]:
    """Each case's marks, by its `id`, and what they stand for. A note that many cases have is given once."""
    said = {id(case): [" ".join(text.split()) for text in (case.message, *case.notes) if text] for case in rows}
    texts = list(dict.fromkeys(text for each in said.values() for text in each))
    numbers = {text: str(number) for number, text in enumerate(texts[:FOOTNOTES], 1)}
    marks = {key: Cell(",".join(sorted({numbers.get(text, "+") for text in each}))) for key, each in said.items()}
    notes = [f"Note {number}: {text}" for text, number in numbers.items()]
    return marks, notes + ["Note +: see `--format json`."] * (len(texts) > FOOTNOTES)


def interval(case: CaseResult) -> Cell:
    if not case.median_s or case.low_s is None or case.high_s is None:
        return Cell("-")
    below, above = 1 - case.low_s / case.median_s, case.high_s / case.median_s - 1
    digits = int(max(below, above) < 0.0995)
    return Cell(f"-{max(below, 0):.{digits}%} +{max(above, 0):.{digits}%}", below + above)


def _case_cells(case: CaseResult) -> dict[str, Cell]:
    cells = {"status": Cell(case.status), "median": _time(case.median_s), "interval": interval(case)}
    return cells | {"clock": Cell(case.clock or "-"), "build": _cell(case.build_s, duration, "~"), **_rate_cells(case)}
