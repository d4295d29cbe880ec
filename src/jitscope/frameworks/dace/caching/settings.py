"""What every DaCe build depends on: configuration, environment, libraries, compiler and processor."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import dace
from dace.codegen.target import TargetCodeGenerator
from dace.transformation.passes import simplify

from jitscope.buildcache import toolchain
from jitscope.buildcache.manifest import Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import package_of
from jitscope.frameworks.dace.caching import versions

# These say where and how talkatively to build.
_NO_EFFECT = ("default_build_folder", "debugprint", "progress", "compiler.build_jobs")
_NO_EFFECT_VARIABLES = {
    "DACE_CONFIG",
    "DACE_BUILD_CACHE_DIR",
    *(f"DACE_{each.replace('.', '_')}" for each in _NO_EFFECT),
}
_VARIABLES = re.compile(
    r"DACE_.*|CMAKE_.*|CXX|(CXX|CPP|LD)FLAGS|CPATH|C(PLUS)?_INCLUDE_PATH|(LIBRARY|COMPILER)_PATH|GCC_EXEC_PREFIX"
    r"|MKLROOT|OPENBLAS_(DIR|ROOT|HOME)"
)
_FLAGS = ("compiler.cpu.args", "compiler.linker.args", "CXXFLAGS", "LDFLAGS")
_NAMES_A_FILE = re.compile(
    r"(^|[\s,])(-l|@|-include|-imacros|-specs|-fplugin|-fprofile-use|-fauto-profile|\S+\.[ao]\b)"
)
_MUST_BE_EMPTY = ("compiler.cpu.libs", "compiler.extra_cmake_args")


def options() -> dict[str, str]:
    """DaCe's configuration and the environment variables that matter."""
    chosen = {}
    for name in _option_names(dace.Config.get()):
        if name not in _NO_EFFECT:
            chosen[name] = str(dace.Config.get(*name.split(".")))
    for name in sorted(os.environ):
        if _VARIABLES.fullmatch(name) and name not in _NO_EFFECT_VARIABLES:
            chosen[name] = os.environ[name]
    return chosen


def packages() -> Manifest:
    """Python, DaCe, the libraries that it builds with, and the frameworks on top of it that are in use."""
    inputs = toolchain.basics() | toolchain.package("dace")
    for name in ("numpy", "sympy", "networkx"):
        inputs |= toolchain.package(name, sources=False)
    for name in ("gt4py", "ndsl"):
        if name in sys.modules:
            inputs |= toolchain.package(name)
    return inputs


def manifest() -> Manifest:
    """The inputs that all builds share. Raises `UntrackableError` for settings that cannot be tracked."""
    chosen = options()
    _check(chosen)
    inputs = packages()
    for name, value in chosen.items():
        if value != _default(name):  # the defaults are a part of DaCe's contents
            inputs[name] = Input(digest(value), value[:80] or "nothing")
    inputs["the passes of simplify"] = Input(digest(*(each.__name__ for each in simplify.SIMPLIFY_PASSES)))
    inputs["the processor"] = Input(digest(*versions.processor()))
    inputs["the C++ compiler"] = _compiler()
    return inputs


def _option_names(config: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for name, value in config.items():
        if isinstance(value, dict):
            yield from _option_names(value, f"{prefix}{name}.")
        else:
            yield prefix + name


@cache
def _default(name: str) -> str | None:
    try:
        return str(dace.Config.get_default(*name.split(".")))
    except KeyError:
        return None


def _check(chosen: dict[str, str]) -> None:
    if dace.Config.get_bool("compiler", "use_cache"):
        raise UntrackableError("DaCe's `compiler.use_cache` is on, and may load an old library")
    if dace.hooks._SDFG_CALL_HOOKS:
        raise UntrackableError("an SDFG call hook is registered, and may change the program")
    if chosen.get("compiler.build_folder_mode") != "development":
        raise UntrackableError("`compiler.build_folder_mode` removes the list of included headers")
    for name in (*_FLAGS, *_MUST_BE_EMPTY):
        value = chosen.get(name, "").strip()
        may_name_a_file = bool(value) if name in _MUST_BE_EMPTY else _NAMES_A_FILE.search(value)
        if may_name_a_file:
            raise UntrackableError(f"`{name}` brings in files that are not tracked")
    for extension in (*TargetCodeGenerator.extensions(), *simplify.SIMPLIFY_PASSES):
        if package_of(extension) != "dace":
            raise UntrackableError(f"`{extension.__name__}` has been added to DaCe's own passes or code generators")


def _compiler() -> Input:
    path = shutil.which(versions.host_compiler())
    if path is None:
        raise UntrackableError("the C++ compiler was not found")
    content = toolchain.file_digest(path)
    version = _version(path, content)
    return Input(digest(content, version, *platform.libc_ver()), version[:80])


@cache
def _version(path: str, _content: str) -> str:
    """The version that the compiler prints. Its file may be a wrapper, which says nothing of what is behind it."""
    done = subprocess.run(
        [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, env=os.environ | {"LC_ALL": "C"}
    )
    return done.stdout.decode(errors="replace").partition("\n")[0]
