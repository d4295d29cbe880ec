"""From a traced DAG to its finished program, past all transforms. Tracing runs every time."""

from __future__ import annotations

import functools
import inspect
from contextlib import ExitStack
from types import ModuleType
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import garbage
from jitscope.buildcache.interception import intercept

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.arraycontext.caching.cache import Cache
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_LAZY = "arraycontext.impl.pytato"
_CALLER = "LazilyPyOpenCLCompilingFunctionCaller"
_CONTEXT = "PytatoPyOpenCLArrayContext"
_UNTESTED = (
    "The cache has not been tested with this arraycontext, so its transforms run each time. Their Loopy kernels are "
    "still cached."
)


def install(runtime: Runtime, hooks: Hooks) -> None:
    """It is installed from a checkout, with any version number, so the shape of each hook point is checked instead."""

    @functools.cache
    def cache() -> Cache:
        from jitscope.frameworks.arraycontext.caching.cache import Cache  # which imports pytato

        made = Cache(runtime)
        made.watch_downloads(hooks)
        made.watch_device(hooks)
        return made

    def hook_compile(module: ModuleType) -> None:
        code = _code_of(module, _CALLER, "_dag_to_transformed_pytato_prg")
        if code and code.co_varnames[:3] == ("self", "dict_of_named_arrays", "prg_id") and _takes(code, 3):
            intercept(hooks, f"{_LAZY}.compile:{_CALLER}._dag_to_transformed_pytato_prg", cache().transform)
            hooks.wrap(f"{_LAZY}.compile:{_CALLER}.__call__", "the cache", _spare_first_call)
        else:
            runtime.warn("unknown-version", _UNTESTED)

    def hook_freeze(module: ModuleType) -> None:
        code = _code_of(module, _CONTEXT, "freeze")
        if code and {"_freeze_prg_cache", "_dag_transform_cache"} <= set(code.co_names) and _takes(code, 2):
            intercept(hooks, f"{_LAZY}:{_CONTEXT}.freeze", cache().freeze)
        else:
            runtime.warn("unknown-version", _UNTESTED)

    runtime.imports.when_imported(f"{_LAZY}.compile", hook_compile)
    runtime.imports.when_imported("pytato", lambda _: runtime.imports.when_imported(_LAZY, hook_freeze))


def _spare_first_call(caller: Any, /, *_: object, **__: object) -> Finish | None:
    """Tracing makes many objects and little garbage, as the rest of a build does."""
    if caller.program_cache:
        return None
    stack = ExitStack()
    stack.enter_context(garbage.collected_rarely())
    return lambda _, __: stack.close()


def _code_of(module: ModuleType, cls: str, method: str) -> Any:
    function: Any = getattr(getattr(module, cls, None), method, None)
    return getattr(inspect.unwrap(function), "__code__", None)


def _takes(code: Any, count: int) -> bool:
    return bool(code.co_argcount + code.co_kwonlyargcount == count)
