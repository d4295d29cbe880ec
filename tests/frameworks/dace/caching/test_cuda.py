"""CUDA builds. They need nvcc but no GPU, since nothing is run. `test_cuda_gpu.py` runs them."""

import shutil

import pytest

from support import only

PROGRAM = """
    import dace, jitscope

    @dace.program(device=dace.DeviceType.GPU, auto_optimize=True)
    def smooth(a: dace.float64[64], b: dace.float64[64]):
        b[1:-1] = a[2:] + a[:-2]

    def build():
        return smooth.compile()
"""

PIPELINE = """
    import dace, jitscope

    @dace.program
    def smooth(a: dace.float64[64], b: dace.float64[64]):
        b[1:-1] = a[2:] + a[:-2]

    @jitscope.cached_build
    def build():
        sdfg = smooth.to_sdfg()
        sdfg.apply_gpu_transformations()
        sdfg.append_global_code('#ifdef __CUDA_ARCH__\\n#include "FOLDER/device.h"\\n#endif', "cuda")
        with dace.config.set_temporary("compiler", "cuda", "cuda_arch", value="80"):
            return sdfg.compile()
"""

BUILD = "    assert build().has_gpu_code\n"

# A build takes half a minute, so this tells a miss from a hit by whether the parser is reached.
HITS = """
    import os
    from unittest.mock import patch

    jitscope.enable_cache()
    dace.frontend.python.newast.parse_dace_program = None

    def hits(**variables):
        with patch.dict(os.environ, variables):
            try:
                return build().has_gpu_code
            except TypeError as error:
                assert "NoneType" in str(error)
                return False

    def hits_with(name, value):
        with dace.config.set_temporary(*name.split("."), value=value):
            return hits()
"""


def settings(shared, architecture="90"):
    return {"JITSCOPE_CACHE_DIR": str(shared.folder / "entries"), "DACE_compiler_cuda_cuda_arch": architecture}


def library(sandbox):
    return (sandbox.folder / ".dacecache/smooth/build/libsmooth.so").read_bytes()


def wrapper(sandbox, name, command):
    path = sandbox.write(f'#!/bin/sh\nexec {command} "$@"\n', name)
    path.chmod(0o700)
    return path


@pytest.fixture(scope="module")
def built(shared):
    """The library of the program for sm_90, which is then in the cache."""
    assert shutil.which("nvcc"), "there is no nvcc on PATH; `make test` provides one"
    build = only(shared.profile(PROGRAM + BUILD, "--cache", **settings(shared)).builds, "smooth")
    assert (build.cache, build.cause) == ("miss", None)
    return library(shared)


def test_a_build_hits_from_another_folder(built, shared, sandbox):
    assert only(sandbox.profile(PROGRAM + BUILD, "--cache", **settings(shared)).builds, "smooth").cache == "hit"
    assert library(sandbox) == built
    assert "__global__" in (sandbox.folder / ".dacecache/smooth/src/cuda/smooth_cuda.cu").read_text()


def test_another_architecture_is_really_built_for(built, shared):
    """Left to itself, CMake keeps the first architecture of a build folder."""
    build = only(shared.profile(PROGRAM + BUILD, "--cache", **settings(shared, "80")).builds, "smooth")
    assert build.cache == "miss"
    assert "`the GPU architecture` changed from sm_90 to sm_80" in build.cause
    assert (b"sm_90" in built, b"sm_90" in library(shared), b"sm_80" in library(shared)) == (True, False, True)

    assert only(shared.profile(None, "--cache", **settings(shared)).builds, "smooth").cache == "hit"
    assert library(shared) == built


def test_whatever_changes_nvccs_work_misses(built, shared, sandbox):
    wrapper(sandbox, "other/nvcc", f"{shutil.which('nvcc')} --fmad=false")
    wrapper(sandbox, "host/gcc", f"{shutil.which('gcc')} -ffast-math")
    checks = """
    assert hits()
    assert not hits(CUDACXX=os.path.abspath("other/nvcc"))
    assert not hits(NVCC_APPEND_FLAGS="--use_fast_math")
    assert not hits(NVCC_PREPEND_FLAGS="-G")
    assert not hits(CUDAHOSTCXX=os.path.abspath("host/gcc"))
    for folder in ("other", "host"):
        assert not hits(PATH=os.path.abspath(folder) + os.pathsep + os.environ["PATH"])
    assert not hits_with("compiler.cuda.args", "--use_fast_math")
    assert not hits_with("compiler.cuda.cuda_arch", "")
    assert not hits_with("compiler.cuda.cuda_arch", "90,100-virtual")
    assert not hits_with("compiler.cuda.default_block_size", "64,1,1")
    assert not hits_with("debugprint", "verbose")
    assert hits(CMAKE_BUILD_PARALLEL_LEVEL="1", CUDA_VISIBLE_DEVICES="1", CUDA_LAUNCH_BLOCKING="1")
    assert hits_with("compiler.cuda.hip_arch", "gfx942")
    """
    sandbox.python(PROGRAM + HITS + checks, **settings(shared))


def test_a_pipeline_hits_until_a_header_of_its_device_code_is_edited(shared, sandbox):
    source = PIPELINE.replace("FOLDER", str(sandbox.folder))
    sandbox.write("#define GAIN 1\n", "device.h")
    (build,) = sandbox.profile(source + BUILD, "--cache", **settings(shared, "80")).builds
    assert build.cache == "miss", build.cause
    checks = """
    assert hits()
    with open("device.h", "w") as header:
        header.write("#define GAIN 2")
    assert not hits()
    """
    sandbox.python(source + HITS + checks, **settings(shared, "80"))


def test_what_brings_in_other_files_is_refused(sandbox):
    source = """
        import dace, pytest
        from jitscope.buildcache.manifest import UntrackableError
        from jitscope.frameworks.dace.caching import cuda

        for name, value in ("args", "--options-file flags.txt"), ("args", "-include a.h"), ("libs", "m"):
            with dace.config.set_temporary("compiler", "cuda", name, value=value):
                with pytest.raises(UntrackableError, match=f"compiler.cuda.{name}"):
                    cuda.current_choice()

        dace.codegen.common.get_gpu_backend.cache_clear()
        dace.Config.set("compiler", "cuda", "backend", value="hip")
        with pytest.raises(UntrackableError, match="AMD"):
            cuda.current_choice()
    """
    sandbox.python(source)
