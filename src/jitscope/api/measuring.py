"""Timing kernels from inside a program."""

from __future__ import annotations

import math
from dataclasses import replace
from numbers import Real
from typing import Any

from jitscope.analysis import bandwidth
from jitscope.api.results import displayable_case
from jitscope.bench import measuring
from jitscope.bench.case import Case
from jitscope.bench.measuring import Comparison
from jitscope.bench.sampler import Settings
from jitscope.bench.sources import symbols
from jitscope.bench.trial import Trial
from jitscope.model.cases import CaseResult
from jitscope.model.errors import JitscopeError
from jitscope.model.records import Capture
from jitscope.store import machine


def measure(case: Case, *, max_time_s: float = 5.0, cold: bool = False) -> CaseResult:
    """Time one call of the case's kernel: `.median_s`, with a 95% interval from `.low_s` to `.high_s`.

    The kernel runs on a copy of the arguments, and whatever it changes is restored before each call. If it differs
    from the case's reference, `.status` is "wrong" and there is no time. `cold` empties the caches before each call.
    """
    settings = _settings(max_time_s, cold)
    blank = _blank(case)
    result = measuring.measure(Trial(case, str(blank.symbol)), blank, settings)
    bandwidth.add_shares(Capture(machine=machine.describe(), cases=[result]))
    return displayable_case(result)


def compare(old_case: Case, new_case: Case, *, max_time_s: float = 5.0, cold: bool = False) -> Comparison:
    """Time two cases in turns. `.verdict` is "faster", "slower", "same" or "unclear", and `.ratio` is new / old."""
    settings = _settings(max_time_s, cold)
    old_blank, new_blank = _blank(old_case), _blank(new_case)
    old = Trial(old_case, str(old_blank.symbol))
    new = Trial(new_case, str(new_blank.symbol), beside=old)
    result = measuring.compare(old, new, (old_blank, new_blank), settings)
    bandwidth.add_shares(Capture(machine=machine.describe(), cases=[result.old, result.new]))
    return replace(result, old=displayable_case(result.old), new=displayable_case(result.new))


def _settings(max_time_s: Any, cold: bool) -> Settings:
    if not isinstance(max_time_s, Real) or not 0 < float(max_time_s) < math.inf:
        raise JitscopeError(f"max_time_s must be a positive number of seconds. It is {max_time_s!r}.")
    return Settings(max_time_s=float(max_time_s), cold=bool(cold))


def _blank(case: Any) -> CaseResult:
    """A result that has only the case's name and symbol."""
    if not isinstance(case, Case):
        raise JitscopeError(f"Expected a Case, not {type(case).__name__}. Write jitscope.Case(kernel, args=(...)).")
    kernel = getattr(case.kernel, "func", case.kernel)
    name = str(getattr(kernel, "entry", None) or getattr(kernel, "__name__", type(kernel).__name__))
    return CaseResult(name=name, symbol=symbols.assign([(name, {})])[0])
