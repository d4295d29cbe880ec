"""Which options and environment variables make a build for the CPU miss."""

PROGRAM = """
    import os
    from unittest.mock import patch
    import dace, jitscope

    @dace.program
    def fill(a: dace.float64[2]):
        a[:] = 1

    def build():
        return fill.compile()
"""

# Once the entry is there, the parser is taken away, so that a miss shows without a build.
HITS = """
    jitscope.enable_cache()
    build()
    fill._cache.clear()
    dace.frontend.python.newast.parse_dace_program = None

    def hits(**variables):
        with patch.dict(os.environ, variables):
            try:
                return bool(build())
            except TypeError as error:
                assert "NoneType" in str(error)
                return False

    def hits_with(name, value):
        with dace.config.set_temporary(*name.split("."), value=value):
            return hits()
"""

HARMLESS_VARIABLES = {
    "CMAKE_BUILD_PARALLEL_LEVEL": "1",
    "CMAKE_COLOR_DIAGNOSTICS": "ON",
    "CMAKE_EXPORT_COMPILE_COMMANDS": "1",
    "CMAKE_INSTALL_PREFIX": "/opt",
    "CMAKE_ARGS": "-DSHARED=1",
    "CMAKE_CXX_COMPILER_LAUNCHER": "/usr/bin/ccache",
    "DACE_HOME": "/opt",
    "MAKEFLAGS": "-j2",
    "CUDACXX": "/absent/nvcc",
    "CUDAARCHS": "80",
    "NVCC_APPEND_FLAGS": "-G",
}
HARMLESS_OPTIONS = {
    "compiler.build_jobs": 1,
    "compiler.precompiled_header": False,
    "compiler.allow_view_arguments": True,
    "compiler.cuda.args": "-include a.h",
    "compiler.cuda.cuda_arch": "80",
    "compiler.cuda.max_concurrent_streams": -1,
    "frontend.verbose_errors": True,
    "store_history": False,
}
DECISIVE_VARIABLES = {
    "CPATH": "/opt",
    "LDFLAGS": "-s",
    "CMAKE_PREFIX_PATH": "/opt",
    "CMAKE_TOOLCHAIN_FILE": "cross.cmake",
    "CMAKE_CXX_COMPILER_LAUNCHER": "rewrite-flags",
    "CMAKE_OF_A_LATER_RELEASE": "1",
}
DECISIVE_OPTIONS = {
    "compiler.build_type": "Debug",
    "compiler.cpu.args": "-O1",
    "compiler.default_data_types": "C",
    "optimizer.automatic_simplification": False,
}


def test_only_a_setting_that_can_change_the_library_misses(sandbox):
    checks = f"""
    for name, value in {HARMLESS_VARIABLES}.items():
        assert hits(**{{name: value}}), name
    for name, value in {HARMLESS_OPTIONS}.items():
        assert hits_with(name, value), name
    for name, value in {DECISIVE_VARIABLES}.items():
        assert not hits(**{{name: value}}), name
    for name, value in {DECISIVE_OPTIONS}.items():
        assert not hits_with(name, value), name
    """
    sandbox.write("#!/bin/sh\ntouch nvcc-was-run\n", "tools/nvcc").chmod(0o700)
    path = f"{sandbox.folder / 'tools'}:{sandbox.env()['PATH']}"
    sandbox.python(PROGRAM + HITS + checks, PATH=path)
    assert not list(sandbox.folder.rglob("nvcc-was-run"))


def test_any_option_counts_for_code_that_reads_the_configuration(sandbox):
    pipeline = """
    @jitscope.cached_build
    def build():
        sdfg = fill.to_sdfg()
        sdfg.add_constant("ARCH", int(dace.Config.get("compiler", "cuda", "cuda_arch") or 0))
        return sdfg.compile()
    """
    checks = """
    assert hits()
    assert not hits_with("compiler.cuda.cuda_arch", "80")
    """
    sandbox.python(PROGRAM + pipeline + HITS + checks)
