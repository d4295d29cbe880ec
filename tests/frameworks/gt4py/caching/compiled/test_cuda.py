"""CUDA stencils, which need nvcc but no GPU to be built and found. `test_cuda_gpu.py` runs them."""

import json

from compiled_stencils import Project, cuda_home

# GT4Py builds a stencil, and only then imports CuPy for it. Without CuPy, the ImportError shows that it got so far.
START = """
    import json, sys
    from unittest.mock import patch

    sys.modules["cupy"] = None
    from gt4py.cartesian import config
    from stencils import *

    def is_built(**options):
        try:
            define("gt:gpu", **options)
        except ImportError as error:
            assert error.name == "cupy"
            return True
        except ValueError as error:
            assert "not up to date" in str(error)
            return False
"""

PROBES = """
    found = {"nothing": is_built(raise_if_not_cached=True)}
    with patch.dict(config.build_settings, cuda_arch="80"):
        found["architecture"] = is_built(raise_if_not_cached=True)
    with patch.dict(config.build_settings["extra_compile_args"], cuda=["--use_fast_math"]):
        found["flags"] = is_built(raise_if_not_cached=True)
    with patch.dict(os.environ, NVCC_APPEND_FLAGS="--use_fast_math"):
        found["variable"] = is_built(raise_if_not_cached=True)

    wrapper = Path("other/nvcc").absolute()
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\\nexec {os.environ["CUDA_HOME"]}/bin/nvcc "$@"\\n')
    wrapper.chmod(0o755)
    with patch.dict(config.build_settings, cuda_bin_path=str(wrapper.parent)):
        found["nvcc"] = is_built(raise_if_not_cached=True)
    print(json.dumps(found))
"""


def test_a_cuda_stencil_serves_another_folder_with_the_same_nvcc_flags_and_architecture(tmp_path):
    cuda = {"CUDA_HOME": cuda_home(), "CUDA_ARCH": "90"}
    first, second = Project(tmp_path, "first"), Project(tmp_path, "second")
    (build,) = first.profile(START + "    assert is_built()", "--cache", **cuda).builds
    assert (build.cache, len(first.entries())) == ("miss", 1)
    assert "the GPU architecture = sm_90" in first.cli("cache", "explain", "scale").stdout

    found = json.loads(second.profile(START + PROBES, "--cache", **cuda).stdout)
    assert found == {"nothing": True, "architecture": False, "flags": False, "variable": False, "nvcc": False}
