"""How recordings and measurements show themselves in IPython: a few kilobytes, with no script."""

from __future__ import annotations

from jitscope.analysis.overview import overview
from jitscope.model.cases import CaseResult
from jitscope.model.recording import Recording
from jitscope.model.wording import printable
from jitscope.reports import formats, sheets
from jitscope.reports.html import templating

ROWS, CASES, MESSAGES = 8, 30, 5


def recording_html(recording: Recording) -> str:
    tables = list(sheets.summary(recording, ROWS, CASES))
    values = {"recording": recording, "overview": overview(recording), "sheets": tables, "most": MESSAGES}
    return templating.render("recording.html.j2", **values)


def recording_text(recording: Recording) -> str:
    return formats.RENDERERS["text"](recording).rstrip()


def case_html(case: CaseResult) -> str:
    return templating.render("case.html.j2", sheet=sheets.cases([case], 1))


def case_text(case: CaseResult) -> str:
    sheet = sheets.cases([case], 1)
    figures = [f"{name} {sheet.lines[0].cells[name].text}" for name in sheet.headings if name != "notes"]
    return printable("; ".join([f"{case.label}: {', '.join(figures)}", *filter(None, [case.message]), *case.notes]))
