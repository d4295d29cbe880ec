"""numba-cuda in benchmarks; see `bench.arrays.Library`. Its own arrays are not restored, but are waited for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numba import cuda

_ON_DEVICE = ("DeviceNDArray", "CUDADispatcher", "_LaunchConfiguration", "ForAll")


def owns(value: Any) -> bool:
    return False


def is_handle(value: Any) -> bool:
    return False


class Device:
    has_timer = False

    def __init__(self) -> None:
        name = cuda.get_current_device().name
        self.name = name.decode() if isinstance(name, bytes) else name

    def wait(self, result: Any) -> None:
        cuda.synchronize()

    def evict(self) -> None:
        cuda.device_array(1 << 28, "uint8").copy_to_device(cuda.device_array(1 << 28, "uint8"))
        cuda.synchronize()


def find_device(values: Sequence[Any], kernel: Any, runtime: str | None) -> Device | None:
    """With a `runtime`, the kernel is launched through CuPy, which waits for it."""
    return Device() if not runtime and any(type(value).__name__ in _ON_DEVICE for value in values) else None
