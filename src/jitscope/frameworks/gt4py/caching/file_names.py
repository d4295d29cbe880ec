"""Adds what GT4Py's stencil id lacks to the names of its files, so that a miss cannot be fed a stale SDFG."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import digest
from jitscope.frameworks.gt4py.caching import stencils

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_POSTFIX = "gt4py.cartesian.caching:JITCachingStrategy.module_postfix"


class FileNames:
    """Gives the files of the `dace` backends a suffix for the stencil's types, the versions and the threading."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Worked out once for each stencil, since a name must not change in the middle of a build.
        self._lacking: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()

    def install(self, hooks: Hooks) -> None:
        def extend(cls: type, name: str) -> None:
            original = getattr(cls, name)
            hooks.set(cls, name, property(lambda caching: original.fget(caching) + self._suffix(caching.builder)))

        hooks.at(_POSTFIX, "the cache", extend)

    def _suffix(self, builder: Any) -> str:
        try:
            if not builder.backend.name.startswith("dace") or "dace" not in self._runtime.backends:
                return ""
            if builder.caching not in self._lacking:
                self._lacking[builder.caching] = _what_the_id_lacks(builder)
            return "_" + self._lacking[builder.caching][:10]
        except Exception as error:
            self._runtime.failed(error)
            return ""


def _what_the_id_lacks(builder: Any) -> str:
    types = sorted(f"{name}={_type_text(value)}" for name, value in builder._dtypes.items())
    versions = [toolchain.package(name)[name].digest for name in ("gt4py", "dace")]
    return digest(*types, *versions, stencils.threading())


def _type_text(value: Any) -> str:
    """A type as text. The `repr` of a field's type leaves out some of its parts."""
    if hasattr(value, "axes"):
        return repr([getattr(value, name, None) for name in ("dtype", "axes", "data_dims")])
    return repr(value)
