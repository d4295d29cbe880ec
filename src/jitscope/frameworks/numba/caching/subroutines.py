"""Numba's subroutines: the helpers that lowering functions compile, such as the one that divides complex numbers.

Each is compiled once, with the fastmath and bounds checking of its first caller, and all later callers get that code.
So a hit claims the subroutines that its compile would have made, and a later compile makes them as they were claimed.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from numba.core import cpu_options
from numba.core.registry import cpu_target

from jitscope.buildcache import bytecode
from jitscope.buildcache.manifest import Input, digest
from jitscope.frameworks.numba.caching import ownership
from jitscope.frameworks.numba.caching.answers import NOTHING, Answer, Question
from jitscope.frameworks.numba.caching.descriptions import Description
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scope, Scopes, Trace
from jitscope.recorder.values import cells_of

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_POINT = "numba.core.base:BaseContext.compile_subroutine"


class Options(NamedTuple):
    """What a subroutine takes from its first caller, and does not tell its versions apart by."""

    fastmath: tuple[str, ...]
    boundscheck: bool


def _options_of(context: Any) -> Options:
    flags = cpu_options.FastMathOptions(context.fastmath).flags
    return Options(tuple(sorted(flags)), bool(context._boundscheck))


_claims: dict[str, Options] = {}  # by a subroutine's name


@dataclass(eq=False, repr=False)
class Subroutine(Question):
    """The options that a subroutine has in this process. If nothing has claimed it yet, they are the caller's."""

    name: str
    callers_options: Options

    def ask(self) -> Options:
        return _claims.setdefault(self.name, self.callers_options)

    def answer(self, value: Options) -> Answer:
        if value == self.callers_options:
            return NOTHING
        token = f"{self.name} {value}"
        return Answer(token, inputs={"a helper that is shared with a caller of other options": Input(digest(token))})


class SubroutineObserver:
    """Gives each subroutine a trace, and the options of its claim."""

    def __init__(self, scopes: Scopes, hooks: Hooks) -> None:
        self._scopes = scopes
        hooks.wrap(_POINT, MEASURES, self._compiling)
        hooks.wrap(_POINT, MEASURES, self._claiming)  # the later hook is the outer one

    def _compiling(self, context: Any, *args: Any, **kwargs: Any) -> Finish:
        is_reused = kwargs.get("caching", True)
        scope = Scope(Trace(is_reused))
        self._scopes.open(scope)

        def finish(result: Any, error: BaseException | None) -> None:
            self._scopes.close(scope)
            trace = self._scopes.trace
            is_as_claimed = error or not is_reused or _options_of(result.target_context) == _options_of(context)
            if trace is not None and not is_as_claimed:
                trace.refuse("it shares one of Numba's helpers with a function that has other options")

        return finish

    def _claiming(self, context: Any, builder: Any, impl: Any, sig: Any, *args: Any, **kwargs: Any) -> Any:
        """Returns the arguments to compile with instead, if the claim is another caller's."""
        trace = self._scopes.trace
        is_jit = context.codegen() is cpu_target.target_context.codegen()
        if trace is None or not is_jit or not kwargs.get("caching", True):
            return None
        name = _name_of(context, impl, sig)
        if name is None:
            return None
        own = _options_of(context)
        claimed = trace.ask(Subroutine(name, own))
        if claimed == own:
            return None
        fastmath = cpu_options.FastMathOptions(set(claimed.fastmath))
        claimants = context.subtarget(fastmath=fastmath, _boundscheck=claimed.boundscheck)
        return (claimants, builder, impl, sig, *args), kwargs


def _name_of(context: Any, function: Any, signature: Any) -> str | None:
    """Numba's key for a subroutine, for any process. None if it holds a function that is made anew for each call."""
    description = Description("a subroutine")
    token = description.tokens(signature, *cells_of(function).values())
    is_made_anew = any(map(_is_own_closure, description.objects))
    if is_made_anew:
        return None
    code = function.__code__
    return digest(code.co_qualname, bytecode.summarize(code).digest, type(context.error_model).__name__, token)


def _is_own_closure(thing: Any) -> bool:
    return hasattr(thing, "__globals__") and ownership.is_own_function(thing)
