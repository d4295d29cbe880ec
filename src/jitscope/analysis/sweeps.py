"""Benchmark cases as curves over one of their parameters."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from jitscope.analysis.groups import grouped
from jitscope.model.cases import CaseResult, Parameter


class Curve(NamedTuple):
    name: str  # the values of the other parameters that vary
    cases: list[CaseResult]


class Sweep(NamedTuple):
    name: str
    axis: str
    scale: str  # "log", "linear" or "category"
    curves: list[Curve]


def shared_parameters(cases: list[CaseResult]) -> dict[str, Parameter]:
    """Those that have one value in all of several cases, and so need naming only once."""
    first = cases[0].params if len(cases) > 1 else {}
    return {name: value for name, value in first.items() if all((name, value) in c.params.items() for c in cases)}


def short_label(case: CaseResult, shared: dict[str, Parameter]) -> str:
    return replace(case, params={name: value for name, value in case.params.items() if name not in shared}).label


def sweeps(cases: list[CaseResult]) -> list[Sweep]:
    """One per benchmark that has a parameter with several values. Only right results are points."""
    measured = (case for case in cases if case.status == "ok" and case.median_s)
    return list(filter(None, map(_sweep, grouped(measured, lambda case: (case.name, frozenset(case.params))))))


def _sweep(cases: list[CaseResult]) -> Sweep | None:
    values = {name: {case.params[name] for case in cases} for name in cases[0].params}
    varied = [name for name in values if len(values[name]) > 1]
    if not varied:
        return None
    axis = max(varied, key=lambda name: (_scale(values[name]) != "category", len(values[name])))
    scale = _scale(values[axis])
    if scale != "category":
        cases = sorted(cases, key=lambda case: float(case.params[axis] or 0))
    others = [name for name in varied if name != axis]
    several_devices = len({case.device for case in cases}) > 1

    def label(case: CaseResult) -> str:
        settings = [f"{name}={case.params[name]}" for name in others]
        return ", ".join(settings or [case.device or "host"] * several_devices)

    return Sweep(cases[0].name, axis, scale, [Curve(label(same[0]), same) for same in grouped(cases, label)])


def _scale(values: set[Parameter]) -> str:
    numbers = [each for each in values if isinstance(each, int | float) and not isinstance(each, bool)]
    is_switch = values <= {0, 1}  # or the number of a device
    if is_switch or len(numbers) < len(values) or not all(abs(each) < math.inf for each in numbers):
        return "category"
    return "log" if min(numbers) > 0 and max(numbers) >= 8 * min(numbers) else "linear"
