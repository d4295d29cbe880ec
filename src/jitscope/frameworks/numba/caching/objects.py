"""Describes Numba's own kinds of object to the walker."""

from __future__ import annotations

import re
import sys
import weakref
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cpu_options, types
from numba.core.datamodel import default_manager
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.typing.templates import Signature
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from jitscope.buildcache import snapshots
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.walker import ABSENT, Walker, package_of, package_of_code
from jitscope.frameworks.numba.caching import extensions
from jitscope.recorder.values import cells_of

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.memory import Memory

_UNSUPPORTED = {
    "JitClassType": "a jitclass",
    "ClassInstanceType": "a jitclass instance",
    "StencilFunc": "a stencil, whose globals were read when it was defined",
    "_ObjModeContextType": "an object-mode block",
    "CFunc": "a cfunc, whose address differs from run to run",
    "CFuncPtr": "a ctypes pointer, whose address differs from run to run",
}
_OPTIONS = (cpu_options.FastMathOptions, cpu_options.ParallelOptions)


def is_internal(function: Any) -> bool:
    return package_of_code(function) == "numba"


def option_text(value: Any) -> str:
    """Numba prints fastmath as a set, whose order differs in each process."""
    value = value.flags if isinstance(value, cpu_options.FastMathOptions) else value
    if isinstance(value, (set, frozenset)):
        return repr(sorted(value))
    return str(value.encode()) if isinstance(value, cpu_options.ParallelOptions) else repr(value)


class NumbaWalker(Walker):
    def __init__(self, memory: Memory) -> None:
        super().__init__()
        self.compilers = extensions.own_packages()
        self._memory = memory
        self._seen: list[str] = []  # what the subject being visited holds
        self._subject: Any = None
        self.differs = False  # whether something is not as it was when this process first saw it
        self.containers: dict[int, dict[int, Any]] = {}  # those that can be changed, by the id of the subject or None
        self.loose: list[tuple[ModuleType, str]] = []

    def special(self, value: Any) -> str | None:
        if snapshots.is_container(value):
            self.containers.setdefault(id(self._subject), {})[id(value)] = value
            return None
        if why := next(filter(None, (_UNSUPPORTED.get(base.__name__) for base in type(value).__mro__)), None):
            return self.refuse(f"is {why}")
        if isinstance(value, (Dispatcher, DUFunc, GUFunc, _Intrinsic)):
            function = _function_of(value)
            return self.reach(value, f"jitted {function.__module__}.{function.__qualname__}")
        if isinstance(value, types.Type):
            return self._type(value)
        if extensions.is_template(value) and self.is_library(value) and extensions.foreign_name(value):
            return self._template(value)
        if value is default_manager:  # whose models are among the extensions
            return "the data models"
        if isinstance(value, Signature):
            return f"signature {self.tokens(value.return_type, value.args, value.recvr)}"
        if isinstance(value, _OPTIONS):
            return f"option {option_text(value)}"
        if isinstance(value, cpu_options.InlineOptions):
            return f"inline {self.token(value.value)}"
        if isinstance(value, (ir.Type, ir.Constant)):
            return f"llvm {value}"
        return None

    def _type(self, kind: Any) -> str:
        if isinstance(kind, types.Dispatcher):
            content: Any = kind.dispatcher
        elif isinstance(kind, types.Omitted):
            content = kind.value
        elif isinstance(kind, types.Literal):
            content = kind.literal_value
        elif isinstance(kind, types.Function):
            content = kind.templates
        elif isinstance(kind, types.Record):
            content = kind.dtype, kind.aligned
        elif package_of(type(kind)) == "numba":
            content = kind.key
        else:  # its key need not hold all of its attributes
            content = {name: value for name, value in vars(kind).items() if name != "_code"}
        with self.mode(False):
            described = self.token(content() if isinstance(content, weakref.ref) else content)
        with self.mode(True):
            return f"type {self.token(type(kind))} {described}"

    def _template(self, template: type) -> str:
        """One that Numba has generated around a function of the program's."""
        self._memory.check_template(template, self)
        parts = extensions.template_parts(template)
        with self.mode(not _is_jitable(template)):
            return f"template {self.tokens(template.__bases__, dict(sorted(parts.items())))}"

    def helpers(self) -> list[Any]:
        """What has been reached, apart from the jitted functions, which have entries of their own."""
        jitted = [each for each in self.objects.values() if isinstance(each, Dispatcher)]
        own = {id(part) for each in jitted for part in (each, each.py_func)}
        return [each for each in self.objects.values() if id(each) not in own]

    # Subjects

    def add(self, label: str, value: Any, running: bool = False) -> str:
        token = super().add(label, value, running)
        self._seen.append(token)
        return token

    def reach(self, subject: Any, name: str) -> str:
        self._seen.append(str(id(subject)))
        return super().reach(subject, name)

    def follow_global(self, function: FunctionType, label: str, value: Any, chain: tuple[str, ...]) -> str:
        """A recursive function with a declared signature is compiled before its name is bound, which is no change."""
        count, token = len(self._seen), super().follow_global(function, label, value, chain)
        is_itself = value is ABSENT or (isinstance(value, Dispatcher) and value.py_func is function)
        if not (is_itself and label.rpartition(".")[2] == function.__name__):
            return token
        del self._seen[count:]
        return "itself"

    def note_loose(self, module: ModuleType, name: str, token: str) -> None:
        self.loose.append((module, name))
        self._memory.check_unchanged(module, name, _unnumbered(token), self, f"{module.__name__}.{name}")

    def visit(self, subject: Any, label: str) -> None:
        self._seen, self._subject = [], subject
        if isinstance(subject, type):
            super().visit(subject, label)
        elif isinstance(subject, FunctionType):
            self._visit_plain(subject, label)
        else:
            self._visit_wrapper(subject, label)
        self._memory.check_unchanged(subject, self.running, _unnumbered(*self._seen), self, label)
        if isinstance(subject, FunctionType) and (items := self._memory.extensions.of_function.get(id(subject))):
            self.add(f"the overloads of {label}", tuple(map(self._registration, items)))
        if isinstance(subject, type) and (items := self._memory.extensions.of_class(subject)):
            with self.mode(True):
                self.add(f"the extensions for {label}", list(dict.fromkeys(map(self.token, items))))
        self._subject = None

    def _registration(self, item: Any) -> str:
        """Its key is the function being visited, which must not be taken for one that the compiler runs."""
        is_lowering = isinstance(item, tuple) and len(item) == 3
        with self.mode(True):
            return (
                self.tokens(item[0], item[2])
                if is_lowering
                else self.token(item[-1] if isinstance(item, tuple) else item)
            )

    def _visit_plain(self, function: FunctionType, label: str) -> None:
        items = self._memory.extensions.of_function.get(id(function), [])
        is_stub = items and not any(extensions.is_template(each) and _is_jitable(each) for each in items)
        if self.running or not is_stub:  # compiled code never enters an overloaded function's own body
            self._seen += self.visit_function(function, label)
            if function.__globals__.get("__name__") not in sys.modules and not self.running:
                self.refuse("is not defined in an importable module")

    def _visit_wrapper(self, wrapper: Any, label: str) -> None:
        function = _function_of(wrapper)
        if isinstance(wrapper, _Intrinsic):
            self.add(label, (function, wrapper._ctor_kwargs, wrapper._prefer_literal), running=True)
            return
        self.describe(wrapper if isinstance(wrapper, Dispatcher) else wrapper._dispatcher, label)
        seen, self._seen = self._seen, []  # what follows grows as signatures are compiled
        if not is_internal(function):
            self.add(f"the signatures of {label}", self._memory.compiled(wrapper, self))
        self._seen = seen

    def describe(self, owner: Any, label: str) -> None:
        """A dispatcher's function and options."""
        options = dict(sorted(owner.targetoptions.items()))
        self.add(label, owner.py_func)
        # Numba adds its own versions of a variable, such as `total.1`, to the user's dictionary as it compiles.
        declared = {name: kind for name, kind in owner.locals.items() if name.isidentifier()}
        for name, value in (options | {"locals": declared or None}).items():
            if value is not None:
                self.add(f"option {name} of {label}", value)
        self.add(f"the pipeline of {label}", getattr(getattr(owner, "_compiler", None), "pipeline_class", None), True)


def _function_of(wrapper: Any) -> Any:
    if isinstance(wrapper, _Intrinsic):
        return wrapper._defn
    return (wrapper if isinstance(wrapper, Dispatcher) else wrapper._dispatcher).py_func


def _is_jitable(template: Any) -> bool:
    """`register_jitable` overloads a function with itself, so that its body is compiled, not run."""
    function = getattr(template, "_overload_func", None)
    return bool(function and is_internal(function) and template.key in cells_of(function).values())


def _unnumbered(*tokens: str) -> str:
    """The numbers that tell labels apart depend on where a walk began."""
    return digest(*(re.sub(r" #\d+", "", token) for token in tokens))
