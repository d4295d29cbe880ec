"""The terminal table of benchmark cases."""

from __future__ import annotations

from rich.console import RenderableType

from jitscope.model.cases import CaseResult
from jitscope.model.wording import duration
from jitscope.reports.tables import Place, fitted


def table(cases: list[CaseResult], width: int) -> RenderableType:
    return fitted("Cases", ["median"], [(Place(case.label), [duration(case.median_s)]) for case in cases], width, [])
