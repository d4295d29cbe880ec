"""The JSON of `futhark bench`: for each program and data set, run times in microseconds or an error."""

from __future__ import annotations

from typing import Any

from jitscope.model.cases import CaseResult
from jitscope.readers import documents
from jitscope.readers.results import Results, amount, label, sampled


def read(text: str) -> Results | None:
    if '"runtimes"' not in text and ".fut" not in text:
        return None
    return documents.read(text, ("datasets",), _convert)


def _convert(programs: Any) -> Results:
    return Results(cases=[_case(name, *each) for name, entry in programs.items() for each in entry["datasets"].items()])


def _case(program: str, dataset: str, outcome: Any) -> CaseResult:
    if isinstance(outcome, str):
        fields: dict[str, Any] = {"status": "failed", "message": label(outcome).strip()}
    else:  # its "bytes" are peak memory, not traffic
        fields = sampled([amount(each) / 1e6 for each in outcome["runtimes"]], step_s=1e-6)
    return CaseResult(name=label(program), params={"dataset": label(dataset)}, **fields)
