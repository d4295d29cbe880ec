"""clang's `-ftime-trace`: nested events in Chrome's JSON format, turned into own times."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jitscope.model.records import Pass
from jitscope.readers.reading import Reading
from jitscope.readers.results import label
from jitscope.readers.text import without_colour

_START = re.compile(r'"traceEvents"\s*+:\s*+\[')
_GAP = re.compile(r"[\s,]*+")
_DECODER = json.JSONDecoder()
_LATEST_US = 1e18
# Many profilers write this format. One of these shows that clang did, even in the first part of a trace.
_CLANG_EVENT = re.compile(
    r"(Total )?(ExecuteCompiler|Frontend|Backend|CodeGen Function|ParseClass|Instantiate(Class|Function)|OptModule"
    r"|RunPass|ModuleToFunctionPassAdaptor|ParseDeclarationOrFunctionDefinition)|Source"
)
_LLVM_EVENT = re.compile(r"Opt(imizer|Module|Function)$|CodeGenPasses|\w*Pass(Manager|Adaptor)?(<|$)")


@dataclass(kw_only=True)
class _Span:
    name: str
    start_us: float
    end_us: float
    in_llvm: bool
    own_us: float = 0.0


def read(text: str) -> Reading | None:
    if "traceEvents" not in text:
        return None
    traces = [_events(part) for part in _START.split(without_colour(text))[1:]]
    traces = [(events, whole) for events, whole in traces if _is_from_clang(events)]
    spans = []
    for events, _ in traces:
        for thread in _threads(events):
            spans += _with_own_times(thread)
    complete = all(whole for _, whole in traces)
    if complete and not spans:
        return None
    compiles = [span.end_us - span.start_us for span in spans if span.name == "ExecuteCompiler"]
    return Reading(
        passes=[_pass(span) for span in spans],
        wall_s=sum(compiles) / 1e6 if len(compiles) >= len(traces) else None,
        complete=complete,
    )


def _is_from_clang(events: list[dict[str, Any]]) -> bool:
    return any(_CLANG_EVENT.fullmatch(event["name"]) for event in events)


def _events(text: str) -> tuple[list[dict[str, Any]], bool]:
    """Decode one event at a time, so as to keep those before a cut. Also says whether the list came to its end."""
    events: list[dict[str, Any]] = []
    position = 0
    while (gap := _GAP.match(text, position)) and not text.startswith("]", gap.end()):
        try:
            event, position = _DECODER.raw_decode(text, gap.end())
        except (ValueError, RecursionError):
            return events, False
        if isinstance(event, dict) and isinstance(event.get("name"), str):
            events.append(event)
    return events, True


def _threads(events: list[dict[str, Any]]) -> Iterator[list[_Span]]:
    threads: dict[str, list[dict[str, Any]]] = {}
    for event in events:
        # The `Total ...` events repeat the others, nested time included.
        if not event["name"].startswith("Total ") and _is_time(event.get("ts")):
            ids = [each for each in (event.get("pid"), event.get("tid")) if isinstance(each, int | str)]
            threads.setdefault(str(ids), []).append(event)
    return (list(_spans(thread)) for thread in threads.values())


def _spans(events: list[dict[str, Any]]) -> Iterator[_Span]:
    begun: list[dict[str, Any]] = []
    for event in events:
        phase = event.get("ph")
        if phase == "X" and _is_time(event.get("dur")):
            yield _span(event, event["ts"] + event["dur"])
        elif phase == "b":  # clang 19 writes each included file as a pair of events
            begun.append(event)
        elif phase == "e" and begun:
            yield _span(begun.pop(), event["ts"])


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < _LATEST_US


def _span(event: dict[str, Any], end_us: float) -> _Span:
    name, args = event["name"], event.get("args")
    in_llvm = bool(_LLVM_EVENT.match(name))
    # The legacy pass manager gives all its events one name.
    detail = args.get("detail") if isinstance(args, dict) else None
    if name == "RunPass" and isinstance(detail, str):
        name = detail
    return _Span(name=label(name), start_us=event["ts"], end_us=max(end_us, event["ts"]), in_llvm=in_llvm)


def _with_own_times(spans: list[_Span]) -> list[_Span]:
    """Give each moment to the running span that began last. That holds even where spans do not nest properly."""
    running: list[_Span] = []
    now_us = 0.0
    # An event is written when it ends, so of two with the same times the later one is the outer.
    for _, span in sorted(enumerate(spans), key=lambda each: (each[1].start_us, -each[1].end_us, -each[0])):
        _advance(running, now_us, span.start_us)
        now_us = span.start_us
        if running and running[-1].in_llvm:
            span.in_llvm = True
        running.append(span)
    _advance(running, now_us, float("inf"))
    return spans


def _advance(running: list[_Span], now_us: float, until_us: float) -> None:
    while running:
        inner = running[-1]
        stop_us = max(min(inner.end_us, until_us), now_us)
        inner.own_us += stop_us - now_us
        now_us = stop_us
        if inner.end_us > until_us:
            return
        running.pop()


def _pass(span: _Span) -> Pass:
    return Pass(build=None, name=span.name, tool="llvm" if span.in_llvm else "clang", runs=1, total_s=span.own_us / 1e6)
