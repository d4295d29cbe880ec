"""Describes a value as far as the compiler sees it when it is handed that value.

A function, a class or a module is only named. What the compiler goes on to read from it is a question of its own.
"""

from __future__ import annotations

import enum
import functools
import inspect
from types import FunctionType, MethodType, ModuleType
from typing import Any

from numba.core import types, utils
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.registry import cpu_target
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc
from numba.stencils.stencil import StencilFunc

from jitscope.buildcache import classes
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.packages import full_name, shortened
from jitscope.frameworks.numba.caching import ownership, pointers, stencils, tables, threads
from jitscope.frameworks.numba.caching.tokens import NumbaTokens
from jitscope.recorder.values import cells_of

_PLAIN_CALLABLES = (FunctionType, MethodType, functools.partial)

_plain_types: dict[int, str] = {}  # the tokens of types that name no object, by the number that Numba gives each


class Description(NumbaTokens):
    """Gives tokens, and collects the objects that they only name. `label` is what a refusal would blame."""

    def __init__(self, label: str) -> None:
        super().__init__(label)
        self.objects: list[Any] = []  # in the order in which they were met
        self.to_walk: list[Any] = []  # those whose code the compiler may run, in ways that cannot be repeated
        self.typed_functions: list[Any] = []  # those that came as a type, which holds their templates

    def reach(self, subject: Any, name: str) -> str:
        self.objects.append(subject)
        return shortened(name)

    def module_token(self, module: ModuleType) -> str:
        token = f"module {module.__name__}"
        return token if ownership.is_own_module(module.__name__) else self.reach(module, token)

    def special(self, value: Any) -> str | None:
        if type(value) in (list, dict):
            return None
        if type(value) is tuple:
            return self.tokens(*value)
        token = super().special(value)
        if token:
            return token
        if isinstance(value, ModuleType):
            return self.module_token(value)
        if callable(value) and (address := ownership.address_of(value)):
            return ".".join(address) + threads.limit_in(value)
        if isinstance(value, type):
            return self._class_token(value)
        if type(value) is FunctionType:
            return self._function_token(value)
        if isinstance(value, Dispatcher):
            return self._dispatcher_token(value)
        if isinstance(value, (DUFunc, GUFunc)):
            return self._ufunc_token(value)
        if isinstance(value, _Intrinsic):
            return self.reach(value, "intrinsic ") + self.token(value._defn)
        if isinstance(value, StencilFunc):
            return self.reach(value, "stencil ") + self.token(stencils.content_of(value))
        return self._pointer_token(value) or self._instance_token(value)

    def jitclass_token(self, cls: Any) -> str:
        self.objects.append(cls)
        return super().jitclass_token(cls)

    def type_token(self, numba_type: Any) -> str:
        code = vars(numba_type).get("_code")
        if code in _plain_types:
            return _plain_types[code]
        named_before = len(self.objects) + len(self.typed_functions)
        if type(numba_type) is types.Function:
            self.typed_functions.append(numba_type.typing_key)
        if type(numba_type) in (types.ClassType, types.DeferredType):  # each of which is one of a kind
            self.objects.append(numba_type)
        if not ownership.is_own_class(type(numba_type)):  # whose methods and boxing may call what it holds
            self.to_walk += [each for each in vars(numba_type).values() if type(each) in _PLAIN_CALLABLES]
        token = super().type_token(numba_type)
        names_nothing = len(self.objects) + len(self.typed_functions) == named_before
        stands_alone = not self.refusal and "cycle" not in token
        if names_nothing and stands_alone and code is not None:
            _plain_types[code] = token
        return token

    def parameters_token(self, signature: inspect.Signature) -> str:
        """A function's parameters, with their defaults."""
        return self.token([(each.name, each.kind.name, each.default) for each in signature.parameters.values()])

    def _function_token(self, function: FunctionType) -> str:
        token = self.reach(function, full_name(function))
        if ownership.is_own_function(function):  # whose reads are not observed, so its closure counts here
            code, defaults = function.__code__, (function.__defaults__, function.__kwdefaults__)
            token += f"@{code.co_firstlineno} {digest(code.co_linetable)}{threads.limit_in(function)}"
            return token + self.tokens(defaults, *cells_of(function).values(), ownership.overloads_of(function))
        if "_numba_type_" in vars(function):
            self.to_walk.append(function)
        return token

    def _class_token(self, cls: type) -> str:
        token = self.reach(cls, f"class {full_name(cls)}")
        if ownership.is_own_class(cls) or ownership.is_template(cls):
            return token
        if types.Type in cls.__mro__ or tables.rows_for(cls):
            self.to_walk.append(cls)
            token += " with extensions"
        if classes.is_data(cls):
            token += self.tokens(cls.__bases__, self._content_of_data(cls))
        return token

    def _content_of_data(self, cls: type) -> Any:
        if issubclass(cls, enum.Enum):
            return {name: member.value for name, member in cls.__members__.items()}
        if hasattr(cls, "_fields"):
            return cls._fields, self.parameters_token(utils.pysignature(cls))
        return None

    def _dispatcher_token(self, dispatcher: Any) -> str:
        """What a caller reads from a jitted function without having it compiled."""
        inline = dispatcher.targetoptions.get("inline")
        if callable(inline):
            self.to_walk.append(inline)
        declared = None if dispatcher._can_compile else dispatcher.nopython_signatures
        token = self.reach(dispatcher, "jitted ") + self.tokens(dispatcher.py_func, inline, declared)
        if ownership.is_own_function(dispatcher.py_func):  # whose compile may be a helper's, and not a `Callee`
            token += self.token(dispatcher.targetoptions)
        return token + self.parameters_token(dispatcher._compiler.pysig)

    def _ufunc_token(self, ufunc: Any) -> str:
        kernels = ufunc._dispatcher
        token = self.reach(ufunc, "ufunc ") + self.reach(kernels, full_name(kernels.py_func))
        declared = list(kernels.overloads) if ufunc._frozen else None
        return token + self.tokens(declared, ufunc.ufunc.nin, ufunc.ufunc.identity, ufunc.ufunc.signature)

    def _pointer_token(self, value: Any) -> str | None:
        """The token of something that compiled code only has the address of. See `observers.addresses`."""
        if pointers.is_shared_array(value) and ownership.is_own_class(type(value)):
            layout = value.shape, value.strides, value.flags.writeable, value.flags.aligned
            return self.reach(value, f"a shared {type(value).__name__} ") + self.tokens(value.dtype, layout)
        if pointers.is_ffi(value):
            return "ffi"
        kind = pointers.type_of_c_function(value) or pointers.signature_of_callback(value)
        return None if kind is None else self.reach(value, "a C function ") + self.token(kind)

    def _instance_token(self, value: Any) -> str | None:
        """The token of an object that the compiler can only use through an extension."""
        if isinstance(value, enum.Enum):
            return f"member {self.tokens(type(value), value.name, value.value)}"
        if isinstance(value, tuple):
            return self.token(type(value)) + self.tokens(*value)
        if callable(value) and type(cpu_target.typing_context._lookup_global(value)) is types.Function:
            return self.reach(value, str(getattr(value, "__name__", "a callable")))
        if type(value) in (functools.partial, MethodType):  # such as a lowering, which is walked if it is used
            return self.reach(value, f"a {type(value).__name__}")
        if ownership.is_own_class(type(value)):
            return None
        self.to_walk.append(value)
        return self.reach(value, f"a {full_name(type(value))}")
