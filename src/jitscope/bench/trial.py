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
from jitscope.bench.checking import Checker
from jitscope.bench.reach import reach
from jitscope.bench.sources import signatures
from jitscope.bench.sources.prepare import prepare
from jitscope.bench.sources.source import Source
from jitscope.bench.workspace import Workspace
from jitscope.model.errors import JitscopeError
from jitscope.model.wording import names


class Trial:
    def __init__(self, case: Case, symbol: str, beside: Trial | None = None) -> None:
        """`beside` is a trial that this one will be compared with."""
        start = perf_counter()
        self.case, self.launchable = case, prepare(case.kernel, case.args, symbol)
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
        """Return how the outcome differs from the reference's, if it does."""
        contents, outside = self.workspace.contents, self._outside_checksums()
        with within():
            start = perf_counter()
            result = self.launchable.call(*self.workspace.args)
            _refuse_if_lazy(result)
            outputs = [value for _, value in reach(result)]
            self.devices = self._find_devices([*outputs, *contents])
            for device in self.devices:
                getattr(device, "require_queue", bool)()
                device.wait(result)
            self.first_call_s = perf_counter() - start
        # A kernel on host arrays may well have an unrelated device array within its reach.
        on_host = any(map(host_arrays.owns, contents))
        self.may_use_device_clock = not on_host or bool(
            arrays.find_devices([*outputs, *contents], self.case.kernel, self.launchable.runtime)
        )
        self.notes += [note for device in self.devices if hasattr(device, "doubts") for note in device.doubts(outputs)]
        self.workspace.inspect()
        if changed := [
            self._around[key][0] for key, crc in self._outside_checksums().items() if crc != outside.get(key)
        ]:
            self.notes.append(
                f"The kernel changes {names(changed)}, which is not among its arguments and is not restored. "
                "Unless it is only an output, pass it in args."
            )
        return self._check(result) if self.case.reference else None

    def _outside_checksums(self) -> dict[int, int]:
        sums = {key: _checksum(value) for key, (_, value) in self._around.items()}
        return {key: checksum for key, checksum in sums.items() if checksum is not None}

    def _check(self, result: Any) -> str | None:
        assert self.case.reference
        theirs = Workspace.of(self.case.args, self.names)
        try:
            expected = self.case.reference(*theirs.args)
        except Exception as error:
            raise JitscopeError(f"The reference failed, with {type(error).__name__}: {error}") from error
        for device in arrays.find_devices([value for _, value in reach((expected, theirs.contents))], None, None):
            device.wait(expected)
        checker = Checker(theirs.contents)
        pairs = self._to_compare(result, expected, theirs)
        difference = next(filter(None, (checker.difference(*pair) for pair in pairs)), None)
        return difference and f"{difference}."

    def _to_compare(self, result: Any, expected: Any, theirs: Workspace) -> Iterator[tuple[str, Any, Any]]:
        for name, ours, other in zip(self.names, self.workspace.args, theirs.args, strict=True):
            yield f"Argument {name}", ours, other
        launched = not self.launchable.returns or any(each.is_handle(result) for each in arrays.libraries())
        # A reference that works in place need not return what the kernel does.
        if (result is None or launched) and any(expected is each for each in theirs.args):
            return
        if expected is not None or not (launched or self.workspace.restored):
            yield "Its result", None if launched else result, expected


def _checksum(value: Any) -> int | None:
    if host_arrays.owns(value):
        return zlib.crc32(value.ravel("K").view("u1")) if value.flags.writeable else None
    if type(value) is list:
        return hash(tuple(map(id, value)))
    with contextlib.suppress(RuntimeError):  # torch counts the changes to a tensor, except in inference mode
        return (
            value._version if type(value).__name__ in ("Tensor", "Parameter") and hasattr(value, "_version") else None
        )
    return None


def _refuse_if_lazy(result: Any) -> None:
    if inspect.iscoroutine(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        getattr(result, "close", bool)()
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
    """The kernel's own names for them, where it has any."""
    found: list[str] = []
    with contextlib.suppress(TypeError, ValueError, IndexError):
        if isinstance(kernel, Source):
            signature = signatures.read(kernel.text, kernel.entry)
            declared = [each.declaration for each in signature.parameters] if signature else []
            found = [re.findall(r"\w+", each.partition("[")[0])[-1] for each in declared]
            found = found if len(found) == count else []  # macros may hide some
        else:
            parameters = inspect.signature(getattr(kernel, "dispatcher", kernel)).parameters.values()
            found = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return [(found[position : position + 1] or [""])[0] or f"args[{position}]" for position in range(count)]
