"""A finished program, as it is stored and as a hit runs it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from pytato.target.loopy import BoundPyOpenCLExecutable

if TYPE_CHECKING:
    from jitscope.frameworks.arraycontext.caching.buffers import View
    from jitscope.frameworks.loopy.caching.programs import Program


class Output(NamedTuple):
    """What the transforms have found out about one result."""

    tags: frozenset[Any]
    axes: tuple[Any, ...]

    @property
    def expr(self) -> Output:
        """`freeze` looks for the two in the transformed DAG, as `dag[name].expr.tags`."""
        return self


class Finished(NamedTuple):
    """The outcome of the transforms."""

    executable: Any
    outputs: dict[str, Output]


class Stored(NamedTuple):
    """What an entry holds."""

    program: Program
    parameters: frozenset[str]
    target: Any
    outputs: dict[str, Output]
    frozen: list[bytes]  # the expressions that the transforms have evaluated, in order
    bound: dict[str, View]  # the arguments that are the same at each call


class StoredExecutable(BoundPyOpenCLExecutable):  # type: ignore[misc]
    """Calls a stored program's invoker. The Loopy kernel is loaded only if someone asks for `program` or `kernel`."""

    def __init__(self, stored: Stored, ready: Any, bound_arguments: Mapping[str, Any], context: Any) -> None:
        self.bound_arguments = bound_arguments
        self.target = stored.target
        self.cl_context = context
        self._stored = stored
        self._ready = ready

    @functools.cached_property
    def program(self) -> Any:
        return self._stored.program.load_scheduled().executor(self.cl_context)

    def __call__(self, queue: Any, allocator: Any = None, wait_for: Any = None, **arguments: Any) -> Any:
        if twice := arguments.keys() & self.bound_arguments.keys():
            raise ValueError(f"Got arguments that were previously bound: {twice}.")
        given = {**self.bound_arguments, **arguments}
        used = {name: value for name, value in given.items() if name in self._stored.parameters}
        return self._ready.invoker(self._ready.cl_kernels, queue, allocator, wait_for, None, **used)
