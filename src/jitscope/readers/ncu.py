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
        launch, metric = tuple(row[column] for column in identity), _metric(row)
        # Files that were joined use an ID again. One launch lists a metric once in each section.
        listing = (*launch, row["section name"], row["body item label"], row[_METRIC], metric)
        seen[listing] += metric == _TIME
        repeat = max(seen[listing] - 1, 0)
        found.setdefault((*launch, repeat), (row, {}))[1].setdefault(metric, _Cell(row, value, row[_UNIT]))
    return iter(found.values())


def _metric(row: Row) -> str:
    """The raw page's name for a metric of the details page. Two are labelled "Memory Throughput"."""
    name = key(labelled[1] if (labelled := _LABELLED.fullmatch(row[_METRIC])) else row[_METRIC])
    if name == "memory throughput" and row[_UNIT].casefold() in _RATES:
        return _RATE
    return _TIME if name == "duration" else name


def _raw(table: CsvTable, results: Results) -> Iterator[tuple[Row, _Metrics]]:
    metrics = [column for column, heading in table.headings.items() if "__" in heading]
    units = next((row for row in table.rows if not row[_NAME] and row[_TIME].casefold() in numbers.SECONDS), None)
    rows = [row for row in table.records([_NAME, *{_TIME} & {*metrics}], results) if row[_NAME]]
    if rows and _TIME in metrics and units is None:
        raise Malformed("the row of units below the header is missing, so its times are ambiguous. Export it again.")
    cells = {column: units[column] if units else "" for column in metrics}
    table.learn_mark((row, column) for row in rows[:100] for column, unit in cells.items() if unit)
    used = cells.keys() & {_TIME, _DEVICE, _RATE, *(name for names in _TRAFFIC for name in names)}
    return ((row, {column: _Cell(row, column, cells[column]) for column in used}) for row in rows)


def _launches(table: CsvTable, row: Row, metrics: _Metrics, results: Results) -> Launches:
    time, device = metrics.get(_TIME), metrics.get(_DEVICE)
    calls = int(table.number(row, "invocations", whole=True) or 1)
    mean_s = table.seconds(*time, results) if time else None
    moved, estimated = _traffic(table, metrics), False
    if moved is None and mean_s and _RATE in metrics and (rate := _scaled(table, metrics[_RATE], _RATES)) is not None:
        moved, estimated = rate * mean_s, True
    return Launches(
        name=row[_NAME],
        device=(device and device.row[device.column]) or None,
        calls=calls,
        total_s=mean_s and mean_s * calls,
        min_s=table.seconds(time.row, "minimum", time.unit, results) if time else None,
        max_s=table.seconds(time.row, "maximum", time.unit, results) if time else None,
        bytes=moved and moved * calls,
        estimated=estimated,
    )


def _traffic(table: CsvTable, metrics: _Metrics) -> float | None:
    for names in _TRAFFIC:
        parts = [_scaled(table, metrics[name], numbers.BYTES) if name in metrics else None for name in names]
        if None not in parts:
            return sum(filter(None, parts))
    return None


def _scaled(table: CsvTable, cell: _Cell, scales: dict[str, float]) -> float | None:
    value = table.number(cell.row, cell.column, whole=cell.unit == "byte")
    return value and value * csv_tables.unit_scale(cell.unit, scales, cell.row)
