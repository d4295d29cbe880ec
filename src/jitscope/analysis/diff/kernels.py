"""Changes in kernels. The verdict rests on typical calls, since a few that were interrupted can double a total."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from jitscope.analysis.diff import matching, noise
from jitscope.analysis.diff.noise import GONE, NEW, SLOWER, UNJUDGED, Allowance, Change, judge
from jitscope.model import histogram
from jitscope.model.memory import unpacked
from jitscope.model.records import Kernel
from jitscope.model.wording import duration
from jitscope.stats import unpaired

PROFILERS = ("ncu", "nsys")
CLOCKS = "clocks: "
_WORST_SLOWDOWN = 1.25  # a busy machine slows a typical call much less than it slows a build
_DOUBLED = Allowance(1.0, 0.1)
_TAIL_CALLS, _TAIL_GROWTH = 200, 1.5

Finding = tuple[str, float, float]  # a verdict, a ratio, and the least that it can be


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
            counts.update({histogram.midpoint(bucket) / 1e9: count for bucket, count in unpacked(row._histogram)})
        self.spread = unpaired.Distribution(counts) if counts.total() >= unpaired.FEWEST else None
        self.call_s = self._typical(timed)

    def _typical(self, timed: list[Kernel]) -> float:
        """With few calls there is no telling which are typical, so all of them count. 0 if none was timed."""
        if len(timed) == 1 and timed[0].median_s and (self.spread or self.profiler):
            return timed[0].median_s
        if self.spread:
            return self.spread.quantile(0.5)
        return self.total_s / self.calls if self.total_s and self.calls else 0.0


def changes(old: list[Kernel], new: list[Kernel], slowdown: float) -> Iterator[Change]:
    found = list(matching.pairs(old, new))
    if any(row.framework in PROFILERS for row in (*old, *new)):
        found = _joined_by_symbol(found)
    symbols = Counter(matching.symbol_of((after or before)[0].name) for before, after in found)
    for before, after in found:
        shown = (after or before)[0]
        old_s, new_s = (Timing(rows).total_s if rows else None for rows in (before, after))
        symbol = matching.symbol_of(shown.name)
        name = symbol if shown.framework in PROFILERS and symbols[symbol] == 1 else shown.name
        change = Change(name=name, file=shown.file, line=shown.line, old_s=old_s, new_s=new_s, verdict=UNJUDGED)
        if before and after:
            _judge(change, Timing(before), Timing(after), slowdown)
        else:
            change.verdict = NEW if after else GONE
        yield change


def _joined_by_symbol(found: list[tuple[list[Kernel], list[Kernel]]]) -> list[tuple[list[Kernel], list[Kernel]]]:
    """Tools spell one kernel's name in different ways. Join those that are left over, where there is no doubt."""
    single = defaultdict(list)
    for before, after in found:
        if not (before and after):
            single[matching.symbol_of((before or after)[0].name)].append((before, after))
    joined = [pair for pair in found if all(pair)]
    for symbol, group in single.items():
        old, new = ([pair[side] for pair in group if pair[side]] for side in (0, 1))
        # One tool spells an instance of a template in one way, so another spelling is another instance.
        tools = [rows[0].framework for rows in (*old, *new) if f"{symbol}<" in rows[0].name]
        is_same = len(old) == len(new) == 1 and len(tools) == len(set(tools))
        joined += [(old[0], new[0])] if is_same else group
    return joined


def _judge(change: Change, old: Timing, new: Timing, slowdown: float) -> None:
    if not (old.total_s and new.total_s and old.call_s and new.call_s):
        change.notes.append("untimed")
        return
    if old.clock != new.clock or "dispatch" in new.clock:
        change.notes.append(clock_note(old.clock, new.clock))
        return
    slowdown = 1.0 if new.clock == "device" else min(max(slowdown, 1 / _WORST_SLOWDOWN), _WORST_SLOWDOWN)
    change.notes.append(f"per call {duration(old.call_s)} > {duration(new.call_s)}")
    if old.calls != new.calls:
        change.notes.append(f"calls {old.calls:,} > {new.calls:,}")
    change.verdict, change.ratio, change.least = _by_typical_calls(old, new, slowdown)
    if change.verdict != SLOWER and (found := _by_slow_calls(old, new, slowdown)):
        change.verdict, change.ratio, change.least = found
        change.notes.append("its slowest tenth of calls grew")
    elif change.verdict != SLOWER and judge(old.total_s, new.total_s, _DOUBLED) == SLOWER and new.profiler != "ncu":
        change.notes.append("the total grew in its slowest calls")


def _by_typical_calls(old: Timing, new: Timing, slowdown: float) -> Finding:
    """With another number of calls the mix may differ too, so then the totals must bear the verdict out."""
    if old.spread and new.spread:
        (low, ratio, high), (share, floor_s) = unpaired.shift(old.spread, new.spread), noise.KERNEL
    else:
        low = ratio = high = new.call_s / old.call_s
        share, floor_s = noise.RARE_KERNEL
    if new.profiler:
        share, floor_s = noise.PROFILED.share, noise.PROFILED.floor_s * new.calls
    old_s, new_s = old.total_s or 0.0, new.total_s or 0.0
    if new.profiler == "ncu":  # which profiles only some calls
        old_s *= new.calls / old.calls
    elif old.calls != new.calls:
        ratio, scale = new_s / old_s, new.calls / old.calls
        low, high = min(low * scale, ratio), max(high * scale, ratio)
    low, high = noise.widened((low, high), slowdown)
    return judge(old_s, old_s * ratio, Allowance(share, floor_s), (low, high)), ratio, low


def _by_slow_calls(old: Timing, new: Timing, slowdown: float) -> Finding | None:
    """A kernel that runs at several sizes may grow only at the largest. Interruptions hit too few calls to count."""
    if not (old.spread and new.spread and old.total_s and new.total_s) or new.profiler == "ncu":
        return None
    tail = unpaired.bounds(*(each.interval(0.9, _TAIL_CALLS) for each in (old.spread, new.spread)))[0]
    ratio = new.total_s / old.total_s
    least = noise.widened((min(tail, ratio), ratio), slowdown)[0]
    is_slower = tail > _TAIL_GROWTH and judge(old.total_s, new.total_s, noise.RARE_KERNEL, (least, ratio)) == SLOWER
    return (SLOWER, ratio, least) if is_slower else None


def clock_note(old: str | None, new: str | None) -> str:
    return f"{CLOCKS}both {old}" if old == new else f"{CLOCKS}{old or 'unknown'} > {new or 'unknown'}"
