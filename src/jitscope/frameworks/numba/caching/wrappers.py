"""Caches the loops that Numba compiles around the kernel of a ufunc or a gufunc."""

from __future__ import annotations

import functools
import inspect
import pickle
from typing import TYPE_CHECKING, Any

from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc.wrappers import _wrapper_info

from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import Input, digest
from jitscope.buildcache.packages import shortened
from jitscope.buildcache.request import Key, Request
from jitscope.frameworks.numba.caching import libraries, origins
from jitscope.frameworks.numba.caching.switches import MEASURES

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.frameworks.numba.caching.warming.recipes import Recipes
    from jitscope.recorder.hooks import Hooks

_BUILDERS = (
    "numba.np.ufunc.ufuncbuilder:build_ufunc_wrapper",
    "numba.np.ufunc.ufuncbuilder:build_gufunc_wrapper",
    "numba.np.ufunc.parallel:build_ufunc_wrapper",
    "numba.np.ufunc.parallel:build_gufunc_wrapper",
)


class _WrapperRequest(Request):
    """A wrapper calls its kernel by a name that only one build of that has, so it is filed under that name."""

    def __init__(self, builder: str, arguments: dict[str, Any]) -> None:
        self._kernel = kernel = arguments["cres"]
        name = _name_of(arguments)
        slot = digest(builder, name, str(kernel.signature), _layout(arguments))
        self.key = Key("numba", name, slot, {"its kernel": Input(digest(kernel.fndesc.mangled_name))})

    def pack(self, result: Any) -> Artifact:
        details = {"symbol": result.name, "signature": str(self._kernel.signature.args)}
        return Artifact(pickle.dumps(libraries.pack(result.library)), details)

    def load(self, artifact: Artifact) -> Any:
        self._kernel.library._ensure_finalized()  # which sets the environment that the wrapper shares with it
        library = libraries.load(pickle.loads(artifact.payload))
        return _wrapper_info(library=library, env=self._kernel.environment, name=artifact.details["symbol"])

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        return True  # never asked: a verified kernel is a new build, whose wrapper has no entry


def _name_of(arguments: dict[str, Any]) -> str:
    function = arguments["cres"].fndesc
    return shortened(f"the loop around {function.modname}.{function.qualname}")


def _layout(arguments: dict[str, Any]) -> str:
    return str([arguments.get(each) for each in ("signature", "sin", "sout")])


def install(runtime: Runtime, hooks: Hooks, recipes: Recipes) -> None:
    for point in _BUILDERS:

        def place(module: Any, name: str, point: str = point) -> None:
            hooks.set(module, name, _cached(runtime, recipes, point, getattr(module, name)))

        hooks.at(point, MEASURES, place)


def _cached(runtime: Runtime, recipes: Recipes, point: str, build: Any) -> Any:
    signature = inspect.signature(build)

    @functools.wraps(build)
    def build_or_load(*args: Any, **kwargs: Any) -> Any:
        arguments = signature.bind(*args, **kwargs).arguments
        kernel = origins.of_library(arguments["cres"].library)
        if isinstance(kernel, origins.Version) and kernel.is_in_numbas_cache:
            return build(**arguments)
        if "cache" in arguments:  # Numba's own would hand out a wrapper that calls an older kernel
            arguments["cache"] = False
        is_kernel_stored = isinstance(kernel, origins.Version) and kernel.identity is not None
        if not is_kernel_stored or arguments.get("is_parfors") or runtime.verifying:
            return build(**arguments)
        recipes.note_wrapper(point, _name_of(arguments), arguments)
        attempt: Attempt[_WrapperRequest] = Attempt(runtime, quiet=True)
        with global_compiler_lock, attempt:
            hit = attempt.look_up(lambda: _WrapperRequest(point, arguments))
            if hit:
                return hit.result
            wrapper = _finished(build(**arguments), _layout(arguments))
            attempt.store(wrapper)
            return wrapper

    return build_or_load


def _finished(wrapper: Any, layout: str) -> Any:
    """Make the wrapper's machine code, which Numba would do a moment later, and keep it.

    Its name gains its layout. Two gufuncs can load one kernel, and the linker would merge their wrappers.
    """
    library = wrapper.library
    name = f"{wrapper.name}.{digest(layout)}"
    library.get_function(wrapper.name).name = name
    library.enable_object_caching()
    library.finalize()
    return wrapper._replace(name=name)
