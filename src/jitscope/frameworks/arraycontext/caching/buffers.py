"""Names a DAG's device arrays by where they come from, so that another process can find its own."""

from __future__ import annotations

import io
import pickle
from typing import Any, NamedTuple

import pyopencl.array as cla

from jitscope.buildcache.manifest import UntrackableError


class View(NamedTuple):
    """A device array, as a view of the buffer of one that is known."""

    known: int  # the position of that one
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Any


class Buffers:
    """The arrays in a traced DAG, in the order of its key, and then those that its transforms have frozen."""

    def __init__(self, queue: Any) -> None:
        self._queue = queue
        self._arrays: list[Any] = []
        self._positions: dict[int | None, list[int]] = {}  # by address

    def add(self, array: Any) -> list[int]:
        """Returns the positions of all arrays in its buffer so far, its own last."""
        positions = self._positions.setdefault(_address(array), [])
        positions.append(len(self._arrays))
        self._arrays.append(array)
        return positions

    def view_of(self, array: Any) -> View:
        """Raises `UntrackableError` for an array in no known buffer."""
        positions = self._positions.get(_address(array)) if isinstance(array, cla.Array) else None
        if not positions:
            raise UntrackableError("its transforms bring in an array that is not in the traced computation")
        # Arrays that were made from one another share the list of the events that a launch has to wait for.
        known = next((each for each in positions if self._arrays[each].events is array.events), positions[0])
        return View(known, array.offset, array.shape, array.strides, array.dtype)

    def array_at(self, view: View) -> Any:
        known = self._arrays[view.known]
        return known._new_with_changes(known.base_data, view.offset, view.shape, view.dtype, view.strides, self._queue)

    def dumps(self, expression: Any) -> bytes:
        """Pickle a lazy expression, with views in place of its arrays. Raises `UntrackableError`."""
        file = io.BytesIO()
        try:
            _Writer(file, self).dump(expression)
        except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
            raise UntrackableError(f"what its transforms freeze cannot be stored ({error})") from None
        return file.getvalue()

    def loads(self, data: bytes) -> Any:
        return _Reader(io.BytesIO(data), self).load()


class _Writer(pickle.Pickler):
    def __init__(self, file: io.BytesIO, buffers: Buffers) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._buffers = buffers

    def persistent_id(self, value: Any) -> View | None:
        return self._buffers.view_of(value) if isinstance(value, cla.Array) else None


class _Reader(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, buffers: Buffers) -> None:
        super().__init__(file)
        self._buffers = buffers

    def persistent_load(self, view: View) -> Any:
        return self._buffers.array_at(view)


def _address(array: Any) -> int | None:
    memory = array.base_data
    if memory is None:  # it is empty
        return None
    return int(memory.svm_ptr if hasattr(memory, "svm_ptr") else memory.int_ptr)
