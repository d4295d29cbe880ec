"""nvbench's JSON and CSV: a state for each device and each combination of a benchmark's axes."""

from __future__ import annotations

from typing import Any

from jitscope.model.cases import CaseResult, Parameter
from jitscope.readers import csv_tables, documents
from jitscope.readers.csv_tables import CsvTable, Row
from jitscope.readers.results import Results, amount, label, summarised

# The measurements in order of preference: tag, timer and clock.
_KINDS = (("nv/cold", "gpu", "device"), ("nv/cpu_only", "cpu", "host"), ("nv/batch", "gpu", "device"))
_COLUMNS = {"gpu time (sec)": "nv/cold/time/gpu", "cpu time (sec)": "nv/cpu_only/time/cpu"}
_COLUMNS["batch gpu (sec)"] = "nv/batch/time/gpu"
_RATE = "globalmem bw (bytes/sec)"


def read(text: str) -> Results | None:
    return documents.read(text, ("devices", "benchmarks", "states"), _from_json) or _from_csv(text)


def _from_json(document: Any) -> Results:
    results = Results()
    devices = {each["id"]: label(each["name"]) for each in document["devices"] or []}
    for benchmark in document["benchmarks"]:
        for state in benchmark["states"] or []:
            params = {label(axis["name"]): _axis_value(axis) for axis in state["axis_values"] or []}
            if len({each["device"] for each in benchmark["states"]}) > 1:
                params = {"Device": int(state["device"])} | params
            case = {"name": label(benchmark["name"]), "params": params, "device": devices.get(state["device"])}
            if state["is_skipped"]:
                results.cases.append(_skipped(case, label(state.get("skip_reason", ""))))
            else:
                results.cases.append(_measured(case, _summaries(state), results))
    return results


def _axis_value(axis: Any) -> Parameter:
    """Numbers are written as strings, to keep their digits."""
    if axis["type"] == "float64":
        return int(value) if (value := float(axis["value"])).is_integer() else value
    return int(axis["value"]) if axis["type"] == "int64" else label(axis["value"])


def _summaries(state: Any) -> dict[str, Any]:
    summaries = state["summaries"] or []
    return {
        each["tag"]: cell["value"] for each in summaries for cell in each.get("data") or [] if cell["name"] == "value"
    }


def _from_csv(text: str) -> Results | None:
    tables = csv_tables.find(text, "skipped", lambda columns: {"benchmark", "device name", "skipped"} <= columns)
    results = Results()
    for table in tables:
        times = [column for column in _COLUMNS if column in table.headings]
        rows = [row for row in table.records(["benchmark", "skipped", *times], results) if row["skipped"]]
        table.learn_mark((row, column) for row in rows for column in (*times, _RATE))
        several = len({row["device"] for row in rows}) > 1
        results.cases += [_from_row(table, row, several, results) for row in rows]
    return results if tables else None


def _from_row(table: CsvTable, row: Row, several_devices: bool, results: Results) -> CaseResult:
    # A later benchmark's axes come after the first one's measures, so they are told apart by name.
    others = ("benchmark", "device name", "skipped", "samples", "noise", "bwutil", *["device"] * (not several_devices))
    axes = [each for each in table.headings if each and each not in others and not each.endswith(")") and row[each]]
    params = {table.headings[column]: table.parameter(row, column) for column in axes}
    case = {"name": row["benchmark"], "params": params, "device": row["device name"] or None}
    if row["skipped"].casefold() in ("yes", "true"):
        return _skipped(case, "")
    values = {f"{tag}/mean": table.seconds(row, column, "s", results) for column, tag in _COLUMNS.items()}
    values |= {f"{kind}/bw/global/bytes_per_second": table.number(row, _RATE) for kind in ("nv/cold", "nv/cpu_only")}
    return _measured(case, values, results)


def _skipped(case: dict[str, Any], reason: str) -> CaseResult:
    """nvbench also marks a state as skipped when it throws."""
    return CaseResult(
        **case, status="failed" if reason.startswith("Unexpected error") else "skipped", message=reason or None
    )


def _measured(case: dict[str, Any], values: dict[str, Any], results: Results) -> CaseResult:
    def value(tag: str) -> float | None:
        return None if values.get(tag) in (None, "inf", "nan") else amount(values[tag])

    for kind, timer, clock in _KINDS:
        if mean_s := value(f"{kind}/time/{timer}/mean"):
            median_s, noise = value(f"{kind}/time/{timer}/median"), value(f"{kind}/time/{timer}/stdev/relative")
            rate = value(f"{kind}/bw/global/bytes_per_second")
            return CaseResult(
                **case,
                clock=clock,
                bytes=round(rate * mean_s) if rate else None,
                notes=[] if median_s else results.stand_in("nvbench", "a mean"),
                **summarised(median_s or mean_s, noise and noise * mean_s, value(f"{kind}/sample_size")),
            )
    return CaseResult(**case, notes=["the file has no time for it"])
