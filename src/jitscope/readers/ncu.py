"""Nsight Compute's CSV: the details page has a row per metric, and the raw page a row per launch."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from jitscope.readers import csv_tables, launches, numbers
from jitscope.readers.csv_tables import CsvTable, Row, key
from jitscope.readers.launches import Launches
from jitscope.readers.results import Malformed, Results

_NAME, _METRIC, _UNIT, _VALUE = "kernel name", "metric name", "metric unit", "metric value"
_TIME = key("gpu__time_duration.sum")
_DEVICE = key("device__attribute_display_name")
_TRAFFIC = ([key("dram__bytes.sum")], [key("dram__bytes_read.sum"), key("dram__bytes_write.sum")])
_RATE = key("dram__bytes.sum.per_second")
_USED_METRICS = {_TIME, _DEVICE, _RATE}.union(*_TRAFFIC)
_LABELLED = re.compile(r".* \((\w+__[\w.]+)\)")  # --print-metric-name label-name
_RATES = {f"{unit}/{per}": scale for unit, scale in numbers.BYTES.items() for per in ("s", "second")}
_SUMMARY_KEYS = ("process id", _NAME, "block size", "grid size", "device")


class _Cell(NamedTuple):
    row: Row
    column: str
    unit: str


_Metrics = dict[str, _Cell]


def read(text: str) -> Results | None:
    tables = csv_tables.find(text, "kernel", _is_header)
    if not tables:
        return None
    results, rows = Results(), []
    for table in tables:
        found = _details(table, results) if _METRIC in table.headings else _raw(table, results)
        rows += [_launches(table, row, metrics, results) for row, metrics in found]
    if rows and all(row.total_s is None for row in rows):
        raise Malformed("it holds no kernel's duration. Add `--metrics gpu__time_duration.sum` to the ncu command.")
    results.kernels = launches.kernels(rows, "ncu")
    if untimed := sum(row.total_s is None for row in rows):
        results.warn("untimed", f"{untimed:,} of the {len(rows):,} launches have no duration in the file.")
    return results


def _is_header(columns: set[str]) -> bool:
    return _NAME in columns and bool(columns & {_METRIC, _TIME, "process id"})


def _details(table: CsvTable, results: Results) -> Iterator[tuple[Row, _Metrics]]:
    """The launches of the details page, each as its first row and its metrics."""
    is_summary = "invocations" in table.headings
    value = "average" if is_summary else _VALUE
    identity = _SUMMARY_KEYS if is_summary else ("id", "process id", _NAME)
    if missing := [column for column in (value, _UNIT) if column not in table.headings]:
        raise Malformed(f"the column {missing[0].title()!r} is missing. Export it again with `ncu --csv`.")
    rows = [row for row in table.records([_NAME, _METRIC, _UNIT, value], results) if row[_NAME] and row[_METRIC]]
    table.learn_mark((row, value) for row in rows if row[_UNIT])
    found: dict[tuple[object, ...], tuple[Row, _Metrics]] = {}
    seen: Counter[tuple[str, ...]] = Counter()
    for row in rows:
        launch = tuple(row[column] for column in identity)
        metric = _metric(row)
        # Files that were joined use an ID again. One launch lists a metric once in each section.
        listing = (*launch, row["section name"], row["body item label"], row[_METRIC], metric)
        if metric == _TIME:
            seen[listing] += 1
        repeat = max(seen[listing] - 1, 0)
        _, metrics = found.setdefault((*launch, repeat), (row, {}))
        metrics.setdefault(metric, _Cell(row, value, row[_UNIT]))
    return iter(found.values())


def _metric(row: Row) -> str:
    """The raw page's name for a metric of the details page. Two are labelled "Memory Throughput"."""
    labelled = _LABELLED.fullmatch(row[_METRIC])
    name = key(labelled[1] if labelled else row[_METRIC])
    if name == "memory throughput" and row[_UNIT].casefold() in _RATES:
        return _RATE
    return _TIME if name == "duration" else name


def _raw(table: CsvTable, results: Results) -> Iterator[tuple[Row, _Metrics]]:
    """The launches of the raw page, each as its row and its metrics."""
    metrics = [column for column, heading in table.headings.items() if "__" in heading]
    has_times = _TIME in metrics
    needed = [_NAME, _TIME] if has_times else [_NAME]
    rows = [row for row in table.records(needed, results) if row[_NAME]]

    units_row = next(filter(_is_units_row, table.rows), None)
    lacks_units = has_times and units_row is None
    if rows and lacks_units:
        raise Malformed("the row of units below the header is missing, so its times are ambiguous. Export it again.")
    units = {column: units_row[column] if units_row else "" for column in metrics}
    table.learn_mark((row, column) for row in rows[:100] for column, unit in units.items() if unit)

    used = units.keys() & _USED_METRICS
    for row in rows:
        yield row, {column: _Cell(row, column, units[column]) for column in used}


def _is_units_row(row: Row) -> bool:
    return not row[_NAME] and row[_TIME].casefold() in numbers.SECONDS


def _launches(table: CsvTable, row: Row, metrics: _Metrics, results: Results) -> Launches:
    found = Launches(name=row[_NAME], calls=int(table.number(row, "invocations", whole=True) or 1))
    if device := metrics.get(_DEVICE):
        found.device = device.row[device.column] or None

    mean_s = None
    if time := metrics.get(_TIME):
        mean_s = table.seconds(time.row, time.column, time.unit, results)
        found.min_s = table.seconds(time.row, "minimum", time.unit, results)
        found.max_s = table.seconds(time.row, "maximum", time.unit, results)
    if mean_s is not None:
        found.total_s = mean_s * found.calls

    moved = _traffic(table, metrics)
    if moved is not None:
        found.bytes = moved * found.calls
    elif mean_s and _RATE in metrics:
        rate = _scaled(table, metrics[_RATE], _RATES)
        if rate is not None:
            found.bytes = rate * mean_s * found.calls
            found.estimated = True
    return found


def _traffic(table: CsvTable, metrics: _Metrics) -> float | None:
    """The bytes that one launch moved to and from the device's memory, if they were counted."""
    for names in _TRAFFIC:
        parts = [_scaled(table, metrics[name], numbers.BYTES) if name in metrics else None for name in names]
        if None not in parts:
            return sum(filter(None, parts))
    return None


def _scaled(table: CsvTable, cell: _Cell, scales: dict[str, float]) -> float | None:
    value = table.number(cell.row, cell.column, whole=cell.unit == "byte")
    return value and value * csv_tables.unit_scale(cell.unit, scales, cell.row)
