"""Gives tokens to the immutable objects that kernels and DAGs are made of.

The libraries have key builders of their own, but those rely on a comparison with the stored key: they take a function
for its name, a record type for its size, and 1.0 in single precision for the integer with its bits.
"""

from __future__ import annotations

import enum
import functools
import hashlib
import sys
from collections.abc import Callable, Mapping, Sequence, Set
from types import FunctionType
from typing import TYPE_CHECKING, Any

import islpy as isl
import numpy as np

from jitscope.buildcache.packages import package_of

if TYPE_CHECKING:
    from jitscope.buildcache.walker import Walker

_PLAIN = {str, int, bool, type(None), bytes}
_LONGEST = 80  # a longer token is replaced by its digest
_POINTER_SIZE = 8
_OPEN = ""  # in place of a token that is being made

# Attributes that no generated code depends on, or that only remember what follows from the others.
_INCIDENTAL = {"non_equality_tags", "allow_terminal_colors", "_hash_value", "hash_value", "_cache_manager"}
_INCIDENTAL |= {"_cached_hash", "_cached_written_variables"}
_REMEMBERED = ("_memoize_dic_", "_pytools_")


class _Dictionary:
    """A class whose instances have a `__dict__` and nothing else."""


class Structures:
    """The tokens of one look-up. Whatever is the program's own goes to the `walker`, as running code."""

    def __init__(self, walker: Walker) -> None:
        self.constants: set[str] = set()  # the floating-point numbers that were met
        self._walker = walker
        self._describers: dict[type, Callable[[Any], str]] = {}
        self._tokens: dict[int, str] = {}  # by identity
        self._alive: list[Any] = []  # so that no identity is used twice

    def token(self, value: Any) -> str:
        kind = type(value)
        if kind in _PLAIN:
            return repr(value)
        token = self._tokens.get(id(value))
        if token is not None:
            return token or self._walker.refuse(f"holds a {kind.__qualname__} that refers to itself")
        self._tokens[id(value)] = _OPEN
        self._alive.append(value)
        describe = self._describers.get(kind)
        if describe is None:
            describe = self._describers[kind] = self.describer_for(kind)
        token = describe(value)
        if len(token) > _LONGEST:
            token = hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()[:32]
        self._tokens[id(value)] = token
        return token

    def is_structure(self, kind: type) -> bool:
        """Whether a class is a library's, or derives from one that is."""
        packages = self._walker.compilers - {"numpy"}
        return not issubclass(kind, type) and any(package_of(base) in packages for base in kind.__mro__)

    def describer_for(self, kind: type) -> Callable[[Any], str]:
        """The method that makes the token of each instance of a class."""
        if kind in (tuple, list):
            return self._sequence
        if kind in (set, frozenset):
            return self._set
        if kind is dict:
            return self._mapping
        if issubclass(kind, (float, complex, np.number, np.bool_)) and self._walker.is_library(kind):
            return self._number
        if issubclass(kind, np.dtype):
            return self._dtype
        if kind is FunctionType:
            return self._function
        if package_of(kind) == "islpy":
            return self._isl
        if self.is_structure(kind) or hasattr(kind, "__dataclass_fields__"):
            return self._describer_of_structure(kind)
        return self._walked

    def _describer_of_structure(self, kind: type) -> Callable[[Any], str]:
        is_container = self._walker.is_library(kind) and not hasattr(kind, "__dataclass_fields__")
        if issubclass(kind, enum.Enum):
            return lambda member: f"{self._walked(kind)}.{member.name}"
        if is_container and issubclass(kind, Mapping):
            return self._mapping
        if is_container and issubclass(kind, (Sequence, Set)):  # a library's own sets keep their order
            return self._sequence
        if _has_hidden_state(kind):
            return lambda _: self._walker.refuse(f"holds a {kind.__qualname__}, whose state cannot be read")
        describe_attribute = self.token if self._walker.is_library(kind) else self._programs_attribute
        return functools.partial(self._state, self._walked(kind), describe_attribute)

    def _state(self, label: str, describe_attribute: Callable[[Any], str], value: Any) -> str:
        kind: type = type(value)
        parts = [label]
        for name in _state_names(kind, tuple(getattr(value, "__dict__", ()))):
            parts.append(f"{name}={describe_attribute(getattr(value, name, None))}")
        return f"<{' '.join(parts)}>"

    def _programs_attribute(self, value: Any) -> str:
        """Unlike the libraries' code, the program's may go by the order of a dictionary."""
        return self._walked(value) if type(value) in (dict, list) else self.token(value)

    def _sequence(self, items: Any) -> str:
        return f"({','.join([self.token(each) for each in items])})"

    def _set(self, items: Any) -> str:
        return f"{{{','.join(sorted([self.token(each) for each in items]))}}}"

    def _mapping(self, mapping: Any) -> str:
        """The libraries fill some from sets, and take two with equal items for equal."""
        keys = {self.token(key): key for key in mapping}
        return f"[{','.join([f'{token}:{self.token(mapping[keys[token]])}' for token in sorted(keys)])}]"

    def _number(self, number: Any) -> str:
        exact = number.tobytes().hex() if isinstance(number, np.generic) else repr(number)
        if isinstance(number, (float, complex, np.inexact)):
            self.constants.add(str(number))
        return f"{type(number).__name__} {exact}"

    def _dtype(self, dtype: Any) -> str:
        """A record type goes into the code under the name that the program has registered for it."""
        types = sys.modules.get("pyopencl.compyte.dtypes")
        name = types.TYPE_REGISTRY.dtype_to_name.get(dtype) if types and dtype.fields else None
        return f"{self._walked(dtype)} {name}"

    def _function(self, function: FunctionType) -> str:
        token = self._walked(function)
        if self._walker.is_library(function):  # its name alone does not tell two lambdas apart
            token += f" {function.__code__.co_firstlineno} {self.token(function.__defaults__)}"
        return token

    def _isl(self, value: Any) -> str:
        if isinstance(value, (isl.BasicSet, isl.Set)):
            value = _with_sorted_parameters(value)
        return f"{type(value).__name__} {str(value)!r}"

    def _walked(self, value: Any) -> str:
        with self._walker.mode(running=True):
            return self._walker.token(value)


def _with_sorted_parameters(points: Any) -> Any:
    """Loopy takes the order of the parameters in a kernel's assumptions from a set."""
    names = [points.get_dim_name(isl.dim_type.param, each) for each in range(points.dim(isl.dim_type.param))]
    if names == sorted(names):
        return points
    return points.align_params(isl.Space.create_from_names(points.get_ctx(), set=[], params=sorted(names)))


@functools.cache
def _slots(kind: type) -> list[str]:
    names: list[str] = []
    for base in kind.__mro__:
        slots = vars(base).get("__slots__", ())
        names += [slots] if isinstance(slots, str) else slots
    return [name for name in names if name not in ("__dict__", "__weakref__")]


def _has_hidden_state(kind: type) -> bool:
    """Whether an instance has room for more than its attributes, as that of an extension's class has."""
    room = _Dictionary.__basicsize__ + _POINTER_SIZE * len(_slots(kind))
    return kind.__basicsize__ > room or kind.__itemsize__ > 0


@functools.cache
def _state_names(kind: type, attributes: tuple[str, ...]) -> list[str]:
    def is_state(name: str) -> bool:
        is_remembered = name.startswith(_REMEMBERED) or type(getattr(kind, name, None)).__name__ == "cached_property"
        return name not in _INCIDENTAL and not is_remembered

    return sorted(filter(is_state, (*attributes, *_slots(kind))))
