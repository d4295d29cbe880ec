"""The headers that the C++ compiler read, which are known only after a build."""

from __future__ import annotations

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import dace

from jitscope.buildcache.manifest import Manifest, UntrackableError, digest
from jitscope.buildcache.toolchain import file_digest
from jitscope.frameworks.dace.caching import versions

_SYSTEM = ("/usr/include/", "/usr/lib", os.path.join(sys.prefix, ""))
_PATH = re.compile(r"(?:\\.|[^\s\\])+")


def included(folder: Path, name: str, since: float) -> list[str]:
    """Also the places where a new file would take a header's place. `since` is when the build began."""
    build = folder / "build"
    paths = {os.path.abspath(build / each) for each in _dependencies(build)}
    if not any(each.endswith(f"/{name}.cpp") for each in paths):
        raise UntrackableError("the C++ compiler left no list of the headers that it read")
    generated = folder, Path(dace.__path__[0]), *map(Path, versions.shared_build_folders())
    known = tuple(os.path.join(form(each), "") for each in generated for form in (os.path.abspath, os.path.realpath))
    headers = {each for each in paths if not each.startswith(known)}
    for header in headers:
        if not os.path.exists(header) or os.stat(header).st_ctime >= since:
            raise UntrackableError(f"`{header}` changed during the build")
    searched = [each for each in _search_path(build) if not each.startswith(known)]
    roots = [*searched, "/usr/include/"]
    names = {header.removeprefix(root) for header in headers for root in roots if header.startswith(root)}
    return sorted(headers | {root + each for root in searched for each in names})


def manifest(paths: list[str]) -> Manifest:
    items = {path: (content, "") for path in paths if (content := file_digest(path)) != "absent"}
    if any(not path.startswith(_SYSTEM) for path in items):
        # The user's header may have been found relative to the build, so that a copy of the checkout has its own.
        items["the build folder"] = digest(os.path.abspath(dace.Config.get("default_build_folder"))), ""
    return items


def _dependencies(build: Path) -> list[str]:
    files = [path for path in build.rglob("*.o.d") if not path.name.startswith("dacestub")]
    if files:
        rules = [path.read_text(errors="surrogateescape").partition(": ")[2] for path in files]
        return [re.sub(r"\\(.)", r"\1", each) for rule in rules for each in _PATH.findall(rule)]
    if not (build / "build.ninja").exists():
        return []
    # Ninja moves those files into its own log.
    log = subprocess.run(["ninja", "-t", "deps"], cwd=build, stdin=subprocess.DEVNULL, capture_output=True).stdout
    units = [each.splitlines() for each in os.fsdecode(log).split("\n\n")]
    return [line.strip() for unit in units if unit and "dacestub.cpp" not in unit[0] for line in unit[1:]]


def _search_path(build: Path) -> list[str]:
    if makefiles := [path.read_text() for path in build.glob("CMakeFiles/*.dir/flags.make") if not versions.IS_2]:
        commands = " ".join(line for text in makefiles for line in text.splitlines() if line.startswith("CXX_"))
    else:
        commands = " ".join(each["command"] for each in json.loads((build / "compile_commands.json").read_text()))
    words = shlex.split(re.sub(r"(?<=\s)(-I|-isystem|-iquote)\s*", "-I", commands))
    folders = [each[2:] for each in words if each.startswith("-I")]
    for variable in ("CPATH", "CPLUS_INCLUDE_PATH"):
        folders += filter(None, os.environ.get(variable, "").split(os.pathsep))
    return sorted({os.path.join(os.path.abspath(build / each), "") for each in folders})
