"""What the program and its helpers say to each other, and how long each waits."""

from __future__ import annotations

import enum
import marshal
from collections.abc import Callable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

TIMEOUT_S = 2.0  # for a look-up's request, besides the time for its bytes
BYTES_PER_S = 1 << 20  # a download that is slower has timed out
EXIT_WAIT_S = 5.0  # for uploads
IDLE_S = 60.0  # after which a helper ends
MAX_ENTRY = 256 << 20

_LENGTH_BYTES = 8


class Trouble(enum.Enum):
    """The warnings about a server. They quote nothing, since a URL or a server's answer may hold a secret."""

    NO_CLIENT = "cannot be used, because OpenDAL did not load. Install it again: pip install 'jitscope[remote]'."
    NO_SERVICE = "cannot be used, because this build of OpenDAL lacks its service. Install OpenDAL's wheel from PyPI."
    MISCONFIGURED = "cannot be used: its bucket does not exist, or its URL, endpoint or region is wrong."
    DENIED = "refused access, so builds went on without it. Check the user and password, or the AWS variables."
    FAILED = (
        "could not be reached or gave an error, so builds went on without it. Check its address, its password and its "
        "certificate."
    )
    TIMED_OUT = f"did not answer within {TIMEOUT_S:g} s, so builds went on without it. Check its address and password."
    SLOW = "is too slow to be worth asking, so builds went on without it."
    WRONG_KEY = (
        "was filled with another JITSCOPE_CACHE_KEY, so builds went on without it. Use that key, or another prefix in "
        "the URL."
    )
    CHANGED = "holds an entry that was changed or not signed with JITSCOPE_CACHE_KEY. It was built, and not loaded."
    NO_UPLOADS = (
        "did not take an upload. It needs write access, and over HTTP the method PUT. To only read from it, set "
        "JITSCOPE_CACHE_REMOTE_READ_ONLY=1."
    )
    TOO_LARGE = f"was not given an entry, because that is larger than {MAX_ENTRY >> 20} MB."
    UNFINISHED = f"had not taken all uploads {EXIT_WAIT_S:g} s after the program ended. They go on in the background."


class RemoteError(Exception):
    """The remote store has failed to do something."""

    def __init__(self, trouble: Trouble) -> None:
        super().__init__(trouble.name)
        self.trouble = trouble


def pack(*message: Any) -> bytes:
    """A message: a word and its arguments. Both ends are ours, and run the same Python."""
    body = marshal.dumps(message)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def unpack(read: Callable[[int], bytes]) -> tuple[Any, ...]:
    """The next message from a function that reads up to so many bytes. Raises EOFError."""
    length = int.from_bytes(_read_exactly(read, _LENGTH_BYTES))
    return tuple(marshal.loads(_read_exactly(read, length)))


def _read_exactly(read: Callable[[int], bytes], count: int) -> bytearray:
    received = bytearray()
    while len(received) < count:
        piece = read(min(count - len(received), 1 << 20))
        if not piece:
            raise EOFError
        received += piece
    return received
