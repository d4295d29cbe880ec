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
_NOT_AXES = ("", "benchmark", "device name", "skipped", "samples", "noise", "bwutil")  # nor is a column with a unit


def read(text: str) -> Results | None:
    return documents.read(text, ("devices", "benchmarks", "states"), _from_json) or _from_csv(text)


def _from_json(document: Any) -> Results:
    results = Results()
    devices = {each["id"]: label(each["name"]) for each in document["devices"] or []}
    for benchmark in document["benchmarks"]:
        states = benchmark["states"] or []
        has_several_devices = len({state["device"] for state in states}) > 1
        for state in states:
            params = {label(axis["name"]): _axis_value(axis) for axis in state["axis_values"] or []}
            if has_several_devices:
                params = {"Device": int(state["device"])} | params
            case = {"name": label(benchmark["name"]), "params": params, "device": devices.get(state["device"])}
            if state["is_skipped"]:
                results.cases.append(_skipped(case, label(state.get("skip_reason", ""))))
            else:
                results.cases.append(_measured(case, _summaries(state), results))
    return results


def _axis_value(axis: Any) -> Parameter:
    """The value of an axis. nvbench writes numbers as strings, to keep their digits."""
    if axis["type"] == "float64":
        value = float(axis["value"])
        return int(value) if value.is_integer() else value
    if axis["type"] == "int64":
        return int(axis["value"])
    return label(axis["value"])


def _summaries(state: Any) -> dict[str, Any]:
    """A state's measurements, by tag."""
    values = {}
    for summary in state["summaries"] or []:
        for cell in summary.get("data") or []:
            if cell["name"] == "value":
                values[summary["tag"]] = cell["value"]
    return values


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
    axes = [column for column in table.headings if row[column] and _is_axis(column, several_devices)]
    params = {table.headings[column]: table.parameter(row, column) for column in axes}
    case = {"name": row["benchmark"], "params": params, "device": row["device name"] or None}
    if row["skipped"].casefold() in ("yes", "true"):
        return _skipped(case, "")
    values = {f"{tag}/mean": table.seconds(row, column, "s", results) for column, tag in _COLUMNS.items()}
    values |= {f"{kind}/bw/global/bytes_per_second": table.number(row, _RATE) for kind in ("nv/cold", "nv/cpu_only")}
    return _measured(case, values, results)


def _is_axis(column: str, several_devices: bool) -> bool:
    """Whether a column holds a parameter. Position cannot tell: later benchmarks' axes follow the first's measures."""
    if column == "device":
        return several_devices
    return column not in _NOT_AXES and not column.endswith(")")


def _skipped(case: dict[str, Any], reason: str) -> CaseResult:
    """A state that did not run. nvbench also marks one as skipped when it throws."""
    status = "failed" if reason.startswith("Unexpected error") else "skipped"
    return CaseResult(**case, status=status, message=reason or None)


def _measured(case: dict[str, Any], values: dict[str, Any], results: Results) -> CaseResult:
    def value(tag: str) -> float | None:
        return None if values.get(tag) in (None, "inf", "nan") else amount(values[tag])

    for kind, timer, clock in _KINDS:
        mean_s = value(f"{kind}/time/{timer}/mean")
        if not mean_s:
            continue
        median_s = value(f"{kind}/time/{timer}/median")
        noise = value(f"{kind}/time/{timer}/stdev/relative")
        deviation_s = None if noise is None else noise * mean_s
        rate = value(f"{kind}/bw/global/bytes_per_second")
        return CaseResult(
            **case,
            clock=clock,
            bytes=round(rate * mean_s) if rate else None,
            notes=[] if median_s else results.stand_in("nvbench", "a mean"),
            **summarised(median_s or mean_s, deviation_s, value(f"{kind}/sample_size")),
        )
    return CaseResult(**case, notes=["the file has no time for it"])
