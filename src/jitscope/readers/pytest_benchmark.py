"""The JSON of pytest-benchmark, from `--benchmark-json` or `--benchmark-save`. Times are seconds per call."""

from __future__ import annotations

from typing import Any

from jitscope.model.cases import CaseResult, Parameter
from jitscope.model.machine import Machine
from jitscope.readers import documents
from jitscope.readers.results import Results, amount, label, sampled, summarised

_IQR_TO_DEVIATION = 1.253 / 1.349  # for the standard error of a median, if the times were normal


def read(text: str) -> Results | None:
    return documents.read(text, ("machine_info", "benchmarks"), _convert)


def _convert(document: Any) -> Results:
    return Results(cases=list(map(_case, document["benchmarks"])), machine=_machine(document["machine_info"]))


def _case(entry: Any) -> CaseResult:
    stats, notes = entry["stats"], []
    data = stats.get("data") or []
    if len(data) == stats["rounds"] and all(isinstance(each, int | float) for each in data):
        fields = sampled(list(map(amount, data)))
    else:
        fields = summarised(amount(stats["median"]), amount(stats["iqr"]) * _IQR_TO_DEVIATION, amount(stats["rounds"]))
        if "low_s" in fields:
            notes.append("the interval is estimated from the quartiles")
    name = entry["fullname"].removesuffix(f"[{entry.get('param')}]")
    return CaseResult(name=label(name), params=_params(entry), clock="host", notes=notes, **fields)


def _params(entry: Any) -> dict[str, Parameter]:
    """A test's parameters, or its id if one is an object: an object's text holds its address, which changes."""
    params = entry.get("params") or {}
    if any(map(_is_object, params.values())):
        params = {"id": entry["param"]}
    return {label(name): label(value) if isinstance(value, str) else value for name, value in params.items()}


def _is_object(value: Any) -> bool:
    return isinstance(value, list | dict) or str(value).startswith("UNSERIALIZABLE[")


def _machine(info: Any) -> Machine:
    cpu = info.get("cpu") or {}
    return Machine(
        host=label(info.get("node") or "") or None,
        system=" ".join(label(info[each]) for each in ("system", "release", "machine") if info.get(each)) or None,
        cpu=label(cpu.get("brand_raw") or cpu.get("brand") or "") or None,
        cores=int(amount(cpu.get("count") or 0)) or None,
        settings={"Python": label(info["python_version"])} if info.get("python_version") else {},
    )
