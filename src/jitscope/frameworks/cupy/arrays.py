"""CuPy arrays in benchmarks; see `bench.arrays.Library`."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import cupy
from cupy import cuda

_ALIGNMENT = 512
_STREAMS = (cuda.Stream, cuda.ExternalStream)
_KERNELS = (cupy.RawKernel, cupy.ElementwiseKernel, cupy.ReductionKernel, cuda.Graph)
# It ends by itself, after about 0.2 ms, so a kernel that waits for the device cannot hang behind it.
_HEAD_START = """extern "C" __global__ void jitscope_head_start() {
    for (long long start = clock64(); clock64() - start < 400000;) {}
}"""


def owns(value: Any) -> bool:
    return isinstance(value, cupy.ndarray)


def is_handle(value: Any) -> bool:
    return isinstance(value, (*_STREAMS, *_KERNELS, cuda.Event, cuda.Device, cupy.ufunc))


def extent(array: Any) -> tuple[Hashable, int, int]:
    """The memory to copy: the whole allocation, whose size is unknown where another library owns it."""
    memory, address = array.data.mem, array.data.ptr
    steps = [max(length - 1, 0) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    start = address + sum(step for step in steps if step < 0)
    end = address + sum(step for step in steps if step > 0)
    if array.size:
        end += array.itemsize
    return ("cuda", array.device.id), min(start, memory.ptr), max(end, memory.ptr + memory.size)


def layout(array: Any) -> Any:
    return array.shape, array.strides


def to_numpy(array: Any) -> Any:
    return array.get()


class Copy:
    """Managed memory stays managed, since paging is part of what it costs."""

    in_place = True

    def __init__(self, arrays: Sequence[Any], start: int, end: int) -> None:
        self._device, self._start, size = arrays[0].device, start, end - start
        with self._device:
            self._managed = size and cuda.runtime.pointerGetAttributes(start).type == cuda.runtime.memoryTypeManaged
            room = (cuda.malloc_managed if self._managed else cuda.alloc)(size + _ALIGNMENT)
            theirs = cuda.MemoryPointer(cuda.UnownedMemory(start, size, arrays, self._device.id), 0)
            self._master = cupy.ndarray(size, cupy.uint8, theirs)
            self._work = cupy.ndarray(size, cupy.uint8, room + (start - room.ptr) % _ALIGNMENT)
        self._device.synchronize()
        self.restore()

    def stand_in(self, array: Any) -> Any:
        with self._device:
            address = self._work.data + (array.data.ptr - self._start)
            return cupy.ndarray(array.shape, array.dtype, address, array.strides)

    def restore(self) -> None:
        with self._device:
            if self._managed:  # a kernel brings the pages to the device, where a plain copy may leave them
                cupy.bitwise_or(self._master, self._master, out=self._work)
            else:
                cupy.copyto(self._work, self._master)
        self._device.synchronize()

    def changed(self) -> bool:
        with self._device:
            return not cupy.array_equal(self._work, self._master)


class Device:
    def __init__(self, indices: list[int], one_stream: bool) -> None:
        self._devices = [cuda.Device(index) for index in indices]
        self.name = cuda.runtime.getDeviceProperties(indices[0])["name"].decode()
        self.has_timer = one_stream and indices == [cuda.runtime.getDevice()]
        self._began, self._ended = cuda.Event(), cuda.Event()
        self._head_start = cupy.RawKernel(_HEAD_START, "jitscope_head_start")
        self._filler: dict[int, Any] = {}

    def wait(self, result: Any) -> None:
        for device in self._devices:
            device.synchronize()

    def start(self) -> None:
        self._head_start((1,), (1,), ())  # keeps the device busy while the host launches the kernel
        self._began.record()

    def stop(self, result: Any) -> float:
        self._ended.record()
        self.wait(result)
        return float(cuda.get_elapsed_time(self._began, self._ended)) / 1e3

    def evict(self) -> None:
        for device in self._devices:
            with device:
                if device.id not in self._filler:
                    self._filler[device.id] = cupy.zeros(device.attributes["L2CacheSize"], cupy.float32)
                self._filler[device.id].sum()  # reading leaves no lines that the kernel would have to write back
        self.wait(None)


def find_device(values: Sequence[Any], kernel: Any, runtime: str | None) -> Device | None:
    indices = {value.device.id for value in values if owns(value)}
    streams = [value for value in values if isinstance(value, _STREAMS)]
    if runtime == "cuda" or streams or any(isinstance(value, _KERNELS) for value in values):
        indices = indices or {cuda.runtime.getDevice()}
    if not indices:
        return None
    return Device(sorted(indices), all(each.ptr == cuda.get_current_stream().ptr for each in streams))
