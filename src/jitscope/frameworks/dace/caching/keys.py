"""Where the entries of a DaCe function are filed."""

from __future__ import annotations

from typing import Any

from jitscope.buildcache.manifest import Manifest, digest
from jitscope.buildcache.request import Key
from jitscope.frameworks.dace.caching.values import name_of

# DaCe builds for each shape, so one slot for a function would hold too few variants. With one for each signature, a
# miss could not say that an argument changed. So signatures are spread over a few.
_SLOTS = 8


def of_function(kind: str, function: Any, signature: str, manifest: Manifest) -> Key:
    """The key of an entry of one `kind`, such as a library."""
    name = name_of(function)
    slots = [digest(kind, str(function.__module__), name, str(number)) for number in range(_SLOTS)]
    slot = slots.pop(int(digest(signature), 16) % _SLOTS)
    return Key("dace", name, slot, manifest, related_slots=slots)


def of_program(kind: str, function: Any, manifest: Manifest) -> Key:
    """The same for a program, whose manifest holds its signature."""
    signature = "".join(each.digest for label, each in manifest.items() if label.startswith("argument "))
    return of_function(kind, function, signature, manifest)
