"""Puts our cache in the place of Numba's for each compile, and follows who calls whom."""

from __future__ import annotations

import weakref
from _thread import _local
from typing import TYPE_CHECKING, Any

from numba.core import sigutils
from numba.core.targetconfig import ConfigStack

from jitscope.buildcache import bytecode, reporting
from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import UntrackableError
from jitscope.buildcache.states import Failed
from jitscope.frameworks.numba.caching import extensions, inputs, payloads
from jitscope.frameworks.numba.caching.history import Callee, Compiled, History
from jitscope.frameworks.numba.caching.inputs import Subject
from jitscope.frameworks.numba.caching.objects import is_internal
from jitscope.frameworks.numba.caching.request import NumbaRequest
from jitscope.frameworks.numba.caching.skipped import Skipped

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks


class _Compile:
    """A compile that is under way. Unless it is a `_Build`, it is a helper's."""

    def __init__(self) -> None:
        self.callees: list[Callee] = []


class _Build(_Compile):
    """The compile of a function that has entries of its own."""

    def __init__(self, subject: Subject, attempt: Attempt[NumbaRequest]) -> None:
        super().__init__()
        self.subject = subject
        self.attempt = attempt
        self.was_looked_up = False  # it is not if another thread has compiled it meanwhile
        self.request: NumbaRequest | None = None

    def refuse_unforeseen(self, function: Any) -> None:
        self.attempt.refuse(f"it reaches `{function.__qualname__}` in a way that cannot be followed")


class _Thread(_local):
    def __init__(self) -> None:
        self.compiles: list[_Compile] = []  # the innermost last


class _CacheProxy:
    """Stands where Numba expects its own cache, which is then never read: it would hand out stale code."""

    def __init__(self, compiles: Compiles, original: Any) -> None:
        self._original = original
        self.load_overload = compiles.load_overload
        self.save_overload = compiles.save_overload

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class Compiles:
    """The hooks on Numba's compiles. With a `refusal`, none of them is cached."""

    def __init__(self, runtime: Runtime, refusal: str | None) -> None:
        self._runtime = runtime
        self._refusal = refusal
        self._history = History()
        self._skipped = Skipped(runtime, self._history)
        self._thread = _Thread()
        self._made_by_numba: weakref.WeakSet[Any] = weakref.WeakSet()

    def install(self, hooks: Hooks) -> None:
        measures = "the build cache"
        hooks.wrap("numba.core.registry:CPUDispatcher.__init__", measures, self._dispatcher_made)
        hooks.wrap("numba.core.registry:CPUDispatcher.compile", measures, self._begin_jit)
        hooks.wrap("numba.np.ufunc.ufuncbuilder:UFuncDispatcher._compile_core", measures, self._begin_ufunc)
        hooks.wrap("numba.core.ccallback:CFunc.compile", measures, self._begin_cfunc)
        hooks.wrap("numba.core.interpreter:Interpreter.__init__", measures, self._reading_bytecode)
        # A gufunc's wrapper has a cache of its own, and would call the symbol of an older kernel.
        hooks.wrap("numba.np.ufunc.wrappers:GufWrapperCache.load_overload", measures, lambda cache, *_: cache.disable())

    # The start and end of a compile

    def _dispatcher_made(self, dispatcher: Any, *_: object, **__: object) -> None:
        if self._thread.compiles:
            self._made_by_numba.add(dispatcher)

    def _begin_jit(self, dispatcher: Any, sig: Any) -> Finish | None:
        arguments, return_type = sigutils.normalize_signature(sig)
        subject = Subject("jit", dispatcher, tuple(arguments), return_type)
        if subject.arguments in dispatcher.overloads:
            self._note_call(subject)
            return None
        self._replace_cache(dispatcher, "_cache")
        return self._begin(subject)

    def _begin_ufunc(self, dispatcher: Any, sig: Any, flags: Any, _: object) -> Finish:
        arguments, return_type = sigutils.normalize_signature(sig)
        self._replace_cache(dispatcher, "cache")
        return self._begin(Subject("ufunc", dispatcher, tuple(arguments), return_type, flags))

    def _begin_cfunc(self, cfunc: Any) -> Finish:
        self._replace_cache(cfunc, "_cache")
        return self._begin(Subject("cfunc", cfunc._compiler, cfunc._sig.args, cfunc._sig.return_type))

    def _replace_cache(self, holder: Any, attribute: str) -> None:
        cache = getattr(holder, attribute)
        if not isinstance(cache, _CacheProxy):
            setattr(holder, attribute, _CacheProxy(self, cache))

    def _is_helper(self, owner: Any) -> bool:
        if not self._thread.compiles:
            return False
        return owner in self._made_by_numba or is_internal(owner.py_func)

    def _begin(self, subject: Subject) -> Finish:
        compiles = self._thread.compiles
        depth = len(compiles)
        current = _Compile() if self._is_helper(subject.owner) else _Build(subject, Attempt(self._runtime))
        compiles.append(current)

        def finish(_: object, error: BaseException | None) -> None:
            del compiles[depth:]
            if isinstance(current, _Build):
                current.attempt.end()
            if error is None:
                self._remember(subject, current)
                self._note_call(subject)

        return finish

    def _remember(self, subject: Subject, ended: _Compile) -> None:
        if not isinstance(ended, _Build):
            self._history.add(subject.owner, subject.arguments, Compiled(None, ended.callees))
        elif ended.was_looked_up or not self._history.has(subject.owner, subject.arguments):
            identity = ended.request.identity if ended.request else None
            self._history.add(subject.owner, subject.arguments, Compiled(identity))

    # What happens within one

    def _innermost_build(self) -> _Build | None:
        for each in reversed(self._thread.compiles):
            if isinstance(each, _Build):
                return each
        return None

    def _note_call(self, callee: Subject) -> None:
        """Note that the compile under way, if there is one, uses this version of a function."""
        build = self._innermost_build()
        if build is None or callee.kind != "jit":
            return
        caller = self._thread.compiles[-1]
        compiled = self._history.compiled_as(callee.owner, callee.arguments)
        if self._is_helper(callee.owner):
            caller.callees.extend(dict.fromkeys(compiled.inherited))
        elif build.request is None or build.request.walker.label_of(callee.owner):
            caller.callees.append(Callee(callee.owner, callee.arguments, ConfigStack.top_or_none(), compiled.identity))
        else:
            build.refuse_unforeseen(callee.owner.py_func)

    def _reading_bytecode(self, _: object, function_identity: Any) -> None:
        """Check the walk: Numba is about to read a function's bytecode, which the manifest must hold."""
        build, function = self._innermost_build(), function_identity.func
        if build is None or not _is_users(function):
            return
        if isinstance(build.attempt.state, Failed):
            own_code = bytecode.summarize(build.subject.owner.py_func.__code__).nested
            if function.__code__ not in own_code:  # which is read afresh for each compile
                self._history.unwatched.add(function.__code__)
        elif build.request and function.__code__ not in build.request.walker.code:
            build.refuse_unforeseen(function)

    # Numba's cache interface

    def _current_build(self) -> _Build | None:
        """The compile that is asking, unless it is a helper's."""
        compiles = self._thread.compiles
        if compiles and isinstance(compiles[-1], _Build):
            return compiles[-1]
        return None

    def load_overload(self, _signature: object, _target_context: object) -> Any:
        """The compile result on a hit, and None otherwise."""
        build = self._current_build()
        if build is None:
            return None
        build.was_looked_up = True
        hit = build.attempt.look_up(lambda: self._make_request(build))
        if hit is None:
            return None
        try:
            self._skipped.add(build.subject, hit.request.walker, hit.path)
        except Exception as error:  # the code is loaded and right, so the hit stands
            self._runtime.warn_of_fault(error)
        return hit.result

    def save_overload(self, _signature: object, result: Any) -> None:
        build = self._current_build()
        if build:
            build.attempt.store(result)

    def _make_request(self, build: _Build) -> NumbaRequest:
        if self._refusal:
            raise UntrackableError(self._refusal)
        if len(self._thread.compiles) == 1:  # it takes milliseconds, so a caller does it for its callees
            self._history.find_patches()
        inputs.prepare(build.subject)
        request = build.request = NumbaRequest(build.subject, self._history, build.callees)
        payloads.name_classes(request.walker)
        self._catch_up()
        if request.walker.refusal:
            raise UntrackableError(request.walker.refusal)
        return request

    def _catch_up(self) -> None:
        """Do the skipped compiles whose values have changed. They are no part of the build under way."""
        if not self._history.changed:
            return
        outer, self._thread.compiles = self._thread.compiles, [_Compile()]
        try:
            with reporting.step("compiling what a hit skipped"):
                self._skipped.catch_up()
        finally:
            self._thread.compiles = outer


def _is_users(function: Any) -> bool:
    """Whether the program or one of its libraries wrote the function, and not Numba."""
    is_generated = function.__code__.co_filename == "<string>" or function.__name__.startswith("__numba")
    return not is_generated and not extensions.is_own(extensions.home_of(function))
