"""Pickles a recipe. What an import gives is named, and the rest is copied. None of the program's code is run."""

from __future__ import annotations

import enum
import io
import marshal
import os
import pickle
import sys
from collections.abc import Iterable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy
from numba.core import types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.asnumbatype import as_numba_type
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.np.ufunc.ufuncbuilder import UFuncDispatcher
from numba.stencils.stencil import StencilFunc

from jitscope.buildcache import bytecode, importable
from jitscope.buildcache.packages import full_name, is_standard, module_of, named, shortened, top_level, without_hooks
from jitscope.frameworks.numba.caching import origins, ownership, pointers, subjects
from jitscope.frameworks.numba.caching.warming import copies
from jitscope.frameworks.numba.caching.warming.copies import Address
from jitscope.recorder.faults import is_interruption
from jitscope.recorder.values import cells_of

_MAX_BYTES = 4 * 10**6  # of one pickle
_DECORATED = (Dispatcher, DUFunc, GUFunc, CFunc, _Intrinsic, StencilFunc)

Reduction = Any  # what `__reduce__` returns


class ObstacleError(Exception):
    """A build cannot be described to another process. The message is the reason that the user is given."""


class Packer:
    """Makes the pickles of one recipe, and collects what has to come before they are loaded."""

    def __init__(self, needs: Iterable[str]) -> None:
        self.needs = set(needs)  # the ids of other recipes
        self.modules: dict[str, None] = {}  # to import, in order

    def add_module(self, name: str) -> None:
        if not ownership.is_own_module(name):
            self.modules[name] = None

    def dumps(self, value: Any, copied: Any = None) -> bytes:
        """`copied` is a dispatcher to copy even if it has a name. Raises `ObstacleError`."""
        file = io.BytesIO()
        try:
            _Pickler(file, self, copied).dump(value)
        except ObstacleError:
            raise
        except Exception as error:
            if is_interruption(error):
                raise
            raise ObstacleError(f"it holds something that cannot be pickled ({error})") from None
        if file.tell() > _MAX_BYTES:
            raise ObstacleError(f"it holds more than {_MAX_BYTES // 10**6} MB of values")
        return file.getvalue()

    def describe_subject(self, dispatcher: Any, arguments: tuple[Any, ...]) -> tuple[Address | None, bytes | None]:
        """The name of the function to compile, and a pickle of it. A name may only be given as the program runs."""
        if method := _as_method(dispatcher, arguments):
            return None, self.dumps(method)
        address = address_of(dispatcher)
        if address is None:
            return None, self.dumps(dispatcher, copied=dispatcher)
        self.add_module(address.module)
        is_plain = type(dispatcher) is CPUDispatcher and not dispatcher.py_func.__closure__
        try:
            return address, (self.dumps(dispatcher, copied=dispatcher) if is_plain else None)
        except ObstacleError:
            return address, None


class _Call:
    """Is loaded as the result of a call."""

    def __init__(self, function: Any, *arguments: Any) -> None:
        self.reduction = function, arguments


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, packer: Packer, copied: Any) -> None:
        super().__init__(file, protocol=5)
        self._packer = packer
        self._copied = copied

    def reducer_override(self, value: Any) -> Reduction:
        kind = type(value)
        if kind is _Call:
            return value.reduction
        if ownership.is_type(value):
            return _reduce_type(value)
        if isinstance(value, ModuleType):
            return self._reduce_module(value)
        if value is self._copied:
            return self._copy_dispatcher(value)
        if callable(value) and (reduction := self._reduce_callable(value)) is not None:
            return reduction
        if kind is numpy.ndarray and pointers.is_shared_array(value):
            return copies.blank_array, (value.shape, value.strides, value.dtype, value.flags.writeable)
        if isinstance(value, enum.Enum):
            return kind, (value.value,)
        if _is_named_tuple(kind):
            return copies.named_tuple, (kind, tuple(value))
        if ownership.is_own_class(kind) or module_of(kind).startswith("jitscope."):
            return NotImplemented
        raise ObstacleError(f"it holds a `{shortened(full_name(kind))}` object, which no import gives")

    def _reduce_callable(self, value: Any) -> Reduction | None:
        """None for an object that only happens to be callable."""
        value = without_hooks(value)
        if _is_left_to_pickle(value):
            return NotImplemented
        if address := address_of(value):
            self._packer.add_module(address.module)
            overloads = _overloads_of(value) if type(value) is FunctionType else []
            return copies.find, (address,), overloads or None, None, None, copies.add_overloads
        if type(value) is FunctionType:
            return self._copy_function(value)
        if isinstance(value, Dispatcher):
            return self._reduce_callee(value)
        if isinstance(value, type):
            return _copy_class(value)
        return _copy_decorated(value)

    def _reduce_module(self, module: ModuleType) -> Reduction:
        if not importable.is_importable(module.__name__):
            raise ObstacleError(f"it holds the module `{module.__name__}`, which cannot be imported by itself")
        self._packer.add_module(module.__name__)
        return copies.find, (Address(module.__name__, ""),)

    def _copy_function(self, function: FunctionType) -> Reduction:
        """Its values are filled in last, since they may lead back to it."""
        module = importable.module_of(function.__globals__)
        names = {name: getattr(function, name) for name in ("__name__", "__qualname__", "__module__")}
        home = module or function.__globals__.get("__name__")
        arguments = marshal.dumps(function.__code__), home, names, function.__defaults__, function.__kwdefaults__
        values = {} if module else self._globals_of(function)
        state = values, cells_of(function), _overloads_of(function)
        return copies.function, arguments, state, None, None, copies.fill_function

    def _globals_of(self, function: FunctionType) -> dict[str, Any]:
        """The globals that its code names. Of a script that it names, it gets the attributes that it reads."""
        values: dict[str, Any] = {}
        scripts: dict[str, dict[str, Any]] = {}
        for scope, name, attributes in bytecode.summarize(function.__code__).references:
            if scope != "global" or name not in function.__globals__:
                continue
            value = values[name] = function.__globals__[name]
            if isinstance(value, ModuleType) and not importable.is_importable(value.__name__) and attributes:
                read = scripts.setdefault(name, {})
                if attributes[0] in vars(value):
                    read[attributes[0]] = vars(value)[attributes[0]]
                values[name] = _Call(copies.module, value.__name__, read)
            else:
                self._add_submodules(value, attributes)
        return values

    def _add_submodules(self, value: Any, attributes: tuple[str, ...]) -> None:
        for attribute in attributes:
            value = vars(value).get(attribute) if isinstance(value, ModuleType) else None
            if isinstance(value, ModuleType) and importable.is_importable(value.__name__):
                self._packer.add_module(value.__name__)

    def _reduce_callee(self, dispatcher: Any) -> Reduction:
        """A worker has a callee already, if the recipe of one of its versions comes before this one."""
        recipes = _recipes_of(dispatcher)
        if not dispatcher._can_compile:
            self._packer.needs.update(recipes)
        known = next((recipe for recipe in recipes if recipe in self._packer.needs), None)
        if known is None:
            return self._copy_dispatcher(dispatcher)
        return copies.known_dispatcher, (known,), _declared_signatures(dispatcher), None, None, copies.freeze

    def _copy_dispatcher(self, dispatcher: Any) -> Reduction:
        if type(dispatcher) is not CPUDispatcher:
            raise ObstacleError(f"it is a `{type(dispatcher).__name__}`, which no import gives")
        first_recipe = next(iter(_recipes_of(dispatcher)), None)
        settings = subjects.declared(dispatcher.locals), dispatcher.targetoptions, dispatcher._compiler.pipeline_class
        arguments = first_recipe, dispatcher.py_func, *settings
        return copies.dispatcher, arguments, _declared_signatures(dispatcher), None, None, copies.freeze


# Names


def address_of(value: Any) -> Address | None:
    """Where an importable module has this object: under its own name, or under another beside its definition."""
    if own := ownership.address_of(value):
        return Address(*own)
    source = _source_of(value)
    module, name = module_of(source), getattr(source, "__qualname__", None)
    if not importable.is_importable(module):
        return None
    if isinstance(name, str) and copies.unwrapped(named(module, name)) is value:
        return Address(module, name)
    if isinstance(value, (type, *_DECORATED)):
        aliases = (alias for alias, each in list(vars(sys.modules[module]).items()) if each is value)
        return next((Address(module, alias) for alias in aliases), None)
    return None


def _source_of(value: Any) -> Any:
    """The function or the class that one of Numba's decorators was given."""
    if ownership.is_jitclass(value):
        return value.__bases__[0]
    if isinstance(value, StencilFunc):
        return value.kernel_ir.func_id.func
    if isinstance(value, (DUFunc, GUFunc)):
        return value._dispatcher.py_func
    if isinstance(value, CFunc):
        return value._pyfunc
    return value.py_func if isinstance(value, Dispatcher) else value


def _is_left_to_pickle(value: Any) -> bool:
    """Whether it is one of the things that a pickle itself is made of, which pickle names as usual."""
    if not isinstance(value, (type, FunctionType, BuiltinFunctionType)):
        return False
    module = module_of(value)
    if module.startswith("jitscope.") or value in (type(None), type(Ellipsis)):
        return True
    is_own = is_standard(top_level(module)) or ownership.is_own_module(module)
    return is_own and named(module, value.__qualname__) is value


# Types


def _reduce_type(numba_type: Any) -> Reduction:
    kind = type(numba_type)
    if kind is types.Dispatcher:
        return kind, (numba_type.dispatcher,)
    if kind is types.Function:
        return copies.type_of, (numba_type.typing_key,)
    if kind is types.ClassInstanceType:
        return getattr, (numba_type.class_type, "instance_type")
    if kind is types.ClassType:
        return getattr, (_jitclass_of(numba_type), "class_type")
    if kind is types.DeferredType:
        raise ObstacleError("it has a deferred type, which no import gives")
    return NotImplemented


def _jitclass_of(class_type: Any) -> type:
    for cls, instance_type in as_numba_type.lookup.items():
        if instance_type is class_type.instance_type and ownership.is_jitclass(cls):
            return cls  # type: ignore[no-any-return]
    raise ObstacleError(f"the jitclass `{class_type.class_name}` was not found")


def _as_method(dispatcher: Any, arguments: tuple[Any, ...]) -> _Call | None:
    """What leads from the class of the first argument to this function, if it is one of that class's methods."""
    if arguments and isinstance(arguments[0], types.ClassInstanceType):
        class_type = arguments[0].class_type
        for name, method in copies.methods_of(class_type).items():
            if method is dispatcher:
                return _Call(copies.method, class_type, name)
    return None


# Copies


def _is_named_tuple(cls: type) -> bool:
    return issubclass(cls, tuple) and hasattr(cls, "_fields")


def _copy_class(cls: Any) -> Reduction:
    names = cls.__name__, cls.__qualname__, cls.__module__
    if ownership.is_jitclass(cls):
        return _copy_jitclass(cls)
    if _is_named_tuple(cls) and cls.__bases__ == (tuple,):
        return copies.named_tuple_class, (*names, cls._fields, tuple(cls._field_defaults.values()))
    if cls.__bases__ in ((enum.Enum,), (enum.IntEnum,)):
        members = tuple((name, member.value) for name, member in cls.__members__.items())
        return copies.enum_class, (*names, cls.__bases__[0], members)
    if issubclass(cls, BaseException) and not any(map(callable, vars(cls).values())):
        return copies.exception_class, (*names, cls.__bases__)
    raise ObstacleError(f"it uses the class `{shortened(full_name(cls))}`, which no import gives")


def _copy_jitclass(cls: Any) -> Reduction:
    class_type, source = cls.class_type, _source_of(cls)
    members: dict[str, Any] = {"__module__": source.__module__, "__qualname__": source.__qualname__}
    for name, method in class_type.jit_methods.items():
        members[name] = method.py_func
    for name, method in class_type.jit_static_methods.items():
        members[name] = _Call(staticmethod, method.py_func)
    for name, accessors in class_type.jit_props.items():
        functions = [accessors[each].py_func if each in accessors else None for each in ("get", "set")]
        members[name] = _Call(property, *functions)
    token = f"{os.getpid()} {class_type.name}"  # which holds its identity
    return copies.jitclass, (token, cls.__name__, members, list(class_type.struct.items()))


def _copy_decorated(value: Any) -> Reduction | None:
    """The copy of what one of Numba's other decorators has made."""
    if type(value) is _Intrinsic:
        return copies.intrinsic, (value._name, value._defn, value._prefer_literal, value._ctor_kwargs)
    if type(value) is StencilFunc:
        return copies.stencil, (_source_of(value), value.mode, value.options)
    if type(value) is CFunc:
        return copies.cfunc, (value._pyfunc, value._sig, *cfunc_settings(value))
    if type(value) is DUFunc:
        kernels = value._dispatcher
        settings = subjects.declared(kernels.locals), kernels.targetoptions
        copy = _Call(UFuncDispatcher, kernels.py_func, *settings)
        return copies.dufunc, (copy, value.identity, value._frozen, list(kernels.overloads))
    return None


def cfunc_settings(cfunc: Any) -> tuple[Any, ...]:
    settings = cfunc._compiler
    return subjects.declared(settings.locals), settings.targetoptions, settings.pipeline_class


def _overloads_of(function: FunctionType) -> list[copies.Overload]:
    """Those of a foreign function, which a factory or a script may have registered as it ran."""
    function_type = cpu_target.typing_context._lookup_global(function)
    if type(function_type) is not types.Function or ownership.is_own_function(function):
        return []
    return [
        copies.Overload(each._overload_func, each._jit_options, each._strict, each._inline.value, each.prefer_literal)
        for each in function_type.templates
        if ownership.is_overload(each)
    ]


def _recipes_of(dispatcher: Any) -> list[str]:
    versions = (origins.of_library(result.library) for result in dispatcher.overloads.values())
    return [version.recipe for version in versions if isinstance(version, origins.Version) and version.recipe]


def _declared_signatures(dispatcher: Any) -> list[Any] | None:
    """None if the function can be compiled for any types."""
    if dispatcher._can_compile:
        return None
    return [(each.return_type, each.args) for each in dispatcher.nopython_signatures]
