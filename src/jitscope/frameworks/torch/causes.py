"""Puts Dynamo's failed guards and graph breaks in the user's terms."""

from __future__ import annotations

import ast
import re
from types import CodeType
from typing import Any, NamedTuple

import torch

from jitscope.model import vocabulary
from jitscope.model.causes import BECAME, TRAIT_BECAME, Cause, Explanation, Kind, statement
from jitscope.recorder.values import describe_value

NEW_CODE = statement("it is new code, or torch._dynamo.reset() dropped what had been compiled")
BYPASSED = Kind("Inductor does not cache it: {subject}")

_GLOBAL_STATE = Kind("torch's global state changed: {subject}")
_OTHER_BACKEND = statement("it was compiled with another backend object, or other options")
_OTHER_GUARD = Kind("the guard `{subject}` failed")

# The subject of these is a `Variable`.
_DELETED = Kind("{subject} is a new object: the last one was deleted")
_NEW_OBJECT = Kind("{subject} is a new object")
_NEW_TYPE = Kind("{subject} is a new object of another type")
_MISSING = Kind("{subject} is gone")
_NOT_ALIASED = Kind("{subject} is no longer the same object as {old}")
_ABOUT = Kind("{subject}: {details}")

# The details of `_ABOUT`
_ON_AXIS = Kind("{details} on axis {subject}")
_TRAIT_CHANGED = Kind("its {subject} changed")
_TRAIT_IS_NOW = Kind("{subject} became {new}")
_VALUE_CHANGED = Kind("{old} changed")
_LENGTH = Kind("length {details}")
_ASSUMPTION = Kind("its shape breaks the assumption `{old}`")
_SHAPE_ASSUMPTION = Kind("its shape {new} breaks the assumption `{old}`")
_OTHER_DEVICE = statement("its device, or whether it is an inference tensor, changed")

_NOTHING = object()
_SHOWN = 12  # arguments in a signature

_TENSOR = re.compile(r"tensor '(?P<name>.+?)' (?P<what>[\w ]+?) mismatch(?: at index (?P<index>\d+))?\.(?P<rest>.*)")
_CHECK = re.compile(r"___check_(?P<what>type|obj)_id\((?P<name>.+), \d+\)")
_EQUAL = re.compile(r"(?P<length>len\()?(?P<name>[\w.\[\]'\" ]+?)(?(length)\)) (?:==|is|!=) (?P<old>.+)")
_ALIAS = re.compile(r"(\S+) is (\S+)")
_SIZE = re.compile(r"(?P<name>[\w.\[\]'\"]+)\.size\(\)\[(?P<index>\d+)\]")
_DTYPES = {"Float": "float32", "Double": "float64", "Half": "float16", "Long": "int64", "Int": "int32"}
_DTYPES |= {"BFloat16": "bfloat16", "Bool": "bool", "Short": "int16", "Char": "int8", "Byte": "uint8"}
_DTYPES |= {"ComplexFloat": "complex64", "ComplexDouble": "complex128"}


class Variable(NamedTuple):
    """What a guard is about, under the name that the user knows it by."""

    name: str
    role: str | None  # "argument" or "global"

    def __str__(self) -> str:
        return f"{self.role} `{self.name}`" if self.role else f"`{self.name}`"


def signature(code: CodeType, names: dict[str, Any]) -> str:
    values = [names.get(name) for name in code.co_varnames[: min(code.co_argcount, _SHOWN)]]
    return f"({', '.join(map(_kind, values))})"


def of_guard(reason: str, frame: Any) -> Explanation:
    """Read the guard that the latest version failed. `frame` is that of the call which failed it."""
    guard = re.split(r"\s+# |\n", reason.partition(": ")[2])[0].strip()
    if found := re.match(r"GLOBAL_STATE changed: *(.*)", guard):
        return Cause(_GLOBAL_STATE, found[1].strip()), vocabulary.OPTIONS
    if guard.startswith("BACKEND_MATCH"):
        return _OTHER_BACKEND, vocabulary.OPTIONS
    return _variable_change(guard, frame), vocabulary.ARGUMENTS


def _variable_change(guard: str, frame: Any) -> Cause:
    if found := re.search(r"invalidated because (.+) got deallocated", guard):
        return Cause(_DELETED, _variable(found[1]))
    if found := _TENSOR.match(guard):
        return _about(found, _tensor_change(found))
    if found := _CHECK.match(guard):
        return _object_change(found, guard, frame)
    if guard.startswith("KeyError on "):
        return Cause(_MISSING, _variable(guard.removeprefix("KeyError on ")))
    if found := _SIZE.search(guard):
        return _about(found, _broken_assumption(guard[:80], _look_up(found["name"], frame)))

    alias = _ALIAS.fullmatch(guard)
    if alias and alias[2] not in ("None", "True", "False"):
        return Cause(_NOT_ALIASED, _variable(alias[1]), _variable(alias[2]))
    comparison = _EQUAL.fullmatch(guard)
    # Only the guard on a dict's length is worded as a failure, with "!=".
    if comparison and (comparison["length"] or " != " not in guard):
        return _about(comparison, _value_change(comparison, frame))
    return Cause(_OTHER_GUARD, guard[:160])


def _about(found: re.Match[str], change: Cause) -> Cause:
    return Cause(_ABOUT, _variable(found["name"]), details=[change])


def _tensor_change(found: re.Match[str]) -> Cause:
    trait, axis = found["what"], found["index"]
    if values := re.search(r"expected (.+), actual (.+)", found["rest"]):
        if trait == "dispatch key set":
            return _OTHER_DEVICE
        old, new = (_DTYPES.get(each, each) for each in values.groups())
        change = Cause(TRAIT_BECAME, trait, old, new)
        return Cause(_ON_AXIS, axis, details=[change]) if axis else change
    if axis:
        return Cause(_TRAIT_CHANGED, f"{trait} {axis}")
    if trait == "requires_grad":
        was_off = found["rest"].strip().endswith("0")
        return Cause(_TRAIT_IS_NOW, trait, new=was_off)
    return Cause(_TRAIT_CHANGED, trait)


def _broken_assumption(assumption: str, value: Any) -> Cause:
    if isinstance(value, torch.Tensor):
        return Cause(_SHAPE_ASSUMPTION, old=assumption, new=str(tuple(value.shape)))
    return Cause(_ASSUMPTION, old=assumption)


def _object_change(found: re.Match[str], guard: str, frame: Any) -> Cause:
    variable = _variable(found["name"])
    if found["what"] == "obj":
        return Cause(_NEW_OBJECT, variable)
    value = _look_up(found["name"], frame)
    if value is _NOTHING:
        return Cause(_NEW_TYPE, variable)
    new_type = type(value).__name__
    if old_type := re.search(r"type=<class '(?:.*\.)?(\w+)'>", guard):
        return _about(found, Cause(TRAIT_BECAME, "its type", old_type[1], new_type))
    return _about(found, Cause(_TRAIT_IS_NOW, "its type", new=new_type))


def _value_change(found: re.Match[str], frame: Any) -> Cause:
    old, value = found["old"][:60], _look_up(found["name"], frame)
    if found["length"]:
        value = len(value) if type(value) in (list, tuple, dict) else _NOTHING
    if value is _NOTHING:
        change = Cause(_VALUE_CHANGED, old=old)
    else:
        change = Cause(BECAME, old=old, new=_kind(value, with_value=True)[:60])
    return Cause(_LENGTH, details=[change]) if found["length"] else change


def is_about_wrapped(cause: Cause) -> bool:
    """Whether a guard of torch's wrapper, which all of its own modules share, is about the module inside."""
    return _is_wrapped(cause.subject)


def outside_wrapper(cause: Cause) -> Cause:
    """The same cause of torch's wrapper, with the user's names in place of the wrapper's."""
    return cause._replace(subject=_unwrapped(cause.subject), old=_unwrapped(cause.old))


def _is_wrapped(part: object) -> bool:
    return isinstance(part, Variable) and part.role == "argument" and part.name.startswith("fn")


def _unwrapped(part: object) -> object:
    if not isinstance(part, Variable):
        return part
    if _is_wrapped(part):
        return Variable("module" + part.name.removeprefix("fn"), None)
    if part.name == "args[0]":
        return Variable("input", part.role)
    return part


def _variable(source: str) -> Variable:
    """Read Dynamo's name for a value. `self._modules['a'].b` is `self.a.b` to the user."""
    source = re.sub(r"\._(?:modules|parameters|buffers)\['(\w+)'\]", r".\1", source.strip())
    source = re.sub(r"^L\['(\w+)'\]|___from_numpy\((.*)\)", lambda found: found[1] or found[2], source)
    source = source.removesuffix(".__code__")
    if found := re.match(r"G\['(\w+)'\](.*)", source):
        return Variable(found[1] + found[2], "global")
    return Variable(source, "argument")


def _look_up(source: str, frame: Any) -> Any:
    """The value that Dynamo's name stands for, found without running any of the program's code, or `_NOTHING`."""
    local, module = frame.f_locals, frame.f_globals

    def follow(node: ast.expr) -> Any:
        if isinstance(node, ast.Name):
            return {"G": module, "L": local}.get(node.id) or local[node.id]
        if isinstance(node, ast.Attribute):
            return object.__getattribute__(follow(node.value), "__dict__")[node.attr]
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Constant):
            container = follow(node.value)
            base: Any = next(kind for kind in (dict, list, tuple) if isinstance(container, kind))
            return base.__getitem__(container, node.slice.value)
        raise LookupError

    try:
        return follow(ast.parse(source.strip(), mode="eval").body)
    except (LookupError, AttributeError, SyntaxError, StopIteration, TypeError):
        return _NOTHING


def _kind(value: Any, with_value: bool = False) -> str:
    if type(value) in (torch.Tensor, torch.nn.Parameter) and not value.is_nested:
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return describe_value(value) if with_value else type(value).__name__


def of_break(reason: str, error: Any) -> str:
    """A graph break in brief. Dynamo's text is a page long; its title and the context show what to change."""
    text = str(getattr(error, "msg", None) or reason)
    title = getattr(error, "gb_type", None) or text.strip().partition("\n")[0]
    context = re.search(r"Developer debug context: (.+)", text)
    detail = re.sub(r"\s+", " ", context[1]).strip() if context else ""
    if len(detail) > 60:
        detail = detail[:60] + "..."
    return f"{title} ({detail})" if detail else str(title)
