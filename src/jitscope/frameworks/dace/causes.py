"""Says in the user's terms why DaCe built a program again."""

from __future__ import annotations

import re
import weakref
from hashlib import sha1
from typing import TYPE_CHECKING, Any

from jitscope.model import vocabulary
from jitscope.recorder.values import describe_value

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build

Inputs = dict[str, tuple[str, ...]]  # what a program was specialised for: the traits of each argument and constant

_MAX_HISTORY = 64


class Attempt:
    """What is learned about a build while it is under way: its `state`."""

    def __init__(self, program: Any = None) -> None:
        self.program = weakref.ref(program) if program else None
        self.method = getattr(program, "methodobj", None) is not None
        self.inputs: Inputs = {}
        self.code = ""  # a digest of the generated C++
        self.compiled = False

    def is_for(self, program: Any) -> bool:
        return self.program is not None and self.program() is program


def inputs_of(key: Any) -> Inputs:
    """Read the key of DaCe's in-memory cache."""
    arrays = {f"argument `{name}`": each for name, each in key.arg_types.items()}
    arrays |= {f"array `{name.removeprefix('__g_')}`": each for name, each in key.closure_types.items()}
    constants = {f"`{name}`": (describe_value(value),) for name, value in key.closure_constants.items()}
    return {label: _traits(each) for label, each in arrays.items()} | constants


def _traits(data: Any) -> tuple[str, ...]:
    if type(data).__name__ != "Array":
        return (str(data.dtype.to_string() if hasattr(data.dtype, "to_string") else data.dtype),)
    shape, strides = (", ".join(map(str, each)) for each in (data.shape, data.strides))
    return data.dtype.to_string(), f"shape ({shape})", f"strides ({strides})"


def signature(inputs: Inputs) -> str:
    arguments = (f"{label[10:-1]}: {' '.join(traits[:2])}" for label, traits in inputs.items() if label[:3] == "arg")
    return f"({', '.join(arguments)})"


def digest(name: str, sources: list[str]) -> str:
    """Equal for one graph in any process: DaCe reorders lines, numbers a name that is in use, and embeds ids."""
    text = re.sub(r"(?<=[A-Za-z_])\d{9,}", "", "\n".join(sources).replace(name, ""))
    return sha1("\n".join(sorted(text.splitlines())).encode(), usedforsecurity=False).hexdigest()[:16]


class History:
    def __init__(self) -> None:
        self._attempts: dict[str, list[Attempt]] = {}

    def explain(self, build: Build, attempt: Attempt) -> None:
        earlier = self._attempts.setdefault(build.unit, [])
        if earlier:
            nearest = min(reversed(earlier), key=lambda old: (len(_changes(old, attempt)), old.code != attempt.code))
            cached = build.cause if build.ours else None  # what our cache has said
            build.cause, build.reason = _explain(nearest, attempt)
            if cached:
                build.cause = f"{build.cause}; {cached}" if build.cache == "refused" else cached
        earlier[:] = [*earlier[-_MAX_HISTORY:], attempt]


def _changes(old: Attempt, new: Attempt) -> list[str]:
    found, both_passed = [], all(signature(each.inputs) != "()" for each in (old, new))
    for label in old.inputs | new.inputs if old.program and new.program else ():
        if label.startswith("argument") and not (label in old.inputs and label in new.inputs) and not both_passed:
            continue  # an annotated program can be built without arguments
        before, after = old.inputs.get(label, ("not passed",)), new.inputs.get(label, ("not passed",))
        pairs = zip(before, after, strict=True) if len(before) == len(after) else [map(" ".join, (before, after))]
        changed = [f"{was} became {now}" for was, now in pairs if was != now]
        if changed:  # strides follow from the shape, so they are news only on their own
            found.append(f"{label}: {', '.join(each for each in changed if each[:7] != 'strides') or changed[0]}")
    return found


def _explain(old: Attempt, new: Attempt) -> tuple[str, str]:
    if changes := _changes(old, new):
        return "; ".join(changes), vocabulary.ARGUMENTS
    if old.code and new.code and old.code != new.code:
        return "the SDFG is not the same as last time", vocabulary.SOURCE
    if new.program is None:
        return "the same SDFG was compiled again (calling an SDFG compiles it each time)", vocabulary.REDEFINED
    if old.is_for(new.program()):
        return "compiled again for the same arguments", vocabulary.REDEFINED
    if new.method:
        return "each new object compiles its methods again", vocabulary.REDEFINED
    return "function defined anew on each call", vocabulary.REDEFINED
