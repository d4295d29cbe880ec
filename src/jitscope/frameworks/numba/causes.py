"""Says in the user's terms why Numba compiled a function again."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from numba.core import types

from jitscope.frameworks.numba.definitions import Definition
from jitscope.model import vocabulary
from jitscope.model.causes import BECAME, EVERY_CALL, Cause, Explanation, Kind, argument, several, statement
from jitscope.recorder.changes import changed_values
from jitscope.recorder.values import describe_value, without_locals

Arguments = tuple[Any, ...]  # Numba's types

DECLARED = Kind("another declared signature ({details})")
FOR_CALLER = Kind("compiled again for its use in `{subject}`")
LITERAL = statement("an argument has to be a literal, so every call from Python starts a compile")
NEW_LOOP = statement("its wrapper was generated again, because the ufunc gained a loop")
STENCIL = Cause(EVERY_CALL, "a stencil that is called from Python")

# Of Numba's own disk cache
UNCACHABLE = Kind("Numba cannot cache it, because it uses {subject}")
STALE_FILE = Kind("{subject} or Numba changed since it was cached")
OTHER_PROCESSOR = statement("it was cached for another processor")
OTHER_CLOSURE = statement("the values in its closure differ from those it was cached with")
JITTED_IN_CLOSURE = Kind(
    "its cache key changes from run to run, because closure variable `{subject}` is a jitted function"
)
JITTED_ARGUMENT = statement("its cache key changes from run to run, because an argument is a jitted function")

_ARGUMENT_COUNT = Kind("called with {new} arguments instead of {old}")
_SAME_ARGUMENTS = statement("the same argument types, with another return type or other options")
_ITEM = Kind("item {subject}: {details}")
_NEW_OBJECT = Kind("{subject} is a new object each time")

_OTHER_CODE = statement("its code changed")
_OTHER_OPTIONS = Kind("compiled again with other options: {details}")
_ANEW = statement("function defined anew on each call")
_ANEW_WITH_VALUES = Kind("function defined anew on each call, and the value of {details}")
_DECORATED_AGAIN = statement("function defined anew on each call (the decorator was applied again)")

_LAYOUTS = {"C": "C order", "F": "Fortran order", "A": "non-contiguous"}


class History:
    """The latest definition of each function, and the Numba object that owned it, such as a dispatcher."""

    def __init__(self) -> None:
        self._latest: dict[str, tuple[Definition, weakref.ref[Any]]] = {}

    def has_seen(self, definition: Definition) -> bool:
        return definition.unit in self._latest

    def note(self, definition: Definition, owner: Any) -> None:
        self._latest[definition.unit] = definition, weakref.ref(owner)

    def explain(
        self, definition: Definition, owner: Any, compiled: Sequence[Arguments], now: Arguments
    ) -> Explanation | None:
        """Note a build, and say why it is not the first. `compiled` are the signatures that `owner` already has."""
        latest = self._latest.get(definition.unit)
        self.note(definition, owner)
        if compiled:
            return _new_arguments(definition.parameters, compiled, now), vocabulary.ARGUMENTS
        if latest is None:
            return None
        old_definition, old_owner = latest
        if old_owner() is owner:
            return None
        return _new_definition(old_definition, definition)


def signature(arguments: Arguments) -> str:
    return f"({', '.join(map(str, arguments))})"


def _new_arguments(names: Sequence[str], compiled: Sequence[Arguments], now: Arguments) -> Cause:
    """Compare with the nearest of the signatures that are already compiled; of equals, the latest."""
    candidates = [_argument_changes(names, old, now) for old in reversed(compiled) if len(old) == len(now)]
    if not candidates:
        return Cause(_ARGUMENT_COUNT, old=len(compiled[-1]), new=len(now))
    nearest = min(candidates, key=_distance)
    return several(nearest) if nearest else _SAME_ARGUMENTS


def _distance(arguments: list[Cause]) -> int:
    return sum(len(cause.details) for cause in arguments)


def _argument_changes(names: Sequence[str], old: Arguments, now: Arguments) -> list[Cause]:
    found = []
    for position, (before, after) in enumerate(zip(old, now, strict=True)):
        if changes := _type_changes(before, after):
            name = names[position] if position < len(names) else str(position + 1)
            found.append(argument(name, *changes))
    return found


def _type_changes(old: Any, new: Any) -> list[Cause]:
    if old == new:
        return []
    changes = []
    if isinstance(old, types.Array) and isinstance(new, types.Array):
        changes = _array_changes(old, new)
    elif isinstance(old, types.BaseTuple) and isinstance(new, types.BaseTuple):
        changes = _tuple_changes(old, new)
    if changes:
        return changes

    before, after = _describe(old), _describe(new)
    if before == after:
        return [Cause(_NEW_OBJECT, after)]
    return [Cause(BECAME, old=before, new=after)]


def _array_changes(old: Any, new: Any) -> list[Cause]:
    pairs = zip(_array_traits(old), _array_traits(new), strict=True)
    return [Cause(BECAME, old=before, new=after) for before, after in pairs if before != after]


def _tuple_changes(old: Any, new: Any) -> list[Cause]:
    if len(old) != len(new):
        return [Cause(BECAME, old=f"a tuple of {len(old)}", new=f"a tuple of {len(new)}")]
    found = []
    for index in range(len(old)):
        for change in _type_changes(old[index], new[index]):
            found.append(Cause(_ITEM, index, details=[change]))
    return found


def _array_traits(array: Any) -> tuple[str, ...]:
    is_contiguous_vector = array.ndim < 2 and array.layout != "A"
    return (
        str(array.dtype),
        f"{array.ndim}-dimensional",
        "contiguous" if is_contiguous_vector else _LAYOUTS[array.layout],
        "writable" if array.mutable else "read-only",
        "aligned" if array.aligned else "unaligned",
    )


def _describe(numba_type: Any) -> str:
    if isinstance(numba_type, types.Omitted):
        return f"left at its default ({describe_value(numba_type.value)})"
    if isinstance(numba_type, types.Array):
        return f"a {numba_type.ndim}-dimensional {numba_type.dtype} array"
    if isinstance(numba_type, types.Literal):
        return f"the constant {describe_value(numba_type.literal_value)}"
    if isinstance(numba_type, types.Dispatcher):
        dispatcher = numba_type._wr()
        name = without_locals(dispatcher.py_func.__qualname__) if dispatcher else "?"
        return f"function `{name}`"
    if isinstance(numba_type, types.ClassInstanceType):
        return f"jitclass `{numba_type.classname}`"
    name = str(numba_type)
    return {"none": "None", "unicode_type": "str"}.get(name, name)


def _new_definition(old: Definition, new: Definition) -> Explanation:
    """Explain a function that has been given to Numba for a second time."""
    if old.code != new.code:
        return _OTHER_CODE, vocabulary.SOURCE
    if options := changed_values(old.options, new.options):
        return Cause(_OTHER_OPTIONS, details=options), vocabulary.OPTIONS
    if closure := changed_values(old.closure, new.closure):
        return Cause(_ANEW_WITH_VALUES, details=closure), vocabulary.REDEFINED
    if new.local:
        return _ANEW, vocabulary.REDEFINED
    return _DECORATED_AGAIN, vocabulary.REDEFINED
