"""PoCL as a driver of the cache."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import pyopencl as cl

from jitscope.buildcache.interception import intercept
from jitscope.buildcache.manifest import Input, UntrackableError, digest
from jitscope.buildcache.request import UnusableEntryError
from jitscope.frameworks.pyopencl.caching.drivers import Driver
from jitscope.frameworks.pyopencl.caching.pocl import archive, fetching
from jitscope.frameworks.pyopencl.caching.pocl.folder import Folder, is_library
from jitscope.model.causes import statement

if TYPE_CHECKING:
    from jitscope.buildcache.manifest import Manifest
    from jitscope.frameworks.pyopencl.caching.options import Options
    from jitscope.recorder.hooks import Hooks

_VERSION = re.compile(r"\bpocl (\d+)\.", re.IGNORECASE)
_KNOWN_MAJORS = range(3, 8)
_KNOWN_DEVICES = re.compile(r"HSTR: (?:basic|pthread|cpu|tbb|CUDA)")  # in a device's version

# Every other variable of PoCL's is taken to change the code. POCL_DEVICES shows in the devices themselves.
_WITHOUT_EFFECT = re.compile(
    r"POCL_(?:AFFINITY|CACHE_DIR|CPU_M(?:AX|IN)_CU_COUNT|DEBUG|DEVICES|ENABLE_UNINIT|KERNEL_CACHE|MAX_COMPUTE_UNITS"
    r"|MAX_PTHREAD_COUNT|MEMORY_LIMIT|PTHREAD_MIN_THREADS|SIG\w+_HANDLER|STARTUP_DELAY|TBB_\w+|TRACING\w*)"
)

_TARGET_VARIABLES = ("POCL_KERNELLIB_NAME", "POCL_LLVM_CPU_NAME")
_CHOOSES_TARGET_FROM = 4  # PoCL 3.0 reads neither

_MOST_MACHINE_CODE = 8_000_000  # bytes in a binary, so that a hit stays well below the cost of a build


def is_pocl(platform: Any) -> bool:
    return _VERSION.search(platform.version) is not None


class Pocl(Driver):
    """PoCL 3 to 7, on processors and on NVIDIA's GPUs."""

    def __init__(self, platform: Any) -> None:
        super().__init__(platform)
        self.cache = Folder()
        self._major = int(_VERSION.findall(platform.version)[0])
        self._type_field: int | None = None

    def inputs(self, devices: Sequence[Any]) -> Manifest:
        if self._major not in _KNOWN_MAJORS:
            raise UntrackableError(f"the cache knows the binaries of PoCL 3 to 7, and not of PoCL {self._major}")
        if not all(_KNOWN_DEVICES.search(device.version) for device in devices):
            raise UntrackableError("the cache only knows PoCL's binaries for processors and for CUDA")
        if not os.environ.get("POCL_KERNEL_CACHE", "1").startswith("1"):
            raise UntrackableError("POCL_KERNEL_CACHE is off, and PoCL needs its cache to load a binary")
        if "POCL_BITCODE_FINALIZER" in os.environ:
            raise UntrackableError("POCL_BITCODE_FINALIZER runs a program on the code")
        return super().inputs(devices) | {"C library": _c_library()}

    def added_options(self) -> str:
        return os.environ.get("POCL_EXTRA_BUILD_FLAGS", "")

    def check(self, options: Options) -> None:
        """Its binaries describe the arguments of their kernels."""

    def source_to_build(self, source: bytes, includes: Manifest) -> bytes:
        """Its own cache goes by the preprocessed source."""
        return source

    def fetch(self, program: Any) -> list[bytes]:
        if self._type_field is None:
            self._type_field = fetching.find_type_field(program)
        if self._type_field is None:
            raise UntrackableError("this PoCL would compile it again to make a binary")
        try:
            archives = [archive.parse(binary) for binary in fetching.fetch(program, self._type_field)]
        except archive.FormatError as error:
            raise UntrackableError(f"PoCL's binary cannot be read: {error}") from None
        return [_tidied(each).to_bytes() for each in archives]

    def kernel_attributes(self, program: Any, binaries: Sequence[bytes]) -> dict[str, str]:
        """This spares PyOpenCL the making of an invoker for each kernel."""
        return archive.parse(binaries[0]).kernel_attributes()

    def prepare(self, binaries: Sequence[bytes]) -> None:
        try:
            archives = [archive.parse(binary) for binary in binaries]
        except archive.FormatError:
            raise UnusableEntryError(statement("the driver rejected its binary")) from None
        for each in archives:
            self.cache.unpack(each)

    def is_same(self, stored: bytes, fresh: bytes) -> bool:
        """Bitcode holds the name of a temporary file. PoCL's hash is of the preprocessed source and the options."""
        old, new = archive.parse(stored), archive.parse(fresh)
        return (old.folder, old.kernels) == (new.folder, new.kernels)

    def _target_of(self, device: Any) -> Input:
        """Once the user has chosen a target, the processor's make and model do not count. The version ends in it."""
        is_chosen = self._major >= _CHOOSES_TARGET_FROM and any(map(os.environ.get, _TARGET_VARIABLES))
        if is_chosen and device.type & cl.device_type.CPU:
            return Input(digest(device.version), device.version.partition("HSTR: ")[2])
        return super()._target_of(device)

    def _is_setting(self, variable: str) -> bool:
        return variable.startswith("POCL_") and not _WITHOUT_EFFECT.fullmatch(variable)


def with_libraries(binary: archive.Archive, libraries: Iterable[tuple[str, bytes]]) -> archive.Archive:
    """The same binary with more machine code, as far as there is room."""
    files = dict(binary.kernel_files)
    room = _MOST_MACHINE_CODE - sum(map(len, files.values()))
    for path, data in libraries:
        room -= len(data)
        if room < 0:
            break
        files[path] = data
    return binary._replace(kernel_files=files)


def _tidied(binary: archive.Archive) -> archive.Archive:
    """PoCL packs every file in a kernel's folder, also those that another process is writing."""
    libraries = [(path, data) for path, data in binary.kernel_files.items() if is_library(path, data)]
    return with_libraries(binary._replace(kernel_files={}), libraries)


def _c_library() -> Input:
    """Machine code is linked against it."""
    has_version = "CS_GNU_LIBC_VERSION" in os.confstr_names
    version = (os.confstr("CS_GNU_LIBC_VERSION") if has_version else None) or ""
    return Input(digest(version), version)


# The binaries that the program itself asks for


def install(hooks: Hooks) -> None:
    intercept(hooks, "pyopencl._cl:_Program.get_info", _get_info)


def _get_info(original: Callable[..., Any], program: Any, param: int) -> Any:
    """PoCL keeps the first binaries that it made or was given. Ours lack what it has just compiled for the caller."""
    answer = original(program, param)
    if param not in (cl.program_info.BINARIES, cl.program_info.BINARY_SIZES):
        return answer
    if not is_pocl(original(program, cl.program_info.DEVICES)[0].platform):
        return answer
    if fetching.binary_type(program) != fetching.EXECUTABLE:
        return answer
    if param == cl.program_info.BINARIES:
        return [_as_pocl_makes_it(binary) for binary in answer]
    return [len(_as_pocl_makes_it(binary)) for binary in original(program, cl.program_info.BINARIES)]


def _as_pocl_makes_it(binary: bytes) -> bytes:
    try:
        parts = archive.parse(binary)
    except archive.FormatError:
        return binary
    if parts.binary_type != fetching.LIBRARY:  # so it is not one of ours
        return binary
    cache = Folder()
    files = {**parts.kernel_files, **dict(cache.read(parts.folder, cache.libraries_of(parts.folder)))}
    return parts._replace(kernel_files=files).with_binary_type(fetching.EXECUTABLE).to_bytes()
