"""The headers that the C++ compiler and nvcc read, which are known only after a build."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import dace

from jitscope.buildcache.manifest import Input, Manifest, UntrackableError, digest, digest_of
from jitscope.buildcache.toolchain import NO_FILE, file_digest
from jitscope.frameworks.dace.caching import versions

_SYSTEM = ("/usr/include/", "/usr/lib", os.path.join(sys.prefix, ""))
_PATH_IN_MAKE_RULE = re.compile(r"(?:\\.|[^\s\\])+")
_ESCAPED = re.compile(r"\\(.)")
_INCLUDE_FLAG = re.compile(r"(?<=\s)(-I|-isystem|-iquote|--include-path)[\s=]*")


def included(folder: Path, sources: list[Path], since: float) -> list[str]:
    """The headers of a build that began at `since`, and the places where a new file would hide one of them."""
    build = folder / "build"
    paths = {os.path.abspath(build / each) for each in _dependencies(build)}
    if not {each.name for each in sources} <= set(map(os.path.basename, paths)):
        raise UntrackableError("the C++ compiler left no list of the headers that it read")
    accounted_for = _daces_own_folders(folder)
    headers = {each for each in paths if not each.startswith(accounted_for)}
    for header in headers:
        if not os.path.exists(header) or os.stat(header).st_ctime >= since:
            raise UntrackableError(f"`{header}` changed during the build")
    searched = [each for each in _search_path(build) if not each.startswith(accounted_for)]
    return sorted(headers | _hiding_places(headers, searched))


def manifest(paths: list[str]) -> Manifest:
    """The contents of those files that exist."""
    inputs = {}
    for path in paths:
        content = file_digest(path)
        if content != NO_FILE:
            inputs[path] = Input(content)
    of_cuda = {path: inputs.pop(path) for path in _in_cuda_toolkit(list(inputs))}
    if any(not path.startswith(_SYSTEM) for path in inputs):
        # The user's header may have been found relative to the build, so that a copy of the checkout has its own.
        inputs["the build folder"] = Input(digest(os.path.abspath(dace.Config.get("default_build_folder"))))
    if of_cuda:  # there are hundreds, which would crowd out the cause of a miss
        inputs["the CUDA headers"] = Input(digest_of(of_cuda))
    return inputs


def _in_cuda_toolkit(paths: list[str]) -> list[str]:
    """Those in or below the folder of the header that nvcc always includes."""
    folders = tuple(path.removesuffix("cuda_runtime.h") for path in paths if path.endswith("/cuda_runtime.h"))
    return [path for path in paths if path.startswith(folders)]


def _daces_own_folders(build_folder: Path) -> tuple[str, ...]:
    """The folders of DaCe's own headers and of those that it generates, with and without symbolic links."""
    prefixes = []
    for folder in (str(build_folder), dace.__path__[0], *versions.shared_build_folders()):
        prefixes.append(os.path.join(os.path.abspath(folder), ""))
        prefixes.append(os.path.join(os.path.realpath(folder), ""))
    return tuple(prefixes)


def _hiding_places(headers: set[str], searched: list[str]) -> set[str]:
    """Each header's name, as an #include would write it, under each folder that is searched."""
    names = set()
    for folder in (*searched, "/usr/include/"):
        names |= {header.removeprefix(folder) for header in headers if header.startswith(folder)}
    return {folder + name for folder in searched for name in names}


def _dependencies(build: Path) -> list[str]:
    """The files that the compiler says it has read."""
    make_rules = [path for path in build.rglob("*.o.d") if not path.name.startswith("dacestub")]
    if not make_rules and (build / "build.ninja").exists():
        return _logged_by_ninja(build)
    paths = []
    for rule in make_rules:
        _target, _, sources = rule.read_text(errors="surrogateescape").partition(": ")
        paths += [_ESCAPED.sub(r"\1", each) for each in _PATH_IN_MAKE_RULE.findall(sources)]
    return paths


def _logged_by_ninja(build: Path) -> list[str]:
    """The same from Ninja's log, into which it moves the compiler's lists."""
    log = subprocess.run(["ninja", "-t", "deps"], cwd=build, stdin=subprocess.DEVNULL, capture_output=True).stdout
    paths = []
    for unit in os.fsdecode(log).split("\n\n"):
        heading, _, listing = unit.partition("\n")
        if "dacestub.cpp" not in heading:
            paths += [line.strip() for line in listing.splitlines()]
    return paths


def _search_path(build: Path) -> list[str]:
    """The folders that the compiler is told to search, each ending in a separator."""
    words = shlex.split(_INCLUDE_FLAG.sub("-I", compile_commands(build)))
    folders = [word.removeprefix("-I") for word in words if word.startswith("-I")]
    for variable in ("CPATH", "CPLUS_INCLUDE_PATH"):
        folders += filter(None, os.environ.get(variable, "").split(os.pathsep))
    return sorted({os.path.join(os.path.abspath(build / each), "") for each in folders})


def compile_commands(build: Path) -> str:
    """The commands of a finished build, or at least their flags."""
    makefiles = [] if versions.IS_2 else list(build.glob("CMakeFiles/*.dir/flags.make"))
    if not makefiles:
        units = json.loads((build / "compile_commands.json").read_text())
        return " ".join(unit["command"] for unit in units)
    lines = "\n".join(path.read_text() for path in makefiles).splitlines()
    return " ".join(line for line in lines if line.startswith(("CXX_", "CUDA_")))
