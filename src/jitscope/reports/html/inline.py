"""How recordings and measurements show themselves in IPython: a few kilobytes, with no script."""

from __future__ import annotations

from jitscope.analysis.overview import overview
from jitscope.model.cases import CaseResult
from jitscope.model.recording import Recording
from jitscope.model.wording import printable
from jitscope.reports import formats, tables
from jitscope.reports.html import templating

ROWS, CASES, MESSAGES = 8, 30, 5


def recording_html(recording: Recording) -> str:
    shown = list(tables.summary(recording, ROWS, CASES))
    values = {"recording": recording, "overview": overview(recording), "tables": shown, "most": MESSAGES}
    return templating.render("recording.html.j2", **values)


def recording_text(recording: Recording) -> str:
    return formats.RENDERERS["text"](recording).rstrip()


def case_html(case: CaseResult) -> str:
    return templating.render("case.html.j2", table=tables.cases([case], 1))


def case_text(case: CaseResult) -> str:
    table = tables.cases([case], 1)
    figures = [f"{name} {table.lines[0].cells[name].text}" for name in table.headings if name != "notes"]
    return printable("; ".join([f"{case.label}: {', '.join(figures)}", *filter(None, [case.message]), *case.notes]))
