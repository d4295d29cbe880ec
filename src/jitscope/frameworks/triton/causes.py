"""Says which specialisation made Triton compile a kernel again."""

from __future__ import annotations

import weakref
from collections import deque
from itertools import islice
from typing import Any

from jitscope.model import vocabulary
from jitscope.recorder.values import describe_value

_NEAREST_OF = 8
_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "debug", "enable_fp_fusion")

Specialisation = dict[str, str]  # by argument or option


def specialisation(kernel: Any, signature: Any, constants: Any, attrs: Any, options: dict[str, Any]) -> Specialisation:
    found = {}
    for position, name in enumerate(kernel.arg_names):
        kind = signature.get(name, "constexpr")
        values = [_constant(value) for path, value in constants.items() if path[0] == position]
        is_multiple = any(path[0] == position and marks for path, marks in (attrs or {}).items())
        if kind == "constexpr":
            declared = kernel.params[position].is_constexpr
            found[name] = f"{'constexpr' if declared else 'the constant'} {', '.join(values)}"
        elif isinstance(kind, str) and kind.startswith("*"):
            found[name] = f"a pointer to {kind[1:]} ({'' if is_multiple else 'not '}aligned to 16 bytes)"
        elif isinstance(kind, str) and kind[0] in "iu" and kind[1:] in ("32", "64"):
            found[name] = f"{kind} ({'' if is_multiple else 'not '}a multiple of 16)"
        else:
            marked = [
                str(path[1]) for path, marks in (attrs or {}).items() if path[0] == position and marks and path[1:]
            ]
            multiples = [f"(multiples of 16: items {', '.join(marked) or 'none'})"] * isinstance(kind, tuple)
            found[name] = " ".join([str(kind), *values, *multiples])
    return found | {f"option {name}": describe_value(options.get(name)) for name in _OPTIONS}


def _constant(value: Any) -> str:
    if type(value).__module__.startswith("triton."):
        return getattr(value, "__name__", None) or str(getattr(value, "value", value))
    return describe_value(value)


class History:
    def __init__(self) -> None:
        self._latest: dict[str, tuple[weakref.ref[Any], deque[Specialisation]]] = {}

    def explain(self, unit: str, kernel: Any, now: Specialisation, compiled: dict[Any, Any]) -> tuple[str, str] | None:
        """`compiled` is the kernel's own cache, which knows what was built before the recording began."""
        owner, earlier = self._latest.get(unit) or (weakref.ref(kernel), _from_cache(kernel, compiled))
        changes = min((_changes(old, now) for old in reversed(earlier)), key=len, default=None)
        earlier.append(now)
        self._latest[unit] = weakref.ref(kernel), earlier
        if changes is None:
            return None
        if owner() is not kernel:
            return "; ".join(["it is a new function object", *changes]), vocabulary.REDEFINED
        if not changes:
            return "the same arguments, for another device or with other options", vocabulary.OPTIONS
        return "; ".join(changes), vocabulary.OPTIONS if changes[0].startswith("option") else vocabulary.ARGUMENTS


def _from_cache(kernel: Any, compiled: dict[Any, Any]) -> deque[Specialisation]:
    latest = [each for each in islice(reversed(compiled.values()), _NEAREST_OF) if hasattr(type(each), "_init_handles")]
    found = [
        specialisation(kernel, each.src.signature, each.src.constants, each.src.attrs, each.metadata._asdict())
        for each in reversed(latest)
    ]
    return deque(found, maxlen=_NEAREST_OF)


def _changes(old: Specialisation, now: Specialisation) -> list[str]:
    return [
        f"{'option' if name.startswith('option ') else 'argument'} `{name.removeprefix('option ')}`: "
        f"{old.get(name)} became {now[name]}"
        for name in now
        if old.get(name) != now[name]
    ]


def of_tuning(tuner: Any, keywords: dict[str, Any]) -> str | None:
    """The tuner's key is the values that the user named, and then the dtypes."""
    if not tuner.cache:
        return None
    arguments, last = tuner.nargs | keywords, next(reversed(tuner.cache))
    names = [name for name in tuner.keys if name in arguments]
    pairs = (
        (name, describe_value(old), describe_value(arguments[name])) for name, old in zip(names, last, strict=False)
    )
    changes = [f"tuning key `{name}`: {old} became {new}" for name, old, new in pairs if old != new]
    return "; ".join(changes) or "the dtypes of its arguments changed"
