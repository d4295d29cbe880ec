"""Keeps our wrappers' frames out of the program's warnings and tracebacks, and our errors out of the program."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    Function = TypeVar("Function", bound=Callable[..., Any])
    OnError = Callable[[BaseException], None]

# `warnings` skips frames whose file name has both "importlib" and "_bootstrap" in it.
HIDDEN_FILE = "<jitscope wrapper, skipped like importlib._bootstrap>"


def hidden(function: Function) -> Function:
    """A decorator for a function whose frames the program should not see."""
    function.__code__ = function.__code__.replace(co_filename=HIDDEN_FILE)
    return function


def drop_hidden_frames(error: BaseException) -> None:
    """Take our frames off the start of an exception's traceback."""
    while error.__traceback__ and error.__traceback__.tb_frame.f_code.co_filename == HIDDEN_FILE:
        error.__traceback__ = error.__traceback__.tb_next


@hidden
def call_guarded(on_error: OnError, callback: Any, args: Any, kwargs: Any) -> Any:
    """Call one of our callbacks. Whatever it raises goes to `on_error`."""
    try:
        return callback(*args, **kwargs)
    except BaseException as error:
        on_error(error)
        return None
