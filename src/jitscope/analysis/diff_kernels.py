"""Changes in kernels. The verdict rests on typical calls, since a few that were interrupted can double a total."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from jitscope.analysis import diff_matching, diff_noise
from jitscope.analysis.diff_noise import FASTER, GONE, NEW, SLOWER, UNJUDGED, Allowance, Change, judge
from jitscope.model import histogram
from jitscope.model.records import Kernel
from jitscope.model.wording import duration
from jitscope.stats import unpaired

PROFILERS = ("ncu", "nsys")
CLOCKS = "clocks: "
_WORST_PACE = 1.25  # a busy machine slows a typical call much less than it slows a build
_DOUBLED = Allowance(1.0, 0.1)


@dataclass
class Timing:
    """All the rows of one kernel in one run: its ranks, devices and specialisations."""

    rows: list[Kernel]

    def __post_init__(self) -> None:
        timed = [row for row in self.rows if row.total_s is not None]
        self.total_s = sum(row.total_s or 0.0 for row in timed) if timed else None
        self.calls = sum((row.calls or 0) - (row.untimed_calls or 0) for row in timed)
        self.profiler = self.rows[0].framework if self.rows[0].framework in PROFILERS else None
        self.clock = " and ".join(sorted({self.profiler or row.clock or "unknown" for row in timed}))
        counts: Counter[float] = Counter()
        for row in timed:
            counts.update({histogram.midpoint(bucket) / 1e9: count for bucket, count in row._histogram})
        self.spread = unpaired.Distribution(counts) if counts.total() >= unpaired.FEWEST else None
        self.call_s = self._typical(timed)

    def _typical(self, timed: list[Kernel]) -> float:
        """With few calls there is no telling which are typical, so all of them count. 0 if none was timed."""
        if len(timed) == 1 and timed[0].median_s and (self.spread or self.profiler):
            return timed[0].median_s
        if self.spread:
            return self.spread.quantile(0.5)
        return self.total_s / self.calls if self.total_s and self.calls else 0.0


def kernels(old: list[Kernel], new: list[Kernel], pace: float) -> Iterator[Change]:
    found = list(diff_matching.pairs(old, new))
    if any(row.framework in PROFILERS for row in (*old, *new)):
        found = _joined_by_symbol(found)
    for before, after in found:
        shown = (after or before)[0]
        old_s, new_s = (Timing(rows).total_s if rows else None for rows in (before, after))
        name = diff_matching.symbol_of(shown.name) if shown.framework in PROFILERS else shown.name
        change = Change(name=name, file=shown.file, line=shown.line, old_s=old_s, new_s=new_s, verdict=UNJUDGED)
        if before and after:
            _judge(change, Timing(before), Timing(after), pace)
        else:
            change.verdict = NEW if after else GONE
        yield change


def _joined_by_symbol(found: list[tuple[list[Kernel], list[Kernel]]]) -> list[tuple[list[Kernel], list[Kernel]]]:
    """Tools spell one kernel's name in different ways. Join those that are left over, where there is no doubt."""
    single = defaultdict(list)
    for before, after in found:
        if not (before and after):
            single[diff_matching.symbol_of((before or after)[0].name)].append((before, after))
    joined = [pair for pair in found if all(pair)]
    for symbol, group in single.items():
        old, new = ([pair[side] for pair in group if pair[side]] for side in (0, 1))
        # One tool spells an instance of a template in one way, so another spelling is another instance.
        tools = [rows[0].framework for rows in (*old, *new) if f"{symbol}<" in rows[0].name]
        is_same = len(old) == len(new) == 1 and len(tools) == len(set(tools))
        joined += [(old[0], new[0])] if is_same else group
    return joined


def _judge(change: Change, old: Timing, new: Timing, pace: float) -> None:
    if not (old.total_s and new.total_s and old.call_s and new.call_s):
        change.notes.append("untimed")
        return
    if old.clock != new.clock:
        change.notes.append(clock_note(old.clock, new.clock))
        return
    findings = list(_findings(old, new, 1.0 if new.clock == "device" else min(max(pace, 1 / _WORST_PACE), _WORST_PACE)))
    slower, faster = ([each for each in findings if each[0] == wanted] for wanted in (SLOWER, FASTER))
    change.verdict, change.ratio, change.least = max(slower) if slower else min(faster) if faster else findings[-1]
    change.notes.append(f"per call {duration(old.call_s)} > {duration(new.call_s)}")
    if old.calls != new.calls:
        change.notes.append(f"calls {old.calls:,} > {new.calls:,}")
    if not slower and judge(old.total_s, new.total_s, _DOUBLED) == SLOWER and new.profiler != "ncu":
        change.notes.append("the total grew in its slowest calls")


def _findings(old: Timing, new: Timing, pace: float) -> Iterator[tuple[str, float, float]]:
    """A verdict, a ratio and its lower bound for a typical call; then the same for that times the number of calls."""
    if old.spread and new.spread:
        (low, ratio, high), (share, floor_s) = unpaired.shift(old.spread, new.spread), diff_noise.KERNEL
    else:
        low = ratio = high = new.call_s / old.call_s
        share, floor_s = diff_noise.RARE_KERNEL
    low, high = diff_noise.widened((low, high), pace)
    if new.profiler:
        share, floor_s = diff_noise.PROFILED.share, diff_noise.PROFILED.floor_s * new.calls
    old_s = (old.total_s or 0.0) / old.calls  # only for the floor, which a median of small calls would never reach
    for scale in (1, new.calls / old.calls)[: 1 if new.profiler == "ncu" else 2]:  # ncu profiles only some calls
        base_s = old_s * (new.calls if scale == 1 else old.calls)
        verdict = judge(base_s, base_s * ratio * scale, Allowance(share, floor_s), (low * scale, high * scale))
        yield verdict, ratio * scale, low * scale


def clock_note(old: str | None, new: str | None) -> str:
    return f"{CLOCKS}{old or 'unknown'} > {new or 'unknown'}"
