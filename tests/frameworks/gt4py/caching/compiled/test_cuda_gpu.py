"""CUDA stencils from the cache, run on a GPU."""

import pytest

from compiled_stencils import Project, cuda_home
from support import named

pytestmark = pytest.mark.gpu

PROGRAM = """
    from gt4py import storage
    from stencils import *

    backend = os.environ["BACKEND"]
    stencil = define(backend, gain=float(os.environ["GAIN"]))
    a, b = (storage.zeros((8, 8, 4), backend=backend) for _ in range(2))
    stencil(a, b)
    print(float(b.min()), float(b.max()))
"""


@pytest.mark.parametrize("backend", ["gt:gpu", "dace:gpu"])
def test_a_cuda_stencil_runs_from_the_cache_and_follows_an_edit(tmp_path, backend):
    settings = {
        "CUDA_HOME": cuda_home(),
        "BACKEND": backend,
        "GT4PY_CARTESIAN_EXTRA_CUDA_COMPILE_ARGS": "-std=c++20",  # which GT4Py 1.1 needs for DaCe 2's headers
    }
    for folder, gain, outcome in (("first", 2.0, "miss"), ("second", 2.0, "hit"), ("third", 4.0, "miss")):
        recording = Project(tmp_path, folder).profile(PROGRAM, "--cache", GAIN=str(gain), **settings)
        assert [build.cache for build in named(recording.builds, "scale")] == [outcome]
        assert recording.stdout.split() == [str(gain * 0.1)] * 2
