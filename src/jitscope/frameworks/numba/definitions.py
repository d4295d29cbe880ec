"""Says which of the user's functions a Numba object stands for."""

from __future__ import annotations

import inspect
from hashlib import sha1
from types import CodeType
from typing import Any

from numba.core import types

from jitscope.recorder.values import cells_of, describe_value, without_locals


class Definition:
    """A function with its options and closure. Holds only text, so it keeps nothing of the program's alive."""

    def __init__(self, function: Any, decorator: str, options: dict[str, Any], name: str | None = None) -> None:
        code = function.__code__
        self.internal = is_numbas_own(function)
        self.local = "<locals>" in function.__qualname__
        self.name: str = name or without_locals(function.__qualname__)
        if self.internal:
            self.name = f"{function.__module__}.{self.name}"
        self.file: str = code.co_filename
        self.line: int = code.co_firstlineno
        has_star_args = bool(code.co_flags & inspect.CO_VARARGS)
        self.parameters: tuple[str, ...] = code.co_varnames[: code.co_argcount + has_star_args]
        self.code = _digest(code)
        self.options = {"decorator": decorator} | {
            option: describe_value(value) for option, value in options.items() if value is not None
        }
        self.closure = {name: _describe_cell(value, 3) for name, value in cells_of(function).items()}
        self.generator = bool(code.co_flags & inspect.CO_GENERATOR)
        has_source_file = not self.file.startswith("<")
        self.can_cache = has_source_file and not self.internal and decorator not in ("jitclass", "stencil")
        self.unit = f"numba:{self.file}:{self.line}:{self.name}"

    @property
    def key(self) -> str:
        """Equal for two definitions that compile to the same kernel, in any process."""
        return f"{self.unit}:{self.code}:{sorted(self.options.items())}:{self.closure}"


def _describe_cell(value: Any, depth: int) -> str:
    """A closure's value. A jitted function comes with its own closure, where two from one factory differ."""
    function = value.py_func if hasattr(type(value), "typeof_pyval") else None
    if function is None or not function.__closure__ or not depth:
        return describe_value(value)
    inner = ", ".join(f"{name}={_describe_cell(each, depth - 1)}" for name, each in cells_of(function).items())
    return f"{describe_value(value)} with {inner}"


def _digest(code: CodeType) -> str:
    constants = [_digest(each) if isinstance(each, CodeType) else describe_value(each) for each in code.co_consts]
    return sha1(code.co_code + ascii((constants, code.co_names)).encode(), usedforsecurity=False).hexdigest()[:12]


def is_numbas_own(function: Any) -> bool:
    module = getattr(function, "__module__", None) or ""
    return module.startswith("numba.") and not module.startswith("numba.tests")


def is_jitclass_shim(function: Any) -> bool:
    """Numba generates a small function for each way into a jitclass from Python."""
    return function.__code__.co_varnames[:1] == ("__numba_self_",) or "__numba_cls_" in function.__globals__


def of_dispatcher(dispatcher: Any, arguments: tuple[Any, ...] | None = None) -> tuple[Definition, Any]:
    """The definition behind a dispatcher, and the Python function that it was read from."""
    function = dispatcher.py_func
    if is_jitclass_shim(function):
        member = _jitclass_member(function, arguments or next(iter(dispatcher.overloads), ()))
        if member:
            return member
    if function.__code__.co_varnames[:1] == ("self",) and arguments and _class_of(arguments[0]):
        return Definition(function, "jitclass", {}), function
    return Definition(function, "jit", dispatcher.targetoptions), function


def _class_of(argument: Any) -> Any:
    return argument.class_type if isinstance(argument, types.ClassInstanceType) else None


def _jitclass_member(shim: Any, arguments: tuple[Any, ...]) -> tuple[Definition, Any] | None:
    """The method, property or field that a shim leads to."""
    constructed = shim.__globals__.get("__numba_cls_")
    if constructed:
        cls, member = constructed.class_type, "__init__"
    elif arguments and _class_of(arguments[0]) is not None:
        cls, member = _class_of(arguments[0]), shim.__code__.co_names[0]
    else:
        return None
    writes = shim.__name__ == "mutator"
    found = cls.jit_methods.get(member) or cls.jit_props.get(member, {}).get("set" if writes else "get")
    if found:
        return Definition(found.py_func, "jitclass", {}), found.py_func
    name = f"{cls.class_name}.{member} ({'write' if writes else 'read'})"  # a plain field
    return Definition(cls.jit_methods["__init__"].py_func, "jitclass", {}, name), shim
