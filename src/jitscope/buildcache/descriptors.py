"""A program may close every descriptor, as a daemon does. The numbers of ours then go to its own files."""

from __future__ import annotations

import os

from jitscope.recorder.faults import is_interruption

Identity = tuple[int, int]


def identity_of(descriptor: int) -> Identity | None:
    """What tells the file or the socket that is open under this number from any other. None if it is closed."""
    try:
        status = os.fstat(descriptor)
    except OSError as error:
        if is_interruption(error):
            raise
        return None
    return status.st_dev, status.st_ino
