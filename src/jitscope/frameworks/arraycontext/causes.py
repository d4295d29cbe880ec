"""Says in the user's terms why a lazy function was built again."""

from __future__ import annotations

import sys
import weakref
from typing import Any

from jitscope.model import vocabulary
from jitscope.model.causes import BECAME, Cause, Explanation, argument, several, statement
from jitscope.model.wording import clipped

OTHER_CONTEXT = statement("another array context had built the same expression")
_COMPILED_ANEW = statement("it was passed to `actx.compile` again")
_PASSED_OTHERWISE = statement("an argument was passed by keyword in one call, and by position in the other")

_SHOWN_CHANGES = 2
_SIGNATURE_LENGTH = 200


class Variant:
    """What one build of a function was for: the result of `actx.compile`, and the type of each array passed to it."""

    def __init__(self, caller: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.caller = weakref.ref(caller)
        describe = sys.modules["arraycontext.impl.pytato.compile"]._get_arg_id_to_arg_and_arg_id_to_descr
        try:
            _, inputs = describe(args, kwargs)
        except (ValueError, AttributeError):  # a bad argument, which the call itself is about to report
            inputs = {}
        self.types = {path: type_of(each) for path, each in inputs.items()}

    @property
    def signature(self) -> str:
        return signature_of(list(self.types.values()))


def type_of(array: Any) -> str:
    """Such as "float64[450, 3]", or only the dtype for a number."""
    shape = getattr(array, "shape", None)
    return str(array.dtype) if shape is None else f"{array.dtype}[{', '.join(map(str, shape))}]"


def signature_of(types: list[str]) -> str:
    """The types in brackets, each once, with the number of arrays that have it."""
    parts = [each if types.count(each) == 1 else f"{types.count(each)} x {each}" for each in dict.fromkeys(types)]
    return f"({clipped(', '.join(parts), _SIGNATURE_LENGTH)})"


def explain(old: Variant, new: Variant, parameters: tuple[str, ...]) -> Explanation:
    """`parameters` name the positional arguments, as far as they are known."""
    if old.caller() is not new.caller() or old.types == new.types:
        return _COMPILED_ANEW, vocabulary.REDEFINED
    old_types, new_types = _by_name(old, parameters), _by_name(new, parameters)
    changes: dict[str, Cause] = {}  # the first of each argument, which may hold many arrays
    for path in old_types | new_types:
        before, after = old_types.get(path, "not passed"), new_types.get(path, "not passed")
        if before != after:
            changes.setdefault(path[0], argument(path[0], Cause(BECAME, old=before, new=after)))
    if not changes:
        return _PASSED_OTHERWISE, vocabulary.ARGUMENTS
    return several(list(changes.values()), most=_SHOWN_CHANGES), vocabulary.ARGUMENTS


def _by_name(variant: Variant, parameters: tuple[str, ...]) -> dict[tuple[Any, ...], str]:
    """The type of each array, by its argument's name and its keys within that."""
    return {(_name(position, parameters), *keys): words for (position, *keys), words in variant.types.items()}


def _name(position: int | str, parameters: tuple[str, ...]) -> str:
    if isinstance(position, str):  # a keyword
        return position
    return parameters[position] if position < len(parameters) else f"#{position + 1}"
