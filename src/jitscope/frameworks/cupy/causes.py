"""Reads from CuPy's generated source which kernel it is, and how it differs from the last of that name."""

from __future__ import annotations

import re
from collections.abc import Sequence

from jitscope.model import vocabulary
from jitscope.recorder.values import first_difference

_ENTRY = re.compile(r"__global__\s+(?:void\s+)?(?:__launch_bounds__\s*\([^)]*\)\s*)?(?:void\s+)?(\w+)\s*\(([^)]*)\)")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_ARRAY = re.compile(r"CArray<(.+), (\d+), (\w+), \w+>")
_TYPES_IN_NAME = re.compile(r"__(?:u?int|b?float|complex|bool)\w*$")


class Kernel:
    def __init__(self, source: str, options: Sequence[str], instances: Sequence[str]) -> None:
        entries = _ENTRY.findall(_COMMENT.sub("", source))
        self.instances = ", ".join(instances)
        self.source = source
        self.options = " ".join(option for option in options if not option.startswith("-I"))
        self.name: str = _TYPES_IN_NAME.sub("", entries[0][0]) if entries else "a CUDA module"
        self.is_eager = self.name.startswith(("cupy_", "cupyx_", "DeviceSegmented", "cub_"))
        declared = re.split(r",(?![^<]*>)", entries[0][1]) if entries else []
        found = (re.fullmatch(r"\s*(?:const )?(.*?)\s*(?:_raw_)?(\w+)\s*", each, re.DOTALL) for each in declared)
        self.arguments = {each[2]: _kind(each[1]) for each in found if each and not each[2].startswith("_")}
        self.signature = f"{self.name * self.is_eager}({', '.join(self.arguments.values())})"


def _kind(declared: str) -> str:
    if array := _ARRAY.search(declared):
        layout = "contiguous" if array[3] in ("1", "true") else "non-contiguous"
        return f"a {layout} {array[2]}-dimensional {array[1]} array"
    return " ".join(declared.split())


class History:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, object], Kernel] = {}

    def explain(self, kernel: Kernel, site: object) -> tuple[str, str] | None:
        """An operation of CuPy's own is only compared with its earlier use on the same line."""
        key = kernel.name, site if kernel.is_eager else None
        old, self._latest[key] = self._latest.get(key), kernel
        if old is None:
            return None
        words, reason = _difference(old, kernel)
        return f"`{kernel.name}`, {words}" if kernel.is_eager else words, reason


def _difference(old: Kernel, new: Kernel) -> tuple[str, str]:
    changed = [name for name, kind in new.arguments.items() if old.arguments.get(name, kind) != kind]
    if changed:
        changes = (f"argument `{name}`: {old.arguments[name]} became {new.arguments[name]}" for name in changed[:3])
        return "; ".join(changes), vocabulary.ARGUMENTS
    if old.instances != new.instances:
        return f"`{old.instances}` became `{new.instances}`", vocabulary.ARGUMENTS
    if old.options != new.options:
        return f"its options changed from `{old.options}` to `{new.options}`", vocabulary.OPTIONS
    if old.source.splitlines() != new.source.splitlines():
        return first_difference(old.source, new.source), vocabulary.SOURCE
    return "the same source was built again, in a new object or for another device", vocabulary.REDEFINED
