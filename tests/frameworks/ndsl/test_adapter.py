"""NDSL is not on PyPI, so these are for `make test-ndsl`."""

import pytest

from support import only

pytestmark = pytest.mark.ndsl


def test_an_orchestrated_program_is_one_build_with_ndsls_own_passes(sandbox):
    source = """
        from ndsl import orchestrate
        from ndsl.boilerplate import get_factories_single_tile_orchestrated
        from ndsl.constants import I_DIM, J_DIM, K_DIM
        from ndsl.dsl.gt4py import PARALLEL, computation, interval
        from ndsl.dsl.typing import FloatField

        def increment(out: FloatField):
            with computation(PARALLEL), interval(...):
                out = out + 1

        class Model:
            def __init__(self, factory):
                orchestrate(obj=self, config=factory.config.dace_config)
                self.stencil = factory.from_dims_halo(increment, [I_DIM, J_DIM, K_DIM])

            def __call__(self, field: FloatField):
                self.stencil(field)
                self.stencil(field)

        stencils, quantities = get_factories_single_tile_orchestrated(5, 5, 2, 0)
        model, field = Model(stencils), quantities.ones([I_DIM, J_DIM, K_DIM], "m")
        model(field), model(field)
        assert (field.field == 5).all()
    """
    recording = sandbox.profile(source, "--passes", NDSL_STREE_OPT="True")
    build = only(recording.builds, "Model.__call__")
    assert only(recording.builds, "increment").parent == build.id
    assert only(recording.kernels, "Model.__call__").calls == 2
    assert build.stages["other"] < 0.05 * build.total_s
    theirs = {row.name for row in recording.passes if (row.tool, row.build) == ("ndsl", build.id)}
    assert {"Fully specialize symbols", "Simplify (1)", "CartesianAxisMerge", "CleanUpScheduleTree"} <= theirs
