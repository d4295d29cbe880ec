"""Describes a stencil by what becomes its SDFG. GT4Py's stencil id leaves out types, versions and threading."""

from __future__ import annotations

import enum
import os
import re
import sys
import weakref
from typing import TYPE_CHECKING, Any

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import digest
from jitscope.recorder.values import describe_value

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.hooks import Hooks

_TESTED = (["1", "1"], ["1", "2"])
_BACKEND = "gt4py.cartesian.backend"
_INCIDENTAL = {"loc", "sources", "docstring", "externals"}
_INLINED = re.compile(r"__[0-9a-f]+_\d+_\d+")  # an inlined function's variables are named after the call's position

_digests: dict[int, tuple[weakref.ref[Any], str]] = {}  # by the identity of a `GtirPipeline`


def is_tested() -> bool:
    return sys.modules["gt4py"].__version__.split(".")[:2] in _TESTED


def describe(stencil: Any, values: Any) -> str | None:
    """The rule for DaCe's cache: a stencil's token."""
    kind = type(stencil)
    owner = next((base for base in kind.__mro__ if "__sdfg__" in vars(base)), kind)
    if not owner.__module__.startswith(_BACKEND):
        return None
    if not is_tested():
        return str(values.refuse("uses a stencil of a GT4Py release that the cache has not been tested with"))
    if owner.__name__ == "DaCeLazyStencil":
        return _lazy(stencil.builder, values)
    if owner.__name__ == "DaCeFrozenStencil":
        placing = values.tokens(stencil.origin, stencil.domain)  # the program may have transformed its `sdfg`
        return f"frozen {describe(stencil.stencil_object, values)} {placing} {stencil.sdfg.hash_sdfg()}"
    if owner.__name__ == "DaCeStencilObject":  # it has been built, and its SDFG will be read from this file
        token = digest(toolchain.file_digest(stencil.SDFG_PATH), stencil.backend, repr(stencil.field_info))
        values.note(f"the stencil {stencil.options['name']}", token)
        return token
    return None


def _lazy(builder: Any, values: Any) -> str:
    name, options = builder.options.name, builder.options
    try:
        code = _gtir_digest(builder)
    except Exception as error:  # which DaCe's parser is about to report
        return str(values.refuse(f"uses the stencil {name}, which raises {type(error).__name__}"))
    with values.mode(True, f"the stencil {name}"):
        chosen = values.tokens(type(builder.backend), builder.backend.name, options.backend_opts, options._impl_opts)
    if any(type(each).__module__.partition(".")[0] != "gt4py" for each in (builder, builder.backend)):
        values.refuse(f"uses the stencil {name}, whose backend is not GT4Py's own")
    for external, value in builder.definition._gtscript_["externals"].items():
        if isinstance(value, (int, float)) or type(value).__module__ == "numpy":
            values.note(f"{name}: {external}", repr(value), describe_value(value))
    values.note(f"the stencil {name}", code + chosen)
    values.note("whether OMP_NUM_THREADS is above 1", _threading(), _threading())
    return digest(name, code, chosen)


def _threading() -> str:
    """It decides the order of the loops."""
    count = os.environ.get("OMP_NUM_THREADS", "1")
    return str(int(count) > 1) if count.isdecimal() else count


def _gtir_digest(builder: Any) -> str:
    """A lazy stencil is parsed to gtir as it is defined, with its functions, externals and types filled in."""
    pipeline, known = builder.gtir_pipeline, _digests
    identity = id(pipeline)
    if identity not in known:
        numbers: dict[str, int] = {}
        text = _INLINED.sub(lambda found: f"#{numbers.setdefault(found[0], len(numbers))}", _dump(builder.gtir))
        precision = f"{builder.options.literal_int_precision} {builder.options.literal_float_precision}"
        known[identity] = weakref.ref(pipeline, lambda _: known.pop(identity, None)), digest(text, precision)
    return known[identity][1]


def _dump(node: Any) -> str:
    if isinstance(node, (list, tuple)):
        return f"[{','.join(map(_dump, node))}]"
    if isinstance(node, enum.Enum) or not hasattr(node, "__datamodel_fields__"):
        return repr(node)
    names = [name for name in node.__datamodel_fields__.keys() if name not in _INCIDENTAL]  # noqa: SIM118
    return f"{type(node).__name__}({','.join(_dump(getattr(node, name)) for name in names)})"


class Names:
    """Adds what the stencil id lacks to the names of GT4Py's files, so that a miss cannot be fed a stale SDFG."""

    def __init__(self, runtime: Runtime, hooks: Hooks) -> None:
        self._runtime, self._hooks = runtime, hooks
        self._inlining: dict[int, str] = {}
        self._lacking: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        hooks.at("gt4py.cartesian.caching:JITCachingStrategy.module_postfix", "the cache", self._extend)
        hooks.wrap(f"{_BACKEND}.dace_lazy_stencil:DaCeLazyStencil.__sdfg__", "the cache", self._inline)

    def _extend(self, cls: type, name: str) -> None:
        original = getattr(cls, name)
        self._hooks.set(cls, name, property(lambda caching: original.fget(caching) + self._suffix(caching.builder)))

    def _suffix(self, builder: Any) -> str:
        try:
            if not builder.backend.name.startswith("dace") or self._runtime.dace is None:
                return ""
            if builder.caching not in self._lacking:  # once, since a name must not change in the middle of a build
                types = sorted(f"{name}={_type_text(value)}" for name, value in builder._dtypes.items())
                versions = [toolchain.package(name)[name][0] for name in ("gt4py", "dace")]
                self._lacking[builder.caching] = digest(*types, *versions, _threading())
            return "_" + digest(self._lacking[builder.caching], self._inlining.get(id(builder), ""))[:10]
        except Exception as error:
            self._runtime.failed(error)
            return ""

    def _inline(self, stencil: Any, /, *_: object, **__: object) -> Finish | None:
        cache, builder = self._runtime.dace, stencil.builder
        if cache is None:
            return None
        try:
            code = _gtir_digest(builder)
        except Exception:  # the call that follows will raise it too
            return None
        self._inlining[id(builder)] = code + _threading() + cache.stencil_salt(builder.options.backend_opts)

        def finish(_: object, __: object) -> None:
            self._inlining.pop(id(builder), None)

        return finish


def _type_text(value: Any) -> str:
    """The text of a field's type leaves out some of its parts."""
    return repr(
        [getattr(value, name, None) for name in ("dtype", "axes", "data_dims")] if hasattr(value, "axes") else value
    )
