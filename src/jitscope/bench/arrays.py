"""What measuring needs from an array library. `host_arrays.py` and each `frameworks/*/arrays.py` provide it."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Sequence
from importlib import import_module
from typing import Any, Protocol, cast

_MODULES = {
    "numpy": "jitscope.bench.host_arrays",
    "cupy": "jitscope.frameworks.cupy.arrays",
    "torch": "jitscope.frameworks.torch.arrays",
    "pyopencl": "jitscope.frameworks.pyopencl.arrays",
    "numba.cuda.cudadrv.driver": "jitscope.frameworks.numba.arrays",
    "jax": "jitscope.frameworks.jax.arrays",
}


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
    def start(self) -> None: ...

    def stop(self, result: Any) -> float:
        """The seconds that the device has worked since `start`."""


class Library(Protocol):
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
    """Only those that the program has imported."""
    return [cast(Library, import_module(ours)) for theirs, ours in _MODULES.items() if sys.modules.get(theirs)]


def owner(value: Any, among: Sequence[Library]) -> Library | None:
    return next((library for library in among if library.owns(value)), None)


def find_devices(values: Sequence[Any], kernel: Any, runtime: str | None) -> list[Device]:
    found = (library.find_device(values, kernel, runtime) for library in libraries())
    return [device for device in found if device is not None]
