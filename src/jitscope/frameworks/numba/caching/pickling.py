"""Pickles in which the program's functions, classes and modules are numbers, so that they load as themselves."""

from __future__ import annotations

import importlib
import io
import pickle
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target

from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.packages import module_of, named, without_hooks
from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.tokens import IDENTITY_IN_NAME
from jitscope.recorder.faults import is_interruption

# What means something only as that very object.
IDENTITIES = (type, FunctionType, ModuleType, Dispatcher, _Intrinsic)
_UNIQUE_TYPES = (types.ClassType, types.DeferredType, types.UndefinedFunctionType)


class Itself(NamedTuple):
    """Holds an object that must not be copied, such as an array whose address matters."""

    value: Any


class Table:
    """The objects that a trace's answers have named so far. Equal traces give equal numbers, in any process."""

    def __init__(self) -> None:
        self.objects: list[Any] = []
        self.numbers: dict[int, int] = {}  # by the object's identity

    def add(self, thing: Any) -> int:
        if id(thing) not in self.numbers:
            self.numbers[id(thing)] = len(self.objects)
            self.objects.append(thing)
        return self.numbers[id(thing)]

    def dumps(self, value: Any) -> bytes:
        file = io.BytesIO()
        Pickler(file, self).dump(value)
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        return Unpickler(io.BytesIO(data), self).load()


class Pickler(pickle.Pickler):
    """Raises `UntrackableError` for what another process could not find."""

    def __init__(self, file: io.BytesIO, table: Table) -> None:
        super().__init__(file, protocol=4)
        self._numbers = table.numbers
        self._types_begun: set[int] = set()  # by identity

    def dump(self, value: Any) -> None:
        try:
            super().dump(value)
        except (pickle.PicklingError, TypeError, AttributeError, ReferenceError) as error:
            if is_interruption(error):
                raise
            raise UntrackableError(f"one of its types cannot be stored ({error})") from None

    def persistent_id(self, value: Any) -> Any:
        if id(value) in self._numbers:
            return self._numbers[id(value)]
        if type(value) is str:
            return self._template_of(value)
        if isinstance(value, ModuleType) and ownership.is_own_module(value.__name__):
            return value.__name__, None
        return ownership.address_of(value) if callable(value) else None

    def _template_of(self, text: str) -> list[Any] | None:
        """A type's name in parts, if it holds the identities of known objects. Types may be compared by their names."""
        if "#" not in text and " at 0x" not in text:
            return None
        parts: list[Any] = IDENTITY_IN_NAME.split(text)
        for position in range(1, len(parts), 2):
            parts[position] = self._known_identity(parts[position]) or parts[position]
        return parts if any(type(each) is tuple for each in parts) else None

    def _known_identity(self, digits: str) -> tuple[int, str] | None:
        """The number of the object whose identity this is, and the format in which it is written."""
        if int(digits, 16) in self._numbers:
            return self._numbers[int(digits, 16)], "x"
        if digits.isdecimal() and int(digits) in self._numbers:
            return self._numbers[int(digits)], "d"
        return None

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.Function:  # whose templates are classes without a name
            return _function_type, (value.typing_key,)
        if kind is types.ExternalFunctionPointer:  # likewise
            return kind, (value.sig, value.get_pointer, value.cconv)
        if _is_view_of_container(value):  # which holds its iterator, and that holds it
            return kind, (value.parent,)
        if isinstance(value, types.Type):
            self._refuse_cycle(value)
        if kind in _UNIQUE_TYPES or (kind is Itself and id(value.value) not in self._numbers):
            raise UntrackableError("it reaches a class, a function or an array in a way that cannot be followed")
        is_ours_or_pythons = module_of(value).startswith(("jitscope.", "builtins"))
        if isinstance(value, IDENTITIES) and not is_ours_or_pythons:
            name = getattr(value, "__qualname__", value.__name__)
            raise UntrackableError(f"it reaches `{name}` in a way that cannot be followed")
        return NotImplemented

    def _refuse_cycle(self, numba_type: types.Type) -> None:
        """Numba would load a type that holds itself half made. Only such a type comes up here twice."""
        if id(numba_type) in self._types_begun:
            raise UntrackableError(f"its type `{numba_type}` holds itself, so it cannot be stored")
        self._types_begun.add(id(numba_type))


class Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, table: Table) -> None:
        super().__init__(file)
        self._table = table

    def persistent_load(self, reference: Any) -> Any:
        if isinstance(reference, int):
            return self._table.objects[reference]
        if isinstance(reference, list):
            return "".join(map(self._text_of, reference))
        module, name = reference
        imported = importlib.import_module(module)
        return imported if name is None else without_hooks(named(module, name))

    def _text_of(self, part: str | tuple[int, str]) -> str:
        if isinstance(part, str):
            return part
        number, form = part
        return format(id(self._table.objects[number]), form)


def _is_view_of_container(value: Any) -> bool:
    """Whether it is one of Numba's types for what a typed dict, list or set yields, such as that of `keys()`."""
    return isinstance(value, types.SimpleIterableType) and value.is_internal and hasattr(value, "parent")


def _function_type(key: Any) -> Any:
    return cpu_target.typing_context.resolve_value_type(key)
