"""Says which specialisation made Triton compile a kernel again."""

from __future__ import annotations

import weakref
from collections import deque
from itertools import islice
from typing import Any, NamedTuple

from jitscope.model import vocabulary
from jitscope.model.causes import BECAME, Cause, Explanation, Kind, argument, several, statement
from jitscope.recorder.values import describe_value

TUNED_VARIANT = statement("a configuration that the autotuner tried")

_OPTION = Kind("option `{subject}`: {old} became {new}")
_NEW_FUNCTION = statement("it is a new function object")
_SAME_ARGUMENTS = statement("the same arguments, for another device or with other options")
_TUNING_KEY = Kind("tuning key `{subject}`: {old} became {new}")
_TUNING_DTYPES = statement("the dtypes of its arguments changed")

_NEAREST_OF = 8  # so that explaining costs the same however many variants there are
_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg", "debug", "enable_fp_fusion")
_INTEGERS = ("i32", "i64", "u32", "u64")


class Specialisation(NamedTuple):
    """What one compile of a kernel assumed: a description of each argument and each option, by name."""

    arguments: dict[str, str]
    options: dict[str, str]

    @property
    def signature(self) -> str:
        arguments = ", ".join(f"{name}: {description}" for name, description in self.arguments.items())
        return f"({arguments})"


def specialisation(kernel: Any, signature: Any, constants: Any, attrs: Any, options: dict[str, Any]) -> Specialisation:
    """Read Triton's tables. It keys `constants` and `attrs` by a path: the argument's position, then any item's."""
    multiples = [path for path, marks in (attrs or {}).items() if marks]  # of 16
    arguments = {}
    for position, name in enumerate(kernel.arg_names):
        triton_type = signature.get(name, "constexpr")
        values = [_constant(value) for path, value in constants.items() if path[0] == position]
        if triton_type == "constexpr":
            label = "constexpr" if kernel.params[position].is_constexpr else "the constant"
            arguments[name] = f"{label} {', '.join(values)}"
        else:
            arguments[name] = _describe(triton_type, values, [path for path in multiples if path[0] == position])
    return Specialisation(arguments, {name: describe_value(options.get(name)) for name in _OPTIONS})


def _describe(triton_type: Any, values: list[str], multiples: list[tuple[int, ...]]) -> str:
    if isinstance(triton_type, tuple):
        items = ", ".join(str(path[1]) for path in multiples if len(path) > 1)
        return " ".join([str(triton_type), *values, f"(multiples of 16: items {items or 'none'})"])
    if isinstance(triton_type, str) and triton_type.startswith("*"):
        alignment = "aligned" if multiples else "not aligned"
        return f"a pointer to {triton_type[1:]} ({alignment} to 16 bytes)"
    if triton_type in _INTEGERS:
        divisibility = "a multiple" if multiples else "not a multiple"
        return f"{triton_type} ({divisibility} of 16)"
    return " ".join([str(triton_type), *values])


def _constant(value: Any) -> str:
    if type(value).__module__.startswith("triton."):
        return getattr(value, "__name__", None) or str(getattr(value, "value", value))
    return describe_value(value)


class History:
    """The latest specialisations of each kernel, and the function object that was compiled last."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[weakref.ref[Any], deque[Specialisation]]] = {}

    def explain(self, unit: str, kernel: Any, now: Specialisation, compiled: dict[Any, Any]) -> Explanation | None:
        """`compiled` is the kernel's own cache, which knows what was built before the recording began."""
        if unit in self._latest:
            owner, earlier = self._latest[unit]
        else:
            owner, earlier = weakref.ref(kernel), _from_cache(kernel, compiled)
        changes = min((_changes(old, now) for old in reversed(earlier)), key=len, default=None)
        earlier.append(now)
        self._latest[unit] = weakref.ref(kernel), earlier

        if changes is None:
            return None
        if owner() is not kernel:
            return several([_NEW_FUNCTION, *changes]), vocabulary.REDEFINED
        if not changes:
            return _SAME_ARGUMENTS, vocabulary.OPTIONS
        if all(change.kind is _OPTION for change in changes):
            return several(changes), vocabulary.OPTIONS
        return several(changes), vocabulary.ARGUMENTS


def _from_cache(kernel: Any, compiled: dict[Any, Any]) -> deque[Specialisation]:
    found: deque[Specialisation] = deque(maxlen=_NEAREST_OF)
    for binary in islice(reversed(compiled.values()), _NEAREST_OF):
        is_finished = hasattr(type(binary), "_init_handles")
        if is_finished:
            source, options = binary.src, binary.metadata._asdict()
            found.appendleft(specialisation(kernel, source.signature, source.constants, source.attrs, options))
    return found


def _changes(old: Specialisation, now: Specialisation) -> list[Cause]:
    changes = []
    for name, after in now.arguments.items():
        before = old.arguments.get(name)
        if before != after:
            changes.append(argument(name, Cause(BECAME, old=before, new=after)))
    for name, after in now.options.items():
        if old.options[name] != after:
            changes.append(Cause(_OPTION, name, old.options[name], after))
    return changes


def of_tuning(tuner: Any, keywords: dict[str, Any]) -> Cause | None:
    """Why an autotuner searches again. Its key is the values that the user named, and then the dtypes."""
    if not tuner.cache:
        return None
    arguments = tuner.nargs | keywords
    names = [name for name in tuner.keys if name in arguments]
    last_key = next(reversed(tuner.cache))
    changes = []
    for name, old in zip(names, last_key, strict=False):
        before, after = describe_value(old), describe_value(arguments[name])
        if before != after:
            changes.append(Cause(_TUNING_KEY, name, before, after))
    return several(changes) if changes else _TUNING_DTYPES
