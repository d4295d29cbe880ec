"""NDSL parses, optimises and compiles a program itself, in the first call of a wrapper."""

from __future__ import annotations

import functools
import inspect
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_MODULE = "ndsl.dsl.dace.orchestration"
_WRAPPERS = ("_LazyComputepathFunction", "_LazyComputepathMethod.SDFGEnabledCallable")
_PATCHED = "orchestrate.<locals>._.__sdfg__"
_TESTED = {
    "_parse_sdfg": ("dace_program", "config", "args", "kwargs"),
    "_build_sdfg": ("dace_program", "sdfg", "config", "args", "kwargs"),
    "_call_sdfg": ("dace_program", "sdfg", "config", "args", "kwargs"),
    "DaceExecutable": ("compiled_sdfg", "arguments", "arguments_hash", "_skip_hash"),
}


def install(runtime: Runtime, hooks: Hooks) -> None:
    def place(cls: type, name: str) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def call(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = functools.partial(original, wrapper, *args, **kwargs)
            plan = _plan(runtime, wrapper)
            return run() if plan is None else _build(runtime.dace, wrapper, run, *plan)

        hooks.set(cls, name, call)

    for wrapper in _WRAPPERS:
        hooks.at(f"{_MODULE}:{wrapper}.__call__", "the cache", place)


def describe(value: Any, values: Any) -> Any:
    """The rule for DaCe's cache: the program behind a wrapper, or a stencil's token."""
    method = getattr(type(value), "__sdfg__", None)
    home = getattr(method, "__globals__", {}).get("__name__"), getattr(method, "__qualname__", "")
    if home == ("ndsl.dsl.stencil", "FrozenStencil.__sdfg__"):
        placing = values.tokens(value._field_origins, value.domain, value._argument_names)
        values.note(f"the origin and domain of {value._func_name}", placing, f"{value.origin}, {value.domain}")
        return values.token(value.stencil_object) + placing
    if method and home[0] == _MODULE and method.__code__.co_qualname == _PATCHED:
        return describe(inspect.getclosurevars(method).nonlocals["wrapped"], values)
    if home[0] != _MODULE or type(value).__qualname__ not in _WRAPPERS:
        return None
    config = _config(value)
    if _refusal(config) or value.daceprog in config.loaded_dace_executables:
        return values.refuse(f"calls {value.daceprog.name}, which NDSL would load instead of parsing")
    return value.daceprog


def _config(wrapper: Any) -> Any:
    return getattr(wrapper, "lazy_method", wrapper).config


def _plan(runtime: Runtime, wrapper: Any) -> tuple[dict[str, Any], str] | None:
    """What else the build depends on, and why it cannot be cached. None if there is nothing to do."""
    try:
        config = _config(wrapper)
        if wrapper.daceprog in config.loaded_dace_executables or not hasattr(runtime, "dace"):
            return None
        refusal = _refusal(config)
        return {} if refusal else _extras(config), refusal
    except Exception as error:
        runtime.failed(error)
        return None


def _refusal(config: Any) -> str:
    if not _is_tested():
        return "the cache has not been tested with this release of NDSL"
    if config.rank_size > 1 or sys.modules[_MODULE].MPI.COMM_WORLD.Get_size() > 1:
        return "NDSL's ranks wait for each other within a build, so a hit on only some of them would hang"
    if config.get_orchestrate().name != "BuildAndRun":
        return f"NDSL's mode is {config.get_orchestrate().name}, which uses NDSL's own build folder"
    return "it runs on a GPU, whose toolchain is not tracked" if config.is_gpu_backend() else ""


@functools.cache
def _is_tested() -> bool:
    """By its shape. NDSL is installed from a checkout, whose version may be anything or nothing."""
    module = sys.modules[_MODULE]
    shapes = {name: getattr(module, name, None) for name in _TESTED}
    return all(each and tuple(inspect.signature(each).parameters) == _TESTED[name] for name, each in shapes.items())


def _extras(config: Any) -> dict[str, Any]:
    types = sys.modules["ndsl.dsl.typing"]
    return {
        "NDSL's backend": config.get_backend().as_humanly_readable(),
        "NDSL's layout": (tuple(config.layout), tuple(config.tile_resolution), config.code_path.name),
        "NDSL's precision": (types.Float, types.Int),
        "NDSL_STREE_OPT": sys.modules[_MODULE]._INTERNAL__SCHEDULE_TREE_OPTIMIZATION,
    }


def _build(cache: Any, wrapper: Any, run: Any, extras: dict[str, Any], refusal: str) -> Any:
    def use(compiled: Any) -> Any:
        executable = sys.modules[_MODULE].DaceExecutable(compiled_sdfg=compiled, arguments=None, arguments_hash=0)
        _config(wrapper).loaded_dace_executables[wrapper.daceprog] = executable
        return run()

    return cache.build(wrapper.daceprog, extras, run, use, refusal)
