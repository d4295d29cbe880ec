"""GCC's `-ftime-report`. Rows are added up one by one, so the reports of a parallel build may be interleaved."""

from __future__ import annotations

import re

from jitscope.model.records import Pass
from jitscope.readers.reading import Reading, add_up, without
from jitscope.readers.text import DECIMAL, lines, number

_HEADER = re.compile(r"Time\svariable\s++(?:usr|wall)|Execution times \(seconds\)")
# Before GCC 8 each time was labelled; since GCC 15 there is only wall time. Memory comes last, and shows a whole row.
_TIME = rf"\s*+{DECIMAL}\s*+\(\s*+\d++%\)(?: usr| sys| wall)?"
_ROW = re.compile(rf":((?:{_TIME}){{3}}|{_TIME})\s*+\d++ ?[kMG]?B?\s*+\(\s*+\d++%\)")
_TOTAL = re.compile(rf"TOTAL\s*+:((?:\s*+{DECIMAL}){{3}}|\s*+{DECIMAL})\s++\d++(?: ?[kMG]B?$|$)")
_NUMBER = re.compile(DECIMAL)
_WORD_OR_SIGN = re.compile(r"\w+|\S")
_LONGEST_PREFIX = 300

# These timers run alongside the others. The last five carry no mark that says so.
_OVERLAPPING = (
    "phase ",
    "|",
    "`-",
    "callgraph functions expansion",
    "callgraph ipa passes",
    "module import",
    "module export",
    "module mapper",
)


def read(text: str) -> Reading | None:
    if not (_HEADER.search(text) or "TOTAL" in text):
        return None
    log = _Log()
    for line, ended in lines(text):
        log.feed(line, ended)
    if not (log.headers or log.totals):
        return None
    rows = add_up(row for row in log.rows if not row.name.startswith(_OVERLAPPING))
    if log.headers != len(log.totals) or log.headless:
        return Reading(passes=rows, wall_s=None, complete=False)
    [total] = add_up(log.totals)
    other = without(total, rows)
    return Reading(passes=[*rows, other] if other.total_s > 1e-6 else rows, wall_s=total.total_s, complete=True)


class _Log:
    """Gathers the rows and totals of GCC's reports from lines, which may each have a prefix such as a timestamp."""

    def __init__(self) -> None:
        self.headers = 0
        self.headless = False  # whether some rows came before any header
        self.rows: list[Pass] = []
        self.totals: list[Pass] = []
        self._prefix: list[str] = []
        self._unnamed: list[tuple[str, str]] = []  # rows seen before any line that shows what the prefix is

    def feed(self, line: str, ended: bool) -> None:
        if header := _HEADER.search(line):
            self.headers += 1
            self._learn_prefix(line[: header.start()])
        elif row := _ROW.search(line):
            self._unnamed.append((line[: row.start()], row[1]))
            if self.headers:
                self._name_rows()
        elif total := _TOTAL.search(line):
            self._add_total(line[: total.start()], total[1], ended)

    def _add_total(self, prefix: str, times: str, ended: bool) -> None:
        total = _pass("other", times)
        # Half a line of three times can look like a whole line of one.
        rows_have_one_time = self.rows and self.rows[-1].user_s is None
        may_be_cut = not ended and total.user_s is None
        if may_be_cut and not rows_have_one_time:
            return
        if self._unnamed or self.headers > len(self.totals):
            self.totals.append(total)
            self._learn_prefix(prefix)

    def _learn_prefix(self, prefix: str) -> None:
        """Note what precedes a known line. It precedes the rows too, with other words and digits."""
        self._prefix = _WORD_OR_SIGN.findall(prefix[:_LONGEST_PREFIX])
        if self._unnamed:
            self.headless = True
        self._name_rows()

    def _name_rows(self) -> None:
        self.rows += [_pass(_after(self._prefix, start), times) for start, times in self._unnamed]
        self._unnamed.clear()


def _after(prefix: list[str], start: str) -> str:
    """The start of a row without its prefix, which is given as words and signs."""
    end = 0
    for expected, found in zip(prefix, _WORD_OR_SIGN.finditer(start), strict=False):
        both_are_words = expected[0].isalnum() and found[0][0].isalnum()
        if expected != found[0] and not both_are_words:
            return start.strip()
        end = found.end()
    return start[end:].strip() or start.strip()


def _pass(name: str, times: str) -> Pass:
    *processor, wall_s = map(number, _NUMBER.findall(times))
    user_s, system_s = processor or (None, None)
    return Pass(build=None, name=name, tool="gcc", runs=1, total_s=wall_s, user_s=user_s, system_s=system_s)
