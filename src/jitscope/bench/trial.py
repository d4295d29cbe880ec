"""A case up to its first call: build it, find what it changes, and check it against its reference."""

from __future__ import annotations

import contextlib
import inspect
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from time import perf_counter
from typing import Any

from jitscope.bench import arrays, host_arrays
from jitscope.bench.case import Case
from jitscope.bench.checking import Checker, Pair
from jitscope.bench.reach import reach
from jitscope.bench.sources import signatures
from jitscope.bench.sources.prepare import prepare
from jitscope.bench.sources.source import Source
from jitscope.bench.workspace import Workspace
from jitscope.buildcache import jobs
from jitscope.model.errors import JitscopeError
from jitscope.model.wording import names


class Trial:
    """A case that is ready to be called, on a copy of its arguments. `beside` is one that it will be compared with."""

    def __init__(self, case: Case, symbol: str, beside: Trial | None = None) -> None:
        start = perf_counter()
        self.case = case
        self.launchable = prepare(case.kernel, case.args, symbol)
        self.prepare_s = None if self.launchable.call is case.kernel else perf_counter() - start
        self.names = argument_names(case.kernel, len(case.args))
        self._around = {id(value): (name, value) for name, value in reach(case.kernel)}
        for device in self._find_devices([value for _, value in reach(self.launchable.args)]):
            device.wait(None)  # for whatever is still filling the arguments
        shared = beside.workspace if beside else None
        self.workspace: Workspace = Workspace.of(self.launchable.args, self.names, shared)
        self.devices: list[arrays.Device] = []
        self.may_use_device_clock = False
        self.first_call_s = 0.0
        self.notes = [*self.launchable.notes, *_pinned_notes(self.launchable.args)]

    @cached_property
    def idle(self) -> Callable[..., Any] | None:
        return self.launchable.make_idle()

    def _find_devices(self, values: list[Any]) -> list[arrays.Device]:
        around = [value for _, value in self._around.values()]
        return arrays.find_devices([*values, *around], self.case.kernel, self.launchable.runtime)

    def first_call(self, within: Callable[[], AbstractContextManager[Any]] = contextlib.nullcontext) -> str | None:
        """Make the first call, and return how its outcome differs from the reference's, if it does."""
        contents, outside = self.workspace.contents, self._outside_checksums()
        with within():
            start = perf_counter()
            result = self.launchable.call(*self.workspace.args)
            _refuse_if_lazy(result)
            outputs = [value for _, value in reach(result)]
            self.devices = self._find_devices([*outputs, *contents])
            for device in self.devices:
                if hasattr(device, "require_queue"):
                    device.require_queue()
                device.wait(result)
            self.first_call_s = perf_counter() - start
        jobs.finish_all()  # or compilers would run beside the timed calls
        # A kernel on host arrays may well have an unrelated device array within its reach.
        on_host = any(map(host_arrays.owns, contents))
        self.may_use_device_clock = not on_host or bool(
            arrays.find_devices([*outputs, *contents], self.case.kernel, self.launchable.runtime)
        )
        for device in self.devices:
            if hasattr(device, "doubts"):
                self.notes += device.doubts(outputs)
        self.workspace.inspect()
        if changed := self._changed_outside(outside):
            self.notes.append(
                f"The kernel changes {names(changed)}, which is not among its arguments and is not restored. "
                "Unless it is only an output, pass it in args."
            )
        if self.case.reference:
            return self._check(result, self.case.reference)
        return None

    def _changed_outside(self, before: dict[int, int]) -> list[str]:
        """The names of what the kernel can reach besides its arguments, and has changed since `before`."""
        now = self._outside_checksums()
        return [self._around[key][0] for key in now if now[key] != before.get(key)]

    def _outside_checksums(self) -> dict[int, int]:
        sums = {key: _checksum(value) for key, (_, value) in self._around.items()}
        return {key: checksum for key, checksum in sums.items() if checksum is not None}

    def _check(self, result: Any, reference: Callable[..., Any]) -> str | None:
        theirs = Workspace.of(self.case.args, self.names)
        try:
            expected = reference(*theirs.args)
        except Exception as error:
            raise JitscopeError(f"The reference failed, with {type(error).__name__}: {error}") from error
        for device in arrays.find_devices([value for _, value in reach((expected, theirs.contents))], None, None):
            device.wait(expected)
        difference = Checker(theirs.contents).first_difference(self._to_compare(result, expected, theirs))
        return f"{difference}." if difference else None

    def _to_compare(self, result: Any, expected: Any, theirs: Workspace) -> Iterator[Pair]:
        """Each argument, and then the result unless the two calls only work in place."""
        for name, ours, other in zip(self.names, self.workspace.args, theirs.args, strict=True):
            yield f"Argument {name}", ours, other

        only_launches = not self.launchable.returns or any(each.is_handle(result) for each in arrays.libraries())
        if only_launches:
            result = None
        # A reference that works in place need not return what the kernel does.
        reference_returns_argument = any(expected is each for each in theirs.args)
        if result is None and reference_returns_argument:
            return
        works_in_place = only_launches or self.workspace.restored
        if expected is None and works_in_place:
            return
        yield "Its result", result, expected


def _checksum(value: Any) -> int | None:
    """A number that changes with an array or a list. None for what cannot change, or cannot be watched."""
    if host_arrays.owns(value):
        return zlib.crc32(value.ravel("K").view("u1")) if value.flags.writeable else None
    if type(value) is list:
        return hash(tuple(map(id, value)))
    with contextlib.suppress(RuntimeError):  # torch counts the changes to a tensor, except in inference mode
        if type(value).__name__ in ("Tensor", "Parameter"):
            return getattr(value, "_version", None)
    return None


def _refuse_if_lazy(result: Any) -> None:
    can_be_closed = inspect.iscoroutine(result) or inspect.isgenerator(result)
    if can_be_closed:
        result.close()
    if can_be_closed or inspect.isasyncgen(result):
        raise JitscopeError(
            "The kernel returns a coroutine or a generator, so calling it does no work. Wrap it in a function that "
            "runs it to its end, with asyncio.run or list."
        )


def _pinned_notes(args: Any) -> Iterator[str]:
    for _, value in reach(args):
        while host_arrays.owns(value):
            value = value.base
        if "Pinned" in type(value).__name__:
            yield "A NumPy array in pinned memory was copied to ordinary memory. To keep it, bind it with partial."
            return


def argument_names(kernel: Any, count: int) -> list[str]:
    """Names for a kernel's arguments: its own where it has any, and otherwise "args[0]" and so on."""
    own: list[str] = []
    with contextlib.suppress(TypeError, ValueError, IndexError):
        own = _declared_names(kernel, count) if isinstance(kernel, Source) else _positional_names(kernel)
    return own[:count] + [f"args[{position}]" for position in range(len(own), count)]


def _declared_names(source: Source, count: int) -> list[str]:
    signature = signatures.read(source.text, source.entry)
    if signature is None or len(signature.parameters) != count:  # macros may hide some
        return []
    return [re.findall(r"\w+", each.declaration.partition("[")[0])[-1] for each in signature.parameters]


def _positional_names(kernel: Any) -> list[str]:
    parameters = inspect.signature(getattr(kernel, "dispatcher", kernel)).parameters.values()
    return [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
