"""Stores what a compile result has besides its code, and makes a result from that again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from numba import _dynfunc
from numba.core import types
from numba.core.compiler import CompileResult
from numba.core.environment import Environment, lookup_environment
from numba.core.funcdesc import FunctionDescriptor, PythonFunctionDescriptor
from numba.core.generators import GeneratorDescriptor
from numba.core.registry import cpu_target

from jitscope.frameworks.numba.caching.libraries import Code, LoadedLibrary
from jitscope.frameworks.numba.caching.notices import Notice

_ONLY_COMPILED = ("typemap", "calltypes", "global_dict")  # among the fields of a descriptor


class Parts(NamedTuple):
    """The Python objects of a compile result."""

    descriptor: dict[str, Any]
    signature: Any
    constants: dict[str, list[Any]]  # of the environment of each function in its code, by that environment's name
    pickles: dict[bytes, Any]  # see `embedded`
    notices: list[Notice]
    generator: dict[str, Any] | None  # the descriptor of the function that resumes it
    initializers: list[Callable[[], None]]  # which Numba's own cache must call if it stores a caller


def parts_of(result: Any, code: Code, pickles: dict[bytes, Any], notices: list[Notice]) -> Parts:
    return Parts(
        descriptor=_fields_of(result.fndesc),
        signature=result.signature,
        constants=_constants_of(code),
        pickles=pickles,
        notices=notices,
        generator=_generator_of(result),
        initializers=list(result.reload_init or ()),
    )


def _fields_of(descriptor: Any) -> dict[str, Any]:
    """Without those that only a compile can give."""
    fields = set(FunctionDescriptor.__slots__) - set(_ONLY_COMPILED)
    return {name: getattr(descriptor, name) for name in sorted(fields)}


def _generator_of(result: Any) -> dict[str, Any] | None:
    """None also for a function that returns another's generator."""
    returned = result.signature.return_type
    if not isinstance(returned, types.Generator):
        return None
    descriptor = result.target_context.get_generator_desc(returned)
    return _fields_of(descriptor) if descriptor.env_name == result.fndesc.env_name else None


def _constants_of(code: Code) -> dict[str, list[Any]]:
    environments = {name: lookup_environment(name) for name in code.environments}
    return {name: list(each.consts) for name, each in environments.items() if each is not None}


class _LoadedDescriptor(PythonFunctionDescriptor):  # type: ignore[misc]
    """Describes a loaded function. What only a compile leaves behind is compiled when it is first asked for."""

    compile_again: Callable[[], Any] | None = None  # set once Numba has done with the look-up

    def __init__(self, fields: dict[str, Any], function: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)
        self.global_dict = function.__globals__ if function.__module__ is None else None

    @property
    def typemap(self) -> Any:
        return self.compile_again().fndesc.typemap if self.compile_again else None

    @property
    def calltypes(self) -> Any:
        return self.compile_again().fndesc.calltypes if self.compile_again else None


class LoadedResult(CompileResult):  # type: ignore[misc]
    """A result from the cache, which compiles on demand as its descriptor does."""

    __slots__ = ()

    @property
    def type_annotation(self) -> Any:
        compile_again = self.fndesc.compile_again
        return compile_again().type_annotation if compile_again else None

    @property
    def metadata(self) -> Any:
        timers = super().metadata  # Numba has put the time of the look-up here
        if self.fndesc.compile_again is None:
            return timers
        metadata = self.fndesc.compile_again().metadata
        metadata.update(timers)
        return metadata


def rebuild(parts: Parts, library: LoadedLibrary, function: Any) -> LoadedResult:
    """The result of compiling `function`, around its loaded library."""
    context, descriptor = cpu_target.target_context, _LoadedDescriptor(parts.descriptor, function)
    own = _environment(descriptor.env_name, parts, function)
    library.environments = [own, *(_environment(name, parts, function) for name in parts.constants)]
    library._reload_init = set(parts.initializers)
    if parts.generator:
        context.insert_generator(parts.signature.return_type, _generator_descriptor(parts.generator), [library])
    return LoadedResult(
        typing_context=context.typing_context,
        target_context=context,
        entry_point=_entry_point(library, descriptor, own),
        typing_error=None,
        type_annotation=None,
        signature=parts.signature,
        objectmode=False,
        lifted=(),
        fndesc=descriptor,
        library=library,
        call_helper=None,
        environment=own,
        metadata={},
        reload_init=parts.initializers,
        referenced_envs=library.environments,
    )


def _entry_point(library: LoadedLibrary, descriptor: Any, environment: Any) -> Any:
    """For a function that only compiled code can call, it is just a key, and no machine code is loaded for it."""
    if library.defines(descriptor.llvm_cpython_wrapper_name):
        return cpu_target.target_context.get_executable(library, descriptor, environment)
    name = descriptor.qualname.rpartition(".")[2]
    return _dynfunc.make_function(descriptor.lookup_module(), name, "", 0, environment, (library,))


def _generator_descriptor(fields: dict[str, Any]) -> Any:
    descriptor = GeneratorDescriptor.__new__(GeneratorDescriptor)
    for name, value in (fields | dict.fromkeys(_ONLY_COMPILED)).items():
        setattr(descriptor, name, value)
    return descriptor


def _environment(name: str, parts: Parts, function: Any) -> Any:
    """The objects that a function's code reads as it runs. Only object mode would read the globals."""
    environment = lookup_environment(name)
    if environment is None:
        environment = Environment._memo[name] = Environment(function.__globals__)
        environment.env_name = name
        environment.consts[:] = parts.constants.get(name, ())
    return environment
