"""What a build with GPU code depends on besides: nvcc, its host compiler, the architecture and DaCe's CUDA options.

That a program has GPU code is only discovered by building it, so a build for the CPU never looks at any of these.
"""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import dace
from dace.codegen.common import get_gpu_backend

from jitscope.buildcache import compilers
from jitscope.buildcache.manifest import Manifest, UntrackableError, digest, digest_of
from jitscope.frameworks.dace.caching import effects, libraries, settings, versions
from jitscope.frameworks.dace.caching.effects import Effect

# As CMake reads an architecture: "90", "90a-real" or "90-virtual". Others, such as "native", are nvcc's own words.
_NUMBERED = re.compile(r"(\d+[a-z]?)(?:-(real|virtual))?")


class Choice(NamedTuple):
    """The options by which nvcc chooses its host compiler and architecture. A pipeline may set them as it runs."""

    args: str
    architectures: str


def current_choice() -> Choice:
    """The choice of the compile that is under way. Raises `UntrackableError` if that cannot be tracked."""
    if get_gpu_backend() != "cuda":
        raise UntrackableError("it has code for an AMD GPU, whose toolchain is not tracked")
    if _option("libs").strip():
        raise UntrackableError("`compiler.cuda.libs` brings in files that are not tracked")
    compilers.check_flags("compiler.cuda.args", _option("args"))
    compilers.check_flags("CUDACXX", " ".join(_nvcc_command()[1:]))
    return Choice(_option("args"), _option("cuda_arch"))


def choice_of(compiled: Any) -> Choice | None:
    """The choice of a library that has just been built, or None if it is for the CPU alone."""
    folder = libraries.folder_of(compiled)
    has_kernels = any(path.is_relative_to(folder / "src" / "cuda") for path in libraries.sources(compiled))
    if not (has_kernels or compiled.has_gpu_code):  # which may only call a library such as cuBLAS
        return None
    choice = current_choice()
    if has_kernels:
        _check_nvcc_was_foreseen(folder)
    return choice


def options() -> Manifest:
    """The options and environment variables that only matter to GPU code."""
    inputs = settings.with_effect(Effect.CUDA)
    if dace.Config.get("debugprint") == "verbose":  # kernels then report an empty grid
        inputs["debugprint"] = compilers.setting("verbose")
    return inputs


def toolchain(choice: Choice) -> Manifest:
    """The nvcc that CMake would find, and what that would choose."""
    nvcc, *flags = _nvcc_command()
    flags += ["-forward-unknown-to-host-compiler", *shlex.split(choice.args)]
    if os.environ.get("CUDAHOSTCXX"):
        flags.append(f"-ccbin={os.environ['CUDAHOSTCXX']}")
    inputs = compilers.nvcc(nvcc, flags + _architecture_flags(choice.architectures))

    on_path = shutil.which("nvcc")
    if on_path and on_path != nvcc and not os.environ.get("CUDACXX"):  # CMake takes the libraries from beside it
        inputs["the nvcc on PATH"] = compilers.setting(os.path.realpath(on_path))
    may_detect_amd = shutil.which("rocm-smi") or os.environ.get("HIP_PLATFORM")
    if may_detect_amd and get_gpu_backend() != "cuda":  # asking starts other programs
        inputs["the GPU backend"] = compilers.setting(get_gpu_backend())
    return inputs


def cmake_definition(choice: Choice) -> str:
    """A definition for CMake's command line, which differs whenever CMake would find something else.

    DaCe shares CMake's findings and commands between all builds with one command line. So after a change of nvcc,
    it would go on compiling with the old one.
    """
    names = [name for name in os.environ if effects.of_variable(name) is not Effect.NONE]
    found = digest_of(toolchain(choice) | compilers.variables(names))
    return f"JITSCOPE_CUDA:STRING={digest(found, _nvcc_command()[0], _option('path'), choice.architectures)}"


def _check_nvcc_was_foreseen(folder: Path) -> None:
    nvcc = _nvcc_command()[0]
    if os.path.realpath(nvcc) not in map(os.path.realpath, _compile_words(folder / "build")):
        raise UntrackableError(f"CMake chose another CUDA compiler than `{nvcc}`")


def _compile_words(build: Path) -> list[str]:
    """The words of the command that has compiled the CUDA source, or at least its compiler."""
    if not versions.IS_2:
        return re.findall(r"^CMAKE_CUDA_COMPILER:\w+=(.*)", (build / "CMakeCache.txt").read_text(), re.MULTILINE)
    units = json.loads((build / "compile_commands.json").read_text())
    return shlex.split(" ".join(unit["command"] for unit in units if unit["file"].endswith(".cu")))


def _option(name: str) -> str:
    return str(dace.Config.get("compiler", "cuda", name))


def _nvcc_command() -> list[str]:
    """The path of nvcc, and any arguments that `CUDACXX` gives it."""
    named = os.environ.get("CUDACXX", "").strip()
    if named:
        program, *arguments = [named] if os.path.exists(named) else shlex.split(named)
        path = shutil.which(program)
    else:
        path, arguments = shutil.which("nvcc", path=os.pathsep.join(_searched_by_cmake())), []
    if path is None:
        raise UntrackableError("nvcc was not found")
    return [path, *arguments]


def _searched_by_cmake() -> list[str]:
    """The folders in which CMake looks for nvcc, in its order."""
    host_compilers = (shutil.which(each) for each in (os.environ.get("CC") or "cc", versions.host_compiler()))
    folders = [os.path.dirname(each) for each in host_compilers if each]
    folders += [os.path.join(prefix, "bin") for prefix in _listed_in("CMAKE_PREFIX_PATH")]
    folders += [*_listed_in("CMAKE_PROGRAM_PATH"), *_listed_in("PATH"), "/usr/local/bin", "/usr/bin"]
    return folders + [os.path.join(toolkit, "bin") for toolkit in _listed_in("CUDA_PATH")]


def _listed_in(variable: str) -> list[str]:
    return [each for each in os.environ.get(variable, "").split(os.pathsep) if each]


def _architecture_flags(architectures: str) -> list[str]:
    """The flags that CMake makes of `compiler.cuda.cuda_arch`."""
    names = architectures.replace(",", " ").replace(";", " ").split()
    if not names or not versions.IS_2:  # the branch before 2.0 only reads the option if it finds no GPU
        return ["-arch=native"]
    return [_architecture_flag(name) for name in names]


def _architecture_flag(name: str) -> str:
    numbered = _NUMBERED.fullmatch(name)
    if numbered is None:
        return f"-arch={name}"
    number, kind = numbered.groups()
    code = {"real": f"sm_{number}", "virtual": f"compute_{number}", None: f"compute_{number},sm_{number}"}[kind]
    return f"--generate-code=arch=compute_{number},code=[{code}]"
