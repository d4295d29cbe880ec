"""What measuring needs from an array library. `host_arrays.py` and each `frameworks/*/arrays.py` provide it."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any, Protocol, cast

from jitscope.recorder import traits


class Copy(Protocol):
    """Our own copy of the memory under some arrays, with every page written. Its methods wait for the device."""

    in_place: bool  # whether stand-ins outlive `restore`

    def stand_in(self, array: Any) -> Any:
        """An array like one of the originals, at the same place in the copy."""

    def restore(self) -> None: ...

    def changed(self) -> bool: ...


class Device(Protocol):
    """Something that works on after a call has returned."""

    name: str | None
    has_timer: bool

    def wait(self, result: Any) -> None: ...

    def evict(self) -> None:
        """Empty its caches."""


class TimedDevice(Device, Protocol):
    """A device with a clock of its own."""

    def start(self) -> None: ...

    def stop(self, result: Any) -> float:
        """The seconds that the device has worked since `start`."""


class Library(Protocol):
    """The functions of one library's `arrays.py`."""

    def owns(self, value: Any) -> bool:
        """Whether this is an array that `Copy` can take."""

    def is_handle(self, value: Any) -> bool:
        """Whether this is something like a queue, which holds no data and is passed on as it is."""

    def extent(self, array: Any) -> tuple[Hashable, int, int]:
        """An address space, and where the memory that has to be copied starts and ends in it."""

    def layout(self, array: Any) -> Any:
        """What a kernel can change about an array without writing to its memory."""

    def to_numpy(self, array: Any) -> Any:
        """None if the array has been consumed."""

    def Copy(self, arrays: Sequence[Any], start: int, end: int) -> Copy: ...

    def find_device(self, values: Sequence[Any], kernel: Any, runtime: str | None) -> Device | None: ...


def libraries() -> list[Library]:
    """The array libraries that the program has imported.

    Where a case uses the devices of several, the first that has a timer times it. The registry is read from its end,
    which puts CuPy before torch, and both before OpenCL.
    """
    modules = []
    if sys.modules.get("numpy"):
        modules.append("jitscope.bench.host_arrays")
    for name, declared in reversed(traits.by_framework().items()):
        if declared.arrays_after and sys.modules.get(declared.arrays_after):
            modules.append(f"jitscope.frameworks.{name}.arrays")
    return [cast(Library, import_module(module)) for module in modules]


def owner(value: Any, among: Sequence[Library]) -> Library | None:
    """The library that this value is an array of, if there is one."""
    return next((library for library in among if library.owns(value)), None)


def find_devices(values: Sequence[Any], kernel: Any, runtime: str | None) -> list[Device]:
    """The devices that a kernel may work on, given the values that it can reach."""
    found = (library.find_device(values, kernel, runtime) for library in libraries())
    return [device for device in found if device is not None]
