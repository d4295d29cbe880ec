"""Puts Dynamo's failed guards and graph breaks in the user's terms."""

from __future__ import annotations

import ast
import re
from types import CodeType
from typing import Any

import torch

from jitscope.model import vocabulary
from jitscope.recorder.values import describe_value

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


def signature(code: CodeType, names: dict[str, Any]) -> str:
    values = [names.get(name) for name in code.co_varnames[: min(code.co_argcount, _SHOWN)]]
    return f"({', '.join(map(_kind, values))})"


def of_guard(reason: str, local: dict[str, Any], module: dict[str, Any]) -> tuple[str, str]:
    """The cause and its reason, from the guard that the latest version failed."""
    guard = re.split(r"\s+# |\n", reason.partition(": ")[2])[0].strip()
    if found := re.match(r"GLOBAL_STATE changed: *(.*)", guard):
        return f"torch's global state changed: {found[1].strip()}", vocabulary.OPTIONS
    if guard.startswith("BACKEND_MATCH"):
        return "it was compiled with another backend object, or other options", vocabulary.OPTIONS
    if found := re.search(r"invalidated because (.+) got deallocated", guard):
        return f"{_subject(found[1])} is a new object: the last one was deleted", vocabulary.ARGUMENTS
    return _changed(guard, local, module), vocabulary.ARGUMENTS


def _changed(guard: str, local: dict[str, Any], module: dict[str, Any]) -> str:
    if found := _TENSOR.match(guard):
        return f"{_subject(found['name'])}: {_tensor_change(found)}"
    if found := _CHECK.match(guard):
        value = _look_up(found["name"], local, module)
        if found["what"] == "obj" or value is _NOTHING:
            return f"{_subject(found['name'])} is a new object" + " of another type" * (found["what"] == "type")
        old = re.search(r"type=<class '(?:.*\.)?(\w+)'>", guard)
        return f"{_subject(found['name'])}: its type {f'{old[1]} ' if old else ''}became {type(value).__name__}"
    if guard.startswith("KeyError on "):
        return f"{_subject(guard.removeprefix('KeyError on '))} is gone"
    if found := _SIZE.search(guard):
        value = _look_up(found["name"], local, module)
        shape = f" {tuple(value.shape)}" if isinstance(value, torch.Tensor) else ""
        return f"{_subject(found['name'])}: its shape{shape} breaks the assumption `{guard[:80]}`"
    if (found := _ALIAS.fullmatch(guard)) and found[2] not in ("None", "True", "False"):
        return f"{_subject(found[1])} is no longer the same object as {_subject(found[2])}"
    # The guard on a dict's length is worded as a failure.
    if (found := _EQUAL.fullmatch(guard)) and (found["length"] or " != " not in guard):
        value = _look_up(found["name"], local, module)
        if found["length"]:
            value = len(value) if type(value) in (list, tuple, dict) else _NOTHING
        now = "changed" if value is _NOTHING else f"became {_kind(value, with_value=True)[:60]}"
        return f"{_subject(found['name'])}: {'length ' * bool(found['length'])}{found['old'][:60]} {now}"
    return f"the guard `{guard[:160]}` failed"


def _tensor_change(found: re.Match[str]) -> str:
    what = found["what"] + (f" {found['index']}" if found["index"] else "")
    if values := re.search(r"expected (.+), actual (.+)", found["rest"]):
        old, new = (_DTYPES.get(each, each) for each in values.groups())
        if what == "dispatch key set":
            return "its device, or whether it is an inference tensor, changed"
        axis = f" on axis {found['index']}" if found["index"] else ""
        return f"{found['what']} {old} became {new}{axis}"
    if what == "requires_grad":
        return f"requires_grad became {found['rest'].strip().endswith('0')}"
    return f"its {what} changed"


def _subject(source: str) -> str:
    """`self._modules['a'].b` is `self.a.b` to the user."""
    source = re.sub(r"\._(?:modules|parameters|buffers)\['(\w+)'\]", r".\1", source.strip())
    source = re.sub(r"^L\['(\w+)'\]|___from_numpy\((.*)\)", lambda found: found[1] or found[2], source)
    source = source.removesuffix(".__code__")
    if found := re.match(r"G\['(\w+)'\](.*)", source):
        return f"global `{found[1]}{found[2]}`"
    return f"argument `{source}`"


def _look_up(source: str, local: dict[str, Any], module: dict[str, Any]) -> Any:
    """Follows names, attributes and items, without running any of the program's code."""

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
    """Dynamo's text is a page long. Its title and the context are enough to see what to change."""
    text = str(getattr(error, "msg", None) or reason)
    title = getattr(error, "gb_type", None) or text.strip().partition("\n")[0]
    context = re.search(r"Developer debug context: (.+)", text)
    detail = re.sub(r"\s+", " ", context[1]).strip() if context else ""
    return f"{title} ({detail[:60]}{'...' * (len(detail) > 60)})" if detail else str(title)
