"""The results that the public functions return: the model's own, with the methods by which IPython displays them.

They are subclasses, so a copy displays too, and so does a pickle in a process that has imported nothing else of ours.
The reports load only when something is displayed.
"""

from __future__ import annotations

from typing import Any

from jitscope.model import cases, recording


class CaseResult(cases.CaseResult):
    """One benchmark at one value of each parameter. docs/bench.md describes its fields."""

    def _repr_html_(self) -> str:
        from jitscope.reports.html import inline

        return inline.case_html(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        from jitscope.reports.html import inline

        printer.text(inline.case_text(self))


class Recording(recording.Recording):
    """What was measured in a run, with its findings. docs/reference.md describes its fields."""

    def _repr_html_(self) -> str | None:
        from jitscope.reports.html import inline

        return inline.recording_html(self)

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        from jitscope.reports.html import inline

        is_nested = len(printer.stack) > 1  # in a list, say
        printer.text(repr(self) if is_nested else inline.recording_text(self))


def displayable_case(case: cases.CaseResult) -> CaseResult:
    """The same result, as one that displays itself."""
    result = object.__new__(CaseResult)
    vars(result).update(vars(case))
    return result


def displayable_recording(analysed: recording.Recording) -> Recording:
    """The same recording, as one that displays itself. So do its cases."""
    result = object.__new__(Recording)
    vars(result).update(vars(analysed))
    result.cases = [displayable_case(case) for case in analysed.cases]
    return result
