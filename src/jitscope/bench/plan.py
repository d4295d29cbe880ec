"""Turns a benchmark file and the command line's choices into a list of cases. Only a worker imports the file."""

from __future__ import annotations

import ast
import contextlib
import importlib
import importlib.util
import itertools
import json
import math
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numpy as np

from jitscope.bench.case import axes_of
from jitscope.bench.sources import symbols
from jitscope.model.cases import CaseResult, Parameter
from jitscope.model.errors import JitscopeError
from jitscope.model.wording import names

MOST_CASES = 10_000
_CONSTANTS = {"true": True, "false": False, "none": None}


@dataclass(frozen=True, kw_only=True)
class Selection:
    """All that another process needs to arrive at the same cases."""

    target: str  # a file's path, or a suite's name
    module: str | None = None  # of a suite
    overrides: dict[str, list[str]] = field(default_factory=dict)
    keyword: str | None = None


def key_of(case: CaseResult) -> str:
    return json.dumps([case.name, case.params], sort_keys=True)


class Plan:
    """The cases of a benchmark file that a selection picks.

    They are given as *blanks*: results that hold only a name, parameters and a symbol.
    """

    def __init__(self, selection: Selection) -> None:
        module = importlib.import_module(selection.module) if selection.module else _load(Path(selection.target))
        self._functions = _benchmarks_in(module)
        if not self._functions:
            raise JitscopeError(
                f"{selection.target} has no benchmarks. Put @jitscope.benchmark() on a function that returns a Case."
            )
        axes = {name: axes_of(function) or {} for name, function in self._functions.items()}
        axes = _within_limit(_overridden(axes, selection.overrides), selection.keyword)
        cases = []
        for name, own_axes in axes.items():
            cases += _expand(name, own_axes)

        blanks = [blank for blank, _ in cases]
        assigned = symbols.assign([_for_symbol(blank, values) for blank, values in cases])
        for blank, symbol in zip(blanks, assigned, strict=True):
            blank.symbol = symbol
        self._values = {key_of(blank): values for blank, values in cases}
        self.blanks = _matching(blanks, selection.keyword)

    def function_of(self, blank: CaseResult) -> Callable[[], Any]:
        if key_of(blank) not in self._values:
            raise JitscopeError("The file gave other cases when it was imported again. Keep its axes fixed.")
        return lambda: self._functions[blank.name](**self._values[key_of(blank)])


def _benchmarks_in(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """A module's benchmarks, each under the first name that it has."""
    functions: dict[str, Callable[..., Any]] = {}
    for name, value in vars(module).items():
        if axes_of(value) is not None and value not in functions.values():
            functions[name] = value
    return functions


def _is_free_module_name(name: str) -> bool:
    return name.isidentifier() and name not in sys.modules and not importlib.util.find_spec(name)


def _load(path: Path) -> ModuleType:
    """Import a file with its folder first on the path, as `python FILE` has it. It is not `__main__`, though."""
    name = path.stem
    if not _is_free_module_name(name):
        name = "benchmarks_" + re.sub(r"\W", "_", name)
    loader = SourceFileLoader(name, str(path.absolute()))
    spec = importlib.util.spec_from_file_location(name, loader.path, loader=loader)
    assert spec  # there always is one where a loader is given
    sys.argv[:] = [str(path)]
    sys.path.insert(0, str(path.resolve().parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Not from cached bytecode, which misses an edit made within a second that keeps the file's size.
    exec(compile(path.read_bytes(), loader.path, "exec", dont_inherit=True), vars(module))
    return module


Axes = dict[str, dict[str, list[Any]]]  # by benchmark, then by parameter


def _overridden(axes: Axes, overrides: dict[str, list[str]]) -> Axes:
    """The axes with the values that `-p` gives in place of their own."""
    valid = list(dict.fromkeys(name for each in axes.values() for name in each))
    for name in overrides:
        if name not in valid:
            choices = f"The parameters are {', '.join(valid)}" if valid else "These benchmarks have none"
            raise JitscopeError(f"There is no parameter {name}. {choices}.")
    result: Axes = {}
    for benchmark, own_axes in axes.items():
        result[benchmark] = dict(own_axes)
        for name, values in own_axes.items():
            if name in overrides:
                result[benchmark][name] = [_parse(name, text, values) for text in overrides[name]]
    return result


def _parse(name: str, text: str, values: list[Any]) -> Any:
    """One of the axis's own values, or another of their type."""
    known = _labelled(values[:MOST_CASES])
    for label, value in known:
        if str(label).replace(" ", "") == text.replace(" ", ""):
            return value
    given = _literal(text)
    for _, value in known:
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return _like(value, given, text)
    examples = ", ".join(str(label) for label, _ in known[:8])
    raise JitscopeError(f"{text!r} is not a value for {name}, which takes values such as {examples}.")


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError):
        return _CONSTANTS[text.lower()] if text.lower() in _CONSTANTS else ast.literal_eval(text)
    return text


def _like(model: Any, given: Any, text: str) -> Any:
    """`text`, which reads as the literal `given`, as a value of the type of `model`. Raises if it is none."""
    if isinstance(model, str):
        return text
    if isinstance(model, np.dtype):
        return np.dtype(text)
    if isinstance(model, type) and issubclass(model, np.generic):
        return np.dtype(text).type
    if isinstance(model, float | np.floating):
        return type(model)(text)
    is_integer = isinstance(model, int | np.integer) and not isinstance(model, bool)
    if is_integer and type(given) in (int, float):
        if given != int(given):  # so 1e6 is taken, and 1.5 is not
            raise ValueError(text)
        return type(model)(given)
    if isinstance(model, tuple | list) and isinstance(given, tuple | list):
        return tuple(given) if isinstance(model, tuple) else list(given)
    if model is None or type(given) is type(model):
        return given
    raise ValueError(text)


def _label(value: Any) -> Parameter:
    """The value as a recording holds it."""
    value = value.item() if isinstance(value, np.generic) else value
    is_finite_float = type(value) is float and math.isfinite(value)
    if is_finite_float or type(value) in (bool, int, str, type(None)):
        return cast(Parameter, value)
    name = getattr(value, "__name__", None) or getattr(value, "entry", None)
    return " ".join(re.sub(r" at 0x[0-9a-f]+", "", str(name or value)).split())[:200]


def _labelled(values: list[Any]) -> list[tuple[Parameter, Any]]:
    """Each value once, with its label. Different values that read alike, as two lambdas do, are numbered."""
    groups: dict[str, list[Any]] = {}
    for value in values:
        alike = groups.setdefault(json.dumps(_label(value)), [])
        label_says_all = isinstance(value, str | int | float | np.generic | np.dtype | type | None)
        is_repeat = bool(alike) if label_says_all else any(value is each for each in alike)
        if not is_repeat:
            alike.append(value)

    labelled: list[tuple[Parameter, Any]] = []
    for alike in groups.values():
        if len(alike) == 1:
            labelled.append((_label(alike[0]), alike[0]))
        else:
            labelled += [(f"{_label(value)} #{number}", value) for number, value in enumerate(alike, 1)]
    return labelled


def _within_limit(axes: Axes, keyword: str | None) -> Axes:
    """The benchmarks to expand: all of them, or if that is too many cases, those that `-k` names."""
    counts = {name: math.prod(map(len, each.values())) for name, each in axes.items()}
    if sum(counts.values()) > MOST_CASES and keyword:
        counts = {name: count for name, count in counts.items() if keyword.lower() in name.lower()} or counts
    if sum(counts.values()) > MOST_CASES:
        raise JitscopeError(
            f"The sweep has {sum(counts.values()):,} cases, and the limit is {MOST_CASES:,}. "
            "Narrow an axis with -p NAME=VALUE, or name a benchmark with -k."
        )
    return {name: axes[name] for name in counts}


def _expand(name: str, axes: dict[str, list[Any]]) -> list[tuple[CaseResult, dict[str, Any]]]:
    """A blank for each combination of the axes, with the values to call the benchmark with."""
    cases = []
    for point in itertools.product(*map(_labelled, axes.values())):
        labels, values = {}, {}
        for axis, (label, value) in zip(axes, point, strict=True):
            labels[axis] = label
            values[axis] = value
        cases.append((CaseResult(name=name, params=labels), values))
    return cases


def _for_symbol(blank: CaseResult, values: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """What a case's symbol is made from. A shape is spelled better from its numbers than from its label."""
    params: dict[str, Any] = dict(blank.params)
    for name, value in values.items():
        if isinstance(value, tuple | list) and str(value) == params[name]:
            params[name] = value
    return blank.name, params


def _matching(blanks: list[CaseResult], keyword: str | None) -> list[CaseResult]:
    text = (keyword or "").lower()
    chosen = [blank for blank in blanks if text in blank.label.lower() or text in str(blank.symbol).lower()]
    if not chosen:
        raise JitscopeError(
            f"-k {keyword!r} matches no case. It is looked for in names such as {blanks[0].label}; "
            f"the benchmarks are {names((blank.name for blank in blanks), 20)}."
        )
    return chosen
