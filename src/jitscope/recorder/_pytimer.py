"""The per-call path in Python: the twin of `native/`, with the same interface and the same tests.

Each thread has an *own-time clock*, which leaves out all time that has been claimed. A call or a build step takes
a `mark()` as it starts and `claim`s the time since as it ends, so nested work is never counted twice.
"""

from __future__ import annotations

import sys
from _operator import index
from _thread import _local
from time import monotonic_ns

from jitscope.model.histogram import bucket_of
from jitscope.model.vocabulary import MAX_SIZES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])
    OnError = Callable[[BaseException], None]
    Size = tuple[int, ...]
    Taken = tuple[int, int, int, int, int, int, dict[int, int], dict[Size, int]]

# `warnings` skips frames whose file name has both "importlib" and "_bootstrap" in it.
HIDDEN = "<jitscope wrapper, skipped like importlib._bootstrap>"

_VECTORCALL = 1 << 11


def _hidden(function: Function) -> Function:
    function.__code__ = function.__code__.replace(co_filename=HIDDEN)
    return function


def _hide_frames(error: BaseException) -> None:
    while error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename == HIDDEN:
        error.__traceback__ = error.__traceback__.tb_next


class Tally:
    """Exact counts and totals, and a histogram of durations, for one kernel.

    `wake` is called on the first call after each `take`.
    """

    def __init__(self, wake: Callable[[], object]) -> None:
        self.built_at = 0
        self._wake = wake
        self._numbers = [0] * 6
        self._histogram: dict[int, int] = {}
        self._sizes: dict[Size, int] = {}

    def add(self, ns: int, size: Size | int | None = None) -> None:
        """Count a call. Negative `ns` means untimed. `size` is a number of bytes, or a kernel's parameters."""
        bucket = bucket_of(max(ns, 0))
        is_amount, has_room = isinstance(size, int), len(self._sizes) < MAX_SIZES
        key: Any = size
        # No function is called from here to the last line, so no other thread can run in between.
        numbers, histogram, sizes = self._numbers, self._histogram, self._sizes
        if ns < 0:
            numbers[1] += 1
        else:
            numbers[2] += ns
            if ns < numbers[3] or numbers[0] == numbers[1]:
                numbers[3] = ns
            if ns > numbers[4]:
                numbers[4] = ns
            histogram[bucket] = histogram[bucket] + 1 if bucket in histogram else 1
        numbers[0] += 1
        if is_amount:
            numbers[5] += key
        elif key in sizes:
            sizes[key] += 1
        elif key is not None and has_room:
            sizes[key] = 1
        if numbers[0] == 1:
            self._wake()

    def take(self) -> Taken:
        """Return calls, untimed calls, total, minimum, maximum, bytes, histogram and sizes; start afresh."""
        (calls, untimed, total, low, high, amount), histogram, sizes = (
            self._numbers,
            self._histogram,
            self._sizes,
        )
        self._numbers, self._histogram, self._sizes = [0] * 6, {}, {}
        return calls, untimed, total, low, high, amount, histogram, sizes


class _Thread(_local):
    claimed = 0
    busy = False
    call: list[Any] | None = None  # the target, its mark, and whether it counts


_thread = _Thread()
_tallies: dict[int, Tally] = {}
_replaced: dict[type, Any] = {}
_had_vectorcall: set[type] = set()


def mark() -> int:
    """Read this thread's own-time clock, in nanoseconds."""
    return monotonic_ns() - _thread.claimed


def claim(since: int) -> int:
    """Return the unclaimed time since a mark, and take it off the clock."""
    own = max(mark() - since, 0)
    _thread.claimed += own
    return own


def call_mark(target: object) -> int | None:
    """The mark at which the innermost timed call began, if it is a call of `target`."""
    call = _thread.call
    return call[1] if call and call[0] is target else None


def discard_call(target: object) -> None:
    """Do not count the call of `target` that is under way: it will never reach the kernel."""
    if _thread.call and _thread.call[0] is target:
        _thread.call[2] = False


def current_call() -> Any:
    """The target of the innermost timed call, or None."""
    return _thread.call[0] if _thread.call else None


def set_busy(busy: bool) -> bool:
    """While a thread is busy, its calls of `outermost` types are not timed. Returns the earlier setting."""
    before, _thread.busy = _thread.busy, busy
    return before


def time_calls(
    cls: type,
    resolve: Callable[[Any], Tally],
    on_error: OnError,
    reenters: bool,
    outermost: bool = False,
    wait: Callable[[Any], object] | None = None,
    /,
) -> None:
    """Time every call of an instance of `cls`.

    `resolve` gives an instance's tally, which is remembered by `id` until `forget`. With `reenters`, a call
    that comes straight back to the same instance is part of the first. With `outermost`, the thread is busy during a
    call, and a discarded call leaves its time to its caller. `wait` gets each result before the clock stops.
    """
    original: Any = next(vars(base)["__call__"] for base in cls.__mro__ if "__call__" in vars(base))
    original = getattr(original, "untimed", original)
    _replaced.setdefault(cls, vars(cls).get("__call__"))

    @_hidden
    def timed(target: object, /, *args: object, **kwargs: object) -> object:
        outer, busy = _thread.call, _thread.busy
        passes = (
            type(target) is not cls or (reenters and outer is not None and outer[0] is target) or (outermost and busy)
        )
        call: list[Any] = [target, mark(), True]
        if not passes:
            _thread.call, _thread.busy = call, busy or outermost
        try:
            result = original(target, *args, **kwargs)
            if wait and call[2] and not passes:
                _guarded(on_error, wait, (result,), {})
            return result
        except BaseException as error:
            _hide_frames(error)
            raise
        finally:
            if not passes:
                own = claim(call[1]) if call[2] or not outermost else 0
                _thread.call, _thread.busy = outer, busy
                if call[2] and cls in _replaced:
                    count(target, own)

    def count(target: object, own: int) -> None:
        try:
            tally = _tallies.get(id(target)) or _tallies.setdefault(id(target), resolve(target))
            tally.add(min(own, monotonic_ns() - tally.built_at))
        except BaseException as error:
            on_error(error)

    vars(timed)["untimed"] = original
    if cls.__flags__ & _VECTORCALL:
        _had_vectorcall.add(cls)
        _set_flags(cls, cls.__flags__ & ~_VECTORCALL)
    type.__setattr__(cls, "__call__", timed)


def _set_flags(cls: type, flags: int) -> None:
    """Instances of a class with the vectorcall flag pass `__call__` by, and Python has no way to set it."""
    import ctypes

    field = ctypes.c_ulong.from_address(id(cls) + object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p))
    if field.value != cls.__flags__:
        raise TypeError(f"calls to {cls.__name__} do not go through __call__")
    field.value = flags


def built(tally: Tally) -> None:
    """The kernel's build has just ended. Its calls that are under way were waiting, so they count from now."""
    tally.built_at = monotonic_ns()


def stop_timing() -> None:
    """Undo every `time_calls`."""
    while _replaced:
        cls, original = _replaced.popitem()
        if original is None:
            type.__delattr__(cls, "__call__")
        else:
            type.__setattr__(cls, "__call__", original)
        if cls in _had_vectorcall:
            _set_flags(cls, cls.__flags__ | _VECTORCALL)
    _tallies.clear()


def forget(identity: int) -> None:
    """Drop the tally remembered for an instance that has died."""
    _tallies.pop(identity, None)


@_hidden
def _forward(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


class Hook:
    """Stands in for a function or method, and lets two callbacks watch its calls.

    `before` takes the call's arguments. It returns None, a function to call with `(result, error)` when the call
    ends, or `(args, kwargs)` to call with instead. `after` takes `(result, args, kwargs or None)` on success.
    Whatever they raise goes to `on_error`. `after` may also be a `DeviceTimer`, with no `before`.
    """

    def __init__(self, wrapped: Any, on_error: OnError, before: Any, after: Any) -> None:
        self.__wrapped__ = wrapped
        self._callbacks: tuple[Any, Any, Any] = (on_error, before, after)

    def disarm(self) -> None:
        """From now on, only pass calls through."""
        self._callbacks = (None, None, None)

    @_hidden
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        on_error, before, after = self._callbacks
        finish = _guarded(on_error, before, args, kwargs)
        if isinstance(finish, tuple):
            (args, kwargs), finish = finish, None
        # Some functions read their caller's globals (Loopy's language version), so call from a frame with them.
        caller = sys._getframe().f_back
        forward = type(_forward)(_forward.__code__, caller.f_globals) if caller else _forward  # type: ignore[misc]
        try:
            result = forward(self.__wrapped__, args, kwargs)
        except BaseException as error:
            _hide_frames(error)
            _guarded(on_error, finish, (None, error), {})
            raise
        _guarded(on_error, finish, (result, None), {})
        _guarded(on_error, after, (result, args, kwargs or None), {})
        return result

    def __get__(self, instance: object, owner: object = None) -> Any:
        binds = instance is not None and hasattr(type(self.__wrapped__), "__get__")
        return type(self.disarm)(self, instance) if binds else self  # type: ignore[misc]

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> str:
        return str(self.__getattr__("__qualname__"))


@_hidden
def _guarded(on_error: OnError, callback: Any, args: Any, kwargs: Any) -> Any:
    try:
        return callback(*args, **kwargs) if callback else None
    except BaseException as error:
        on_error(error)
        return None


_BATCH = 64
_CL_STATUS, _CL_START, _CL_END = 0x11D3, 0x1282, 0x1283
_abandoned: list[object] = []


class DeviceTimer:
    """Keeps the events of OpenCL launches, and reads their device times once they have finished.

    A kernel object carries a tag in its `_jitscope` attribute: `(this timer, tally, shapes, names, ...)`. `shapes`
    maps the launch shapes seen so far to a note: None for an ordinary launch, False for one that runs nothing.
    `names`, interned, are the launching frame's variables that make up the size, or None. The owner answers the
    rare cases:

        tag(args, kwargs)                  give the tag of a kernel that carries none
        classify(tag, args, kwargs)        give the note for an unknown shape
        noted(note, event, previous_end)   a launch with any other note has finished
        wake(), collect()                  a first event since `poll` is waiting; many are

    `get_times` is the address of `clGetEventProfilingInfo`, which only the C version calls.
    """

    def __init__(self, owner: Any, get_times: int = 0, /) -> None:
        self._owner = owner
        self._pending: list[tuple[Tally, Any, Any, Any]] = []
        self._limit = _BATCH
        self._last_end = 0
        self._awake = False

    @_hidden
    def __call__(self, event: Any, args: tuple[Any, ...], kwargs: dict[str, Any] | None) -> None:
        """As the `after` of a hook on `enqueue_nd_range_kernel`."""
        tag = getattr(args[1], "_jitscope", None) if len(args) > 1 else None
        if tag is None or tag[0] is not self:
            tag = self._owner.tag(args, kwargs)
        try:
            note = tag[2][None if kwargs else args[2:5]]
        except (KeyError, TypeError):
            note = self._owner.classify(tag, args, kwargs)
        if note is not False:
            self.push(tag[1], event, _read_size(tag[3]), note)

    def push(self, tally: Tally, event: Any, size: Size | int | None, note: object = None) -> None:
        """Add the event's duration to `tally` once it has one."""
        self._pending.append((tally, event, size, note))
        if not self._awake:
            self._awake = True
            self._owner.wake()
        elif len(self._pending) >= self._limit:
            self._owner.collect()

    def drain(self, give_up: bool) -> int:
        """Count the finished events, and return how many are left. `give_up` counts those as untimed."""
        entries, self._pending = self._pending, []
        entries, waiting = entries[::-1], []
        try:
            while entries:
                entry = entries.pop()
                if not self._settle(give_up, *entry):
                    waiting.append(entry)
        finally:
            self._pending[:0] = waiting + entries[::-1]
        self._limit = len(self._pending) * 2 + _BATCH  # so a long backlog is not scanned over and over
        return len(self._pending)

    def poll(self) -> int:
        """Drain, and wake the owner at the next event."""
        self._awake = False
        return self.drain(False)

    def pending(self) -> list[tuple[Any, object]]:
        """The events that have not been counted, each with its note."""
        return [(event, note) for _, event, _, note in self._pending.copy()]

    def abandon(self) -> None:
        """Forget the waiting events and never release them: in a forked child, the driver has no threads."""
        _abandoned.append(self._pending)
        self._pending, self._awake = [], False

    def _settle(self, give_up: bool, tally: Tally, event: Any, size: Any, note: object) -> bool:
        status = _ask(event.get_info, _CL_STATUS)
        if status > 0 and not give_up:
            return False
        end = _ask(event.get_profiling_info, _CL_END) if status == 0 else -1
        start = _ask(event.get_profiling_info, _CL_START) if end >= 0 else -1
        tally.add(end - start if start >= 0 else -1, size)
        if start >= 0:
            previous_end, self._last_end = self._last_end, max(self._last_end, end)
            if note is not None:
                self._owner.noted(note, event, previous_end)
        return True


def _ask(method: Callable[[int], int], what: int) -> int:
    try:
        return method(what)
    except Exception:
        return -1


def _read_size(names: tuple[str, ...] | None) -> Size | None:
    if names is None:
        return None
    frame = sys._getframe(1)
    while frame.f_code.co_filename == HIDDEN and frame.f_back:
        frame = frame.f_back
    variables = frame.f_locals
    try:
        return tuple(index(variables[name]) for name in names)
    except (KeyError, TypeError):
        return None
