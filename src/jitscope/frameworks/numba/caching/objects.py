"""Describes Numba's own kinds of object to the walker."""

from __future__ import annotations

import re
import sys
import weakref
from collections import defaultdict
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

from jitscope.buildcache import bytecode, snapshots
from jitscope.buildcache.manifest import digest
from jitscope.buildcache.packages import full_name, package_of, package_of_code
from jitscope.buildcache.walker import ABSENT, Walker
from jitscope.frameworks.numba.caching import extensions
from jitscope.recorder.values import cells_of

if TYPE_CHECKING:
    from jitscope.frameworks.numba.caching.history import History

# By the name of a class.
_UNSUPPORTED = {
    "JitClassType": "a jitclass",
    "ClassInstanceType": "a jitclass instance",
    "StencilFunc": "a stencil, whose globals were read when it was defined",
    "_ObjModeContextType": "an object-mode block",
    "CFunc": "a cfunc, whose address differs from run to run",
    "CFuncPtr": "a ctypes pointer, whose address differs from run to run",
}
_WRAPPERS = (Dispatcher, DUFunc, GUFunc, _Intrinsic)  # what Numba's decorators make of a function


def is_internal(function: Any) -> bool:
    """Whether the function is a part of Numba."""
    return package_of_code(function) == "numba"


def option_text(value: Any) -> str:
    """An option's value as text that is the same in each process, which the order of a set is not."""
    if isinstance(value, cpu_options.FastMathOptions):
        value = value.flags
    if isinstance(value, (set, frozenset)):
        return repr(sorted(value))
    if isinstance(value, cpu_options.ParallelOptions):
        return str(value.encode())
    return repr(value)


class NumbaWalker(Walker):
    """A walk that also checks each subject against what this process saw of it before."""

    def __init__(self, history: History) -> None:
        super().__init__()
        self.compilers = extensions.own_packages()
        self.has_met_change = False  # whether something is not as it was when this process first saw it
        self.module_attributes: list[tuple[ModuleType, str]] = []  # those of modules that are passed around
        self._history = history
        self._subject: Any = None  # the one being visited
        self._held: list[str] = []  # the tokens of what that one holds
        self._containers: dict[int, dict[int, Any]] = defaultdict(dict)

    def containers_of(self, subject: Any) -> list[Any]:
        """The mutable containers that a subject holds; for None, those that were met outside any subject."""
        return list(self._containers[id(subject)].values())

    def helpers(self) -> list[Any]:
        """What has been reached, apart from the jitted functions, which have entries of their own."""
        jitted = set()
        for subject in self.subjects.values():
            if isinstance(subject, Dispatcher):
                jitted |= {id(subject), id(subject.py_func)}
        return [subject for subject in self.subjects.values() if id(subject) not in jitted]

    def check_unchanged(self, subject: Any, aspect: object, content: str, label: str) -> None:
        """Refuse if a digest of one aspect of an object has ever differed from the first in this process."""
        if self._history.differs_from_first_sight(subject, aspect, content):
            self.has_met_change = True
        if self._history.has_ever_changed(subject, aspect):
            with self.mode(running=False, where=label):
                self.refuse("uses something that has changed since an earlier build in this process")

    # Values

    def special(self, value: Any) -> str | None:
        if snapshots.is_container(value):
            self._containers[id(self._subject)][id(value)] = value
            return None
        for base in type(value).__mro__:
            if base.__name__ in _UNSUPPORTED:
                return self.refuse(f"is {_UNSUPPORTED[base.__name__]}")
        if isinstance(value, _WRAPPERS):
            return self.reach(value, f"jitted {full_name(_function_of(value))}")
        if isinstance(value, types.Type):
            return self._type_token(value)
        if extensions.is_template(value) and self.is_library(value) and extensions.foreign_name(value):
            return self._template_token(value)
        if value is default_manager:  # whose models are among the extensions
            return "the data models"
        if isinstance(value, Signature):
            return f"signature {self.tokens(value.return_type, value.args, value.recvr)}"
        if isinstance(value, (cpu_options.FastMathOptions, cpu_options.ParallelOptions)):
            return f"option {option_text(value)}"
        if isinstance(value, cpu_options.InlineOptions):
            return f"inline {self.token(value.value)}"
        if isinstance(value, (ir.Type, ir.Constant)):
            return f"llvm {value}"
        return None

    def _type_token(self, numba_type: Any) -> str:
        content = _content_of_type(numba_type)
        if isinstance(content, weakref.ref):
            content = content()
        with self.mode(running=False):
            content_token = self.token(content)
        with self.mode(running=True):
            return f"type {self.token(type(numba_type))} {content_token}"

    def _template_token(self, template: type) -> str:
        """The token of a template that Numba has generated around a function of the program's."""
        if self._history.predates_the_cache(template):
            self.refuse("has an overload that was compiled before the cache was switched on")
        parts = dict(sorted(extensions.template_parts(template).items()))
        with self.mode(running=not _is_jitable(template)):
            return f"template {self.tokens(template.__bases__, parts)}"

    # What the subject being visited holds

    def add(self, label: str, value: Any, running: bool = False) -> str:
        token = super().add(label, value, running)
        self._held.append(token)
        return token

    def reach(self, subject: Any, name: str) -> str:
        self._held.append(str(id(subject)))
        return super().reach(subject, name)

    def follow_global(self, function: FunctionType, label: str, value: Any, attributes: tuple[str, ...]) -> str:
        held_before = len(self._held)
        token = super().follow_global(function, label, value, attributes)
        has_its_name = label.rpartition(".")[2] == function.__name__
        is_its_dispatcher = isinstance(value, Dispatcher) and value.py_func is function
        if has_its_name and (is_its_dispatcher or value is ABSENT):
            # A recursive function with a declared signature is compiled before its name is bound, which is no change.
            del self._held[held_before:]
            return "itself"
        return token

    def add_module_attribute(self, module: ModuleType, name: str, running: bool) -> str:
        token = super().add_module_attribute(module, name, running)
        self.module_attributes.append((module, name))
        self.check_unchanged(module, name, _unnumbered_digest(token), f"{module.__name__}.{name}")
        return token

    # Subjects

    def visit(self, subject: Any, label: str) -> None:
        self._subject, self._held = subject, []
        if isinstance(subject, type):
            super().visit(subject, label)
        elif isinstance(subject, FunctionType):
            self._visit_plain_function(subject, label)
        elif isinstance(subject, _Intrinsic):
            self.add(label, (subject._defn, subject._ctor_kwargs, subject._prefer_literal), running=True)
        else:
            self.add_function_and_options(_dispatcher_of(subject), label)
        self.check_unchanged(subject, self.running, _unnumbered_digest(*self._held), label)
        self._add_what_grows(subject, label)
        self._subject = None

    def add_function_and_options(self, owner: Any, label: str) -> None:
        """Add what a dispatcher, or a cfunc's compiler, was made from."""
        self.add(label, owner.py_func)
        options = dict(sorted(owner.targetoptions.items()))
        # Numba adds its own versions of a variable, such as `total.1`, to the user's dictionary as it compiles.
        options["locals"] = {name: kind for name, kind in owner.locals.items() if name.isidentifier()} or None
        for name, value in options.items():
            if value is not None:
                self.add(f"option {name} of {label}", value)
        pipeline = getattr(getattr(owner, "_compiler", None), "pipeline_class", None)
        self.add(f"the pipeline of {label}", pipeline, running=True)

    def _visit_plain_function(self, function: FunctionType, label: str) -> None:
        if not self.running and self._is_stub(function):
            return
        self._held += self.visit_function(function, label)
        if not self.running and function.__globals__.get("__name__") not in sys.modules:
            self.refuse("is not defined in an importable module")
        if not self._history.unwatched.isdisjoint(bytecode.summarize(function.__code__).nested):
            self.refuse("was compiled as a part of a build that met a fault in jitscope")

    def _is_stub(self, function: FunctionType) -> bool:
        """Whether the function is overloaded, so that compiled code never enters its own body."""
        registrations = self._history.extensions.of_function(function)
        is_jitable = any(extensions.is_template(each) and _is_jitable(each) for each in registrations)
        return bool(registrations) and not is_jitable

    def _add_what_grows(self, subject: Any, label: str) -> None:
        """Add a subject's registrations and signatures. It is no change of the subject's when it gains more."""
        if isinstance(subject, type):
            with self.mode(running=True):
                tokens = [self.token(each) for each in self._history.extensions.of_class(subject)]
            if tokens:
                self.add(f"the extensions for {label}", list(dict.fromkeys(tokens)))
        elif isinstance(subject, FunctionType):
            tokens = [self._registration_token(each) for each in self._history.extensions.of_function(subject)]
            if tokens:
                self.add(f"the overloads of {label}", tuple(tokens))
        elif not isinstance(subject, _Intrinsic) and not is_internal(_function_of(subject)):
            self.add(f"the signatures of {label}", self._fixed_signatures(subject))

    def _registration_token(self, registration: Any) -> str:
        """A token without the registration's key: that is the function being visited, which the compiler never runs."""
        with self.mode(running=True):
            if not isinstance(registration, tuple):
                return self.token(registration)
            if len(registration) == 3:
                lowering, _key, signature = registration
                return self.tokens(lowering, signature)
            return self.token(registration[-1])

    def _fixed_signatures(self, wrapper: Any) -> Any:
        """What a caller has to choose from, if it cannot have the types that it asks for compiled."""
        owner = _dispatcher_of(wrapper)
        signatures = [result.signature for result in owner.overloads.values()]
        if not all(self._history.has(owner, tuple(each.args)) for each in signatures):
            self.refuse("was compiled before the cache was switched on")
        if owner is wrapper and wrapper._can_compile:
            return None
        if not getattr(wrapper, "_frozen", True):
            return self.refuse("is a ufunc without declared signatures, which gains loops as it is used")
        identities = [self._history.compiled_as(owner, tuple(each.args)).identity for each in signatures]
        if None in identities:
            self.refuse("was itself not cached")
        ufunc = getattr(wrapper, "ufunc", None)
        ufunc_options = (ufunc.identity, ufunc.signature) if ufunc else None
        return tuple(zip(signatures, identities, strict=True)), ufunc_options


def _content_of_type(numba_type: Any) -> Any:
    """What tells a type from the others of its class."""
    if isinstance(numba_type, types.Dispatcher):
        return numba_type.dispatcher
    if isinstance(numba_type, types.Omitted):
        return numba_type.value
    if isinstance(numba_type, types.Literal):
        return numba_type.literal_value
    if isinstance(numba_type, types.Function):
        return numba_type.templates
    if isinstance(numba_type, types.Record):
        return numba_type.dtype, numba_type.aligned
    if package_of(type(numba_type)) == "numba":
        return numba_type.key
    # The key of a program's own type need not hold all of its attributes.
    return {name: value for name, value in vars(numba_type).items() if name != "_code"}


def _dispatcher_of(wrapper: Any) -> Any:
    return wrapper if isinstance(wrapper, Dispatcher) else wrapper._dispatcher


def _function_of(wrapper: Any) -> Any:
    if isinstance(wrapper, _Intrinsic):
        return wrapper._defn
    return _dispatcher_of(wrapper).py_func


def _is_jitable(template: Any) -> bool:
    """Whether it comes from `register_jitable`, which overloads a function with itself: its body is compiled."""
    function = getattr(template, "_overload_func", None)
    if function is None or not is_internal(function):
        return False
    return template.key in cells_of(function).values()


def _unnumbered_digest(*tokens: str) -> str:
    """A digest without the numbers that tell labels apart, which depend on where a walk began."""
    return digest(*(re.sub(r" #\d+", "", token) for token in tokens))
