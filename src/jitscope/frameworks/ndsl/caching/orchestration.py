"""NDSL parses, optimises and compiles a program itself, in the first call of a wrapper.

Some ranks compile into NDSL's folders. Then all meet at one barrier, and load from there. A rank with a hit fills its
folder from the cache and joins them at that same barrier, so ranks need not agree on a hit, or even on using the cache.
"""

from __future__ import annotations

import functools
import inspect
import sys
from typing import TYPE_CHECKING, Any, NamedTuple

from jitscope.buildcache.interception import intercept

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.buildcache.walker import Walker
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


class _Plan(NamedTuple):
    """What DaCe's cache has to be told about a build."""

    extras: dict[str, Any]  # what else it depends on
    refusal: str | None


def install(runtime: Runtime, hooks: Hooks) -> None:
    built: set[str] = set()  # the names of the programs

    def call(original: Any, wrapper: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(original, wrapper, *args, **kwargs)
        backend = runtime.backends.get("dace")  # DaCe 1.0 has none
        plan = _plan(runtime, wrapper, built) if backend else None
        if backend is None or plan is None:
            return run()

        def use(compiled: Any) -> Any:
            _adopt(wrapper, compiled, args, kwargs)
            return run()

        return backend.build(wrapper.daceprog, run, use, plan.extras, plan.refusal)

    for wrapper in _WRAPPERS:
        intercept(hooks, f"{_MODULE}:{wrapper}.__call__", call)


def describe(value: Any, values: Walker) -> Any:
    """The rule for DaCe's cache: the program behind a wrapper, or a stencil's token."""
    method = getattr(type(value), "__sdfg__", None)
    if method is None:
        return None
    module = getattr(method, "__globals__", {}).get("__name__")
    if module == "ndsl.dsl.stencil" and method.__qualname__ == "FrozenStencil.__sdfg__":
        placing = values.tokens(value._field_origins, value.domain, value._argument_names)
        values.note(f"the origin and domain of {value._func_name}", placing, f"{value.origin}, {value.domain}")
        return values.token(value.stencil_object) + placing
    if module != _MODULE:
        return None
    if method.__code__.co_qualname == _PATCHED:
        return describe(inspect.getclosurevars(method).nonlocals["wrapped"], values)
    if type(value).__qualname__ not in _WRAPPERS:
        return None
    config = _config(value)
    if _refusal(config) or value.daceprog in config.loaded_dace_executables:
        return values.refuse(f"calls {value.daceprog.name}, which NDSL would load instead of parsing")
    return value.daceprog


def _config(wrapper: Any) -> Any:
    return getattr(wrapper, "lazy_method", wrapper).config


def _plan(runtime: Runtime, wrapper: Any, built: set[str]) -> _Plan | None:
    """The plan for a wrapper's call, or None if that needs no build or we cannot tell."""
    try:
        config, name = _config(wrapper), wrapper.daceprog.name
        if wrapper.daceprog in config.loaded_dace_executables:
            return None
        refusal = _refusal(config)
        if refusal is None and name in built and _has_other_ranks():
            refusal = "other ranks may still be loading an earlier program of that name from NDSL's folder"
        built.add(name)
        return _Plan({}, refusal) if refusal else _Plan(_extras(config), None)
    except Exception as error:
        runtime.failed(error)
        return None


def _refusal(config: Any) -> str | None:
    if not _is_tested():
        return "the cache has not been tested with this release of NDSL"
    if sys.modules[_MODULE].DEACTIVATE_DISTRIBUTED_DACE_COMPILE:
        return "DEACTIVATE_DISTRIBUTED_DACE_COMPILE is set"
    if config.get_orchestrate().name not in ("Build", "BuildAndRun"):
        return f"NDSL's mode is {config.get_orchestrate().name}, which loads what is in NDSL's own build folder"
    return None


def _has_other_ranks() -> bool:
    return bool(sys.modules[_MODULE].MPI.COMM_WORLD.Get_size() > 1)


@functools.cache
def _is_tested() -> bool:
    """Whether NDSL's functions have the tested parameters. It is installed from a checkout, with any version."""
    for name, parameters in _TESTED.items():
        function = getattr(sys.modules[_MODULE], name, None)
        if function is None or tuple(inspect.signature(function).parameters) != parameters:
            return False
    return True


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
    if config.get_orchestrate().name == "BuildAndRun" and not _has_other_ranks():  # spares reading the SDFG
        config.loaded_dace_executables[program] = module.DaceExecutable(compiled, arguments=None, arguments_hash=0)
        return
    usual, config.do_compile = config.do_compile, False
    try:
        module._build_sdfg(program, None, config, args, kwargs)
    finally:
        config.do_compile = usual
