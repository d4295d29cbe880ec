"""CUDA libraries from the cache, run on a GPU."""

import pytest

from support import only

pytestmark = pytest.mark.gpu

START = """
    import dace, jitscope
    import numpy as np

    GAIN = 2.0
"""

PROGRAM = """
    @dace.program(device=dace.DeviceType.GPU, auto_optimize=True)
    def scale(a: dace.float64[64]):
        a[:] = a * GAIN

    a = np.ones(64)
    scale(a), scale(a)
    print(a.mean())
"""

PIPELINE = """
    @dace.program
    def scale(a: dace.float64[64]):
        a[:] = a * GAIN

    @jitscope.cached_build
    def build(program):
        sdfg = program.to_sdfg()
        sdfg.apply_gpu_transformations()
        return sdfg.compile()

    a, compiled = np.ones(64), build(scale)
    compiled(a=a), compiled(a=a)
    print(a.mean())
"""

ON_THE_DEVICE = """
    import cupy

    @dace.program(device=dace.DeviceType.GPU, auto_optimize=True)
    def scale(a: dace.float64[64] @ dace.StorageType.GPU_Global):
        a[:] = a * GAIN

    a = cupy.ones(64)
    scale(a), scale(a)
    print(a.mean())
"""


@pytest.mark.parametrize("body", [PROGRAM, PIPELINE, ON_THE_DEVICE], ids=["program", "pipeline", "cupy"])
def test_a_hit_computes_what_the_build_did(sandbox, body):
    """No architecture is named, so it is the one that is detected."""
    for gain, outcome in (2.0, "miss"), (3.0, "miss"), (2.0, "hit"):
        source = START.replace("2.0", str(gain)) + body
        recording = sandbox.profile(source, "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "entries"))
        build = only(recording.builds, "scale")
        assert (build.cache, float(recording.stdout)) == (outcome, gain**2), build.cause
