"""NDSL's GPU backend, built with nvcc and never run. NDSL asks CuPy for the GPU, so that has a stand-in."""

import shutil

import pytest

from support import only

pytestmark = pytest.mark.ndsl

MODEL = """
    from unittest.mock import MagicMock
    import ndsl
    import dace
    from ndsl.boilerplate import get_factories_single_tile_orchestrated
    from ndsl.config import backend_gpu
    from ndsl.constants import I_DIM, J_DIM, K_DIM
    from ndsl.dsl.dace import dace_config, orchestration
    from ndsl.dsl.gt4py import PARALLEL, computation, interval
    from ndsl.dsl.typing import FloatField

    class DeviceArray:
        shape, strides, itemsize = (6, 6, 3), (8, 48, 288), 8
        __cuda_array_interface__ = dict(shape=shape, strides=strides, typestr="<f8", data=(0, False), version=3)

    cupy = MagicMock(ndarray=DeviceArray)
    cupy.cuda.Device(0).compute_capability = "90"
    dace_config.cp = orchestration.cp = cupy

    def increment(out: FloatField):
        with computation(PARALLEL), interval(...):
            out = out + 1

    class Model:
        def __init__(self, factory):
            ndsl.orchestrate(obj=self, config=factory.config.dace_config)
            self.stencil = factory.from_dims_halo(increment, [I_DIM, J_DIM, K_DIM])

        def __call__(self, field: FloatField):
            self.stencil(field)

    mode = ndsl.DaCeOrchestration.Build
    stencils, _ = get_factories_single_tile_orchestrated(5, 5, 2, 0, backend_gpu, orchestration_mode=mode)
    # With GT4Py 1.2, NDSL writes a Python list into nvcc's flags.
    dace.Config.set("compiler", "cuda", "args", value="-O1")
    dace.Config.set("compiler", "cpu", "args", value="-O1")
    Model(stencils)(DeviceArray())
"""


def test_a_hit_leaves_the_cuda_library_in_ndsls_folder(sandbox):
    def run():
        recording = sandbox.profile(MODEL, "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "entries"))
        (library,) = sandbox.folder.glob(".gt_cache*/dacecache/*/build/libModel___call__.so")
        content = library.read_bytes()
        shutil.rmtree(library.parents[1])
        return only(recording.builds, "Model.__call__").cache, content

    (first, built), (second, restored) = run(), run()
    assert (first, second) == ("miss", "hit")
    assert b"sm_90" in built and restored == built
