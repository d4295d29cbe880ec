"""NDSL's stencils when they are not orchestrated. NDSL is not on PyPI, so this is for `make test-ndsl`."""

import pytest

from compiled_stencils import Project
from support import named

pytestmark = pytest.mark.ndsl

MODEL = """
    from ndsl import Backend
    from ndsl.boilerplate import get_factories_single_tile
    from ndsl.constants import I_DIM, J_DIM, K_DIM
    from ndsl.dsl.gt4py import PARALLEL, computation, interval
    from ndsl.dsl.typing import FloatField

    DIMS = [I_DIM, J_DIM, K_DIM]

    def increment(out: FloatField):
        with computation(PARALLEL), interval(...):
            out = out + 1.5

    for backend in ("st:gt:cpu:KJI", "st:dace:cpu:KIJ"):
        factory, quantities = get_factories_single_tile(4, 4, 2, 1, Backend(backend))
        stencils = [factory.from_dims_halo(increment, DIMS) for _ in range(2)]
        field = quantities.zeros(DIMS, "m")
        for stencil in stencils * 2:
            stencil(field)
        print(field.view[:].mean())
"""


def test_frozen_stencils_serve_another_folder(tmp_path):
    for folder, outcomes in (("first", ["miss", "hit"] * 2), ("second", ["hit"] * 4)):
        recording = Project(tmp_path, folder).profile(MODEL, "--cache", NDSL_LOGLEVEL="error")
        assert [build.cache for build in named(recording.builds, "increment")] == outcomes
        assert recording.stdout.split() == ["6.0", "6.0"]
