"""JAX arrays in benchmarks; see `bench.arrays.Library`. They cannot be changed, but a kernel can consume them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

_FLUSH_BYTES = 1 << 28
_REF = getattr(jax, "Ref", ())  # older versions have none


def owns(value: Any) -> bool:
    return isinstance(value, (jax.Array, _REF))


def _is_value(value: Any) -> bool:
    return isinstance(value, jax.Array) and not isinstance(value, _REF)


def is_handle(value: Any) -> bool:
    return isinstance(value, jax.Device | jax.sharding.Sharding | jax.sharding.Mesh | jax.stages.Compiled)


def extent(array: Any) -> tuple[Hashable, int, int]:
    if isinstance(array, _REF):
        raise ValueError("it is a mutable reference")
    if array.is_deleted():
        raise ValueError("it was donated or deleted earlier")
    return id(array), 0, array.nbytes


def layout(array: Any) -> None:
    return None


def to_numpy(array: Any) -> Any:
    """From a copy, because a NumPy view would keep the array from being donated."""
    if isinstance(array, _REF):
        array = array[...]
    if array.is_deleted():
        return None
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray((jax.random.key_data(array) if is_key else array).copy())


class Copy:
    in_place = False

    def __init__(self, arrays: Sequence[Any], start: int, end: int) -> None:
        self._master = arrays[0]
        self.restore()

    def stand_in(self, array: Any) -> Any:
        return self._work

    def restore(self) -> None:
        self._work = self._master.copy().block_until_ready()  # `device_put` would give the same buffer

    def changed(self) -> bool:
        return bool(self._work.is_deleted())


class Device:
    """JAX does not show its streams, so the host's clock has to do."""

    has_timer = False

    def __init__(self, accelerators: list[Any]) -> None:
        self._accelerators = accelerators
        self.name = accelerators[0].device_kind if accelerators else None

    def wait(self, result: Any) -> None:
        if isinstance(result, jax.Array):
            result.block_until_ready()
            return
        outputs = jax.tree_util.tree_leaves(result)
        if not outputs or not all(map(_is_value, outputs)):  # the kernel has put them somewhere else
            outputs = jax.live_arrays()
        for output in outputs:
            if not output.is_deleted():
                output.block_until_ready()

    def doubts(self, outputs: Sequence[Any]) -> list[str]:
        """A note if the kernel returns no array. JAX cannot wait for one that has been thrown away."""
        returns_no_array = all(type(each) in (list, tuple, dict) for each in outputs)
        if not returns_no_array:
            return []
        return [
            "The kernel returns no JAX array. JAX's work on a result that it throws away unawaited is not timed. "
            "Return the result."
        ]

    def evict(self) -> None:
        for device in self._accelerators:
            (jax.numpy.zeros(_FLUSH_BYTES, "uint8", device=device) + 1).block_until_ready()


def find_device(values: Sequence[Any], kernel: Any, runtime: str | None) -> Device | None:
    arrays = [value for value in values if _is_value(value)]
    if not arrays and not any(isinstance(value, jax.stages.Wrapped) for value in values):
        return None
    devices = {device for array in arrays if not array.is_deleted() for device in array.devices()}
    return Device(sorted((device for device in devices if device.platform != "cpu"), key=lambda device: device.id))
