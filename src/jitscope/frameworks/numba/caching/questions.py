"""The questions about the program's functions and values. `registries` has those about its extensions."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from numba.core import errors, typing, utils
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from jitscope.buildcache import bytecode
from jitscope.buildcache.manifest import Input, digest
from jitscope.buildcache.packages import full_name, shortened
from jitscope.buildcache.tokens import ABSENT, text_of
from jitscope.buildcache.walker import global_label, global_value
from jitscope.frameworks.numba.caching import origins, threads
from jitscope.frameworks.numba.caching.answers import NOTHING, Answer, Question, Walk, described
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.recorder.faults import is_interruption
from jitscope.recorder.values import cells_of


def name_of(function: Any) -> str:
    return shortened(full_name(function))


# What a function's code says and reads


@dataclass(eq=False, repr=False)
class Source(Question):
    """The bytecode and the parameters of a function that is compiled or inlined."""

    function: FunctionType

    def ask(self) -> Any:
        return self.function.__code__

    def answer(self, value: Any) -> Answer:
        name = name_of(self.function)
        summary = bytecode.summarize(value)
        description = Description(f"a default of {name}")
        parameters = description.parameters_token(utils.pysignature(self.function))
        inputs = {f"the code of {name}": Input(digest(summary.digest, parameters))}
        return described(description, summary.digest + parameters, inputs)._replace(code=summary.nested)


@dataclass(eq=False, repr=False)
class Lines(Question):
    """Where a function stands in its file. It only matters to debug information and to the text of a warning."""

    function: FunctionType

    def ask(self) -> None:
        return None

    def answer(self, value: None) -> Answer:
        nested = bytecode.summarize(self.function.__code__).nested
        token = digest(ascii([(code.co_filename, code.co_firstlineno, code.co_linetable) for code in nested]))
        return Answer(token, inputs={f"the place of {name_of(self.function)}": Input(token)})


class Read(Question):
    """The value of a name."""

    @abstractmethod
    def bind(self, value: Any) -> None:
        """Make the name stand for a value."""

    def answer(self, value: Any) -> Answer:
        description = Description(self.label)
        token = description.token(value)
        text = text_of(value) + threads.limit_in(value)
        return described(description, token, {self.label: Input(digest(token), text)})


def _bind_in(namespace: dict[str, Any], name: str, value: Any) -> None:
    if value is ABSENT:
        namespace.pop(name, None)
    else:
        namespace[name] = value


@dataclass(eq=False, repr=False)
class Global(Read):
    """A global of a function, or a built-in."""

    function: FunctionType
    name: str

    @property
    def label(self) -> str:
        return global_label(self.function, self.name)

    def ask(self) -> Any:
        return global_value(self.function, self.name)

    def bind(self, value: Any) -> None:
        _bind_in(self.function.__globals__, self.name, value)


@dataclass(eq=False, repr=False)
class Cell(Read):
    """A variable in the closure of a function."""

    function: FunctionType
    name: str

    @property
    def label(self) -> str:
        return f"{name_of(self.function)}.{self.name}"

    def ask(self) -> Any:
        return cells_of(self.function).get(self.name, ABSENT)

    def bind(self, value: Any) -> None:
        cells = dict(zip(self.function.__code__.co_freevars, self.function.__closure__ or (), strict=True))
        if value is ABSENT:
            del cells[self.name].cell_contents
        else:
            cells[self.name].cell_contents = value


@dataclass(eq=False, repr=False)
class Attribute(Read):
    """An attribute of a module."""

    module: ModuleType
    name: str

    @property
    def label(self) -> str:
        return f"{self.module.__name__}.{self.name}"

    def ask(self) -> Any:
        try:
            return getattr(self.module, self.name)
        except Exception as error:  # a module's `__getattr__` may raise anything, and the compile may never get there
            if is_interruption(error):
                raise
            return ABSENT

    def bind(self, value: Any) -> None:
        _bind_in(vars(self.module), self.name, value)


# What running the program's code gives


class Raised(NamedTuple):
    """The outcome of a call that failed. Numba tries many that do, and goes on."""

    token: str


def raised(error: BaseException) -> Raised:
    wanted = sorted(error.requested_args) if isinstance(error, errors.ForceLiteralArg) else ""
    return Raised(f"raised {type(error).__name__} {wanted}")


def outcome(call: Callable[[], Any], flags: Any) -> Any:
    """What a call gives in a compile with these flags."""
    try:
        with ConfigStack().enter(flags) if flags is not None else nullcontext():
            return call()
    except Exception as error:
        if is_interruption(error):
            raise
        return raised(error)


@dataclass(eq=False, repr=False)
class Callee(Question):
    """Which version of a jitted function there is for some types, once it has been asked for. Its value is that."""

    owner: Any  # a dispatcher, or that of a ufunc
    arguments: tuple[Any, ...]
    return_type: Any
    flags: Any  # of the caller, some of which a new version inherits

    @property
    def key(self) -> Hashable:
        return self.owner, self.arguments

    def ask(self) -> Any:
        return outcome(self._version, self.flags)

    def _version(self) -> Any:
        is_needed = origins.result_of(self.owner, self.arguments) is None
        if is_needed and getattr(self.owner, "_can_compile", False):
            is_inferred = self.return_type is None
            self.owner.compile(self.arguments if is_inferred else typing.signature(self.return_type, *self.arguments))
        return origins.of_version(self.owner, self.arguments)

    def answer(self, value: Any) -> Answer:
        name = self.owner.py_func.__name__
        if isinstance(value, Raised):
            return Answer(value.token)
        if not isinstance(value, origins.Version):
            return Answer("unknown", refusal=f"it calls `{name}`, which was compiled before the cache was switched on")
        description = Description(f"the result of {name}")
        signature = description.token(origins.result_of(self.owner, self.arguments).signature)
        answer = described(description, f"{value.identity} {signature}", value.inputs)
        if value.identity is None:
            return answer._replace(refusal=value.refusal_of_callers(name))
        return answer


@dataclass(eq=False, repr=False)
class TemplateCall(Question):
    """A question for one of the foreign templates that type a call."""

    template: Any
    args: tuple[Any, ...]
    kws: dict[str, Any]
    flags: Any

    @property
    def key(self) -> Hashable:
        """Equal types may differ, as literals of 1 and of True do."""
        description = Description("an argument")
        token = description.tokens(self.args, self.kws)
        return self.template, token, *map(id, description.objects), repr(self.flags)

    @abstractmethod
    def _call(self, template: Any) -> Any:
        """Put the question to an instance of the template."""

    def ask(self) -> Any:
        return outcome(lambda: self._call(self.template(cpu_target.typing_context)), self.flags)

    def answer(self, value: Any) -> Answer:
        if isinstance(value, Raised):
            return Answer(value.token)
        description = Description(f"the extension for {getattr(self.template.key, '__name__', self.template.key)}")
        return described(description, description.token(value))


class Overload(TemplateCall):
    """The implementation that an overload returns, as a dispatcher. Its compile is a `Callee`."""

    def _call(self, template: Any) -> Any:
        return implementation_of(template._get_impl(self.args, self.kws))


def implementation_of(result: tuple[Any, Any]) -> Any:
    """The value of an `Overload`: the dispatcher and the types to compile it for, which the overload may choose."""
    dispatcher, arguments = result
    return None if dispatcher is None else (dispatcher, tuple(arguments))


class Typing(TemplateCall):
    """The signature that an intrinsic or a low-level template gives, and the key to its lowering."""

    def _call(self, template: Any) -> Any:
        return typing_of(template, template.apply(self.args, self.kws))

    def answer(self, value: Any) -> Answer:
        answer = super().answer(value)
        is_intrinsic = hasattr(self.template, "_definition_func")
        if value is None or isinstance(value, Raised) or not is_intrinsic:
            return answer
        signature, _, generate_code = value
        return answer._replace(walks=[*answer.walks, Walk((generate_code, *objects_in(signature.args)))])


def typing_of(template: Any, signature: Any) -> Any:
    """The value of a `Typing`, given the signature that an instance of the template has just returned."""
    if signature is None:
        return None
    parameters = signature.pysig.parameters.values() if signature.pysig else ()
    defaults = [(each.name, each.kind.name, each.default) for each in parameters]
    return signature, defaults, template.get_impl_key(signature)


def objects_in(arguments: Any) -> list[Any]:
    """The functions, classes and modules that code can get at through the types of its arguments."""
    description = Description("an argument")
    description.token(arguments)
    return description.objects


# What a compile does to the process


@dataclass(eq=False, repr=False)
class ThreadPool(Question):
    """Starts the thread pool, which also gives LLVM the symbols that parallel code calls."""

    def ask(self) -> None:
        from numba.np.ufunc.parallel import _launch_threads

        _launch_threads()

    def answer(self, value: None) -> Answer:
        return NOTHING
