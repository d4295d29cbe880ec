"""All that a compiled stencil depends on and that is known before its build."""

from __future__ import annotations

import os
import re
import shutil
import sys
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gt4py._core import definitions
from gt4py.cartesian import config
from gt4py.cartesian.backend import pyext_builder
from gt4py.cartesian.utils import compiler as gt4py_compiler

from jitscope.buildcache import compilers, places, targets, toolchain
from jitscope.buildcache.manifest import UNNAMED, Input, Manifest, UntrackableError, digest
from jitscope.buildcache.packages import package_of, top_level
from jitscope.buildcache.patches import Patches, is_programs
from jitscope.buildcache.request import Key
from jitscope.buildcache.walker import Walker
from jitscope.frameworks.gt4py.caching import stencils
from jitscope.recorder.faults import is_interruption
from jitscope.recorder.values import describe_value

if TYPE_CHECKING:
    from jitscope.buildcache.runtime import Runtime

# What setuptools reads to put its commands together.
_PROGRAM_VARIABLES = ("CC", "CXX", "LDSHARED", "LDCXXSHARED")
_FLAG_VARIABLES = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS")
_COMMANDS = ("compiler_so", "compiler_cxx", "compiler_so_cxx", "linker_so", "linker_so_cxx")
_SETUP_FILES = ("setup.cfg", "pyproject.toml", "~/.pydistutils.cfg")

_IN_EVERY_BUILD = ("-isystem", "-std=", "-ftemplate-depth", "-fvisibility", "-fPIC", "-fsigned-char", "--")
_HEADER_FOLDER = re.compile(r"(-I|-isystem=?)(/.*)")
_OPTIONS_WITHOUT_EFFECT = ("verbose", "clean")
_GENERATORS = ("gt4py", "dace")


def _is_gt4py(module: str) -> bool:
    return module.startswith(("gt4py.cartesian", "gt4py.eve"))


def _is_patcher(module: str) -> bool:
    return is_programs(module) and top_level(module) not in _GENERATORS


_gt4py_patches = Patches(_is_gt4py, _is_patcher)
_dace_patches = Patches(lambda module: top_level(module) == "dace", _is_patcher)


class _Values(Walker):
    """A walk that knows GT4Py's own objects, such as a pipeline of passes."""

    compilers = frozenset({"numpy", "jitscope", *_GENERATORS})

    def special(self, value: Any) -> str | None:
        kind = type(value)
        if kind.__name__ == "DefaultPipeline" and package_of(kind) == "gt4py":
            return f"pipeline {self.tokens(vars(value))}"
        return None


def uses_cuda(backend: Any) -> bool:
    return bool(backend.storage_info["device"] == "gpu")


def uses_dace(backend: Any) -> bool:
    return bool(backend.GT_BACKEND_T == "dace")


def key_of(builder: Any, runtime: Runtime) -> Key:
    """Raises `UntrackableError` for a stencil that has to be left to GT4Py."""
    _check(builder)
    backend, options = builder.backend, builder.options
    manifest = _stencil(builder) | _options_and_patches(builder) | _native(backend)
    manifest |= toolchain.basics() | toolchain.package("gt4py") | toolchain.package("numpy", sources=False)
    if uses_dace(backend):
        manifest |= _dace(backend, runtime)
    return Key("gt4py", options.name, digest("gt4py", options.qualified_name, backend.name), manifest)


def _check(builder: Any) -> None:
    options = builder.options
    if {package_of(type(builder)), package_of(type(builder.backend)), package_of(builder.frontend)} != {"gt4py"}:
        raise UntrackableError("its backend or its front end is not GT4Py's own")
    if builder.caching.name != "jit" or package_of(type(builder.caching)) != "gt4py":
        raise UntrackableError("it has a caching strategy of its own")
    if options._impl_opts:
        raise UntrackableError(f"it has the option `{next(iter(options._impl_opts))}`")
    if options.backend_opts.get("debug_mode"):
        raise UntrackableError("with `debug_mode`, its library refers to the sources in GT4Py's folder")
    if uses_cuda(builder.backend) and definitions.CUPY_DEVICE_TYPE == definitions.DeviceType.ROCM:
        raise UntrackableError("it is built with ROCm")
    if not os.access(builder.caching.backend_root_path, os.W_OK):
        raise UntrackableError("GT4Py's folder is read-only")


def _stencil(builder: Any) -> Manifest:
    try:
        code = stencils.gtir_digest(builder)
    except Exception as error:  # which GT4Py is about to report
        if is_interruption(error):
            raise
        raise UntrackableError(f"it raises {type(error).__name__}") from None
    inputs = {}
    for name, value in builder.definition._gtscript_["externals"].items():
        if isinstance(value, (int, float)) or type(value).__module__ == "numpy":
            inputs[name] = Input(digest(repr(value)), describe_value(value))
    inputs[f"the stencil {builder.options.name}"] = Input(code)
    # The name holds GT4Py's own fingerprint, and the library is only importable by that name.
    inputs[UNNAMED] = Input(digest(builder.module_name), "its docstring, its wording or an option")
    return inputs


def _options_and_patches(builder: Any) -> Manifest:
    values = _Values()
    for name, value in builder.options.backend_opts.items():
        if name not in _OPTIONS_WITHOUT_EFFECT:
            values.add(f"the option {name}", value, running=True)
    patches = _gt4py_patches.find()
    if uses_dace(builder.backend):
        patches |= _dace_patches.find()
    for label, patch in patches.items():
        values.add(label, patch, running=True)
    values.finish()
    if values.refusal:
        raise UntrackableError(values.refusal)
    return values.manifest


def _dace(backend: Any, runtime: Runtime) -> Manifest:
    if "dace" not in runtime.backends:
        raise UntrackableError("the cache has not been tested with this DaCe")
    inputs = runtime.backends["dace"].codegen_inputs(uses_cuda(backend))
    inputs["whether OMP_NUM_THREADS is above 1"] = compilers.setting(stencils.threading())
    return inputs


# The native compile


def _native(backend: Any) -> Manifest:
    """The compilers, their flags and the hardware. `headers.py` adds what they read."""
    flags = _flags(backend)
    inputs = compilers.variables((*_PROGRAM_VARIABLES, *_FLAG_VARIABLES, *compilers.CXX_VARIABLES))
    for name in _FLAG_VARIABLES:
        compilers.check_flags(name, os.environ.get(name, ""))
    for label, words in flags.items():
        compilers.check_flags(label, " ".join(words))
        shown = [word for word in words if not word.startswith(_IN_EVERY_BUILD)]
        inputs[label] = Input(digest(*map(_portable, words)), " ".join(shown)[:80])
    compiler = gt4py_compiler.new_compiler()
    gt4py_compiler.customize_compiler(compiler)
    inputs["the C++ compiler"] = _host_compiler(compiler)
    inputs["the processor"] = targets.this_processor() if uses_cuda(backend) else _target(compiler, flags)
    inputs["setuptools"] = _setuptools()
    if uses_cuda(backend):
        settings = config.build_settings
        inputs |= compilers.nvcc(os.path.join(settings["cuda_bin_path"], "nvcc"), flags["nvcc's flags"])
        inputs["CUDA's folders"] = Input(digest(settings["cuda_include_path"], settings["cuda_library_path"]))
    return inputs


def _flags(backend: Any) -> dict[str, list[str]]:
    """The flags that GT4Py will ask for, by their labels."""
    chosen = backend.builder.options.backend_opts
    try:
        options = pyext_builder.get_gt_pyext_build_opts(
            opt_level=chosen.get("opt_level", config.GT4PY_COMPILE_OPT_LEVEL),
            extra_opt_flags=chosen.get("extra_opt_flags", config.GT4PY_EXTRA_COMPILE_OPT_FLAGS),
            add_profile_info=chosen.get("add_profile_info", False),
            uses_cuda=uses_cuda(backend),
        )
    except RuntimeError as error:  # about the GPU's architecture
        raise UntrackableError(f"GT4Py cannot choose its flags ({error})") from None
    compiling, linking = options["extra_compile_args"], options["extra_link_args"]
    if uses_cuda(backend):
        return {"nvcc's flags": compiling["cuda"], "the linker's flags": linking}
    return {"the compiler's flags": compiling, "the linker's flags": linking}


def _portable(flag: str) -> str:
    """A flag without the environment's path. The headers in the folder that it names count by their contents."""
    folder = _HEADER_FOLDER.fullmatch(flag)
    return folder[1] + places.portable(folder[2]) if folder else flag


def _words_of(compiler: Any) -> list[str]:
    return [word for name in _COMMANDS for word in getattr(compiler, name, None) or ()]


def _target(compiler: Any, flags: dict[str, list[str]]) -> Input:
    """The processor that setuptools' command for C++ makes code for. Only its later releases have one of their own."""
    command = getattr(compiler, "compiler_so_cxx", None) or compiler.compiler_so
    programs = list(takewhile(lambda word: not word.startswith("-"), command))
    asked = [word for words in flags.values() for word in words]
    if targets.NATIVE in targets.machine_flags(_words_of(compiler)):  # perhaps only in the command that links
        return targets.this_processor()
    return targets.of_command(programs, targets.machine_flags([*command, *asked]))


def _host_compiler(compiler: Any) -> Input:
    """The commands that setuptools starts from, and each program in them: one may launch the next."""
    words = _words_of(compiler)
    names = dict.fromkeys([compiler.compiler_cxx[0], *(word for word in words if not word.startswith("-"))])
    programs = [_program(path, _stamp(path)) for path in map(shutil.which, names) if path]
    if not programs:
        raise UntrackableError("the C++ compiler was not found")
    return Input(digest(*words, *(program.digest for program in programs)), programs[0].text)


def _stamp(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_ctime_ns


@lru_cache(maxsize=16)
def _program(path: str, _stamp: tuple[int, int]) -> Input:
    return compilers.cxx(path)


def _setuptools() -> Input:
    """Its version, and those of its configuration files that have a say in building extensions."""
    version = str(sys.modules["setuptools"].__version__)
    contents = []
    for name in (*_SETUP_FILES, os.environ.get("DIST_EXTRA_CONFIG", "")):
        path = os.path.expanduser(name)
        content = Path(path).read_bytes() if os.path.isfile(path) else b""
        if b"build_ext" in content or b"[build]" in content or b"tool.distutils" in content:
            contents.append(content)
    return Input(digest(version, *contents), version)
