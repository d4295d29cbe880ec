"""Lists all that decides the program for a traced DAG: the DAG, the array context and the device."""

from __future__ import annotations

from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

import pyopencl as cl
import pyopencl.array as cla
import pytato as pt
from arraycontext import loopy as loopy_defaults

from jitscope.buildcache import classes
from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, digest
from jitscope.buildcache.packages import full_name, without_hooks
from jitscope.frameworks.arraycontext.caching.buffers import Buffers
from jitscope.frameworks.loopy.caching.inputs import CONTAINERS, LOOPY_PACKAGES, Inputs
from jitscope.frameworks.loopy.caching.structures import Structures

PACKAGES = LOOPY_PACKAGES | {"pytato", "arraycontext", "meshmode", "grudge"}
_TRANSFORMING: tuple[str, ...] = ("pytato", "arraycontext.impl.pytato", "grudge.array_context")
_TRANSFORMING += ("meshmode.array_context", "meshmode.pytato_utils", "meshmode.feinsum_transformations")

# The methods of a context that its libraries call between a DAG and its program.
_CALLED = {"transform_dag", "transform_loopy_program", "get_target", "freeze", "thaw"}

# The attributes of a context that its libraries' transforms make nothing of, but for the device.
_WAYS_TO_THE_DEVICE = {"queue", "context", "np"}
_INCIDENTAL = _WAYS_TO_THE_DEVICE | {"allocator", "array_types", "mpi_communicator", "mpi_base_tag"}
_INCIDENTAL |= {"_freeze_prg_cache", "_dag_transform_cache", "transform_loopy_cache", "_compile_trace_callback"}
_INCIDENTAL |= {"profile_kernels", "_profile_events", "_profile_results"}
_REMEMBERED = ("_memoize_dic_", "_pytools_")

_COPYING = {"enqueue_copy", "enqueue_map_buffer", "map_ro"}  # `Array.get` is seen as it is called

_DEVICE_LIMITS = {"version", "type", "extensions", "max_parameter_size"}
_DEVICE_LIMITS |= {"max_work_group_size", "max_work_item_sizes", "local_mem_size", "local_mem_type"}


class _DagStructures(Structures):
    """Data counts by its layout, and by which arrays share a buffer. Its contents are passed at each call."""

    buffers: Buffers

    def __init__(self, walker: Any) -> None:
        super().__init__(walker)
        self.shapes: set[str] = set()  # of the inputs and the data
        self._data_count = 0

    def describer_for(self, kind: type) -> Callable[[Any], str]:
        if issubclass(kind, cla.Array):
            return self._device_array
        usual = super().describer_for(kind)
        if not issubclass(kind, (pt.DataWrapper, pt.Placeholder)):
            return usual

        def describe_input(array: Any) -> str:
            self.shapes.add(f"{array.dtype}{list(array.shape)}")
            if not isinstance(array, pt.DataWrapper):
                return usual(array)
            self._data_count += 1  # two wrappers are never equal
            return f"data {self._data_count} {usual(array)}"

        return describe_input

    def _device_array(self, array: Any) -> str:
        sharing = self.buffers.add(array)
        layout = self.token((array.offset, array.shape, array.strides, array.dtype))
        return f"{type(array).__name__} {sharing[-1]} in {sharing[0]} {layout}"


class _DagInputs(Inputs):
    """A walk over a DAG and its context. Of the program's own subclasses, only what the transforms reach counts."""

    packages = PACKAGES
    patchable = (*Inputs.patchable, *_TRANSFORMING)
    compilers = packages | CONTAINERS
    structures_class = _DagStructures
    structures: _DagStructures

    def __init__(self, actx: Any, name: str, buffers: Buffers) -> None:
        super().__init__(name)
        self.structures.buffers = buffers
        self._actx = actx
        self._library_classes = [base for base in type(actx).__mro__ if self.is_library(base)]
        self._own_classes = [base for base in type(actx).__mro__ if not self.is_library(base)]

    def add_dag(self, dag: Any) -> None:
        structures = self.structures
        self.manifest[UNNAMED] = Input(digest(self.add_whole(dag)), "the traced computation")
        self.manifest["a constant in the computation"] = Input(digest(*sorted(structures.constants)))
        self.manifest["the shape or type of an array"] = Input(digest(*sorted(structures.shapes)))

    def add_context(self) -> None:
        """Patches come first, since they may read the context as its own methods do."""
        kind = type(self._actx)
        self.manifest["the array context"] = Input(digest(*map(full_name, kind.__mro__)), kind.__name__)
        self.add("arraycontext's options for Loopy", getattr(loopy_defaults, "_DEFAULT_LOOPY_OPTIONS", None))
        self.add_patches()
        needed = _CALLED | self._options()
        added: set[str] = set()
        while wanted := (needed | self._readable()) - added:
            for name in sorted(wanted):
                self._add_attribute(name)
            added |= wanted
            self.finish()
        if copying := sorted(self._attribute_names & _COPYING):
            self.refuse(f"has transforms that may read an array's contents, with `{copying[0]}`")

    def add_device(self) -> None:
        named = {name.lower() for name in self._attribute_names if hasattr(cl.device_info, name.upper())}
        if "get_info" in self._attribute_names:  # which passes by the property that `Cache` watches
            named.add("max_compute_units")
        for name in sorted(_DEVICE_LIMITS | named):
            value = getattr(self._actx.queue.device, name, None)
            text = f"{value.name} {value.version}" if isinstance(value, cl.Platform) else str(value)
            self.note(f"the device's {name}", text, text)

    def visit(self, subject: Any, label: str) -> None:
        if subject not in self._own_classes:  # which `super()` names
            super().visit(subject, label)

    def _attributes(self) -> set[str]:
        return {name for name in vars(self._actx) if not name.startswith(_REMEMBERED)}

    def _options(self) -> set[str]:
        """The attributes that the libraries' transforms may read: all but those that only the program mentions."""
        private = _names_in(self._own_classes) - _names_in(self._library_classes)
        return self._attributes() - _INCIDENTAL - private

    def _readable(self) -> set[str]:
        """The names that the program's code, as far as it has been walked, may look up on the context."""
        present = self._attributes() | {name for own in self._own_classes for name, _ in classes.members(own)}
        return present if self._reads_any_attribute else present & self._attribute_names

    def _add_attribute(self, name: str) -> None:
        if name in vars(self._actx) and name not in _WAYS_TO_THE_DEVICE:
            self.add(f"the context's {name}", vars(self._actx)[name], running=True)
        for own in self._own_classes:
            if name in vars(own):
                self.add(f"{own.__name__}.{name}", vars(own)[name], running=True)


def manifest(actx: Any, dag: Any, name: str, buffers: Buffers) -> Manifest:
    """Raises `UntrackableError`. The DAG's arrays are added to `buffers`, and then the context's."""
    inputs = _DagInputs(actx, name, buffers)
    inputs.add_dag(dag)
    inputs.add_context()
    inputs.add_device()
    return inputs.complete()


def context_manifest(actx: Any, name: str) -> Manifest:
    """The part of a manifest that a transform with side effects could change."""
    inputs = _DagInputs(actx, name, Buffers(actx.queue))
    inputs.add_context()
    return inputs.manifest


def _names_in(bases: list[type]) -> set[str]:
    """The attributes and globals that the methods of some classes mention."""
    members = [without_hooks(member) for base in bases for member in vars(base).values()]
    unread = [member.__code__ for member in members if isinstance(member, FunctionType)]
    names: set[str] = set()
    while unread:
        code = unread.pop()
        names.update(code.co_names)
        unread += [each for each in code.co_consts if isinstance(each, CodeType)]
    return names
