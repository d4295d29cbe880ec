"""Finds where each of Numba's compiles starts and ends, and puts our cache in the place of Numba's."""

from __future__ import annotations

import functools
import itertools
import os
import weakref
from _thread import _local
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from numba.core import entrypoints, sigutils
from numba.core.bytecode import FunctionIdentity
from numba.core.caching import NullCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import ForceLiteralArg
from numba.core.targetconfig import ConfigStack

from jitscope.buildcache import garbage, reporting
from jitscope.buildcache.states import Failed
from jitscope.frameworks.numba.caching import (
    fallback,
    libraries,
    origins,
    ownership,
    postponed,
    questions,
    subjects,
    switches,
    wrappers,
)
from jitscope.frameworks.numba.caching.builds import IS_TESTED_VERSION, Build, Compile, Helper
from jitscope.frameworks.numba.caching.embedded import PickleObserver
from jitscope.frameworks.numba.caching.environment import Environment
from jitscope.frameworks.numba.caching.notices import NoticeObserver
from jitscope.frameworks.numba.caching.observers.addresses import AddressObserver
from jitscope.frameworks.numba.caching.observers.callees import CalleeObserver
from jitscope.frameworks.numba.caching.observers.lowering import LoweringObserver, note_use
from jitscope.frameworks.numba.caching.observers.reading import ReadObserver
from jitscope.frameworks.numba.caching.observers.templates import TypingObserver
from jitscope.frameworks.numba.caching.request import Process
from jitscope.frameworks.numba.caching.skipped import Skipped
from jitscope.frameworks.numba.caching.subjects import Subject
from jitscope.frameworks.numba.caching.subroutines import SubroutineObserver
from jitscope.frameworks.numba.caching.switches import MEASURES
from jitscope.frameworks.numba.caching.traces import Scopes, Trace
from jitscope.frameworks.numba.caching.warming.recipes import Recipes
from jitscope.recorder.forks import at_fork

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_OBSERVERS = (
    ReadObserver,
    TypingObserver,
    LoweringObserver,
    CalleeObserver,
    SubroutineObserver,
    AddressObserver,
    NoticeObserver,
    PickleObserver,
)


class _CacheProxy:
    """Stands where Numba expects its own cache, which would hand out stale code."""

    def __init__(self, scopes: Scopes, original: Any) -> None:
        self._scopes = scopes
        self._original = original

    def load_overload(self, signature: Any, _target_context: object) -> Any:
        current = self._current()
        return current.load(self._original, signature) if current else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if current := self._current():
            current.save(self._original, signature, result)

    def _current(self) -> Compile[Any] | None:
        """The compile that is asking. There is none after a fault in the hook on its start."""
        stack = self._scopes.stack
        return stack[-1] if stack and isinstance(stack[-1], Compile) else None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)


class _Thread(_local):
    stencil_call: tuple[Any, bool] | None = None  # the stencil that Python is calling, and whether with `out`


class Compiles:
    """The hooks on the start and the end of Numba's compiles."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._scopes = Scopes()
        self._process = Process(self._scopes, Environment(), Skipped(runtime))
        self._thread = _Thread()
        self._recipes = Recipes(runtime, self._scopes)
        # The traces of helpers that failed to compile, which Numba does not try twice.
        self._helper_failures: weakref.WeakKeyDictionary[Any, dict[Any, Trace]] = weakref.WeakKeyDictionary()
        # The argument types for which a function has asked for literal values instead, as it will on every call.
        self._needs_literals: weakref.WeakKeyDictionary[Any, set[Any]] = weakref.WeakKeyDictionary()
        self._failed: list[Subject] = []  # within the outermost compile that is under way

    def install(self, hooks: Hooks) -> None:
        hooks.wrap("numba.core.registry:CPUDispatcher.compile", MEASURES, self._begin_jit)
        hooks.wrap("numba.np.ufunc.ufuncbuilder:UFuncDispatcher._compile_core", MEASURES, self._begin_ufunc)
        hooks.wrap("numba.core.ccallback:CFunc.compile", MEASURES, self._begin_cfunc)
        wrappers.install(self._runtime, hooks, self._recipes)
        if not IS_TESTED_VERSION:
            return
        hooks.wrap("numba.stencils.stencil:StencilFunc._stencil_wrapper", MEASURES, self._generating_stencil)
        hooks.at("numba.core.compiler:compile_ir", MEASURES, functools.partial(self._place_stencil_cache, hooks))
        fallback.allow_missing_folders(self._runtime, hooks)
        postponed.install(self._scopes, hooks)
        hooks.wrap("numba.core.entrypoints:init_all", MEASURES, self._loading_extensions)
        hooks.wrap("numba.core.compiler:CompilerBase.__init__", MEASURES, self._making_pipeline)
        hooks.wrap("numba.core.codegen:CPUCodegen.insert_unresolved_ref", MEASURES, lambda *_: libraries.load_waiting())
        hooks.wrap("numba.core.registry:CPUDispatcher.__init__", MEASURES, self._recipes.note_dispatcher)
        self.number_functions()
        at_fork(self, after_in_child="number_functions")
        for observer in _OBSERVERS:
            observer(self._scopes, hooks)
        switches.watch_casts(hooks)
        switches.listeners.append(self._before_lasting_change)
        self._runtime.fault_listeners.append(self._met_fault)
        if not self._runtime.verifying:
            hooks.wrap("numba.core.codegen:CPUCodeLibrary.finalize", MEASURES, _making_machine_code)

    def number_functions(self) -> None:
        """Have this process number its functions from a random start.

        A symbol holds that number, which counts from 1 in each process, and the linker merges symbols of equal name.
        Code from two processes could then call each other's closures of the same name.
        """
        FunctionIdentity._unique_ids = itertools.count(10**17 + int.from_bytes(os.urandom(7)))

    def _met_fault(self) -> None:
        """A helper's trace may have a gap now, which the builds that reuse the helper must know."""
        if self._scopes.trace is not None:
            self._scopes.trace.refuse(Failed.reason)

    def _loading_extensions(self) -> Finish | None:
        if entrypoints._already_initialized:
            return None
        self._recipes.note_extensions()
        at_end = ExitStack()
        at_end.enter_context(garbage.collected_rarely())  # their imports make many objects, and no garbage
        return lambda *_: at_end.close()

    def _making_pipeline(self, *_: object, **__: object) -> None:
        if not postponed.import_blas():
            for scope in self._scopes.stack:
                if scope.trace is not None:
                    scope.trace.refuse(postponed.NO_BLAS)

    def _before_lasting_change(self) -> None:
        with global_compiler_lock:
            self._process.environment.end_era()
            self._process.skipped.catch_up()

    # Jitted functions, ufuncs and cfuncs

    def _begin_jit(self, dispatcher: Any, sig: Any) -> Finish | None:
        if not self._scopes.stack and self._is_settled(dispatcher, sig):
            return None
        arguments, return_type = sigutils.normalize_signature(sig)
        subject = subjects.Function("jit", dispatcher, tuple(arguments), return_type, dispatcher._compiler)
        if subject.arguments in dispatcher.overloads:
            self._note_call(subject, None)
            return None
        self._replace_cache(dispatcher, "_cache")
        return self._begin_helper(subject) if self._is_helper(subject) else self._begin(subject)

    def _is_settled(self, dispatcher: Any, sig: Any) -> bool:
        """Whether a compile would end as it did before, with nothing to load. Some calls ask for one every time."""
        if type(sig) is not tuple:
            return False
        if sig in dispatcher.overloads:
            return True
        return (sig, None) in dispatcher._compiler._failed_cache or sig in self._needs_literals.get(dispatcher, ())

    def _begin_ufunc(self, dispatcher: Any, sig: Any, flags: Any, declared: Any) -> Finish:
        arguments, return_type = sigutils.normalize_signature(sig)
        self._replace_cache(dispatcher, "cache")
        given = dispatcher.py_func, dispatcher.targetdescr, flags, declared
        return self._begin(subjects.Kernel("ufunc", dispatcher, tuple(arguments), return_type, *given))

    def _begin_cfunc(self, cfunc: Any) -> Finish:
        self._replace_cache(cfunc, "_cache")
        return self._begin(subjects.Function("cfunc", cfunc, cfunc._sig.args, cfunc._sig.return_type, cfunc._compiler))

    def _replace_cache(self, holder: Any, attribute: str) -> None:
        cache = getattr(holder, attribute)
        if not isinstance(cache, _CacheProxy):
            setattr(holder, attribute, _CacheProxy(self._scopes, cache))

    def _is_helper(self, subject: Subject) -> bool:
        """Whether a look-up of its caller could not ask for it: Numba has just made it, or one of its arguments."""
        scopes, is_numbas = self._scopes, ownership.is_own_function(subject.function)
        if scopes.trace is None:
            return bool(scopes.stack) and is_numbas and not ownership.address_of(subject.owner)
        if not IS_TESTED_VERSION:
            return is_numbas
        if fallback.is_enabled(subject.owner._cache._original) and any(each.refusal for each in scopes.traces()):
            return False  # its caller will have no look-up
        if not scopes.can_ask_about(subject.owner):
            return True
        return not all(map(scopes.knows, questions.objects_in(subject.arguments)))

    def _begin_helper(self, subject: Subject) -> Finish:
        failed = self._helper_failures.get(subject.owner, {}).get(subject.arguments)
        trace = failed or Trace(is_reused=ownership.is_own_function(subject.function))
        helper = Helper(subject, trace, self._runtime, self._process)
        self._scopes.open(helper)

        def finish(_: object, error: BaseException | None) -> None:
            self._scopes.close(helper)
            helper.end()
            if subject.owner._compiler._failed_cache:
                self._helper_failures.setdefault(subject.owner, {})[subject.arguments] = trace

        return finish

    def _begin(self, subject: Subject) -> Finish:
        build = Build(subject, self._runtime, self._process)
        build.is_bound_to_fail = any(map(subject.is_same, self._failed))
        self._scopes.open(build)

        def finish(_: object, error: BaseException | None) -> None:
            self._scopes.close(build)
            build.end()
            if not self._scopes.stack:
                self._failed = []
            elif error:
                self._failed.append(subject)
            self._recipes.note_build(build)
            if subject.kind == "jit":
                self._note_call(subject, error)
                if isinstance(error, ForceLiteralArg):
                    self._needs_literals.setdefault(subject.owner, set()).add(subject.arguments)

        return finish

    def _note_call(self, callee: Subject, error: BaseException | None) -> None:
        """Note that the compile under way, if there is one, has asked for this version of a function."""
        trace = self._scopes.trace
        if trace is None:
            return
        origin = origins.of_version(callee.owner, callee.arguments)
        if origin and not error:
            note_use(self._scopes, origin, callee.return_type)
            return
        question = questions.Callee(callee.owner, callee.arguments, callee.return_type, ConfigStack.top_or_none())
        trace.note(question, questions.raised(error) if error else None)

    # Stencils that are called from Python, for which Numba has no cache to replace

    def _generating_stencil(self, stencil: Any, output: Any, *_: object) -> Finish | None:
        if self._scopes.stack:
            return None
        self._thread.stencil_call = stencil, output is not None
        return lambda *_: setattr(self._thread, "stencil_call", None)

    def _place_stencil_cache(self, hooks: Hooks, module: Any, name: str) -> None:
        compile_ir = getattr(module, name)

        @functools.wraps(compile_ir)
        def compile_or_load(*args: Any, **kwargs: Any) -> Any:
            call, self._thread.stencil_call = self._thread.stencil_call, None
            if call is None:
                return compile_ir(*args, **kwargs)
            stencil, has_output = call
            compile_loops = functools.partial(compile_ir, *args, **kwargs)
            subject = subjects.Stencil("stencil", stencil, tuple(args[3]), None, stencil, has_output, compile_loops)
            return self._compile_stencil(subject)

        hooks.set(module, name, compile_or_load)

    def _compile_stencil(self, subject: subjects.Stencil) -> Any:
        cache = _CacheProxy(self._scopes, NullCache())
        with global_compiler_lock:
            finish = self._begin(subject)
            try:
                result = cache.load_overload(subject.arguments, None)
                if result is None:
                    result = subject.compile_loops()
                    cache.save_overload(subject.arguments, result)
            finally:
                finish(None, None)
        return result


def _making_machine_code(library: Any) -> None:
    if library.name != "nrt":  # Numba's runtime, which is part of its set-up
        reporting.compiled()
