"""The recording file: one SQLite database. docs/architecture.md describes its tables."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from jitscope.model.cases import CaseResult
from jitscope.model.errors import JitscopeError
from jitscope.model.machine import Machine
from jitscope.model.records import Build, Capture, Hotspot, Kernel, LlvmReport, Notice, Pass, Process, Remark, Step
from jitscope.model.vocabulary import FORMAT

APPLICATION_ID = b"JITS"

# FLOPs and bytes are text, because they can pass SQLite's 64-bit integers.
_SCHEMA = """
CREATE TABLE run (command TEXT NOT NULL, exit_status INTEGER, wall_s REAL, machine TEXT);
CREATE TABLE processes (
    pid INTEGER NOT NULL, host TEXT NOT NULL, rank INTEGER, complete INTEGER NOT NULL, python TEXT NOT NULL,
    frameworks TEXT NOT NULL, start_s REAL, end_s REAL);
CREATE TABLE builds (
    id INTEGER NOT NULL UNIQUE, name TEXT NOT NULL, framework TEXT NOT NULL, file TEXT, line INTEGER, rank INTEGER,
    cache TEXT, cause TEXT, failed INTEGER NOT NULL, signature TEXT, parent INTEGER, process INTEGER NOT NULL,
    unit TEXT NOT NULL, reason TEXT, cache_reason TEXT, can_cache INTEGER NOT NULL, draft INTEGER NOT NULL,
    spans TEXT NOT NULL, chains TEXT NOT NULL, ours INTEGER NOT NULL);
CREATE TABLE steps (build INTEGER NOT NULL, stage TEXT NOT NULL, name TEXT NOT NULL, total_s REAL NOT NULL);
CREATE TABLE passes (
    build INTEGER, name TEXT NOT NULL, tool TEXT NOT NULL, runs INTEGER, total_s REAL NOT NULL, unchanged_runs INTEGER,
    kind TEXT NOT NULL, user_s REAL, system_s REAL, instructions INTEGER, size_before INTEGER, size_after INTEGER,
    skip TEXT);
CREATE TABLE llvm_reports (
    build INTEGER NOT NULL, function TEXT NOT NULL, name TEXT NOT NULL, elapsed_s REAL, raw_text BLOB NOT NULL);
CREATE TABLE hotspots (
    stage TEXT NOT NULL, name TEXT NOT NULL, file TEXT NOT NULL, line INTEGER NOT NULL, total_s REAL NOT NULL,
    samples INTEGER NOT NULL);
CREATE TABLE kernels (
    name TEXT NOT NULL, framework TEXT NOT NULL, file TEXT, line INTEGER, rank INTEGER, calls INTEGER,
    untimed_calls INTEGER, total_s REAL, min_s REAL, median_s REAL, max_s REAL, clock TEXT, flops TEXT, bytes TEXT,
    footprint_bytes INTEGER, estimated INTEGER NOT NULL, unit TEXT, histogram TEXT NOT NULL, device TEXT,
    activity TEXT NOT NULL);
CREATE TABLE cases (
    name TEXT NOT NULL, params TEXT NOT NULL, status TEXT NOT NULL, message TEXT, symbol TEXT, source TEXT,
    median_s REAL, low_s REAL, high_s REAL, clock TEXT, device TEXT, build_s REAL, first_call_s REAL, restored TEXT,
    page_faults REAL, flops TEXT, bytes TEXT, notes TEXT NOT NULL, samples_s TEXT NOT NULL, process TEXT,
    source_text TEXT);
CREATE TABLE remarks (build INTEGER NOT NULL, id TEXT NOT NULL, message TEXT NOT NULL, file TEXT, line INTEGER);
CREATE TABLE warnings (id TEXT NOT NULL, message TEXT NOT NULL);
"""

_PLAIN_TABLES: dict[str, Any] = {
    "processes": Process,
    "passes": Pass,
    "llvm_reports": LlvmReport,
    "hotspots": Hotspot,
    "kernels": Kernel,
    "cases": CaseResult,
    "remarks": Remark,
    "warnings": Notice,
}
_MAX_TEXT = 1 << 26  # of one LLVM report, unpacked
_ROWS_COLUMNS = {"spans", "chains", "histogram", "activity"}
_JSON_COLUMNS = {"command", "machine", "frameworks", "skip", "flops", "bytes", *_ROWS_COLUMNS}
_JSON_COLUMNS |= {"params", "restored", "notes", "samples_s"}
_FLAG_COLUMNS = {"complete", "failed", "can_cache", "draft", "ours", "estimated"}


def is_recording(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID


def save(capture: Capture, path: Path) -> None:
    """Build the file in memory and put it in place whole: no lock is taken, and no reader sees half of it."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(
            f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}; PRAGMA user_version = {FORMAT}; {_SCHEMA}"
        )
        _insert(database, "run", [vars(capture)])
        for table in ("builds", *_PLAIN_TABLES):
            _insert(database, table, map(vars, getattr(capture, table)))
        _insert(database, "steps", ({"build": b.id, **vars(step)} for b in capture.builds for step in b.steps))
        database.commit()
        data = database.serialize()
    partial = path.with_name(f".jitscope-{secrets.token_hex(4)}.partial")
    try:
        partial.write_bytes(data)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> Capture:
    """Read a file that `is_recording`."""
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise JitscopeError(
                    f"{path} is a recording in format {version}, and this jitscope reads up to format {FORMAT}. "
                    "Upgrade jitscope to open it."
                )
            return _read(database)
    except (sqlite3.Error, zlib.error, ValueError, TypeError) as error:
        raise JitscopeError(
            f"{path} is a damaged recording ({error}). If it was copied, copy it again; otherwise record again."
        ) from None


def _read(database: sqlite3.Connection) -> Capture:
    steps = defaultdict(list)
    for row in _select(database, "steps", Step):
        steps[row.pop("build")].append(Step(**row))
    (run,) = _select(database, "run", Capture)
    run |= {table: [kind(**row) for row in _select(database, table, kind)] for table, kind in _PLAIN_TABLES.items()}
    return Capture(
        **run,
        builds=[Build(**row, steps=steps[row["id"]]) for row in _select(database, "builds", Build)],
    )


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[dict[str, Any]]) -> None:
    columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
    values = ([_encode(name, row[name if name in row else f"_{name}"]) for name in columns] for row in rows)
    database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)


def _select(database: sqlite3.Connection, table: str, record: Any) -> list[dict[str, Any]]:
    cursor = database.execute(f"SELECT * FROM {table} ORDER BY rowid")
    columns = [column[0] for column in cursor.description]
    keys = [f"_{name}" if f"_{name}" in record.__dataclass_fields__ else name for name in columns]
    return [dict(zip(keys, map(_decode, columns, row), strict=True)) for row in cursor]


def _encode(column: str, value: Any) -> Any:
    if column == "raw_text":
        return zlib.compress(value.encode(), 1)
    if column in _JSON_COLUMNS and value is not None:
        return json.dumps(vars(value) if column == "machine" else value)
    # A file name may hold bytes that are not UTF-8, which SQLite would refuse.
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _decode(column: str, value: Any) -> Any:
    if column == "raw_text":
        return zlib.decompressobj().decompress(value, _MAX_TEXT).decode()
    if column in _ROWS_COLUMNS:
        return tuple(map(tuple, json.loads(value)))
    if column == "machine":
        return value and Machine(**json.loads(value))
    if column == "skip":
        return value and tuple(json.loads(value))
    if column in _JSON_COLUMNS and value is not None:
        return json.loads(value)
    return bool(value) if column in _FLAG_COLUMNS else value
