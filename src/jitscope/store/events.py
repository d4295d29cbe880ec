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


def _bucket_name(value: str) -> bool:
    return len(value) < 5 and value.isascii() and value.isdecimal() and shapes.bucket(int(value))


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
        steps=list_of(row(_STAGE, text, count)),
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
        histogram=maybe(shapes.values_of(lambda each: count(each) and each > 0, _bucket_name)),
    ),
    "warning": fields(id=text, message=text),
    "worker": fields(),
    "end": fields(time=count, settling=count, complete=flag),
}
