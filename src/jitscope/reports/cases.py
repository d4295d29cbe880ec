"""The terminal table of benchmark cases, with what has to be said about them below it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from jitscope.analysis.sweeps import shared_parameters, short_label
from jitscope.model.cases import CaseResult
from jitscope.model.wording import duration, figure
from jitscope.reports import tables, terminal
from jitscope.reports.terminal import plain

_OPTIONAL = ("first call", "~build", "faults", "clock", "restored", "STREAM", "GFLOP/s")  # given up in this order
_STYLES = {"failed": "red", "wrong": "red", "skipped": "dim"}
_NAME_WIDTH = 44  # a longer name wraps rather than cost a column
_MESSAGE_LINES = 30


def table(cases: list[CaseResult], width: int) -> RenderableType:
    """Parameters that all cases share are named once."""
    shared = shared_parameters(cases)
    labels = [short_label(case, shared) for case in cases]
    columns = {heading: [show(case) for case in cases] for heading, show in _COLUMNS.items()}
    columns = {heading: cells for heading, cells in columns.items() if heading == "median" or set(cells) != {"-"}}
    if set(columns.get("clock", ())) <= {"host", "-"}:
        columns.pop("clock", None)
    room = width - min(max(map(len, labels), default=0), _NAME_WIDTH, width // 3)
    for heading in _OPTIONAL:
        if sum(max(map(len, [name, *cells])) + 2 for name, cells in columns.items()) > room:
            columns.pop(heading, None)
    result = terminal.table("<Cases", *columns)
    for case, label, *cells in zip(cases, labels, *columns.values(), strict=True):
        result.add_row(plain(label), *map(plain, cells), style=_STYLES.get(case.status))
    common = [plain("All with " + ", ".join(f"{name}={value}" for name, value in shared.items()), "dim")]
    remarks = list(_remarks(cases, labels))
    return Group(result, *common * bool(shared), *[""] * bool(remarks), *remarks)


def _median(case: CaseResult) -> str:
    return case.status if case.median_s is None else duration(case.median_s)


def _figure(value: float | None) -> str:
    return "-" if value is None else figure(value)


def _restored(case: CaseResult) -> str:
    if not case.restored:
        return "-" if case.restored is None else "none"
    text = ",".join(case.restored)
    return text if len(text) <= 16 else f"{case.restored[0][:12]} +{len(case.restored) - 1}".removesuffix(" +0")


_COLUMNS: dict[str, Callable[[CaseResult], str]] = {
    "median": _median,
    "interval": lambda case: tables.interval(case).text,
    "GB/s": lambda case: _figure(case.gbyte_per_s),
    "GFLOP/s": lambda case: _figure(case.gflop_per_s),
    "STREAM": lambda case: "-" if case.stream_share is None else f"{case.stream_share:.0%}",
    "clock": lambda case: case.clock or "-",
    "~build": lambda case: duration(case.build_s),
    "first call": lambda case: duration(case.first_call_s),
    "faults": lambda case: _figure(case.page_faults),
    "restored": _restored,
}


def _remarks(cases: list[CaseResult], labels: list[str]) -> Iterator[RenderableType]:
    """Each once, with the cases that it holds for. Failures come last, where the eye lands."""
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case, label in zip(cases, labels, strict=True):
        for note in case.notes:
            found["note", note].append(label)
        if case.status != "ok":
            found[case.status, case.message or "no reason given"].append(label)
    for (kind, text), subjects in sorted(
        found.items(), key=lambda each: (each[0][0] != "note", each[0][0] != "skipped")
    ):
        who = subjects[0] if len(subjects) == 1 else f"{subjects[0]} and {len(subjects) - 1:,} more"
        first, *rest = text.expandtabs(4).splitlines() or [""]
        yield Text.assemble((f"{kind}: ", _STYLES.get(kind, "yellow")), plain(f"{who}: ", "cyan"), plain(first))
        if len(rest) > _MESSAGE_LINES:
            rest[_MESSAGE_LINES:] = ["(the rest is in `jitscope report --format json`)"]
        if rest:
            yield Padding(Text("\n").join(map(plain, rest)), (0, 0, 0, 2))
