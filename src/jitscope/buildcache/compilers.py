"""The native compilers that a build runs, and the GPU that they build for, as inputs of a manifest."""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from functools import cache, lru_cache

from jitscope.buildcache.manifest import Input, Manifest, UntrackableError, digest
from jitscope.buildcache.toolchain import NO_FILE

# The variables that GCC, Clang and the linker read for themselves.
CXX_VARIABLES = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "LD_RUN_PATH",
)
_NVCC_FLAGS = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")

_NAMES_A_FILE = re.compile(
    r"(^|[\s,=\"'])(-l(?!ineinfo\b)|@|--?include(?!-path)|-imacros|-specs|-fplugin|-fprofile-use|-fauto-profile"
    r"|--pre-include|--options-file|-optf|--library(?!-path)|\S+\.[ao]\b)"
)

# What nvcc runs or reads, relative to its own folder.
_TOOLKIT = ["nvcc", "nvcc.profile", "cudafe++", "ptxas", "fatbinary", "nvlink"]
_TOOLKIT += ["../nvvm/bin/cicc", "../nvvm/libdevice/libdevice.10.bc"]

# In the output of `nvcc --dryrun`.
_OWN_FOLDER = re.compile(r"^#\$ _HERE_=(.*)", re.MULTILINE)
_COMMAND = re.compile(r"^#\$ (?!\w+=)(.*)", re.MULTILINE)
_TEMPORARY_FILE = re.compile(r"[^\s\"=]*tmpxft_\w+(-\d+)?")
_IMAGE = re.compile(r"kind=(\w+),sm=(\w+)")
_NO_GPU = "Cannot find valid GPU"

_SAMPLE = 1 << 20

_Environment = frozenset[tuple[str, str]]


def setting(value: str) -> Input:
    """The value of an option or of an environment variable."""
    return Input(digest(value), value[:80] or "nothing")


def variables(names: Sequence[str]) -> Manifest:
    """Those of these environment variables that are set."""
    return {name: setting(os.environ[name]) for name in names if name in os.environ}


def check_flags(label: str, flags: str) -> None:
    """Raise `UntrackableError` if the flags bring in a file, such as a library or more flags."""
    if _NAMES_A_FILE.search(flags):
        raise UntrackableError(f"`{label}` brings in files that are not tracked")


def cxx(command: str) -> Input:
    """The C or C++ compiler of that name or path, and the C library."""
    path = shutil.which(command)
    if path is None:
        raise UntrackableError("the C++ compiler was not found")
    content = _program_digest(path)
    version = _version(path, content).partition("\n")[0]
    return Input(digest(content, version, *platform.libc_ver()), version[:80])


def nvcc(command: str, flags: Sequence[str] = ()) -> Manifest:
    """The nvcc of that name or path, its toolkit and variables, and the host compiler and architecture it chooses.

    `flags` are those of the build that bear on this choice, such as `-ccbin` and `-arch`. They are not inputs
    themselves. For `-arch=native` nvcc asks the driver, in a process of its own, so CUDA is not started in ours.
    """
    path = shutil.which(command)
    if path is None:
        raise UntrackableError("nvcc was not found")
    for name in _NVCC_FLAGS:
        check_flags(name, os.environ.get(name, ""))
    return dict(_nvcc(os.path.abspath(path), _program_digest(path), tuple(flags), frozenset(os.environ.items())))


@lru_cache(maxsize=16)
def _nvcc(path: str, content: str, flags: tuple[str, ...], environment: _Environment) -> Manifest:
    plan = _dry_run(path, flags, dict(environment))
    own_folder = _OWN_FOLDER.search(plan)
    preprocessing = [line for line in _COMMAND.findall(plan) if " -E " in line]
    targets = sorted({f"{'sm' if kind == 'elf' else 'compute'}_{number}" for kind, number in _IMAGE.findall(plan)})
    if not (own_folder and preprocessing and targets):
        raise UntrackableError(f"`{path} --dryrun` does not say what it would run")

    # A wrapper may add flags, from wherever it likes. Those that have a label of their own are left out here.
    plain_plan = _dry_run(path, (), {name: value for name, value in environment if name not in _NVCC_FLAGS})
    commands = [_TEMPORARY_FILE.sub("", line) for line in _COMMAND.findall(plain_plan)]
    folder = os.path.realpath(own_folder[1])
    programs = [_program_digest(os.path.join(folder, name)) for name in _TOOLKIT]
    version = _version(path, content)
    release = re.search(r"\bV(\d[\d.]+)", version)

    return variables((*_NVCC_FLAGS, "NVCC_CCBIN")) | {
        "nvcc": Input(digest(content, version, *programs, *commands), release[1] if release else ""),
        "the CUDA toolkit": setting(os.path.dirname(folder)),  # libraries name it, as the place of CUDA's runtime
        "nvcc's host compiler": cxx(shlex.split(preprocessing[0])[0]),
        "the GPU architecture": _architecture(targets, lacks_gpu=_NO_GPU in plan),
    }


def _architecture(targets: list[str], lacks_gpu: bool) -> Input:
    """The targets. Its text names PTX only if there is no machine code for that architecture."""
    if lacks_gpu:  # nvcc then takes its default, but a build system may take another
        return Input(digest("no GPU", *targets), "no GPU")
    shown = [each for each in targets if each.startswith("sm_")]
    shown += [each for each in targets if each.replace("compute_", "sm_") not in shown]
    return Input(digest(*targets), ", ".join(shown))


def _dry_run(path: str, flags: Sequence[str], environment: dict[str, str]) -> str:
    """What nvcc says that it would run to compile a file."""
    command = [path, "--dryrun", *flags, "-x", "cu", "-c", os.devnull, "-o", os.devnull]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, env=environment)
    return os.fsdecode(done.stderr + done.stdout)


@cache
def _version(path: str, _content: str) -> str:
    """The version that the compiler prints. Its file may be a wrapper, which says nothing of what is behind it."""
    done = subprocess.run(
        [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | {"LC_ALL": "C"}
    )
    return done.stdout.decode(errors="replace")


def _program_digest(path: str) -> str:
    """A program's size and both its ends, which hold its layout and build id. A toolkit has hundreds of megabytes."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            head = file.read(_SAMPLE)
            file.seek(max(len(head), size - _SAMPLE))
            return digest(str(size), head, file.read())
    except OSError:
        return NO_FILE
