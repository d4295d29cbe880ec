"""A Perfetto trace, in Chrome's JSON format. Builds are slices; calls, which have no place in time, are counters."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from jitscope.analysis import timeline
from jitscope.analysis.groups import outcome
from jitscope.analysis.timeline import Lifeline, Slice, Window
from jitscope.model.errors import JitscopeError
from jitscope.model.recording import Recording
from jitscope.model.wording import printable
from jitscope.reports.terminal import location

OPENING = '{"otherData":{"generator":"jitscope"},"traceEvents":[\n'

Event = dict[str, Any]


class _Numbers:
    """Gives out process or thread ids, the real ones where possible.

    Perfetto would join two hosts' equal ids, and takes 0 for the idle task.
    """

    def __init__(self) -> None:
        self.taken = {0}
        self.spare = 1 << 23  # above any id that Linux gives

    def take(self, wanted: int) -> int:
        while wanted in self.taken:
            wanted = self.spare = self.spare + 1
        self.taken.add(wanted)
        return wanted


def render(recording: Recording) -> str:
    lifelines = timeline.lifelines(recording)
    if not lifelines:
        raise JitscopeError(
            "Nothing in this file has a place in time, so there is no trace to write: that takes builds or calls "
            "recorded by `jitscope run`. Use --format html instead."
        )
    pids, tids = _Numbers(), _Numbers()
    events = (event for lifeline in lifelines for event in _process(lifeline, pids, tids))
    return OPENING + ",\n".join(json.dumps(event, separators=(",", ":")) for event in events) + "\n]}\n"


def _process(lifeline: Lifeline, pids: _Numbers, tids: _Numbers) -> Iterator[Event]:
    process = lifeline.process
    pid = pids.take(process.pid if process else 0)
    yield _name("process_name", lifeline.name + (f" on {process.host}" if process else ""), pid, pid)
    for track in lifeline.tracks:
        tid = tids.take(track.thread)
        yield _name("thread_name", track.name, pid, tid)
        yield from (_slice(each) | {"pid": pid, "tid": tid} for each in track.slices)
    seen: Counter[str] = Counter()
    for name, _, windows in lifeline.activity:
        seen[name] += 1  # counters of one name would be one track
        label = printable(name) + (f" ({seen[name]})" if seen[name] > 1 else "")
        for time, rate in _mean_rates(windows):
            yield {"ph": "C", "name": label, "pid": pid, "ts": _ns(time) / 1e3, "args": {"mean calls/s": rate}}


def _name(kind: str, name: str, pid: int, tid: int) -> Event:
    return {"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": printable(name)}}


def _slice(each: Slice) -> Event:
    build = each.build
    words = {"place": location(build.file, build.line), "signature": build.signature, "cause": build.cause}
    args: Event = {"build": build.id, "kind": each.kind, "cache": outcome(build), "total_s": build.total_s}
    args |= {key: printable(text) for key, text in words.items() if text}
    args["stages"] = {stage: seconds for stage, seconds in build.stages.items() if seconds}
    start, end = _ns(each.start_s), _ns(each.end_s)  # rounded before they are subtracted, so that slices still nest
    names = {"name": printable(build.name), "cat": printable(build.framework)}
    return {"ph": "X", **names, "ts": start / 1e3, "dur": (end - start) / 1e3, "args": args}


def _mean_rates(windows: list[Window]) -> Iterator[tuple[float, float]]:
    """The steps of a counter, which is zero between windows."""
    for window, following in pairwise([*windows, None]):
        if window and window.end_s > window.start_s:
            yield window.start_s, window.calls / (window.end_s - window.start_s)
            if following is None or following.start_s > window.end_s:
                yield window.end_s, 0.0


def _ns(seconds: float) -> int:
    return round(seconds * 1e9)
