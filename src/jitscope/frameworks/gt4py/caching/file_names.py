"""Adds what GT4Py's stencil id lacks to the names of its files, so that a miss cannot be fed a stale SDFG."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import digest
from jitscope.frameworks.gt4py.caching import stencils

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_POSTFIX = "gt4py.cartesian.caching:JITCachingStrategy.module_postfix"
_INLINE = "gt4py.cartesian.backend.dace_lazy_stencil:DaCeLazyStencil.__sdfg__"


class FileNames:
    """Gives the files of the `dace` backends a suffix for the stencil's types, the versions and the threading."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Worked out once for each stencil, since a name must not change in the middle of a build.
        self._lacking: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._inlining: dict[int, str] = {}  # more for the stencils that DaCe is inlining, by their builders' identity

    def install(self, hooks: Hooks) -> None:
        def extend(cls: type, name: str) -> None:
            original = getattr(cls, name)
            hooks.set(cls, name, property(lambda caching: original.fget(caching) + self._suffix(caching.builder)))

        hooks.at(_POSTFIX, "the cache", extend)
        hooks.wrap(_INLINE, "the cache", self._inline)

    def _suffix(self, builder: Any) -> str:
        try:
            if not builder.backend.name.startswith("dace") or "dace" not in self._runtime.backends:
                return ""
            if builder.caching not in self._lacking:
                self._lacking[builder.caching] = _what_the_id_lacks(builder)
            return "_" + digest(self._lacking[builder.caching], self._inlining.get(id(builder), ""))[:10]
        except Exception as error:
            self._runtime.failed(error)
            return ""

    def _inline(self, stencil: Any, /, *_: object, **__: object) -> Finish | None:
        """While DaCe inlines a stencil, name its stored SDFG after its parsed code and DaCe's settings too."""
        backend, builder = self._runtime.backends.get("dace"), stencil.builder
        if backend is None:
            return None
        try:
            code = stencils.gtir_digest(builder)
        except Exception:  # the call that follows will raise it too
            return None
        settings = backend.settings_digest(builder.options.backend_opts)
        self._inlining[id(builder)] = code + stencils.threading() + settings

        def finish(_: object, __: object) -> None:
            self._inlining.pop(id(builder), None)

        return finish


def _what_the_id_lacks(builder: Any) -> str:
    types = sorted(f"{name}={_type_text(value)}" for name, value in builder._dtypes.items())
    versions = [toolchain.package(name)[name].digest for name in ("gt4py", "dace")]
    return digest(*types, *versions, stencils.threading())


def _type_text(value: Any) -> str:
    """A type as text. The `repr` of a field's type leaves out some of its parts."""
    if hasattr(value, "axes"):
        return repr([getattr(value, name, None) for name in ("dtype", "axes", "data_dims")])
    return repr(value)
