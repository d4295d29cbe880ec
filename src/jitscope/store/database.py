"""The recording file: one SQLite database. `schema.py` has its tables."""

from __future__ import annotations

import json
import os
import secrets
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from sys import intern
from typing import Any

from jitscope.model.cases import CaseResult
from jitscope.model.errors import JitscopeError
from jitscope.model.machine import Machine
from jitscope.model.records import Build, Capture, Hotspot, Kernel, LlvmReport, Notice, Pass, Process, Remark, Step
from jitscope.model.vocabulary import FORMAT
from jitscope.model.wording import printable, size
from jitscope.store import shapes
from jitscope.store.schema import FLAG_COLUMNS, JSON_COLUMNS, ROWS_COLUMNS, SCHEMA, is_wrong

APPLICATION_ID = b"JITS"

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
MAX_FILE = 1 << 31
MAX_VALUE = 1 << 28
MAX_LLVM_TEXT = 1 << 30  # of all reports, unpacked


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
            f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}; PRAGMA user_version = {FORMAT}; {SCHEMA}"
        )
        _insert(database, "run", [vars(capture)])
        for table in ("builds", *_PLAIN_TABLES):
            _insert(database, table, map(vars, getattr(capture, table)))
        _insert(
            database,
            "steps",
            (
                {"build": b.id, "stage": s.stage, "name": s.name, "total_s": s.total_s}
                for b in capture.builds
                for s in b.steps
            ),
        )
        database.commit()
        data = database.serialize()
    partial = path.with_name(f".jitscope-{secrets.token_hex(4)}.partial")
    try:
        partial.write_bytes(data)
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def read(path: Path) -> Capture:
    """Read a file that `is_recording`. It holds only data: no view, trigger or expression in it is ever run."""
    if (length := path.stat().st_size) > MAX_FILE:
        raise JitscopeError(f"{path} has {size(length)}, and a recording at most {size(MAX_FILE)}. Check the file.")
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&immutable=1", uri=True)) as database:
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE)
            database.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise JitscopeError(
                    f"{path} is a recording in format {version}, and this jitscope reads up to format {FORMAT}. "
                    "Upgrade jitscope to open it."
                )
            _check(database)
            return _read(database)
    except (sqlite3.Error, zlib.error, ValueError, TypeError) as error:
        raise JitscopeError(
            f"{path} is a damaged recording ({printable(str(error)[:200])}). If it was copied, copy it again; "
            "otherwise record again."
        ) from None


def _check(database: sqlite3.Connection) -> None:
    with closing(sqlite3.connect(":memory:")) as model:
        model.executescript(SCHEMA)
        listing = "SELECT name, sql FROM sqlite_master WHERE type IN ('table', 'view')"
        found = {name: (sql or "").split() for name, sql in database.execute(listing)}
        for table, sql in model.execute(listing).fetchall():
            if found.get(table) != sql.split():
                raise ValueError(f"its table `{table}` is missing or altered")
            columns = model.execute(f"PRAGMA table_info({table})").fetchall()
            wrong = " OR ".join(is_wrong(name, kind, required) for _, name, kind, required, *_ in columns)
            if database.execute(f"SELECT 1 FROM {table} NOT INDEXED WHERE {wrong} LIMIT 1").fetchone():
                raise ValueError(f"its table `{table}` holds an impossible value")
    if _unpacks_to_more(database.execute("SELECT raw_text FROM llvm_reports"), MAX_LLVM_TEXT):
        raise ValueError(f"its LLVM reports unpack to more than {size(MAX_LLVM_TEXT)}")


def _unpacks_to_more(rows: Iterable[tuple[bytes]], limit: int) -> bool:
    """Found out without holding any of it."""
    for (packed,) in rows:
        stream = zlib.decompressobj()
        for start in range(0, len(packed), 1 << 12):
            limit -= len(stream.decompress(packed[start : start + (1 << 12)]))
            if limit < 0:
                return True
    return False


def _read(database: sqlite3.Connection) -> Capture:
    steps = defaultdict(list)
    for build, stage, name, total_s in database.execute("SELECT * FROM steps ORDER BY rowid"):
        steps[build].append(Step(stage=intern(stage), name=intern(name), total_s=total_s))
    (run,) = _select(database, "run", Capture)
    run |= {table: [kind(**row) for row in _select(database, table, kind)] for table, kind in _PLAIN_TABLES.items()}
    capture = Capture(
        **run, builds=[Build(**row, steps=steps[row["id"]]) for row in _select(database, "builds", Build)]
    )
    _check_links(capture)
    return capture


def _check_links(capture: Capture) -> None:
    ids = {build.id for build in capture.builds}
    owners = {row.build for row in capture.passes} | {row.build for row in capture.llvm_reports}
    processes = {build._process for build in capture.builds}
    processes |= {window[0] for kernel in capture.kernels for window in kernel._activity}
    if (
        len(ids) < len(capture.builds)
        or owners - ids - {None}
        or max(processes, default=0) >= max(len(capture.processes), 1)
    ):
        raise ValueError("it refers to a build or a process that is not in it")


def _insert(database: sqlite3.Connection, table: str, rows: Iterable[dict[str, Any]]) -> None:
    columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
    keys = [(name, f"_{name}") for name in columns]
    values = ([_encode(name, row[name if name in row else hidden]) for name, hidden in keys] for row in rows)
    database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})", values)


def _select(database: sqlite3.Connection, table: str, record: Any) -> Iterator[dict[str, Any]]:
    cursor = database.execute(f"SELECT * FROM {table} ORDER BY rowid")
    columns = [column[0] for column in cursor.description]
    keys = [f"_{name}" if f"_{name}" in record.__dataclass_fields__ else name for name in columns]
    return (dict(zip(keys, map(_decode, columns, row), strict=True)) for row in cursor)


def _encode(column: str, value: Any) -> Any:
    if column == "raw_text":
        return zlib.compress(value.encode(errors="replace"), 1)
    if column in JSON_COLUMNS and value is not None:
        return json.dumps(vars(value) if column == "machine" else value) if value != () else "[]"
    # A file name may hold bytes that are not UTF-8, which SQLite would refuse.
    return value.encode(errors="backslashreplace").decode() if type(value) is str and not value.isascii() else value


def _decode(column: str, value: Any) -> Any:
    if value is None or column not in JSON_COLUMNS:
        if column == "raw_text":
            return zlib.decompress(value).decode()
        return bool(value) if column in FLAG_COLUMNS else intern(value) if type(value) is str else value
    if not JSON_COLUMNS[column](value := shapes.parse(value)):
        raise ValueError(f"its column `{column}` holds an impossible value")
    if column in ROWS_COLUMNS:
        return tuple(map(tuple, value))
    return Machine(**value) if column == "machine" else tuple(value) if column == "skip" else value
