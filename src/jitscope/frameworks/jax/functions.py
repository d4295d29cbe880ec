"""Says which function of the user's a JAX object stands for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

import jax

from jitscope.model.vocabulary import EAGER
from jitscope.recorder.values import cells_of

_JAX = os.path.dirname(jax.__file__) + os.sep
_MAX_LAYERS = 32
_TRANSFORMS = {"grad", "value_and_grad", "vmap", "jacfwd", "jacrev", "checkpoint", "shard_map", "pmap"}
TRANSFORMED = " (transformed)"  # ends the name of what `grad` or `vmap` made of a function that was jitted first


class Function(NamedTuple):
    name: str
    file: str | None
    line: int | None
    layers: str = ""  # the wrappers round it, which tell `jit(f)` from `jit(grad(f))`

    @property
    def is_eager(self) -> bool:
        """Whether it is one of JAX's own operations."""
        return self.file is not None and self.file.startswith(_JAX)

    @property
    def identity(self) -> str:
        return f"jax:{self.file}:{self.line}:{self.name}:{self.layers}"

    @property
    def unit(self) -> str:
        return f"jax:{EAGER}" if self.is_eager else self.identity


def of_callable(function: Any) -> Function:
    *wrappers, inner = layers(function)
    code = inner.__code__ if type(inner) is FunctionType else getattr(type(inner).__call__, "__code__", None)
    name = (inner if type(inner) is FunctionType else type(inner)).__qualname__.rpartition("<locals>.")[2]
    codes = [_code_of(each) for each in wrappers if type(each) is FunctionType]
    for wrapper in reversed(codes):
        maker = wrapper.co_qualname.partition(".")[0]
        if maker in _TRANSFORMS and wrapper.co_filename.startswith(_JAX):
            name = f"{maker}({name})"
    file, line = (code.co_filename, code.co_firstlineno) if code else (None, None)
    return Function(name, file, line, ",".join(each.co_qualname for each in codes))


def _code_of(wrapper: Any) -> CodeType:
    """JAX puts the same wrapper round the result of each of its transformations."""
    if wrapper.__code__.co_name == "reraise_with_filtered_traceback":
        wrapper = inner if type(inner := cells_of(wrapper).get("fun")) is FunctionType else wrapper
    code: CodeType = wrapper.__code__
    return code


def of_trace(debug_info: Any) -> Function:
    """JAX keeps only "name at file:line" with what it derives from a trace."""
    if found := re.fullmatch(r"(.*?) at (.*):(\d+)", debug_info.func_src_info, re.DOTALL):
        return Function(found[1], found[2], int(found[3]))
    return Function(debug_info.func_src_info, None, None)


def layers(function: Any) -> Iterator[Any]:
    """From the outermost wrapper to the function itself."""
    for _ in range(_MAX_LAYERS):
        yield function
        if isinstance(function, partial):
            function = function.func
        elif type(function) is MethodType:
            function = function.__func__
        elif "__wrapped__" in (attributes := _attributes(function)):
            function = attributes["__wrapped__"]
        else:
            return


def bound_values(function: Any) -> dict[str, Any]:
    """What a closure or a partial has captured."""
    *wrappers, inner = layers(function)
    found = cells_of(inner)
    for wrapper in wrappers:
        if isinstance(wrapper, partial):
            found |= {f"argument {position}": each for position, each in enumerate(wrapper.args, 1)} | wrapper.keywords
    return found


def _attributes(thing: Any) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(thing, "__dict__"))
    except AttributeError:
        return {}
