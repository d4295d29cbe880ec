"""The tables that LLVM's timers print. Patterns are searched for, so whatever a CI system puts first is ignored."""

from __future__ import annotations

import re
from collections import Counter, deque
from dataclasses import dataclass, field, replace

from jitscope.model.fields import known_sum
from jitscope.readers.text import DECIMAL, lines, number

_KINDS = {
    "Pass execution timing report": "pass",
    "Analysis execution timing report": "analysis",
    "LLVM IR Parsing": "parsing",
    "Miscellaneous Ungrouped Timers": "stages",
    "Clang front-end time report": "compile",
    "Clang time report": "compile",
}
_RULE = "===-----"
_STATED = re.compile(rf"Total Execution Time: *+{DECIMAL} seconds \(({DECIMAL}) wall clock\)")
_COLUMN = re.compile(r"--(User Time|System Time|User\+System|Wall Time|Mem|Instr)--")
_CELL = re.compile(rf"(?<![\d.,])({DECIMAL})\s*+\(\s*+({DECIMAL})%\)|(?<!\S)-----(?!\S)")
_COUNT = re.compile(r"\s++(-?[0-9]{1,20}+)(?=\s)")
_COUNT_COLUMNS = ("Mem", "Instr")
_INSTANCE = re.compile(r" #\d++$")
_CLASS_NAME = re.compile(r"[\w:]++(<.*>)?")
_PRINTS_AS_ZERO_S = 0.00005


@dataclass(kw_only=True, frozen=True)
class Row:
    name: str
    total_s: float
    user_s: float | None = None
    system_s: float | None = None
    wall_percent: float | None = None
    user_percent: float | None = None
    system_percent: float | None = None
    instructions: int | None = None


@dataclass(kw_only=True)
class Table:
    """A finished table. Its totals are those that it states; if it was cut off before that, the sums of its rows."""

    title: str
    kind: str  # "pass", "analysis", "parsing", clang's "stages" and "compile", or "other"
    rows: list[Row]
    total_s: float
    user_s: float | None
    system_s: float | None
    instructions: int | None
    complete: bool
    listed_twice: bool  # if so, the repeats are gone from the rows, totals and percentages


@dataclass
class _PrintedTable:
    """A table as printed, while its lines come in."""

    title: str
    stated_s: float | None = None
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    total: Row | None = None


def tables(text: str) -> list[Table]:
    """Every timer table in the text, in order. Anything else is passed over."""
    scanner = _Scanner()
    for line, ended in lines(text):
        scanner.feed(line, ended)
    return [_finished(printed) for printed in scanner.tables]


class _Scanner:
    """Gathers tables from lines, which may have other output between them."""

    def __init__(self) -> None:
        self.tables: list[_PrintedTable] = []
        self._open: _PrintedTable | None = None
        self._recent: deque[str] = deque(maxlen=5)  # other output can come between a rule and its title
        self._heading = ""

    def feed(self, line: str, ended: bool) -> None:
        if _RULE in line:
            self._heading = self._recent[-1].rpartition("  ")[2].strip(" .") if self._recent else ""
        elif stated := _STATED.search(line):
            self._awaiting_columns().stated_s = number(stated[1])
        elif "- Name -" in line and (columns := _COLUMN.findall(line)):
            self._awaiting_columns().columns = columns
        elif "%)" in line or "-----" in line:
            self._add_row(line, ended)
        elif title := self._known_title(line):
            self._start(title)
        self._recent.append(line)

    def _known_title(self, line: str) -> str | None:
        line = line.rstrip(" .")
        title = next((title for title in _KINDS if line.endswith(title)), None)
        return title if title and any(_RULE in recent for recent in self._recent) else None

    def _start(self, title: str) -> _PrintedTable:
        self._open, self._heading = _PrintedTable(title), ""
        self.tables.append(self._open)
        return self._open

    def _awaiting_columns(self) -> _PrintedTable:
        """The table that a line of its head belongs to: the open one if that has only a title so far, or a new one."""
        table = self._open
        if table is None:
            return self._start(self._heading)
        if not table.columns and not table.rows:
            return table
        return self._start(self._heading)

    def _add_row(self, line: str, ended: bool) -> None:
        row = _row(line, self._open.columns if self._open else [])
        if row is None:
            return
        printed = self._open or self._start("")
        if row.name == "Total":
            printed.total, self._open = row, None
        elif ended:
            printed.rows.append(row)


def _row(line: str, columns: list[str]) -> Row | None:
    cells = list(_CELL.finditer(line))
    columns = columns or _likely_columns(cells)
    timed = [column for column in columns if column not in _COUNT_COLUMNS]
    if not cells or len(cells) != len(timed):
        return None
    position, counts = cells[-1].end(), {}
    for column in columns:
        if column in _COUNT_COLUMNS:
            if not (count := _COUNT.match(line, position)):
                return None
            position, counts[column] = count.end(), int(count[1])
    times = {column: (number(cell[1]), number(cell[2])) for column, cell in zip(timed, cells, strict=True) if cell[1]}
    name = line[position:].strip()
    return _named_row(name, times, counts.get("Instr")) if name else None


def _likely_columns(cells: list[re.Match[str]]) -> list[str]:
    """A guess at the columns, for a log that starts in mid-table."""
    if len(cells) < 2 or not all(map(_has_four_decimals, cells)):
        return []
    if len(cells) == 4:
        return ["User Time", "System Time", "User+System", "Wall Time"]
    return [*("unknown" for _ in cells[:-1]), "Wall Time"]


def _has_four_decimals(cell: re.Match[str]) -> bool:
    """Whether a time is written as LLVM does it, and not as GCC does."""
    return bool(cell[1]) and cell[1][-5:-4] in (".", ",")


def _named_row(name: str, times: dict[str, tuple[float, float]], instructions: int | None) -> Row:
    wall_s, wall_percent = times.get("Wall Time") or times.get("User+System") or times.get("User Time") or (0.0, None)
    user_s, user_percent = times.get("User Time", (None, None))
    system_s, system_percent = times.get("System Time", (None, None))
    return Row(
        name=name,
        total_s=wall_s,
        user_s=user_s,
        system_s=system_s,
        wall_percent=wall_percent,
        user_percent=user_percent,
        system_percent=system_percent,
        instructions=instructions,
    )


def _finished(printed: _PrintedTable) -> Table:
    total = printed.total or _sum_of(printed.rows)
    if printed.total is None and printed.stated_s is not None:
        total = replace(total, total_s=printed.stated_s)
    rows = [_recovered(row, total) for row in printed.rows]
    if listed_twice := _listed_twice(rows):
        rows = _each_once(rows)
        total = _sum_of(rows)
        rows = [_with_shares(row, total) for row in rows]
    return Table(
        title=printed.title,
        kind=_KINDS.get(printed.title, "other"),
        rows=[replace(row, name=_INSTANCE.sub("", row.name)) for row in rows],
        total_s=total.total_s,
        user_s=total.user_s,
        system_s=total.system_s,
        instructions=total.instructions,
        complete=bool(printed.total and printed.columns),
        listed_twice=listed_twice,
    )


def _sum_of(rows: list[Row]) -> Row:
    return Row(
        name="Total",
        total_s=sum((row.total_s for row in rows), 0.0),
        user_s=known_sum(row.user_s for row in rows),
        system_s=known_sum(row.system_s for row in rows),
        instructions=known_sum(row.instructions for row in rows),
    )


def _recovered(row: Row, total: Row) -> Row:
    """A row with the times that print as 0.0000, as most do, worked out from their percentages."""
    return replace(
        row,
        total_s=row.total_s or _part(row.wall_percent, total.total_s),
        user_s=_part(row.user_percent, total.user_s) if row.user_s == 0 else row.user_s,
        system_s=_part(row.system_percent, total.system_s) if row.system_s == 0 else row.system_s,
    )


def _part(percent: float | None, total_s: float | None) -> float:
    return min((percent or 0.0) / 100 * (total_s or 0.0), _PRINTS_AS_ZERO_S)


def _listed_twice(rows: list[Row]) -> bool:
    """Whether each pass has two rows, since llvmlite 0.50 runs two timers on it.

    True repeats end in ` #2`, and a cut can leave a few unpaired.
    """
    counts = Counter(row.name for row in rows if row.name.endswith(("Pass", "Analysis")) and " " not in row.name)
    return bool(counts) and 2 * sum(count == 2 for count in counts.values()) >= len(counts)


def _each_once(rows: list[Row]) -> list[Row]:
    """Keep the later, shorter row of each pair: the other timer also timed this one."""
    last = {row.name: index for index, row in enumerate(rows)}
    return [row for index, row in enumerate(rows) if last[row.name] == index or not _CLASS_NAME.fullmatch(row.name)]


def _with_shares(row: Row, total: Row) -> Row:
    return replace(
        row,
        wall_percent=_percent(row.total_s, total.total_s),
        user_percent=_percent(row.user_s, total.user_s),
        system_percent=_percent(row.system_s, total.system_s),
    )


def _percent(part: float | None, whole: float | None) -> float | None:
    return 100 * part / whole if part is not None and whole else None
