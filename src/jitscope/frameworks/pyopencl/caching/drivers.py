"""What the cache needs from an OpenCL driver. `pocl/` has what differs for PoCL."""

from __future__ import annotations

import ctypes
import os
import re
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from jitscope.buildcache.manifest import Input, UntrackableError, digest

if TYPE_CHECKING:
    from collections.abc import Sequence

    from jitscope.buildcache.manifest import Manifest
    from jitscope.frameworks.pyopencl.caching.options import Options

# The variables of AMD's, Intel's and Mesa's compilers, and of Oclgrind.
_SETTINGS = ("AMD_OCL_", "AMD_COMGR_", "GPU_ENABLE_WAVE", "IGC_", "CL_CONFIG_", "RUSTICL_", "CLOVER_", "OCLGRIND_")

# All that a compiler turns into macros or code. The cores and the memory are left out.
_DEVICE_TRAITS = ("version", "driver_version", "extensions", "address_bits", "image_support")

_LIBRARY_START = 4096  # bytes, which hold its build id and the sizes of its parts

_INCLUDES_NOTE = "\n// jitscope: included files "
_INCLUDES_NOTE_AT_END = re.compile(re.escape(_INCLUDES_NOTE) + r"[0-9a-f]{40}\n\Z")


class Driver:
    """A driver that is only known through the OpenCL standard."""

    def __init__(self, platform: Any) -> None:
        self._identity = Input(digest(platform.name, platform.version, _library_of(platform)), _brief(platform.version))
        self._first_settings = self._settings()

    def inputs(self, devices: Sequence[Any]) -> Manifest:
        """The driver and the devices as inputs of a build. Raises `UntrackableError`."""
        settings = self._settings()
        for name in sorted(settings.keys() | self._first_settings.keys()):
            if settings.get(name) != self._first_settings.get(name):
                raise UntrackableError(f"{name} changed after the first build, and the driver may keep its old value")
        traits = [str(getattr(device, trait)) for device in devices for trait in _DEVICE_TRAITS]
        targets = [self._target_of(device) for device in devices]
        described = Input(digest(*traits, *(each.digest for each in targets)), ", ".join(each.text for each in targets))
        manifest = {"OpenCL driver": self._identity, "devices": described}
        return manifest | {name: Input(digest(value), value) for name, value in settings.items()}

    def added_options(self) -> str:
        """The options that the driver adds to every build."""
        return " ".join(os.environ.get(name, "") for name in ("AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND"))

    def check(self, options: Options) -> None:
        """Raise `UntrackableError` if a binary cannot stand in for a build with these options."""
        if "-cl-kernel-arg-info" in options.flags:
            raise UntrackableError("this driver need not keep what `-cl-kernel-arg-info` asks for in a binary")

    def source_to_build(self, source: bytes, includes: Manifest) -> bytes:
        """What to give the driver on a miss. Its own cache may overlook an edit to an included file."""
        if not includes:
            return source
        return source + f"{_INCLUDES_NOTE}{digest(*(each.digest for each in includes.values()))}\n".encode()

    def fetch(self, program: Any) -> list[bytes]:
        """The binary for each device, of a program that has just been built from source."""
        binaries = [bytes(binary) for binary in program.get_info(cl.program_info.BINARIES)]
        if not all(binaries):
            raise UntrackableError("the driver gave no binary")
        return binaries

    def kernel_attributes(self, program: Any, binaries: Sequence[bytes]) -> dict[str, str]:
        """The attributes of each kernel, which a driver only tells of a program that is built from source."""
        # PyOpenCL 2025 never frees what `all_kernels` makes, and a program with kernels cannot be built again.
        names = filter(None, program.get_info(cl.program_info.KERNEL_NAMES).split(";"))
        return {name: cl.Kernel(program, name).attributes for name in names}

    def prepare(self, binaries: Sequence[bytes]) -> None:
        """Do what must come before the binaries are loaded."""

    def is_same(self, stored: bytes, fresh: bytes) -> bool:
        return stored == fresh

    def _target_of(self, device: Any) -> Input:
        """The hardware that the compiler makes code for."""
        return Input(digest(device.name, device.vendor), device.name.strip())

    def _settings(self) -> dict[str, str]:
        return {name: os.environ[name] for name in os.environ if self._is_setting(name)}

    def _is_setting(self, variable: str) -> bool:
        return variable.startswith(_SETTINGS)


def source_as_written(source: str) -> str:
    """Undo `Driver.source_to_build`."""
    return _INCLUDES_NOTE_AT_END.sub("", source)


def _brief(version: str) -> str:
    return " ".join(version.partition(",")[0].split())


class _LoadedAt(ctypes.Structure):
    """`Dl_info` of <dlfcn.h>."""

    _fields_ = (
        ("file", ctypes.c_char_p),
        ("base", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
    )


def _library_of(platform: Any) -> str:
    """A digest that tells two builds of one version apart. It is empty if the platform lies in no library's data."""
    found = _LoadedAt()
    if not ctypes.CDLL(None).dladdr(ctypes.c_void_p(platform.int_ptr), ctypes.byref(found)) or not found.file:
        return ""
    with open(found.file, "rb") as library:
        return digest(library.read(_LIBRARY_START), str(library.seek(0, os.SEEK_END)))
