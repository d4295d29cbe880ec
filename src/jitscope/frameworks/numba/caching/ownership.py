"""Tells Numba's own functions, classes and registrations from foreign ones."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any

import numba
from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.core.typing import templates

from jitscope.buildcache.packages import is_standard, module_of, named, top_level, without_hooks
from jitscope.recorder.values import cells_of

OWN_PACKAGES = frozenset({"numba", "llvmlite", "numpy"})
# Some of Numba's C types name their module without its package. A real module of that name is the program's.
_UNQUALIFIED = frozenset({"_nrt_python", "_box", "_dynfunc", "_dispatcher", "_devicearray", "_internal"})
_NUMBAS_FOLDER = os.path.dirname(numba.__file__) + os.sep

_TEMPLATE_STATE = {"_impl_cache", "_compiled_overloads", "_inline_overloads", "_overload_cache", "_abc_impl"}
_TEMPLATE_STATE |= {"__abstractmethods__", "__doc__", "__module__", "_lower_init"}
_MAX_DEPTH = 6

_addresses: dict[int, tuple[Any, tuple[str, str]]] = {}  # by the identity of the object, which is kept with it


def is_own_module(module: str) -> bool:
    if module in _UNQUALIFIED:
        return module not in sys.modules
    return _is_in_own_package(module)


@functools.cache
def _is_in_own_package(module: str) -> bool:
    package = top_level(module)
    if package in OWN_PACKAGES:
        return "tests" not in module.split(".")  # which the packages' digests leave out
    return is_standard(package)


def is_own_class(cls: type) -> bool:
    return is_own_module(module_of(cls))


def is_own_function(function: Any) -> bool:
    """Whether it belongs to an own module. One that was generated into a namespace of its own does not."""
    module = function.__globals__.get("__name__")
    if not isinstance(module, str) or not is_own_module(module):
        return False
    return getattr(sys.modules.get(module), "__dict__", None) is function.__globals__


def is_own_callable(value: Any) -> bool:
    """Whether it is an own function, or a dispatcher or an intrinsic that is made of one."""
    if isinstance(value, Dispatcher):
        value = value.py_func
    elif isinstance(value, _Intrinsic):
        value = value._defn
    return type(value) is FunctionType and is_own_function(value)


def is_numbas_file(file: str) -> bool:
    return file.startswith(_NUMBAS_FOLDER) and "tests" not in file.removeprefix(_NUMBAS_FOLDER).split(os.sep)


def is_generated(code: CodeType) -> bool:
    """Whether the code was compiled from a string or a tree, as Numba does for array expressions and the like."""
    return code.co_filename == "<string>" or code.co_name.startswith("__numba")


def address_of(value: Any) -> tuple[str, str] | None:
    """The module and the name by which any process finds one of the own functions, classes or dispatchers."""
    if id(value) in _addresses:
        return _addresses[id(value)][1]
    name = getattr(value, "__qualname__", None) or getattr(value, "__name__", None)
    if not isinstance(name, str):
        return None
    # NumPy's ufuncs may not name their module, and its random functions are methods of a hidden object.
    places = [(module_of(value), name), ("numpy", name), ("numpy.random", name.rpartition(".")[2])]
    for address in places:
        if is_own_module(address[0]) and without_hooks(named(*address)) is value:
            _addresses[id(value)] = value, address
            return address
    return None


def is_type(value: Any) -> bool:
    """Whether it is a Numba type. `isinstance` would ask each of the abstract class's hundreds of subclasses."""
    return types.Type in type(value).__mro__


def is_jitclass(value: Any) -> bool:
    return type(value).__name__ == "JitClassType"


# Registrations


def is_template(value: Any) -> bool:
    bases = value.__mro__ if isinstance(value, type) else ()
    return templates.FunctionTemplate in bases or templates.AttributeTemplate in bases


def template_parts(template: type) -> dict[str, Any]:
    """What a template was made from, without the state that it gains as it is used."""
    return {name: value for name, value in sorted(vars(template).items()) if name not in _TEMPLATE_STATE}


def is_overload(template: Any) -> bool:
    """Whether a template comes from `overload` or its relatives for methods and attributes."""
    return hasattr(template, "_overload_func")


def overloads_of(function: Any) -> list[Any]:
    """The functions that are registered with `overload` for a function."""
    function_type = cpu_target.typing_context._lookup_global(function)
    if type(function_type) is not types.Function:
        return []
    return [template._overload_func for template in function_type.templates if is_overload(template)]


def is_jitable(template: Any) -> bool:
    """Whether an overload comes from `register_jitable`, and so does nothing but return the function itself."""
    return _is_made_by(template._overload_func, "register_jitable")


def _is_made_by(function: Any, factory: str) -> bool:
    return getattr(function, "__qualname__", "").startswith(f"{factory}.<locals>.")


def holds_foreign_code(value: Any, depth: int = _MAX_DEPTH) -> bool:
    """Whether a template, a lowering or the like is foreign, or was made around something that is."""
    if type(value) is FunctionType and (not is_own_function(value) or _is_anyones(value)):
        return True
    if callable(value) and not isinstance(value, type) and not is_own_class(type(value)):
        return True
    if isinstance(value, type) and not is_own_class(value) and not _is_generated_template(value):
        return not is_jitclass(value)  # which matters only to the builds that meet it
    return depth > 0 and any(holds_foreign_code(part, depth - 1) for part in _parts(value))


def _is_anyones(function: FunctionType) -> bool:
    """Whether it is what the extension API makes of nothing but own parts, which the program may have asked for."""
    if _is_made_by(function, "register_jitable"):
        return top_level(module_of(cells_of(function).get("fn"))) != "numba"
    return _is_made_by(function, "make_attribute_wrapper")


def _is_generated_template(cls: type) -> bool:
    return is_template(cls) and not module_of(cls)


def _parts(value: Any) -> Iterable[Any]:
    """What one of Numba's own objects holds, that may be foreign."""
    if type(value) is tuple:
        return value
    if type(value) is FunctionType:
        return cells_of(value).values()
    if is_template(value):
        generated_bases = [base for base in value.__bases__ if not address_of(base)]
        return [*template_parts(value).values(), *generated_bases]
    if is_type(value):
        return [type(value)]
    if type(value) is _Intrinsic:
        return [value._defn]
    if type(value) in (staticmethod, MethodType):
        return [value.__func__]
    if type(value) is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    return ()
