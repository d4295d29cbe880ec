"""Keeps the SDFGs of the lazy stencils that DaCe programs inline, in place of GT4Py's JSON files.

GT4Py first *lowers* a stencil to an SDFG for any domain, and then *freezes* that for one origin and domain. Each of the
two has an entry, so a new domain costs only the second step.
"""

from __future__ import annotations

import copy
import functools
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gt4py.cartesian.backend.dace_backend import SDFGManager

from jitscope.buildcache.attempt import Attempt
from jitscope.buildcache.manifest import Input, Manifest, UntrackableError, digest, digest_of
from jitscope.buildcache.packages import package_of
from jitscope.buildcache.states import Miss
from jitscope.frameworks.gt4py.caching import entries, stencils

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime
    from jitscope.recorder.hooks import Hooks

_POINT = "gt4py.cartesian.backend.dace_backend:SDFGManager.frozen_sdfg"


class _Request(entries.PickledRequest):
    """The request for a lowered or a frozen SDFG."""

    def __init__(self, builder: Any, part: str, manifest: Manifest) -> None:
        self.key = entries.key_for(builder, part, manifest)

    def essence(self, result: Any) -> list[str]:
        """The nodes, their code and the data that move between them. Names hold addresses, so only kinds count."""
        parts = []
        for node, _ in result.all_nodes_recursive():
            code = getattr(getattr(node, "code", None), "as_string", "")
            parts.append(f"{type(node).__name__} {code}")
        for edge, _ in result.all_edges_recursive():
            parts.append(str(getattr(edge.data, "subset", "")))
        return sorted(map(stencils.without_incidental_names, parts))


class _FrozenRequest(_Request):
    def __init__(self, runtime: Runtime, builder: Any, origin: dict[str, Any], domain: Any) -> None:
        self.lowering = _lowering_inputs(runtime, builder)
        origins = {name: tuple(origin[name]) for name in sorted(origin)}
        placing = {
            "the origin": Input(digest(_exactly(origins)), _briefly(origins)),
            "the domain": Input(digest(_exactly({"domain": domain})), str(tuple(domain))),
        }
        super().__init__(builder, "SDFG", self.lowering | placing)


class _BuilderWithoutFiles:
    """A stencil's builder, but for its path. No file can be there, and GT4Py remembers SDFGs under it."""

    def __init__(self, builder: Any, manifest: Manifest) -> None:
        self._builder = builder
        self.module_name = digest(builder.options.qualified_name, builder.backend.name, digest_of(manifest))
        self.module_path = Path(os.devnull, f"{self.module_name}.py")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._builder, name)


class _Manager(SDFGManager):  # type: ignore[misc]
    """Freezes a stencil as GT4Py does, but takes the lowered SDFG from our store, and writes no files."""

    def __init__(self, runtime: Runtime, builder: Any, lowering: Manifest) -> None:
        super().__init__(_BuilderWithoutFiles(builder, lowering))
        self._runtime = runtime
        self._lowering = lowering

    @staticmethod
    def _save_sdfg(sdfg: Any, *_: object, **__: object) -> None:
        SDFGManager._strip_history(sdfg)

    def sdfg_via_schedule_tree(self) -> Any:
        attempt: Attempt[_Request] = Attempt(self._runtime, quiet=True)
        with attempt:
            hit = attempt.look_up(lambda: _Request(self.builder, "SDFG for any domain", self._lowering))
            if hit:
                return hit.result
            sdfg = super().sdfg_via_schedule_tree()
            attempt.store(sdfg)
            return sdfg


def install(runtime: Runtime, hooks: Hooks) -> None:
    def place(cls: type, name: str) -> None:
        original = getattr(cls, name)

        @functools.wraps(original)
        def frozen_sdfg(manager: Any, *, origin: Any, domain: Any) -> Any:
            builder = manager.builder
            builder.gtir_pipeline.full()  # which raises for a faulty stencil
            attempt: Attempt[_FrozenRequest] = Attempt(runtime, quiet=not entries.is_reported(builder))
            with attempt:
                hit = attempt.look_up(lambda: _FrozenRequest(runtime, builder, origin, domain))
                if hit:
                    return hit.result
                if isinstance(attempt.state, Miss):
                    ours = _Manager(runtime, builder, attempt.state.request.lowering)
                    sdfg = ours._frozen_sdfg(origin=origin, domain=domain)
                    attempt.store(sdfg)
                    return copy.deepcopy(sdfg)  # since GT4Py remembers that one
            return original(manager, origin=origin, domain=domain)

        hooks.set(cls, name, frozen_sdfg)

    hooks.at(_POINT, "the cache", place)


def _lowering_inputs(runtime: Runtime, builder: Any) -> Manifest:
    """All that decides a stencil's SDFG, but for its origin and domain."""
    dace, backend = runtime.backends.get("dace"), builder.backend
    if dace is None:
        raise UntrackableError("the cache has not been tested with this release of DaCe")
    if package_of(type(backend)) != "gt4py":
        raise UntrackableError("its backend is not GT4Py's own")
    inputs = dace.graph_inputs(builder.options.backend_opts)
    inputs[f"the stencil {builder.options.name}"] = Input(stencils.gtir_digest(builder))
    for label, value in stencils.lowering_settings(backend).items():
        inputs[label] = Input(digest(value), value)
    return inputs


def _exactly(positions: dict[str, Any]) -> str:
    """Origins or a domain as text. A symbol's type is not in its `repr`."""
    parts = []
    for name, sizes in positions.items():
        for size in sizes:
            symbols = sorted(f"{each}:{getattr(each, 'dtype', '')}" for each in getattr(size, "free_symbols", ()))
            parts.append(f"{name} {size!r} {symbols}")
    return "\n".join(parts)


def _briefly(origins: dict[str, tuple[Any, ...]]) -> str:
    return " and ".join(dict.fromkeys(map(str, origins.values())))
