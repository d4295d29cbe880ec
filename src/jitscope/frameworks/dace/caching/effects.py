"""What each of DaCe's options, and each environment variable of its build, can change.

Only what is known to change less is listed. Any other option may change everything.
"""

from __future__ import annotations

import enum
import os
from fnmatch import fnmatchcase
from functools import cache

from jitscope.buildcache.compilers import CXX_VARIABLES


class Effect(enum.Enum):
    """The first thing in a build that a setting can change."""

    SDFG = "the parsed or simplified SDFG"
    LIBRARY = "any library"
    CUDA = "a library with CUDA code"
    NONE = "nothing that is built"


# The first pattern that matches decides.
_OPTIONS = {
    # Where, how fast and how talkatively to build
    "default_build_folder": Effect.NONE,
    "cache_distaware": Effect.NONE,
    "compiler.build_jobs": Effect.NONE,
    "compiler.configure_cache": Effect.NONE,
    "compiler.command_cache": Effect.NONE,
    "compiler.precompiled_header": Effect.NONE,
    "compiler.indentation_spaces": Effect.NONE,
    "debugprint": Effect.NONE,  # but see `cuda.py`
    "progress": Effect.NONE,
    "frontend.verbose_errors": Effect.NONE,
    "store_history": Effect.NONE,
    "external_transformations_path": Effect.NONE,
    # Read when a program is called
    "compiled_sdfg_call_hooks": Effect.NONE,
    "compiler.allow_view_arguments": Effect.NONE,
    "frontend.cache_size": Effect.NONE,
    "frontend.check_args": Effect.NONE,
    "profiling": Effect.NONE,
    "profiling_status": Effect.NONE,
    "treps": Effect.NONE,
    # For builds that are refused, and for GPU code
    "instrumentation.*": Effect.NONE,
    "compiler.cuda.hip_*": Effect.NONE,
    "compiler.cuda.syncdebug": Effect.LIBRARY,  # for which NDSL adds checks to any SDFG
    "compiler.cuda.*": Effect.CUDA,
    # The native compile, and what only the code generator reads
    "cache": Effect.LIBRARY,
    "compiler.allow_shadowing": Effect.LIBRARY,
    "compiler.build_*": Effect.LIBRARY,
    "compiler.codegen_*": Effect.LIBRARY,
    "compiler.cpp_standard": Effect.LIBRARY,
    "compiler.cpu.args": Effect.LIBRARY,
    "compiler.cpu.executable": Effect.LIBRARY,
    "compiler.cpu.libs": Effect.LIBRARY,
    "compiler.extra_cmake_args": Effect.LIBRARY,
    "compiler.format_*": Effect.LIBRARY,
    "compiler.inline_sdfgs": Effect.LIBRARY,
    "compiler.library_*": Effect.LIBRARY,
    "compiler.linker.*": Effect.LIBRARY,
    "compiler.max_stack_array_size": Effect.LIBRARY,
    "compiler.mpi.*": Effect.LIBRARY,
    "compiler.unique_functions": Effect.LIBRARY,
}

# Likewise. A variable that matches none is not read by the build.
_VARIABLES = {
    "DACE_CONFIG": Effect.NONE,  # the options in that file count
    "DACE_BUILD_CACHE_DIR": Effect.NONE,
    "DACE_port": Effect.NONE,  # of an editor
    "DACE_DEFAULT_BLOCK_SIZE": Effect.CUDA,  # GT4Py's
    "DACE_[A-Z]*": Effect.NONE,  # the names of options are in lower case
    # Read by pip's and conda's builds, or set by an environment module. CMake itself reads none of them.
    **dict.fromkeys(("CMAKE_ARGS", "CMAKE_EXECUTABLE", "CMAKE_VERSION"), Effect.NONE),
    **dict.fromkeys(("CMAKE_BIN", "CMAKE_DIR", "CMAKE_HOME", "CMAKE_PATH", "CMAKE_ROOT"), Effect.NONE),
    # CMake's jobs and output
    "CMAKE_BUILD_PARALLEL_LEVEL": Effect.NONE,
    "CMAKE_COLOR_*": Effect.NONE,
    "CMAKE_*VERBOSE*": Effect.NONE,
    "CMAKE_MESSAGE_*": Effect.NONE,
    "CMAKE_EXPORT_*": Effect.NONE,
    "CMAKE_MAXIMUM_RECURSION_DEPTH": Effect.NONE,
    # What DaCe's build does not do: install, test, download, use Qt, or answer an IDE
    "CMAKE_INSTALL_MODE": Effect.NONE,
    "CMAKE_INSTALL_PARALLEL_LEVEL": Effect.NONE,
    "CMAKE_INSTALL_PREFIX": Effect.NONE,
    "CMAKE_TEST_LAUNCHER": Effect.NONE,
    "CMAKE_CONFIG_TYPE": Effect.NONE,
    "CMAKE_TLS_*": Effect.NONE,
    "CMAKE_AUTOGEN_*": Effect.NONE,
    "CMAKE_CONFIG_DIR": Effect.NONE,
    "CMAKE_CROSSCOMPILING_EMULATOR": Effect.NONE,
    "CMAKE_DISABLE_PRECOMPILE_HEADERS": Effect.NONE,
    # DaCe's command line overrides these, and the generators all run the same compiler commands.
    "CMAKE_BUILD_TYPE": Effect.NONE,
    "CMAKE_CONFIGURATION_TYPES": Effect.NONE,
    "CMAKE_GENERATOR": Effect.NONE,
    # For other systems and languages
    "CMAKE_MSVCIDE_RUN_PATH": Effect.NONE,
    "CMAKE_Fortran_*": Effect.NONE,
    "CMAKE_HIP_*": Effect.NONE,
    "CMAKE_C_*_LAUNCHER": Effect.NONE,
    "CMAKE_CUDA_*": Effect.CUDA,
    "CUDAARCHS": Effect.CUDA,
    "CUDACXX": Effect.CUDA,
    "CUDAFLAGS": Effect.CUDA,
    "CUDAHOSTCXX": Effect.CUDA,
    "CUDA_PATH": Effect.CUDA,
    "CUDAToolkit_ROOT": Effect.CUDA,
    "CUDATOOLKIT_ROOT": Effect.CUDA,
    "CMAKE_*": Effect.LIBRARY,
    "DACE_*": Effect.LIBRARY,
    **dict.fromkeys(("CXX", "CXXFLAGS", "LDFLAGS", *CXX_VARIABLES), Effect.LIBRARY),
    **dict.fromkeys(("MKLROOT", "OPENBLAS_DIR", "OPENBLAS_ROOT", "OPENBLAS_HOME", "HPTT_ROOT"), Effect.LIBRARY),
}

_COMPILER_CACHES = ("ccache", "sccache")  # as launchers, they give what the compiler would


@cache
def of_option(name: str) -> Effect:
    return _first_match(name, _OPTIONS) or Effect.SDFG


def of_variable(name: str) -> Effect:
    """The effect of a variable that is set."""
    if name.endswith("_LAUNCHER") and os.path.basename(os.environ[name]) in _COMPILER_CACHES:
        return Effect.NONE
    return _of_variable_named(name)


@cache
def _of_variable_named(name: str) -> Effect:
    return _first_match(name, _VARIABLES) or Effect.NONE


def _first_match(name: str, effects: dict[str, Effect]) -> Effect | None:
    for pattern, effect in effects.items():
        if fnmatchcase(name, pattern):
            return effect
    return None
