"""The text of `jitscope diff`: the answer, then the changes of each kind, then the threshold's verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import IO

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from jitscope.analysis.diff import Diff
from jitscope.analysis.diff.noise import BROKEN, FASTER, GONE, IDLE, NEW, SAME, SLOWER, UNJUDGED, Change
from jitscope.model.wording import duration, names
from jitscope.reports import terminal
from jitscope.reports.terminal import location, plain

ROWS, CASE_ROWS, ONE_SIDED_ROWS, QUIET_ROWS = 8, 40, 5, 3
_WIDE = 100  # from here on, notes have a column of their own
_LONGEST_NAME, _LONGEST_NOTE = 120, 200
_STYLES = {SLOWER: "red", BROKEN: "bold red", FASTER: "green", SAME: "dim"}


def write(diff: Diff, old: str, new: str, threshold: float | None, stream: IO[str]) -> None:
    terminal.write(lambda width: _parts(diff, f"jitscope diff: {old} > {new}", threshold, width), stream)


def _parts(diff: Diff, title: str, threshold: float | None, width: int) -> Iterator[RenderableType]:
    yield Text("\n").join([plain(title, "bold"), *map(plain, _answer(diff))])
    kinds = {"Builds": diff.builds, "Stages": diff.stages, "Passes": diff.passes, "Kernels": diff.kernels}
    for heading, changes in kinds.items():
        if changes:
            yield _table(heading, changes, ROWS, width)
    if diff.cases:
        yield _table("Cases", diff.cases, CASE_ROWS, width)
    if diff.warnings:
        yield Text("\n").join(plain(f"warning [{each.id}]: {each.message}", "yellow") for each in diff.warnings)
    if threshold is not None and diff.can_judge:
        yield Text("\n").join(_gate(diff, threshold))


def _answer(diff: Diff) -> Iterator[str]:
    if largest := diff.largest():
        kind, change = largest
        notes = f" ({', '.join(change.notes)[:_LONGEST_NOTE]})" if change.notes else ""
        yield f"Largest change: {kind} `{change.name}` {_sentence(change)}{notes}"
    elif not diff.can_judge:
        yield "The two files have nothing that was measured in the same way."
    elif not (diff.building and diff.building.verdict != SAME):
        yield "No change is larger than its noise."
    if diff.building:
        yield f"Total build time {_sentence(diff.building)}"


def _sentence(change: Change) -> str:
    if change.verdict in (NEW, GONE):
        return f"is {change.verdict}, {_signed(change.delta_s)}"
    if change.verdict == BROKEN:
        return "no longer works"
    by = ", ".join(filter(None, [_percent(change.ratio), "within noise" if change.verdict == SAME else ""]))
    if change.ratio and change.old_s and abs((change.new_s or 0) / change.old_s / change.ratio - 1) > 0.02:
        by = f"a typical call {by}"
    return f"went from {duration(change.old_s)} to {duration(change.new_s)}{', ' * bool(by)}{by}"


def _signed(seconds: float) -> str:
    return ("+" if seconds > 0 else "-" if seconds else "") + duration(abs(seconds))


def _percent(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:,.1f}x" if ratio >= 3 else f"{ratio - 1:+.0%}".replace("-0%", "+0%")


def _shown(changes: list[Change], most: int) -> list[Change]:
    """Each verdict has room of its own, so that neither noise nor many large changes hide what came or went."""
    room = {SAME: QUIET_ROWS, IDLE: 0, NEW: max(ONE_SIDED_ROWS, most // 2), GONE: max(ONE_SIDED_ROWS, most // 2)}
    seen: Counter[str] = Counter()
    chosen = []
    for change in changes:
        seen[change.verdict] += 1
        if seen[change.verdict] <= room.get(change.verdict, most):
            chosen.append(change)
    return sorted(chosen, key=lambda change: change.verdict == SAME)


def _table(heading: str, changes: list[Change], most: int, width: int) -> Table:
    shown = _shown(changes, most)
    has_notes = width >= _WIDE and any(change.notes for change in shown)
    figures = ["old", "new", *["change"] * (width >= 70), *["by"] * (width >= 50), ""]
    table = terminal.table(f"<{heading}", *figures, *["<"] * has_notes)
    for change in shown:
        name, notes = _subject(change), plain(", ".join(change.notes)[:_LONGEST_NOTE], "dim")
        if notes and not has_notes:
            name.append("\n").append_text(notes)
        cells = _cells(change)
        table.add_row(name, *(cells[each] for each in figures), *[notes] * has_notes)
    if hidden := Counter(change.verdict for change in changes) - Counter(change.verdict for change in shown):
        kinds = ", ".join(
            f"{count:,} {'within noise' if verdict == SAME else verdict}" for verdict, count in hidden.items()
        )
        table.add_row(f"not shown: {kinds}", style="dim")
    return table


def _subject(change: Change) -> Text:
    name = plain(change.name)
    name.truncate(_LONGEST_NAME, overflow="ellipsis")
    place = location(change.file, change.line)
    return name.append_text(plain(place and f" {place.rpartition('/')[2]}", "dim"))


def _cells(change: Change) -> dict[str, Text]:
    known = change.verdict not in (UNJUDGED, BROKEN) and (change.old_s or change.new_s)
    return {
        "old": Text(duration(change.old_s)),
        "new": Text(duration(change.new_s)),
        "change": Text(_signed(change.delta_s) if known else "-"),
        "by": Text(_percent(change.ratio) or "-"),
        "": Text(change.verdict, _STYLES.get(change.verdict, "")),
    }


def _gate(diff: Diff, threshold: float) -> Iterator[Text]:
    limit, failures = f"{threshold * 100:g}%", diff.failures(threshold)
    for change in failures:
        subject = change.name if change is diff.building else f"`{change.name}`"
        yield plain(
            f"FAILED: {subject} {_sentence(change)}{'' if change.verdict == BROKEN else f', past {limit}'}", "red"
        )
    if not failures:
        yield Text(f"Passed: nothing grew past {limit} by more than its noise.", "green")
    if excused := diff.excused(threshold):
        kinds = ("kernel " if any(each is change for each in diff.kernels) else "" for change in excused)
        subjects = names(kind + change.name for kind, change in zip(kinds, excused, strict=True))
        yield plain(f"Past {limit}, but within noise: {subjects.replace('`kernel ', 'kernel `')}.", "dim")
