"""One signature of one function, whichever of Numba's decorators it has."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numba.core import bytecode, compiler
from numba.core.registry import cpu_target

from jitscope.buildcache.manifest import UntrackableError
from jitscope.frameworks.numba.caching.questions import name_of


@dataclass(eq=False, repr=False)
class Subject(ABC):
    """What is about to be compiled."""

    kind: str  # "jit", "cfunc", "ufunc" or "stencil"
    owner: Any  # a dispatcher, a cfunc, a ufunc's dispatcher or a stencil
    arguments: tuple[Any, ...]
    return_type: Any

    @property
    @abstractmethod
    def function(self) -> Any:
        """The Python function."""

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def target(self) -> Any:
        return cpu_target

    @property
    def pipeline(self) -> Any:
        return compiler.Compiler

    @property
    @abstractmethod
    def definition(self) -> Any:
        """What the compile is given besides the function, the types, the flags and the pipeline."""

    @abstractmethod
    def flags(self) -> Any:
        """The compiler's flags, with those that it inherits from the caller that is being compiled."""

    def use_options_up(self) -> None:  # noqa: B027
        """Do to the options what a compile does."""

    def compile(self, flags: Any) -> Any:
        """Run Numba's pipeline, and return a result that the owner knows nothing of."""
        contexts = self.target.typing_context, self.target.target_context
        signature = self.arguments, self.return_type
        return compiler.compile_extra(
            *contexts, self.function, *signature, flags.copy(), self.definition, pipeline_class=self.pipeline
        )

    def is_same(self, other: Subject) -> bool:
        return self.owner is other.owner and self.arguments == other.arguments


def declared(variables: dict[str, Any] | None) -> dict[str, Any]:
    """The declared types of variables. Numba adds its own versions, such as `total.1`, as it compiles."""
    return {name: kind for name, kind in (variables or {}).items() if name.isidentifier()}


@dataclass(eq=False, repr=False)
class Function(Subject):
    """A jitted function or a cfunc."""

    settings: Any  # Numba's object that holds the function and its options

    @property
    def function(self) -> Any:
        return bytecode.get_function_object(self.settings.py_func)  # a cfunc can be made of a jitted function

    @property
    def target(self) -> Any:
        return self.settings.targetdescr

    @property
    def pipeline(self) -> Any:
        return self.settings.pipeline_class

    @property
    def definition(self) -> Any:
        return declared(self.settings.locals)

    def flags(self) -> Any:
        options = {name: copy.copy(value) for name, value in self.settings.targetoptions.items()}
        try:
            return self._parse(options)
        except (KeyError, NameError, NotImplementedError, ValueError):  # as the compile is about to raise
            raise UntrackableError("its options are not valid") from None

    def use_options_up(self) -> None:
        """Parsing them empties a dictionary that is given as `parallel`."""
        self._parse(self.settings.targetoptions)

    def _parse(self, options: dict[str, Any]) -> Any:
        flags = self.target.options.parse_as_flags(compiler.Flags(), options)
        return self.settings._customize_flags(flags)


@dataclass(eq=False, repr=False)
class Kernel(Subject):
    """The kernel of a ufunc or a gufunc."""

    py_func: Any
    target_description: Any
    given_flags: Any
    given_locals: Any

    @property
    def function(self) -> Any:
        return bytecode.get_function_object(self.py_func)

    @property
    def target(self) -> Any:
        return self.target_description

    @property
    def definition(self) -> Any:
        return declared(self.given_locals)

    def flags(self) -> Any:
        return self.given_flags


@dataclass(eq=False, repr=False)
class Stencil(Subject):
    """A stencil that is called from Python, whose loops Numba has generated."""

    stencil: Any
    has_output: bool  # whether the last argument was given as `out`
    compile_loops: Callable[[], Any]

    @property
    def function(self) -> Any:
        return self.stencil.kernel_ir.func_id.func

    @property
    def definition(self) -> Any:
        return self.stencil, self.has_output

    def flags(self) -> Any:
        return compiler.DEFAULT_FLAGS

    def compile(self, flags: Any) -> Any:
        return self.compile_loops()
