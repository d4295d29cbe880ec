"""The CSV of `nsys stats`. One output can hold many reports, of which only some are about kernels."""

from __future__ import annotations

import re
from collections.abc import Iterator

from jitscope.readers import csv_tables, launches, numbers
from jitscope.readers.csv_tables import CsvTable, Row
from jitscope.readers.launches import Launches
from jitscope.readers.results import Malformed, Results

_MEASURE = re.compile(r"(.+?) ?\((.+)\)")  # such as "total time (ns)"
_COUNTS = {"instances", "count", "num calls", "kern inst", "corrid", "calls", "operations", "range instances"}
_TIMES = {"total_s": "total time", "min_s": "min", "median_s": "med", "max_s": "max"}
_OLD_NAMES = {"minimum": "min", "maximum": "max", "median": "med"}
# The reports describe the same launches, so only the first of these that the file has counts: it has the most detail.
# Each is a column that marks the report, and the one with the kernel's name.
_REPORTS = (("grdx", "name"), ("instances", "name"), ("category", "operation"))


def read(text: str) -> Results | None:
    tables = csv_tables.find(text, "(", _is_header)
    if not any(_measures(table).keys() & {"total time", "duration"} for table in tables):
        return None
    for marker, name in _REPORTS:
        chosen = [table for table in tables if {marker, name} <= table.headings.keys()]
        if not chosen:
            continue
        not_split_by_grid = [table for table in chosen if "gridxyz" not in table.headings]
        results = Results()
        rows: list[Launches] = []
        for table in not_split_by_grid or chosen:
            rows += _rows(table, name, results)
        results.kernels = launches.kernels(rows, "nsys")
        return results
    raise Malformed("none of its reports lists kernels. Use `nsys stats --report cuda_gpu_kern_sum --format csv`.")


def _is_header(columns: set[str]) -> bool:
    measures = [column for column in columns if _MEASURE.fullmatch(column)]
    return bool(columns & _COUNTS) and len(measures) >= 2


def _measures(table: CsvTable) -> dict[str, tuple[str, str]]:
    """The column and the unit of each measure."""
    measures = {}
    for column in table.headings:
        if found := _MEASURE.fullmatch(column):
            name, unit = found.groups()
            measures[_OLD_NAMES.get(name, name)] = column, unit
    return measures


def _rows(table: CsvTable, name: str, results: Results) -> Iterator[Launches]:
    measures = _measures(table)
    is_trace = "grdx" in table.headings
    times = {"total_s": "duration"} if is_trace else _TIMES
    if times["total_s"] not in measures:
        raise Malformed(f"the column {times['total_s'].title()!r} or its unit is missing. Export it again.")
    columns = {field: measures[each] for field, each in times.items() if each in measures}
    needed = [name, *(column for column, _ in columns.values())]
    rows = [row for row in table.records(needed, results) if row[name] and _is_kernel(row)]
    table.learn_mark((row, column) for row in rows for column, _ in measures.values())
    for row in rows:
        calls = 1 if is_trace else table.number(row, "instances", whole=True)
        if not calls or calls != int(calls):
            raise Malformed(f"line {row.line} has no whole number under 'Instances'. Export it again.")
        seconds = {field: table.seconds(row, column, unit, results) for field, (column, unit) in columns.items()}
        yield Launches(name=row[name], device=row["device"] or None, calls=int(calls), estimated=False, **seconds)


def _is_kernel(row: Row) -> bool:
    """Whether a row is a kernel's. Some reports also list copies and API calls."""
    if "grdx" in row.cells:
        return bool(numbers.readings(row["grdx"]))
    return row["category"].upper() in ("", "CUDA_KERNEL")
