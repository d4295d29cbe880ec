"""Turns a compile result into bytes and back. The program's own objects are stored by label, never by value."""

from __future__ import annotations

import io
import pickle
import re
import sys
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm
from numba.cloudpickle import cloudpickle
from numba.core import types
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher

from jitscope.buildcache.manifest import UntrackableError, digest
from jitscope.frameworks.numba.caching.objects import is_internal

if TYPE_CHECKING:
    from jitscope.buildcache.walker import Walker

_IR_NAME = re.compile(r'[@%]"[^"]*"|[@%#!][\w.$-]+')


def dumps(value: Any, walker: Walker) -> bytes:
    """Pickle a value, with labels in place of the walker's subjects."""

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def persistent_id(self, each: Any) -> str | None:
            label = walker.label_of(each)
            if label is None and isinstance(each, Dispatcher) and not is_internal(each.py_func):
                raise UntrackableError(f"it returns or passes on `{each.py_func.__name__}`, an inner function")
            return label

    data = io.BytesIO()
    Pickler(data, protocol=4).dump(value)
    return data.getvalue()


def loads(data: bytes, walker: Walker) -> Any:
    """Unpickle a value, with this process's own objects in place of the labels."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, label: str) -> Any:
            return walker.subjects[label]

    return Unpickler(io.BytesIO(data)).load()


def pack(result: Any, walker: Walker) -> bytes:
    _check_storable(result)
    descriptor = result.fndesc
    kept = descriptor.typemap, descriptor.calltypes  # which `_reduce` drops
    try:
        return dumps(result._reduce(), walker)
    except UntrackableError:
        raise
    except Exception as error:
        raise UntrackableError(f"Numba cannot store it ({type(error).__name__}: {error})") from None
    finally:
        descriptor.typemap, descriptor.calltypes = kept


def _check_storable(result: Any) -> None:
    library = result.library
    if result.objectmode or result.lifted:
        raise UntrackableError("it uses object mode")
    if isinstance(result.signature.return_type, types.Generator):
        raise UntrackableError("it is a generator, which Numba cannot call from new code once it has been stored")
    if library.has_dynamic_globals:
        raise UntrackableError(
            "its code holds an address: of a large global array, a pointer, a function object or the thread pool"
        )
    if any(each.name.startswith(".numba.unresolved$") for each in library._final_module.global_variables):
        raise UntrackableError("it is mutually recursive")


def unpack(data: bytes, walker: Walker, target_context: Any) -> Any:
    return CompileResult._rebuild(target_context, *loads(data, walker))


def name_classes(walker: Walker) -> None:
    """Give the same tracking id, in every process, to each class that compiled code would hold a pickle of.

    Otherwise cached code would raise or return a copy of a class from `__main__`, and `except` would miss it.
    """
    for label, subject in walker.subjects.items():
        is_pickled_by_value = isinstance(subject, type) and not _is_importable(subject)
        if is_pickled_by_value and not _set_tracking_id(subject):
            with walker.mode(running=False, where=label):
                walker.refuse("is a class that has been defined more than once, or pickled already")


def _is_importable(cls: type) -> bool:
    return cls.__module__ != "__main__" and getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls


def _set_tracking_id(cls: type) -> bool:
    """Return False if the id belongs to another class, or the class has another id."""
    tracking_id = digest(cls.__module__, cls.__qualname__)
    if cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.setdefault(tracking_id, cls) is not cls:
        return False
    return bool(cloudpickle._DYNAMIC_CLASS_TRACKER_BY_CLASS.setdefault(cls, tracking_id) == tracking_id)


def normalized_ir(data: bytes, walker: Walker) -> list[str]:
    """The lines of a packed result's optimised LLVM IR, without the names and the order, which vary."""
    library, *_ = loads(data, walker)
    _name, _kind, (_object_code, bitcode) = library
    lines = []
    for line in str(llvm.parse_bitcode(bitcode)).splitlines():
        is_code_or_data = line.startswith((" ", "@"))
        holds_names = "pickle" in line or "missing Environment" in line
        if is_code_or_data and not holds_names:
            lines.append(_IR_NAME.sub("", line))
    return sorted(lines)
