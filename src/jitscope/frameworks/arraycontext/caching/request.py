"""The request for the program of one DAG."""

from __future__ import annotations

import pickle
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from arraycontext import PytatoPyOpenCLArrayContext
from arraycontext.container.traversal import rec_keyed_map_array_container
from pytato.target.loopy import BoundPyOpenCLExecutable

from jitscope.buildcache.entries import Artifact
from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import package_of_code, without_hooks
from jitscope.buildcache.pickles import pickled
from jitscope.buildcache.request import Key, Request
from jitscope.frameworks.arraycontext.caching import inputs
from jitscope.frameworks.arraycontext.caching.buffers import Buffers
from jitscope.frameworks.arraycontext.caching.programs import Finished, Stored, StoredExecutable
from jitscope.frameworks.loopy.caching import executors
from jitscope.frameworks.loopy.caching.inputs import check_loopy, spread_key

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime

FREEZE = "freeze"  # in place of a function's name

_REFUSAL = "refusal"  # the detail of an entry that holds no program, but why there is none


class DagRequest(Request):
    """Its result is a `Finished`. `name` becomes that of the kernels."""

    def __init__(self, runtime: Runtime, actx: Any, dag: Any, name: str | None) -> None:
        check_loopy()
        if name is not None and package_of_code(without_hooks(actx._compile_trace_callback)) != "arraycontext":
            raise UntrackableError("its context has a `compile_trace_callback`, which is to see the compile")
        if name is None and dag in actx._dag_transform_cache:
            raise UntrackableError("its context has kept the transformed DAG of an earlier try")
        self._runtime = runtime
        self._actx = actx
        self._buffers = Buffers(actx.queue)
        self._frozen: list[bytes] = []
        self._reads_compute_units = False
        self._context_before: Manifest = {}  # as it was before the transforms
        manifest = inputs.manifest(actx, dag, name or FREEZE, self._buffers)
        if name is None:  # one `freeze` has nothing to do with the next
            self.key = Key("arraycontext", FREEZE, digest(FREEZE, manifest[UNNAMED].digest), manifest)
        else:
            self.key = spread_key("arraycontext", name, digest("arraycontext", name), manifest)

    def starts_transforming(self) -> None:
        self._context_before = inputs.context_manifest(self._actx, self.key.name)

    def froze(self, actx: Any, expression: Any, result: Any) -> None:
        """Note that a transform has evaluated a part of the DAG. The program may bind the result."""
        if actx is not self._actx:
            raise UntrackableError("its transforms call `freeze` of another array context")
        self._frozen.append(self._buffers.dumps(expression))
        self._add_leaves(result)

    def read_compute_units(self) -> None:
        """Note that a transform has asked for the number of cores. Few do, so it is not a part of the key."""
        self._reads_compute_units = True

    def discovered(self, artifact: Artifact) -> Manifest:
        if not artifact.details.get("reads compute units"):
            return {}
        count = str(self._actx.queue.device.get_info(cl.device_info.MAX_COMPUTE_UNITS))
        return {"the device's max_compute_units": Input(digest(count), count)}

    def remember_refusal(self, reason: str) -> None:
        """Have later runs refuse before the transforms, which can then use the libraries' own caches."""
        self._runtime.publish(self.key, {}, Artifact(b"", {_REFUSAL: reason}))

    def pack(self, result: Finished) -> Artifact:
        executable = result.executable
        program = executors.program_in(executable.program.translation_unit_info(None)) if is_whole(executable) else None
        if program is None:
            raise UntrackableError("its Loopy kernel is not cached")
        if not inputs.context_manifest(self._actx, self.key.name).items() <= self._context_before.items():
            raise UntrackableError("its transforms change something that they read")
        if pickle.loads(pickled(result.outputs)) != result.outputs:
            raise UntrackableError("a stored copy of its results' tags would not equal them")
        stored = Stored(
            program=program,
            parameters=frozenset(executable.kernel.arg_dict),
            target=executable.target,
            outputs=result.outputs,
            frozen=self._frozen,
            bound={name: self._buffers.view_of(array) for name, array in executable.bound_arguments.items()},
        )
        return Artifact(pickled(stored), {"reads compute units": self._reads_compute_units})

    def load(self, artifact: Artifact) -> Finished:
        stored = _stored_in(artifact)
        for expression in stored.frozen:  # each has been through a subclass's `freeze` already
            self._add_leaves(PytatoPyOpenCLArrayContext.freeze(self._actx, self._buffers.loads(expression)))
        bound = {name: self._buffers.array_at(view) for name, view in stored.bound.items()}
        ready = executors.ready_to_run(self._runtime, stored.program, self._actx.context)
        return Finished(StoredExecutable(stored, ready, bound, self._actx.context), stored.outputs)

    def is_same(self, stored: Artifact, fresh: Artifact) -> bool:
        old, new = _stored_in(stored), _stored_in(fresh)
        return bool((old.program.essence(), old.outputs) == (new.program.essence(), new.outputs))

    def _add_leaves(self, container: Any) -> None:
        def add(_: object, array: Any) -> Any:
            self._buffers.add(array)
            return array

        rec_keyed_map_array_container(add, container)


def _stored_in(artifact: Artifact) -> Stored:
    """Raises `UntrackableError` for an entry from `remember_refusal`."""
    if _REFUSAL in artifact.details:
        raise UntrackableError(artifact.details[_REFUSAL])
    stored: Stored = pickle.loads(artifact.payload)
    return stored


def is_whole(executable: Any) -> bool:
    """Whether it is pytato's usual executable, with nothing that only the arguments of a call would settle."""
    if type(executable) is not BoundPyOpenCLExecutable:
        return False
    return not executable.program.has_runtime_typed_args and executable.program.packing_controller is None
