"""The pickles within compiled code: exceptions with their lines, and the types and classes of what is returned.

Loaded in another process, they would give copies of the program's classes and jitted functions, and the lines of
another day. So an entry says what each one stands for, and Numba gets that in place of unpickling it.
"""

from __future__ import annotations

import dis
import functools
import io
import os
from collections.abc import Callable
from types import FunctionType
from typing import TYPE_CHECKING, Any, NamedTuple

from numba import cloudpickle
from numba.core import serialize

from jitscope.buildcache import bytecode
from jitscope.buildcache.packages import module_of, named
from jitscope.frameworks.numba.caching import ownership, pointers
from jitscope.frameworks.numba.caching.pickling import IDENTITIES, Table
from jitscope.frameworks.numba.caching.switches import MEASURES

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.traces import Scopes
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks


class Meaning(NamedTuple):
    """What an embedded pickle stands for, where that is not what unpickling it gives."""

    value: Any  # None if it holds no copies, and so loads as it should
    place: Any  # of an exception: the name of its function, its file and its line


_meanings: dict[bytes, Meaning] = {}  # in this process


class PickleObserver:
    """Notes the pickles that Numba embeds, if they would mean something else in another process."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        self._embedded: Any = None  # the value that is being embedded; Numba's compiler lock guards this
        for method in ("serialize_object", "serialize_uncached"):
            hooks.wrap(f"numba.core.pythonapi:PythonAPI.{method}", MEASURES, self._embedding)
        hooks.set(serialize, "dumps", functools.partial(self._dumps, serialize.dumps))
        hooks.set(cloudpickle, "loads", functools.partial(_loads, cloudpickle.loads))

    def _embedding(self, _: object, value: Any) -> Finish:
        self._embedded = value
        return lambda *_: setattr(self, "_embedded", None)

    def _dumps(self, dumps: Callable[[Any], bytes], value: Any) -> bytes:
        data, trace = dumps(value), self._scopes.trace
        if trace is None or value is not self._embedded:
            return data
        meaning = Meaning(value if _holds_a_copy(value) else None, value[2] if _is_programs_raise(value) else None)
        if meaning.value is None and meaning.place is None:
            return data
        if not can_bind({data: meaning}):
            data += os.urandom(8)  # which unpickling ignores
        trace.pickles[data] = _meanings[data] = meaning
        return data


def _loads(loads: Any, data: Any, /, **options: Any) -> Any:
    meaning = _meanings.get(data) if type(data) is bytes else None
    if meaning is None:
        return loads(data, **options)
    value = loads(data) if meaning.value is None else meaning.value
    return value if meaning.place is None else (*value[:2], meaning.place)


def can_bind(pickles: dict[bytes, Meaning]) -> bool:
    """Whether none of the pickles has another meaning in this process already."""
    return all(_meanings.get(data, meaning) == meaning for data, meaning in pickles.items())


def bind(pickles: dict[bytes, Meaning]) -> None:
    _meanings.update(pickles)


def _is_programs_raise(value: Any) -> bool:
    """Whether it is an exception's class, arguments and place, and that place is not in Numba."""
    match value:
        case (_, tuple(), (str(), str() as file, int())):
            return not ownership.is_numbas_file(file)
    return False


class _CopyFinder(cloudpickle.Pickler):  # type: ignore[misc]
    """Finds whether a pickle would hold a copy of a shared array, or of a foreign function or class."""

    has_found = False

    def persistent_id(self, value: Any) -> int | None:
        if pointers.is_shared_array(value):
            self.has_found = True
            return 0
        if not isinstance(value, IDENTITIES):
            return None
        module = module_of(value)
        is_found_by_name = module != "__main__" and named(module, getattr(value, "__qualname__", "")) is value
        is_jitted = hasattr(value, "py_func")
        if is_jitted or not (is_found_by_name or ownership.is_own_module(module)):
            self.has_found = True
        return 0


def _holds_a_copy(value: Any) -> bool:
    finder = _CopyFinder(io.BytesIO(), protocol=4)
    finder.dump(value)
    return finder.has_found


# Lines


class _Place(NamedTuple):
    """An instruction of a function. It unpickles as the name, the file and the line that the instruction has then."""

    name: str
    function: Any
    code_number: int  # among the function's code and all that is nested in it
    offset: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _locate, tuple(self)


def _locate(name: str, function: Any, code_number: int, offset: int) -> tuple[str, str, int | None]:
    code = bytecode.summarize(function.__code__).nested[code_number]
    line = next(line for start, end, line in code.co_lines() if start <= offset < end)
    return name, code.co_filename, line


def movable(pickles: dict[bytes, Meaning], table: Table) -> dict[bytes, Meaning]:
    """The pickles' meanings, in a form that follows the functions of a table to wherever they have moved."""
    functions = [each for each in table.objects if type(each) is FunctionType]
    result = dict(pickles)
    for data, meaning in pickles.items():
        if meaning.place:
            result[data] = meaning._replace(place=_find(functions, *meaning.place) or meaning.place)
    return result


def _find(functions: list[Any], name: str, file: str, line: int) -> _Place | None:
    """An instruction on that line: one that raises, if there is one."""
    first = None
    for function in functions:
        if function.__code__.co_filename != file:
            continue
        for number, code in enumerate(bytecode.summarize(function.__code__).nested):
            for instruction in dis.get_instructions(code):
                if instruction.positions and instruction.positions.lineno == line:
                    place = _Place(name, function, number, instruction.offset)
                    if instruction.opname == "RAISE_VARARGS":
                        return place
                    first = first or place
    return first
