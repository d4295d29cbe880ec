"""The processor that a C++ compile makes code for, as an input. It is this one only if the flags ask for that."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from functools import cache

from jitscope.buildcache.manifest import Input, digest

NATIVE = "-march=native"

_CPUINFO = "/proc/cpuinfo"
_IDENTIFYING = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU implementer", "CPU part", "cpu\t")
_ASKS_FOR_NATIVE = re.compile(r"-m(?:arch|cpu|tune)=native")
# These pass for GCC, but have flags and defaults of their own.
_OTHER_COMPILERS = ("__NVCOMPILER", "__PGI", "__INTEL_", "_CRAYC", "__ibmxl__", "__FUJITSU", "__CLANG_FUJITSU")


@cache
def this_processor() -> Input:
    """What `-march=native` goes by."""
    try:
        with open(_CPUINFO) as file:
            first_core = file.read(1 << 14).partition("\n\n")[0].splitlines()
    except OSError:
        return Input(digest(platform.machine(), platform.node()))
    lines = [line for line in first_core if line.startswith(_IDENTIFYING)]
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return Input(digest(*lines), "".join(names))


def machine_flags(words: Iterable[str]) -> list[str]:
    """Those words of a compiler's command that choose the processor."""
    flags = []
    for word in words:
        if _ASKS_FOR_NATIVE.search(word):  # perhaps within a flag that passes it on
            return [NATIVE]
        if word.startswith(("-m", "--target=")):
            flags.append(word)
    return flags


def of_command(compiler: Sequence[str], flags: Sequence[str]) -> Input:
    """The target of a compiler, which may have a launcher before it, under some `machine_flags`.

    A wrapper may add flags of its own, so the compiler is asked. Its predefined macros name each instruction set.
    """
    if NATIVE in flags:
        return this_processor()
    macros = _predefined_macros((*compiler, *flags))
    if "__GNUC__" not in macros or any(each in macros for each in _OTHER_COMPILERS):
        return this_processor()
    named = [flag.partition("=")[2] for flag in flags if flag.startswith(("-march=", "-mcpu="))]
    return Input(digest(*sorted(macros.splitlines())), named[-1] if named else "the compiler's default")


@cache
def _predefined_macros(command: tuple[str, ...]) -> str:
    """Nothing, if the compiler does not tell them."""
    try:
        done = subprocess.run(
            [*command, "-dM", "-E", "-x", "c++", os.devnull], stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return ""
    return os.fsdecode(done.stdout) if done.returncode == 0 else ""
