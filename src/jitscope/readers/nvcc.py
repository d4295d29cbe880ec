"""nvcc's `--time`: one row for each tool that it ran, and no total."""

from __future__ import annotations

import csv
import re

from jitscope.model.records import Pass
from jitscope.readers import csv_tables
from jitscope.readers.reading import Reading
from jitscope.readers.results import Malformed, Results
from jitscope.readers.text import lines, number

_HEADER = re.compile(r"source\sfile\sname\W++phase\sname")
# Rows are read from the right, where neither a CI timestamp nor a decimal comma can shift the fields.
_END = re.compile(r'nvcc[ "]*+([,;\t])[ "]*+([0-9]{1,12}+(?:[.,][0-9]{1,12}+)?)[ "]*+\1[ "]*+ms[ ",;\t]*+$')
_FIELDS = 6  # source, phase, inputs, output, architecture and the start of the tool's field
_PHASE = -5
_SEPARATOR = " , "
_LAST_ROW = "nvcc (driver)"
_COLUMNS = ["phase name", "phase input files", "phase output file", "arch", "tool", "metric", "unit"]


def read(text: str) -> Reading | None:
    if "nvcc" not in text and not _HEADER.search(text):
        return None
    tables = csv_tables.find(text, "metric", lambda columns: {"tool", "metric", "unit"} <= columns)
    if any([column for column in table.headings if column][-len(_COLUMNS) :] != _COLUMNS for table in tables):
        return _rearranged(tables)
    rows: list[Pass] = []
    started = cut_off = False
    for line, ended in lines(text):
        if _HEADER.search(line):
            cut_off, started = cut_off or started, True
        elif row := _row(line):
            rows.append(row)
            started = row.name != _LAST_ROW
        elif rows and not ended and _SEPARATOR in line:
            cut_off = True
    return Reading(passes=rows, wall_s=None, complete=not (started or cut_off)) if rows or started else None


def _rearranged(tables: list[csv_tables.CsvTable]) -> Reading:
    """Columns were added, removed or moved in a spreadsheet, so the header has to say which is which."""
    results, passes = Results(), []
    for table in tables:
        if "phase name" not in table.headings:
            raise Malformed("the column 'phase name' is missing. Use the file as nvcc wrote it.")
        rows = [row for row in table.records(["phase name", "metric", "unit"], results) if row["tool"] == "nvcc"]
        table.learn_mark((row, "metric") for row in rows)
        for row in rows:
            seconds = table.seconds(row, "metric", row["unit"], results) or 0.0
            passes.append(Pass(build=None, name=row["phase name"], tool="nvcc", runs=1, total_s=seconds))
    return Reading(passes=passes, wall_s=None, complete=results.complete and bool(passes))


def _row(line: str) -> Pass | None:
    if not (end := _END.search(line)):
        return None
    start = line[: end.start()]
    fields = next(csv.reader([start], delimiter=end[1]), [])
    # nvcc quotes nothing, so only the spaces tell its commas from those in a file name.
    if len(fields) > _FIELDS and start.count(_SEPARATOR) == _FIELDS - 1:
        fields = start.split(_SEPARATOR)
    if len(fields) < -_PHASE or not (name := fields[_PHASE].strip()):
        return None
    return Pass(build=None, name=name, tool="nvcc", runs=1, total_s=number(end[2]) / 1000)
