"""LLVM's timings inside Numba, by function and phase. A phase's text is parsed when it is first asked about."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from jitscope.model.fields import known_sum
from jitscope.model.records import LlvmReport, Pass
from jitscope.readers import llvm


class Phase:
    """One run of a pass manager, such as "Module passes (full optimization)" for one function."""

    def __init__(self, report: LlvmReport) -> None:
        self.build = report.build
        self.function = report.function
        self.name = report.name
        self.elapsed_s = report.elapsed_s
        self.raw_text = report.raw_text

    def __repr__(self) -> str:
        return f"<LLVM phase {self.name!r} of {self.function}>"

    @cached_property
    def _tables(self) -> list[llvm.Table]:
        return llvm.tables(self.raw_text)

    def _belongs_to(self, function: str | int) -> bool:
        bare_name = self.function.rpartition(".")[2]
        return function in (self.build, self.function, bare_name)

    def _of_kind(self, kind: str) -> list[llvm.Table]:
        return [table for table in self._tables if table.kind == kind]

    @property
    def passes(self) -> list[llvm.Row]:
        """The passes that ran, longest first."""
        return _longest_first(row for table in self._of_kind("pass") for row in table.rows)

    @property
    def analyses(self) -> list[llvm.Row]:
        """The analyses that ran, longest first. LLVM counts their time in the passes that asked for them too."""
        return _longest_first(row for table in self._of_kind("analysis") for row in table.rows)

    @property
    def total_s(self) -> float:
        return sum(table.total_s for table in self._of_kind("pass"))

    @property
    def user_s(self) -> float | None:
        return known_sum(table.user_s for table in self._of_kind("pass"))

    @property
    def system_s(self) -> float | None:
        return known_sum(table.system_s for table in self._of_kind("pass"))

    @property
    def instructions(self) -> int | None:
        return known_sum(table.instructions for table in self._of_kind("pass"))

    def top(self, count: int = 5) -> list[llvm.Row]:
        """The costliest passes."""
        return self.passes[:count]


class Timings(list[Phase]):
    """Phases, in the order in which they ran."""

    @property
    def total_s(self) -> float:
        return sum(phase.total_s for phase in self)

    def of(self, function: str | int) -> Timings:
        """The phases of one function, by its name; or of a whole build, helpers included, by the build's id."""
        return Timings(phase for phase in self if phase._belongs_to(function))

    def longest_first(self) -> Timings:
        return Timings(sorted(self, key=lambda phase: -phase.total_s))

    def top(self, count: int = 5) -> list[Pass]:
        """The costliest passes, each added up over these phases."""
        tables = [table for phase in self for table in phase._tables]
        rows = llvm.passes(tables, None)
        return [row for row in rows if row.kind == "pass"][:count]


def _longest_first(rows: Iterable[llvm.Row]) -> list[llvm.Row]:
    return sorted(rows, key=lambda row: -row.total_s)


def passes_by_build(timings: Timings) -> list[Pass]:
    """LLVM's passes, each added up over the phases of one build."""
    tables: dict[int, list[llvm.Table]] = defaultdict(list)
    for phase in timings:
        tables[phase.build] += phase._tables
    rows = []
    for build, its_tables in tables.items():
        rows += llvm.passes(its_tables, build)
    return rows
