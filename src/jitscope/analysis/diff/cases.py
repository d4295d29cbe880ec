"""Changes in benchmark cases, and cases beside the profiler's rows for their kernels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from jitscope.analysis.diff import noise
from jitscope.analysis.diff.kernels import Timing, clock_note
from jitscope.analysis.diff.matching import symbol_of
from jitscope.analysis.diff.noise import BROKEN, GONE, IDLE, NEW, UNJUDGED, Change, judge
from jitscope.model.cases import CaseResult
from jitscope.model.recording import Recording
from jitscope.model.records import Kernel
from jitscope.stats import unpaired

_BAD = ("failed", "wrong")
_FEWEST_FOR_A_RANGE = 3


def changes(old: Recording, new: Recording) -> Iterator[Change]:
    before, after = _by_identity(old.cases, _constants(old, new)), _by_identity(new.cases, _constants(new, old))
    for identity in before | after:
        yield _change(before.get(identity), after.get(identity))


def _constants(recording: Recording, other: Recording) -> dict[str, str]:
    """A parameter that stencil_benchmarks did not vary is among the settings, while the other file may sweep it."""
    swept = {name for case in other.cases for name in case.params}
    settings = recording.machine.settings if recording.machine else {}
    return {name: value for name, value in settings.items() if name in swept}


def _by_identity(found: list[CaseResult], constants: dict[str, str]) -> dict[object, CaseResult]:
    """The order of the parameters does not matter. Cases that are alike go together in the order of their files."""
    seen: Counter[object] = Counter()
    result: dict[object, CaseResult] = {}
    for case in found:
        identity = case.name, frozenset((name, str(value)) for name, value in {**constants, **case.params}.items())
        seen[identity] += 1
        result[identity, seen[identity]] = case
    return result


def _time(case: CaseResult | None) -> float | None:
    return case.median_s if case and case.status == "ok" else None


def _change(old: CaseResult | None, new: CaseResult | None) -> Change:
    shown = new or old
    assert shown
    change = Change(name=shown.label, old_s=_time(old), new_s=_time(new), verdict=UNJUDGED)
    if not (old and new):
        change.verdict = NEW if new else GONE
        change.notes = [shown.status] * (shown.status != "ok")
    elif old.status == new.status == "skipped":
        change.verdict = IDLE
    elif old.status != "ok" or new.status != "ok":
        change.verdict = BROKEN if old.status == "ok" and new.status in _BAD else UNJUDGED
        change.notes = [f"{old.status} > {new.status}" if old.status != new.status else f"still {new.status}"]
        change.notes += (new.message or "").strip().splitlines()[:1] if old.status == "ok" else []
    elif (old.clock != new.clock and old.clock and new.clock) or new.clock == "dispatch":
        change.notes = [clock_note(old.clock, new.clock)]
    elif old.median_s and new.median_s:
        ranges = _range(old), _range(new)
        bounds = unpaired.bounds(ranges[0] or (old.median_s,) * 2, ranges[1] or (new.median_s,) * 2)
        if min(len(old.samples_s), len(new.samples_s)) >= _FEWEST_FOR_A_RANGE:
            bounds = unpaired.with_fastest(bounds, *(unpaired.Distribution(each.samples_s) for each in (old, new)))
        allowance = noise.CASE if all(ranges) else noise.LONE_CASE
        change.verdict, change.ratio = judge(old.median_s, new.median_s, allowance, bounds), new.median_s / old.median_s
        change.least = bounds[0]
    else:
        change.notes = ["untimed"]
    return change


def _range(case: CaseResult) -> tuple[float, float] | None:
    """Where another process's median may lie. The interval alone is too narrow: it shrinks with every sample."""
    ends = [each for each in (case.low_s, case.high_s) if each is not None]
    if len(case.samples_s) >= _FEWEST_FOR_A_RANGE:
        ends += unpaired.Distribution(case.samples_s).middle()
    ends += case._quartiles or ()
    return (min(ends), max(ends)) if ends else None


def joined(found: list[CaseResult], kernels: list[Kernel], cases_are_old: bool) -> tuple[list[Change], list[Kernel]]:
    """Each case beside one launch of the kernel that has its symbol, and the kernels that no case has."""
    by_symbol = defaultdict(list)
    for kernel in kernels:
        by_symbol[symbol_of(kernel.name)].append(kernel)
    changes, taken = [], set()
    for case in found:
        rows = by_symbol.get(case.symbol or "", [])
        if (count := len({row.name for row in rows})) == 1:
            changes.append(_beside(case, Timing(rows), cases_are_old))
            taken.add(rows[0].name)
        else:
            changes.append(_change(case, None) if cases_are_old else _change(None, case))
            changes[-1].notes += [f"ambiguous: {count} kernels have its symbol"] * bool(count)
    return changes, [kernel for kernel in kernels if kernel.name not in taken]


def _beside(case: CaseResult, kernel: Timing, case_is_old: bool) -> Change:
    sides = [(_time(case), case.clock), (kernel.call_s or None, kernel.clock)]
    (old_s, old_clock), (new_s, new_clock) = sides if case_is_old else sides[::-1]
    ratio = new_s / old_s if old_s and new_s and "dispatch" not in (old_clock, new_clock) else None
    notes = [clock_note(old_clock, new_clock)] if case.status == "ok" else [case.status]
    return Change(name=case.label, old_s=old_s, new_s=new_s, verdict=UNJUDGED, ratio=ratio, notes=notes)
