"""The recording file: one SQLite database. `schema.py` has its tables."""

from __future__ import annotations

import errno
import json
import os
import secrets
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import attrgetter
from pathlib import Path
from sys import intern
from typing import Any

import msgspec

from jitscope.model.cases import CaseResult
from jitscope.model.errors import JitscopeError
from jitscope.model.memory import without_collecting
from jitscope.model.records import Build, Capture, Hotspot, Kernel, LlvmReport, Notice, Pass, Process, Remark, Step
from jitscope.model.vocabulary import FORMAT
from jitscope.model.wording import printable, size
from jitscope.store import shapes
from jitscope.store.schema import FLAG_COLUMNS, JSON_COLUMNS, SCHEMA, is_wrong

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
_BATCH = 40  # rows to a statement, which halves the time; old versions of SQLite allow 999 values in one
_RENAMED = {"draft": "uncompiled"}  # columns that the model calls by another name


def is_recording(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and header[68:] == APPLICATION_ID


@without_collecting()
def save(capture: Capture, path: Path) -> None:
    """Write the file under another name and put it in place whole: no lock is taken, and no reader sees half of it."""
    partial = path.absolute().with_name(f".jitscope-{secrets.token_hex(4)}.partial")
    try:
        partial.touch()
        with closing(sqlite3.connect(f"{partial.as_uri()}?nolock=1", uri=True)) as database:
            database.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA user_version = {FORMAT}; "
                f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}; {SCHEMA}"
            )
            _insert(database, "run", Capture, [capture])
            for table, kind in {"builds": Build, **_PLAIN_TABLES}.items():
                _insert(database, table, kind, getattr(capture, table))
            steps = ((b.id, s.stage, _storable(s.name), s.total_s) for b in capture.builds for s in b.steps)
            _insert_rows(database, "steps", steps)
            database.commit()
        os.replace(partial, path)
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error)) from None
    finally:
        partial.unlink(missing_ok=True)


@without_collecting()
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
        steps[build].append(Step(intern(stage), intern(name), total_s))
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


def _fields(columns: list[str], record: Any) -> list[str]:
    """The field of `record` that each column holds. An internal field's name starts with an underscore."""
    names = [_RENAMED.get(column, column) for column in columns]
    return [f"_{name}" if f"_{name}" in record.__dataclass_fields__ else name for name in names]


def _insert(database: sqlite3.Connection, table: str, record: Any, rows: list[Any]) -> None:
    info = database.execute(f"PRAGMA table_info({table})").fetchall()
    columns = []
    for (_, name, kind, *_), key in zip(info, _fields([column[1] for column in info], record), strict=True):
        values = map(attrgetter(key), rows)
        columns.append(map(_encoder(name), values) if kind in ("TEXT", "BLOB") else values)
    _insert_rows(database, table, zip(*columns, strict=True))


def _insert_rows(database: sqlite3.Connection, table: str, rows: Iterator[tuple[Any, ...]]) -> None:
    while batch := list(islice(rows, _BATCH)):
        places = ", ".join([f"({', '.join('?' * len(batch[0]))})"] * len(batch))
        database.execute(f"INSERT INTO {table} VALUES {places}", list(chain.from_iterable(batch)))


def _select(database: sqlite3.Connection, table: str, record: Any) -> Iterator[dict[str, Any]]:
    info = database.execute(f"PRAGMA table_info({table})").fetchall()
    keys = _fields([column[1] for column in info], record)
    decoders = {at: _decoder(name) for at, name, kind, *_ in info if kind in ("TEXT", "BLOB") or name in FLAG_COLUMNS}
    rows = database.execute(f"SELECT * FROM {table} ORDER BY rowid")
    while batch := rows.fetchmany(_BATCH):
        columns: list[Any] = list(zip(*batch, strict=True))
        for at, decode in decoders.items():
            columns[at] = [value if value is None else decode(value) for value in columns[at]]
        yield from map(dict, map(zip, repeat(keys), zip(*columns, strict=True)))


@lru_cache(1 << 12)
def _storable(text: str | None) -> str | None:
    """A file name may hold bytes that are not UTF-8, which SQLite would refuse."""
    return text and text.encode(errors="backslashreplace").decode()


def _encoder(column: str) -> Callable[[Any], Any]:
    if column == "raw_text":
        return lambda text: zlib.compress(text.encode(errors="replace"), 1)
    if column == "machine":
        return lambda machine: machine and json.dumps(vars(machine))
    if column in ("spans", "activity"):  # numbers alone, and most of a large job
        return lambda rows: msgspec.json.encode(rows).decode()
    if column == "histogram":
        return str
    if column not in JSON_COLUMNS:
        return _storable
    encode = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode
    return lambda value: None if value is None else "[]" if value == () else encode(value)


def _decoder(column: str) -> Callable[[Any], Any]:
    if column == "raw_text":
        return lambda packed: zlib.decompress(packed).decode()
    if column not in JSON_COLUMNS:
        return bool if column in FLAG_COLUMNS else intern
    parse = shapes.parser(JSON_COLUMNS[column])

    def decode(text: str) -> Any:
        try:
            value = parse(text)
            if column in ("flops", "bytes"):
                shapes.check_amounts(value)
            elif column == "machine":
                shapes.check_machine(value)
        except ValueError:
            raise ValueError(f"its column `{column}` holds an impossible value") from None
        return text if column == "histogram" else value

    return decode
