"""The reports' tables as headings and cells, which each format then lays out in its own way."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jitscope.analysis import groups, sweeps, tree
from jitscope.analysis.groups import DISPATCH, BuildGroup, PassGroup
from jitscope.analysis.rates import rates
from jitscope.model.cases import CaseResult, Parameter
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
    """A table in no particular format. Its title heads the column of subjects."""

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
    """The last line of a table, for the rows that have none of their own."""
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


def nested(top: tree.Branch) -> Table:
    """The trees of programs. Names are indented by their depth."""
    return Table("Tree", ["n", "total", "own", "inside", "cache"], list(_tree_lines(top, "")))


def _tree_lines(branch: tree.Branch, indent: str) -> Iterator[Line]:
    for child in branch.shown:
        first = child.node.builds[0]
        yield Line(Place(indent + first.name, first.file, first.line), _node_cells(child.node), child.node)
        yield from _tree_lines(child, indent + "  ")
    if branch.others:
        yield Line(f"{indent}{len(branch.others):,} more", _node_cells(tree.sum_of(branch.others)))


def _node_cells(node: tree.Node) -> dict[str, Cell]:
    return {
        "n": _cell(len(node.builds)),
        "total": _time(node.total_s),
        "own": _time(node.own_s),
        "inside": _cell(len(node.inside)) if node.inside else Cell(""),
        "cache": Cell(outcomes(node)),
    }


def outcomes(node: tree.Node) -> str:
    """Such as "hit", or "11 hit, 1 miss"."""
    found = node.outcomes
    if len(found) == 1:
        return printable(found[0][0])
    return printable(", ".join(f"{count:,} {outcome}" for outcome, count in found))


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
    has_estimates = any(_is_estimated(line, headings) for line in lines[: len(ranked)])
    table = Table("Kernels (~ estimated)" if has_estimates else "Kernels", headings, lines, hidden=len(others))
    if any(kernel.clock == DISPATCH for kernel in rows):
        table.notes.append(DISPATCH_NOTE)
    return table


def _is_estimated(line: Line, headings: list[str]) -> bool:
    return any(line.cells[heading].text.startswith("~") for heading in headings)


def over_ranks(spreads: list[Spread], room: int) -> Table:
    """How kernels and builds vary between ranks. Each kind has room, so that slow builds do not crowd kernels out."""

    def line(spread: Spread) -> Line:
        cells = {"of": Cell(DISPATCH if spread.clock == DISPATCH else spread.kind), "ranks": _cell(spread.ranks)}
        cells |= {"min": _time(spread.min_s), "median": _time(spread.median_s), "max": _time(spread.max_s)}
        slowest = Cell(f"rank {spread.slowest_rank}", spread.slowest_rank)
        return Line(Place(spread.name, spread.file, spread.line), cells | {"slowest": slowest}, spread)

    kernels = [spread for spread in spreads if spread.kind == "kernel"]
    builds = [spread for spread in spreads if spread.kind == "build"]
    kernels = kernels[: room - min(len(builds), room // 3)]
    lines = list(map(line, kernels + builds[: room - len(kernels)]))
    others = spreads[len(lines) :]
    if others:
        lines.append(_more(others, {}))
    return Table("Over ranks", ["of", "ranks", "min", "median", "max", "slowest"], lines, hidden=len(others))


def _kernel_cells(kernel: Kernel) -> dict[str, Cell]:
    mark = "~" if kernel.estimated else ""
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
    if DISPATCH not in clocks:
        clock = ""
    elif len(clocks) > 1:
        clock = "mixed"
    else:
        clock = DISPATCH
    return {
        "calls": _cell(known_sum(kernel.calls for kernel in rows)),
        "total": _time(known_sum(kernel.total_s for kernel in rows)),
        "clock": Cell(clock),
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
    """Those of the headings under which some line has a value."""
    return [heading for heading in headings if any(line.cells[heading].value is not None for line in lines)]


def cases(rows: list[CaseResult], room: int) -> Table:
    """Cases in the order in which they ran. Where there is no room for all, those that went wrong are kept first."""
    failures_first = sorted(rows, key=lambda case: case.status not in ("wrong", "failed"))
    kept, others = groups.split(failures_first, room)
    kept_ids = set(map(id, kept))
    shown = [case for case in rows if id(case) in kept_ids]
    shared = sweeps.shared_parameters(rows)
    marks, footnotes = _footnotes(kept)

    lines = []
    for case in shown:
        cells = _case_cells(case) | {"notes": marks[id(case)]}
        lines.append(Line(Place(sweeps.short_label(case, shared)), cells, case))
    headings = _case_headings(shown, lines)
    if footnotes:
        headings.append("notes")
    if others:
        lines.append(_more(others, {}))

    notes = []
    if shared:
        notes.append(shared_note(shared))
    if any(case.clock == DISPATCH for case in shown):
        notes.append(DISPATCH_NOTE)
    return Table("Cases", headings, lines, notes + footnotes, len(others))


def shared_note(parameters: Mapping[str, Parameter]) -> str:
    """The note on the parameters that every case has."""
    return "All with " + ", ".join(f"{name}={value}" for name, value in parameters.items())


def _case_headings(shown: list[CaseResult], lines: list[Line]) -> list[str]:
    headings = []
    if any(case.status != "ok" for case in shown):
        headings.append("status")
    headings += ["median", *_known(lines, "interval")]
    if any(case.clock not in (None, "host") for case in shown):
        headings.append("clock")
    return headings + _known(lines, "GFLOP/s", "GB/s", "STREAM", "build")


def _footnotes(rows: Sequence[CaseResult]) -> tuple[dict[int, Cell], list[str]]:
    """Each case's marks, by its `id`, and what they stand for. A note that many cases have is given once."""
    numbers: dict[str, str] = {}
    marks = {}
    has_more = False
    for case in rows:
        texts = [" ".join(text.split()) for text in (case.message, *case.notes) if text]
        for text in texts:
            if text not in numbers and len(numbers) < FOOTNOTES:
                numbers[text] = str(len(numbers) + 1)
        own_marks = {numbers.get(text, "+") for text in texts}
        marks[id(case)] = Cell(",".join(sorted(own_marks)))
        if "+" in own_marks:
            has_more = True

    notes = [f"Note {number}: {text}" for text, number in numbers.items()]
    if has_more:
        notes.append("Note +: see `--format json`.")
    return marks, notes


def interval(case: CaseResult) -> Cell:
    """How far a case's interval reaches below and above its median."""
    if not case.median_s:
        return Cell("-")
    if case.low_s is None or case.high_s is None:
        return Cell("-")
    below = 1 - case.low_s / case.median_s
    above = case.high_s / case.median_s - 1
    digits = 1 if max(below, above) < 0.0995 else 0
    return Cell(f"-{max(below, 0):.{digits}%} +{max(above, 0):.{digits}%}", below + above)


def _case_cells(case: CaseResult) -> dict[str, Cell]:
    cells = {"status": Cell(case.status), "median": _time(case.median_s), "interval": interval(case)}
    return cells | {"clock": Cell(case.clock or "-"), "build": _cell(case.build_s, duration, "~"), **_rate_cells(case)}
