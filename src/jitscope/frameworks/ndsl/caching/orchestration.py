"""NDSL parses, optimises and compiles a program itself, in the first call of a wrapper.

Some ranks compile into NDSL's folders. Then all meet at one barrier, and load from there. A rank with a hit fills its
folder from the cache and joins them at that same barrier, so ranks need not agree on a hit, or even on using the cache.
"""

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
    "write_build_info": ("sdfg", "layout", "resolution_per_tile", "memory_report", "backend"),
    "DaceExecutable": ("compiled_sdfg", "arguments", "arguments_hash", "_skip_hash"),
}


def install(runtime: Runtime, hooks: Hooks) -> None:
    built: set[str] = set()

    def place(cls: type, name: str) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def call(wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
            run = functools.partial(original, wrapper, *args, **kwargs)
            plan = _plan(runtime, wrapper, built)
            if plan is None:
                return run()

            def use(compiled: Any) -> Any:
                _adopt(wrapper, compiled, args, kwargs)
                return run()

            return runtime.dace.build(wrapper.daceprog, plan[0], run, use, plan[1])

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


def _plan(runtime: Runtime, wrapper: Any, built: set[str]) -> tuple[dict[str, Any], str] | None:
    """What else the build depends on, and why it cannot be cached. None if there is nothing to do."""
    try:
        config = _config(wrapper)
        if wrapper.daceprog in config.loaded_dace_executables or runtime.dace is None:  # as with DaCe 1.0
            return None
        refusal, name = _refusal(config), wrapper.daceprog.name
        if not refusal and name in built and _has_company():
            refusal = "other ranks may still be loading an earlier program of that name from NDSL's folder"
        built.add(name)
        return {} if refusal else _extras(config), refusal
    except Exception as error:
        runtime.failed(error)
        return None


def _refusal(config: Any) -> str:
    if not _is_tested():
        return "the cache has not been tested with this release of NDSL"
    if sys.modules[_MODULE].DEACTIVATE_DISTRIBUTED_DACE_COMPILE:
        return "DEACTIVATE_DISTRIBUTED_DACE_COMPILE is set"
    if config.get_orchestrate().name not in ("Build", "BuildAndRun"):
        return f"NDSL's mode is {config.get_orchestrate().name}, which loads what is in NDSL's own build folder"
    return "it runs on a GPU, whose toolchain is not tracked" if config.is_gpu_backend() else ""


def _has_company() -> bool:
    return bool(sys.modules[_MODULE].MPI.COMM_WORLD.Get_size() > 1)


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


def _adopt(wrapper: Any, compiled: Any, args: Any, kwargs: Any) -> None:
    """Do what is left of NDSL's build after a hit, which has put the library in the build folder."""
    module, config, program = sys.modules[_MODULE], _config(wrapper), wrapper.daceprog
    report = "Not analysed: this program was loaded from jitscope's cache.\n"
    module.write_build_info(compiled.sdfg, config.layout, config.tile_resolution, report, config.get_backend())
    if config.get_orchestrate().name == "BuildAndRun" and not _has_company():  # spares reading the SDFG
        config.loaded_dace_executables[program] = module.DaceExecutable(compiled, arguments=None, arguments_hash=0)
        return
    usual, config.do_compile = config.do_compile, False
    try:
        module._build_sdfg(program, None, config, args, kwargs)
    finally:
        config.do_compile = usual
