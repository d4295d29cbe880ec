"""Compares what a kernel did with what its reference did."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from jitscope.bench import arrays
from jitscope.model.wording import plural


class Checker:
    """Integers must be equal. Floats must agree in half of their digits, since the order of sums may differ."""

    def __init__(self, inputs: list[Any]) -> None:
        self._libraries = arrays.libraries()
        # A sum over float32 comes back as a Python float, with no more good digits than it had.
        self._scalar_precision = max(map(_precision, inputs), default=0.0)

    def difference(self, name: str, actual: Any, expected: Any) -> str | None:
        """The first one, in words."""
        if actual is expected:
            return None
        if hasattr(actual, "tocsr") and hasattr(expected, "tocsr"):
            return self._of_sparse(name, actual, expected)
        if np.ma.isMaskedArray(actual) or np.ma.isMaskedArray(expected):
            masks = self._of_arrays(f"{name}.mask", np.ma.getmaskarray(actual), np.ma.getmaskarray(expected))
            return masks or self._of_arrays(name, np.ma.filled(actual, 0), np.ma.filled(expected, 0))
        if self._is_array(actual) or self._is_array(expected):
            return self._of_arrays(name, actual, expected)
        if isinstance(actual, Mapping) and isinstance(expected, Mapping):
            if set(actual) != set(expected):
                return f"{name} has the keys {list(actual)}, but the reference gives {list(expected)}"
            pairs = [(f"{name}[{key!r}]", actual[key], expected[key]) for key in expected]
        elif _is_sequence(actual) and _is_sequence(expected):
            if len(actual) != len(expected):
                return f"{name} has {plural(len(actual), 'item')}, but the reference gives {len(expected):,}"
            pairs = [(f"{name}[{at}]", *pair) for at, pair in enumerate(zip(actual, expected, strict=True))]
        elif type(actual) is type(expected) and (state := _state(actual)) is not None:
            other = _state(expected) or {}
            pairs = [(f"{name}.{key}", state[key], other[key]) for key in state if key in other]
        else:
            by_identity = not any("__eq__" in vars(kind) for kind in type(actual).__mro__[:-1])
            same = type(actual) is type(expected) if by_identity else actual == expected
            return None if same else _mismatch(name, actual, expected)
        unequal = (each for each in pairs if type(each[1]) not in (int, float) or not _equal_numbers(*each[1:]))
        return next(filter(None, (self.difference(*each) for each in unequal)), None)

    def _of_sparse(self, name: str, actual: Any, expected: Any) -> str | None:
        """Where either has an entry, since the order of entries and stored zeros mean nothing."""
        if actual.shape != expected.shape:
            return f"{name} has the shape {actual.shape}, but the reference gives {expected.shape}"
        ours, theirs = actual.tocsr(), expected.tocsr()
        places = (abs(ours) + abs(theirs)).nonzero()
        entries = (np.asarray(each[places]).ravel() if len(places[0]) else np.zeros(0) for each in (ours, theirs))
        return self._of_arrays(f"{name}'s entries", *entries)

    def _is_array(self, value: Any) -> bool:
        return isinstance(value, Number | np.ndarray | np.generic) or bool(arrays.owner(value, self._libraries))

    def _read(self, value: Any) -> Any:
        library = arrays.owner(value, self._libraries)
        return library.to_numpy(value) if library else np.asarray(value)

    def _of_arrays(self, name: str, actual: Any, expected: Any) -> str | None:
        try:
            ours, theirs = self._read(actual), self._read(expected)
        except (ValueError, TypeError):
            return _mismatch(name, actual, expected)
        if ours is None or theirs is None:  # consumed
            return None
        if actual is None or expected is None:
            return _mismatch(name, actual, expected)
        if ours.shape != theirs.shape:
            return f"{name} has the shape {ours.shape}, but the reference gives {theirs.shape}"
        precision = max(*map(_precision, (actual, expected, ours, theirs)), 0.0)
        wrong = _wrong(
            ours, theirs, max(precision, self._scalar_precision) if precision and not ours.ndim else precision
        )
        if not wrong.any():
            return None
        first = np.unravel_index(wrong.argmax(), wrong.shape)
        if not first:
            return _mismatch(name, ours.item(), theirs.item())
        text = _mismatch(f"{name}[{', '.join(map(str, first))}]", ours.item(first), theirs.item(first))
        return f"{text} ({int(wrong.sum()):,} of {plural(wrong.size, 'element')} differ)"


def _equal_numbers(actual: float, expected: Any) -> bool:
    """Spares a long list of numbers an array for each."""
    return type(expected) in (int, float) and actual == expected


def _is_sequence(value: Any) -> bool:
    return isinstance(value, list | tuple) or type(value).__module__ == "numba.typed.typedlist"


def _state(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if hasattr(value, "to_numpy"):  # pandas and xarray, whose insides depend on how they were made
        labels = {key: np.asarray(getattr(value, key)) for key in ("index", "columns") if hasattr(type(value), key)}
        return {"values": value.to_numpy(), **labels}
    slots = (name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()))
    state = {name: getattr(value, name) for name in slots if not name.startswith("__") and hasattr(value, name)}
    state |= getattr(value, "__dict__", {})
    return {key: each for key, each in state.items() if not key.startswith("_")} or state or None


def _mismatch(name: str, actual: Any, expected: Any) -> str:
    return f"{name} is {actual!r:.80}, but the reference gives {expected!r:.80}"


def _precision(value: Any) -> float:
    """The spacing of its numbers near 1, or 0 for exact ones."""
    kind = str(getattr(value, "dtype", "")).removeprefix("torch.")
    if kind == "bfloat16" or kind.startswith("float8"):
        return 2.0 ** (-7 if kind == "bfloat16" else -2)
    return float(np.finfo(kind).eps) if kind.startswith(("float", "complex")) and hasattr(np, kind) else 0.0


def _wrong(ours: Any, theirs: Any, precision: float) -> Any:
    if ours.dtype.names and ours.dtype.names == theirs.dtype.names:
        fields = (_wrong(ours[name], theirs[name], _precision(ours[name])) for name in ours.dtype.names)
        return np.any([each.reshape(*ours.shape, -1).any(axis=-1) for each in fields], axis=0)
    unequal = np.asarray(ours != theirs)
    if not precision or not unequal.any() or {ours.dtype.kind, theirs.dtype.kind} & set("OSU"):
        return unequal
    ours, theirs = (each.astype(np.float32) if each.dtype.itemsize < 4 else each for each in (ours, theirs))
    sizes = np.abs(theirs[np.isfinite(theirs) & (theirs != 0)])
    # Where terms cancel, the error follows the size of a typical element, not that of the small result.
    typical = float(np.median(sizes[:: sizes.size // 10_000 + 1])) if sizes.size else 0.0
    tolerance = math.sqrt(precision)
    return ~np.isclose(ours, theirs, rtol=tolerance, atol=tolerance * typical or precision, equal_nan=True)
