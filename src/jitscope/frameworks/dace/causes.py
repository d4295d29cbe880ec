"""Says in the user's terms why DaCe built a program again."""

from __future__ import annotations

import re
import weakref
from hashlib import sha1
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.model import vocabulary
from jitscope.model.causes import ARGUMENT, BECAME, Cause, Explanation, Kind, several, statement
from jitscope.recorder.values import describe_value

if TYPE_CHECKING:
    from jitscope.recorder.builds import Build

_ARRAY = Kind("array `{subject}`: {details}")
_CONSTANT = Kind("`{subject}`: {details}")
_OTHER_SDFG = statement("the SDFG is not the same as last time")
_SAME_SDFG = statement("the same SDFG was compiled again (calling an SDFG compiles it each time)")
_SAME_ARGUMENTS = statement("compiled again for the same arguments")
_NEW_OBJECT = statement("each new object compiles its methods again")
_ANEW = statement("function defined anew on each call")

_MAX_HISTORY = 64


class Input(NamedTuple):
    """An argument, an array in the closure, or a constant."""

    kind: Kind  # of a cause about it
    name: str


Traits = tuple[str, ...]  # an array's dtype, shape and strides; anything else has only a dtype or a value
Inputs = dict[Input, Traits]  # what a program was specialised for

_NOT_PASSED = ("not passed",)


class Variant:
    """What one build is for. It is the build's `state`, and is filled in while the build is under way."""

    def __init__(self, program: Any = None) -> None:
        self.program = weakref.ref(program) if program else None
        self.is_method = getattr(program, "methodobj", None) is not None
        self.inputs: Inputs = {}
        self.code = ""  # a digest of the generated C++
        self.compiled = False
        self.is_parsing = False  # a program that is parsed meanwhile is nested in this one
        self.is_nested = False

    def is_for(self, program: Any) -> bool:
        return self.program is not None and self.program() is program

    @property
    def has_arguments(self) -> bool:
        return any(each.kind is ARGUMENT for each in self.inputs)


def inputs_of(key: Any) -> Inputs:
    """Read the key of DaCe's in-memory cache."""
    inputs = {}
    for name, data in key.arg_types.items():
        inputs[Input(ARGUMENT, name)] = _traits(data)
    for name, data in key.closure_types.items():
        inputs[Input(_ARRAY, name.removeprefix("__g_"))] = _traits(data)
    for name, value in key.closure_constants.items():
        inputs[Input(_CONSTANT, name)] = (describe_value(value),)
    return inputs


def _traits(data: Any) -> Traits:
    if type(data).__name__ != "Array":
        return (str(data.dtype.to_string() if hasattr(data.dtype, "to_string") else data.dtype),)
    shape = ", ".join(map(str, data.shape))
    strides = ", ".join(map(str, data.strides))
    return data.dtype.to_string(), f"shape ({shape})", f"strides ({strides})"


def signature(inputs: Inputs) -> str:
    """The arguments, without their strides."""
    arguments = [f"{name}: {' '.join(traits[:2])}" for (kind, name), traits in inputs.items() if kind is ARGUMENT]
    return f"({', '.join(arguments)})"


def digest(name: str, sources: list[str]) -> str:
    """Equal for one graph in any process: DaCe reorders lines, numbers a name that is in use, and embeds ids."""
    text = re.sub(r"(?<=[A-Za-z_])\d{9,}", "", "\n".join(sources).replace(name, ""))
    return sha1("\n".join(sorted(text.splitlines())).encode(), usedforsecurity=False).hexdigest()[:16]


class History:
    """The latest variants of each program."""

    def __init__(self) -> None:
        self._variants: dict[str, list[Variant]] = {}

    def explain(self, build: Build, now: Variant) -> None:
        """Note a build, and give it a cause if it is not the first."""
        earlier = self._variants.setdefault(build.unit, [])
        if earlier:
            nearest = min(reversed(earlier), key=lambda old: (len(_changes(old, now)), old.code != now.code))
            cause, build.reason = _explain(nearest, now)
            from_our_cache = build.cause if build.ours else None
            if from_our_cache is None:
                build.cause = cause
            elif build.cache == "refused":  # anything else that our cache says is the better explanation
                build.cause = cause.followed_by(from_our_cache)
        del earlier[:-_MAX_HISTORY]
        earlier.append(now)


def _changes(old: Variant, new: Variant) -> list[Cause]:
    if not (old.program and new.program):  # a bare SDFG has no inputs
        return []
    both_have_arguments = old.has_arguments and new.has_arguments  # an annotated program can be built without
    found = []
    for each in old.inputs | new.inputs:
        if each.kind is ARGUMENT and not both_have_arguments:
            continue
        before, after = old.inputs.get(each, _NOT_PASSED), new.inputs.get(each, _NOT_PASSED)
        if before != after:
            found.append(Cause(each.kind, each.name, details=_trait_changes(before, after)))
    return found


def _trait_changes(before: Traits, after: Traits) -> list[Cause]:
    if len(before) != len(after):
        return [Cause(BECAME, old=" ".join(before), new=" ".join(after))]
    if before[:2] != after[:2]:  # strides follow from the shape, so they are news only on their own
        before, after = before[:2], after[:2]
    return [Cause(BECAME, old=old, new=new) for old, new in zip(before, after, strict=True) if old != new]


def _explain(old: Variant, new: Variant) -> Explanation:
    if changes := _changes(old, new):
        return several(changes), vocabulary.ARGUMENTS
    if old.code and new.code and old.code != new.code:
        return _OTHER_SDFG, vocabulary.SOURCE
    if new.program is None:
        return _SAME_SDFG, vocabulary.REDEFINED
    if old.is_for(new.program()):
        return _SAME_ARGUMENTS, vocabulary.REDEFINED
    if new.is_method:
        return _NEW_OBJECT, vocabulary.REDEFINED
    return _ANEW, vocabulary.REDEFINED
