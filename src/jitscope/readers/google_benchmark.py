"""Google Benchmark's JSON and CSV: an entry per repetition, then statistics over them."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from typing import Any

from jitscope.model.cases import CaseResult, Parameter
from jitscope.model.machine import Machine
from jitscope.readers import csv_tables, documents, numbers
from jitscope.readers.csv_tables import CsvTable, Row
from jitscope.readers.results import Results, amount, label, sampled, summarised

_STATISTIC = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_OPTION = re.compile(r"(repeats|iterations|min_time|min_warmup_time):.*")  # these do not change what is measured
_ARGUMENT = re.compile(r"(?:([^:]+):)?(-?[0-9]{1,19})")
_MEASURES = ("real time", "cpu time", "bytes per second")


def read(text: str) -> Results | None:
    return documents.read(text, ("context", "num_cpus", "benchmarks"), _from_json) or _from_csv(text)


def _from_json(document: Any) -> Results:
    context = document["context"]
    settings = {key: label(context[key]) for key in ("library_build_type", "cpu_scaling_enabled") if key in context}
    host = label(context.get("host_name") or "") or None
    results = Results(machine=Machine(host=host, cores=int(amount(context["num_cpus"])), settings=settings))
    return _add_cases(document["benchmarks"], results)


def _from_csv(text: str) -> Results | None:
    tables = csv_tables.find(text, "iterations", lambda columns: {"name", "real time", "time unit"} <= columns)
    results, entries = Results(), []
    for table in tables:
        rows = [row for row in table.records(["name", "real time", "time unit"], results) if row["name"]]
        table.learn_mark((row, column) for row in rows for column in _MEASURES)
        rows = [row for row in rows if row["real time"] or row["error occurred"]]
        entries += [_entry(table, row) for row in rows if not row["name"].endswith(("_cv", "_BigO", "_RMS"))]
    return _add_cases(entries, results) if tables else None


def _entry(table: CsvTable, row: Row) -> dict[str, Any]:
    """A row as the JSON would have it."""
    if not row["real time"]:
        failed = row["error occurred"].casefold() != "false"
        return {"name": row["name"], "error_occurred": failed, "skipped": True, "error_message": row["error message"]}
    scale = csv_tables.unit_scale(row["time unit"], numbers.SECONDS, row)
    times = {each.replace(" ", "_"): (table.number(row, each) or 0.0) * scale for each in _MEASURES[:2]}
    return {"name": row["name"], "time_unit": "s", "bytes_per_second": table.number(row, _MEASURES[2]), **times}


def _add_cases(entries: list[Any], results: Results) -> Results:
    runs: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))  # by name, then by statistic
    medians = {entry["name"].removesuffix("_median") for entry in entries if entry["name"].endswith("_median")}
    deviations = {entry["name"].removesuffix("_stddev") for entry in entries if entry["name"].endswith("_stddev")}
    for entry in entries:
        name, statistic = entry.get("run_name", entry["name"]), entry.get("aggregate_name", "")
        # CSV and old JSON mark a statistic only by its name, and a benchmark may well be called BM_mean.
        if "run_type" not in entry and (found := _STATISTIC.fullmatch(name)) and found[1] in medians | deviations:
            name, statistic = found.groups()
        if statistic in ("", "mean", "median", "stddev") and ("real_time" in entry or not statistic):
            runs[name][statistic].append(entry)
    results.cases = [_case(label(name), found, results) for name, found in runs.items()]
    return results


def _case(run_name: str, found: dict[str, list[Any]], results: Results) -> CaseResult:
    name, params = _split(run_name)
    if stopped := [each for each in found[""] if each.get("error_occurred") or each.get("skipped")]:
        status = "failed" if stopped[0].get("error_occurred") else "skipped"
        message = label(stopped[0].get("error_message") or stopped[0].get("skip_message") or "") or None
        return CaseResult(name=name, params=params, status=status, message=message)
    timed = found[""] or found["median"] or found["mean"]
    if found[""]:
        fields = sampled(list(map(_seconds, timed)))
    else:
        deviation_s = _seconds(found["stddev"][0]) if found["stddev"] else None
        fields = summarised(statistics.median(map(_seconds, timed)), deviation_s, timed[0].get("repetitions"))
    # The rate is per second of processor time, unless the benchmark asked for another clock.
    rated = "real_time" if re.search(r"/(real|manual)_time", run_name) else "cpu_time"
    moved = [amount(rate) * _seconds(each, rated) for each in timed if (rate := each.get("bytes_per_second"))]
    is_mean = len(found[""]) == 1 or not (found[""] or found["median"])
    return CaseResult(
        name=name,
        params=params,
        clock=None if "/manual_time" in run_name else "host",
        # Versions differ in how they count the time of several threads.
        bytes=round(statistics.median(moved)) if moved and params.get("threads", 1) == 1 else None,
        notes=results.stand_in("Google Benchmark", "a mean over many calls") if is_mean else [],
        **fields,
    )


def _seconds(entry: Any, clock: str = "real_time") -> float:
    return amount(entry[clock]) * numbers.SECONDS[entry["time_unit"]]


def _split(run_name: str) -> tuple[str, dict[str, Parameter]]:
    """In "BM_copy/8/threads:2", the numbers are parameters. Those without a name are arg0, arg1 and so on."""
    first, *parts = run_name.split("/")
    words = [first]
    params: dict[str, Parameter] = {}
    for part in (each for each in parts if not _OPTION.fullmatch(each)):
        if argument := _ARGUMENT.fullmatch(part):
            params[argument[1] or f"arg{len(params)}"] = int(argument[2])
        else:
            words.append(part)
    return "/".join(words), params
