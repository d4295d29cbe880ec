"""What each event of a log must hold. A line that falls short is damaged."""

from __future__ import annotations

from typing import Any

from jitscope.model.vocabulary import STAGES
from jitscope.store import shapes
from jitscope.store.shapes import amount, count, fields, flag, integer, list_of, maybe, one_of, row, text

Event = dict[str, Any]

_TEXT, _LINE, _STAGE = maybe(text), maybe(integer), one_of(*STAGES)
PASS_SUMS = ("total", "runs", "judged", "unchanged", "sized", "size_before", "size_after")

_PASS = fields(
    tool=text, name=text, kind=text, asked_for=flag, skip=maybe(row(text, text)), **dict.fromkeys(PASS_SUMS, count)
)


_BUCKETS = frozenset(map(str, range(2048)))


def _steps(rows: Any) -> bool:
    """The commonest part of a log, so it is spelled out. A row of the wrong length raises `ValueError`."""
    return type(rows) is list and all(
        stage in STAGES and type(name) is str and type(ns) is int and 0 <= ns < 1 << 63 for stage, name, ns in rows
    )


def _histogram(counts: Any) -> bool:
    if type(counts) is not dict or not counts.keys() <= _BUCKETS or not set(map(type, counts.values())) <= {int}:
        return counts is None
    return min(counts.values(), default=1) > 0 and max(counts.values(), default=0) < 1 << 63


SHAPES = {
    "process": fields(
        format=count,
        pid=count,
        host=text,
        extras=list_of(text),
        rank=maybe(count),
        python=text,
        start=count,
        epoch=integer,
    ),
    "clock": fields(behind=integer, whole_seconds=flag),
    "framework": fields(name=text, version=text),
    "building": fields(id=count, name=text, time=count),
    "build": fields(
        id=count,
        parent=maybe(count),
        line=_LINE,
        **dict.fromkeys(("framework", "name", "unit"), text),
        **dict.fromkeys(("file", "signature", "cache", "cause", "reason", "cache_reason"), _TEXT),
        **dict.fromkeys(("can_cache", "failed", "draft", "void", "ours"), flag),
        chains=shapes.CHAINS,
        steps=_steps,
        span=maybe(row(integer, integer, count)),
        passes=list_of(_PASS),
    ),
    "remark": fields(build=count, id=text, message=text, file=_TEXT, line=_LINE),
    "llvm": fields(build=count, function=text, name=text, elapsed=maybe(amount), text=text),
    "hotspots": fields(rows=list_of(row(_STAGE, text, text, integer, count, count))),
    "kernel": fields(
        id=count,
        line=_LINE,
        **dict.fromkeys(("key", "name", "framework"), text),
        **dict.fromkeys(("file", "unit", "clock", "device", "unseen"), _TEXT),
    ),
    "calls": fields(
        kernel=count,
        **dict.fromkeys(("calls", "untimed", "total", "low", "high", "flops_calls", "bytes_calls"), maybe(count)),
        **dict.fromkeys(("flops", "bytes"), maybe(amount)),
        footprint=maybe(count),
        estimated=maybe(flag),
        window=maybe(row(count, count)),
        histogram=_histogram,
    ),
    "warning": fields(id=text, message=text),
    "worker": fields(),
    "end": fields(time=count, settling=count, complete=flag),
}
