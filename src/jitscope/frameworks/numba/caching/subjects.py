"""One signature of one function, whichever of Numba's decorators it has."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

from numba.core import bytecode, compiler

from jitscope.buildcache.manifest import UntrackableError
from jitscope.frameworks.numba.caching.questions import name_of


class Subject(NamedTuple):
    """What is about to be compiled."""

    kind: str  # "jit", "ufunc" or "cfunc"
    owner: Any  # a dispatcher, a ufunc's dispatcher, or a cfunc
    arguments: tuple[Any, ...]
    return_type: Any
    settings: Any  # what holds its function and its options
    ufunc_flags: Any = None  # which, unlike the others', do not follow from the owner's options
    ufunc_locals: Any = None

    @property
    def function(self) -> Any:
        return bytecode.get_function_object(self.settings.py_func)  # a cfunc can be made of a jitted function

    @property
    def name(self) -> str:
        return name_of(self.function)

    @property
    def target(self) -> Any:
        return self.settings.targetdescr

    @property
    def pipeline(self) -> Any:
        return getattr(self.settings, "pipeline_class", compiler.Compiler)

    @property
    def locals(self) -> dict[str, Any]:
        """The declared types of variables. Numba adds its own versions, such as `total.1`, as it compiles."""
        declared = self.ufunc_locals if self.kind == "ufunc" else self.settings.locals
        return {name: kind for name, kind in (declared or {}).items() if name.isidentifier()}

    def is_same(self, other: Subject) -> bool:
        return self.owner is other.owner and self.arguments == other.arguments

    def flags(self) -> Any:
        """The compiler's flags, with those that it inherits from the caller that is being compiled."""
        if self.kind == "ufunc":
            return self.ufunc_flags
        options = {name: copy.copy(value) for name, value in self.settings.targetoptions.items()}
        try:
            return self._parse(options)
        except (KeyError, NameError, NotImplementedError, ValueError):  # as the compile is about to raise
            raise UntrackableError("its options are not valid") from None

    def use_options_up(self) -> None:
        """Parse the options themselves, as a compile does. That empties a dictionary given as `parallel`."""
        if self.kind != "ufunc":
            self._parse(self.settings.targetoptions)

    def _parse(self, options: dict[str, Any]) -> Any:
        flags = self.target.options.parse_as_flags(compiler.Flags(), options)
        return self.settings._customize_flags(flags)

    def compile(self, flags: Any) -> Any:
        """Run Numba's pipeline, and return a result that the owner knows nothing of."""
        contexts = self.target.typing_context, self.target.target_context
        signature = self.arguments, self.return_type
        return compiler.compile_extra(
            *contexts, self.function, *signature, flags.copy(), self.locals, pipeline_class=self.pipeline
        )
