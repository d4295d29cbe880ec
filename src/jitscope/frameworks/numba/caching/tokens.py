"""The tokens of Numba's own kinds of object, which descriptions and walks share."""

from __future__ import annotations

import functools
import re
import weakref
from typing import Any

from llvmlite import ir
from numba.core import cpu_options, types
from numba.core.base import BaseContext as TargetContext
from numba.core.datamodel import default_manager
from numba.core.typing.context import BaseContext as TypingContext
from numba.core.typing.templates import Signature
from numba.core.withcontexts import _ObjModeContextType, parallel_chunksize

from jitscope.buildcache.tokens import Tokens
from jitscope.frameworks.numba.caching import ownership

# The identity of an object within a type's name: that of a function, a jitclass or a deferred type.
IDENTITY_IN_NAME = re.compile(r"(?:(?<= at 0x)|(?<=#))([0-9a-f]{6,})")


def option_text(value: Any) -> str:
    """An option's value as text that is the same in each process, which the order of a set is not."""
    if isinstance(value, cpu_options.FastMathOptions):
        value = value.flags
    if isinstance(value, (set, frozenset)):
        return repr(sorted(value))
    if isinstance(value, cpu_options.ParallelOptions):
        return str(value.encode())
    return repr(value)


class NumbaTokens(Tokens):
    """Knows types, signatures and options."""

    compilers = ownership.OWN_PACKAGES

    def is_library_module(self, module: str) -> bool:
        return ownership.is_own_module(module)

    def special(self, value: Any) -> str | None:
        bases = type(value).__mro__
        if types.Type in bases:
            return self.type_token(value)
        if ownership.is_jitclass(value):
            return self.jitclass_token(value)
        if _ObjModeContextType in bases:
            return self.refuse("is an object-mode block")
        if Signature in bases:
            return f"signature {self.tokens(value.return_type, value.args, value.recvr)}"
        if cpu_options.InlineOptions in bases:
            return f"inline {self.token(value.value)}"
        if cpu_options.AbstractOptionValue in bases:
            return f"option {option_text(value)}"
        if ir.Type in bases or ir.Constant in bases:
            return f"llvm {value}"
        if value is parallel_chunksize:
            return "parallel_chunksize"
        if TypingContext in bases or TargetContext in bases or value is default_manager:
            return type(value).__name__  # what is asked of these is observed
        return None

    def jitclass_token(self, cls: Any) -> str:
        return f"jitclass {self.token(cls.class_type)}"

    def type_token(self, numba_type: Any) -> str:
        kind = type(numba_type)
        if kind in (types.Integer, types.Float, types.Complex, types.Boolean):
            return str(numba_type.name)
        return f"type {self.token(kind)} {self.token(_content_of(numba_type))}"


def _content_of(numba_type: Any) -> Any:
    """What tells a type from the others of its class."""
    bases = type(numba_type).__mro__
    if types.Omitted in bases:
        return numba_type.value
    if types.Literal in bases:
        return numba_type.literal_value
    if types.Record in bases:
        return numba_type.dtype, numba_type.aligned
    if types.ExternalFunction in bases:
        return numba_type.key
    if types.ExternalFunctionPointer in bases:
        return numba_type.key
    if types.UndefinedFunctionType in bases:
        return sorted(numba_type.dispatchers, key=lambda each: (each.__name__, each.__code__.co_firstlineno))
    if types.FunctionType in bases:
        return numba_type.signature
    if types.ClassInstanceType in bases:
        return numba_type.class_type
    if types.ClassType in bases:
        members = numba_type.jit_methods, numba_type.jit_props, numba_type.jit_static_methods
        return numba_type.class_name, dict(numba_type.struct), members
    if types.BaseFunction in bases:
        return numba_type.typing_key
    if types.BoundFunction in bases:
        return numba_type.template, numba_type.this

    key = numba_type.key
    if isinstance(key, weakref.ref):
        return key()
    key_says_all = ownership.is_own_class(type(numba_type)) and key is not numba_type.name
    if key_says_all:
        return key
    attributes = {name: value for name, value in vars(numba_type).items() if not _is_derived(numba_type, name)}
    return attributes | {"name": IDENTITY_IN_NAME.sub("", str(numba_type.name))}


def _is_derived(numba_type: Any, attribute: str) -> bool:
    """Whether an attribute is one that a type gains as it is used."""
    is_cached = isinstance(getattr(type(numba_type), attribute, None), functools.cached_property)
    return is_cached or attribute == "_code"
