"""LLVM's `-time-passes` and clang's `-ftime-report`: which tables and rows lie inside which others."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from jitscope.model.records import Pass
from jitscope.readers.llvm_tables import Row, Table, tables
from jitscope.readers.reading import Reading, add_up, without

__all__ = ["Row", "Table", "passes", "read", "tables"]

# Older releases keep these timers running during the passes that they run. Newer ones do not list them.
_WRAPPER = re.compile(r"(ModuleInlinerWrapperPass|DevirtSCCRepeatedPass|RepeatedPass|\w*Pass(Manager|Adaptor))(<|$)")
# Those releases also list the analyses among the passes.
_ANALYSIS = re.compile(r"(\w*(Analysis|AA|Proxy)|AAManager)(<|$)")
_WHOLE_COMPILE = "Clang front-end timer"
_BACK_END = "Code Generation Time"
_BOTH_STAGES = "Optimizer and machine code generation"


def read(text: str) -> Reading | None:
    found = tables(text)
    if not found:
        return None
    return Reading(
        passes=passes(found, None),
        wall_s=sum(map(_stated_s, _reports(found))) or None,
        complete=all(table.complete for table in found) and not _clang_unfinished(found),
    )


def passes(tables: Iterable[Table], build: int | None) -> list[Pass]:
    """One row for each pass and analysis, longest first.

    Rows of kind "pass" do not overlap. An analysis also counts in the pass that asked for it: LLVM leaves that pass's
    timer running and does not say which pass it was, so leave analyses out of any total.
    """
    return add_up(row for report in _reports(tables) for row in _own_rows(report, build))


def _reports(tables: Iterable[Table]) -> Iterator[list[Table]]:
    """Split a log after each table that a tool prints last."""
    report: list[Table] = []
    for table in tables:
        report.append(table)
        if table.kind in ("compile", "parsing"):
            # One run has at most two tables of passes, the optimiser's and the code generator's.
            starts = [index for index, each in enumerate(report) if each.kind == "pass"]
            start = starts[-2] if len(starts) > 2 else 0
            yield from (report[:start], report[start:])
            report = []
    yield report


def _counted(report: list[Table]) -> list[Table]:
    """The tables whose rows add up. Beside one of passes, others (such as register allocation) only break it down."""
    kinds = ["pass", "analysis", "parsing"]
    if not any(table.kind in ("pass", "stages") for table in report):
        kinds.append("other")
    return [table for table in report if table.kind in kinds]


def _own_rows(report: list[Table], build: int | None) -> list[Pass]:
    return _rows(_counted(report), "llvm", build) + _clang_rows(report, build)


def _of_kind(report: list[Table], kind: str) -> list[Table]:
    return [table for table in report if table.kind == kind]


def _clang_rows(report: list[Table], build: int | None) -> list[Pass]:
    """clang's own timers, each less what ran inside it."""
    back_end = [row for row in _rows(_of_kind(report, "pass"), "llvm", build) if row.kind == "pass"]
    stages = _rows(_of_kind(report, "stages"), "clang", build)
    compiles = _rows(_of_kind(report, "compile"), "clang", build)
    inside = {_WHOLE_COMPILE: stages or back_end, _BACK_END: back_end, _BOTH_STAGES: back_end}
    return [without(row, inside.get(row.name, [])) for row in add_up(map(_joined, stages + compiles))]


def _joined(row: Pass) -> Pass:
    """A row of clang's, with one name for the two stages whose passes clang 21 lists in one table."""
    return replace(row, name=_BOTH_STAGES) if row.name in ("Optimizer", "Machine code generation") else row


def _rows(tables: list[Table], tool: str, build: int | None) -> list[Pass]:
    return [
        Pass(
            build=build,
            name=row.name,
            tool=tool,
            kind=kind,
            runs=1,
            total_s=row.total_s,
            user_s=row.user_s,
            system_s=row.system_s,
            instructions=row.instructions,
        )
        for table in tables
        for row, kind in _with_kinds(table)
        if kind != "wrapper"
    ]


def _with_kinds(table: Table) -> Iterator[tuple[Row, str]]:
    """Each row with its kind: "pass", "analysis", or "wrapper" for a timer around other rows."""
    # The legacy pass manager names its passes in words, and runs each analysis as a pass of its own.
    is_legacy = any(" " in row.name.partition("<")[0] for row in table.rows)
    for row in table.rows:
        is_named_as_analysis = not is_legacy and _ANALYSIS.match(row.name)
        if _WRAPPER.match(row.name):
            yield row, "wrapper"
        elif table.kind == "analysis" or is_named_as_analysis:
            yield row, "analysis"
        else:
            yield row, "pass"


def _stated_s(report: list[Table]) -> float:
    """The total of the outermost tables, less the rows that it counts twice."""
    for outer in ("compile", "stages"):
        if outermost := _of_kind(report, outer):
            return sum(table.total_s for table in outermost)
    counted = [table for table in _counted(report) if table.kind != "analysis"]
    repeated_s = sum(row.total_s for table in counted for row, kind in _with_kinds(table) if kind != "pass")
    return max(sum(table.total_s for table in counted) - repeated_s, 0.0)


def _clang_unfinished(found: list[Table]) -> bool:
    """Whether the log was cut between two of clang's tables, which leaves each of them whole."""
    started = sum(any(row.name == _BACK_END for row in table.rows) for table in found)
    return started > sum(table.kind == "compile" for table in found)
