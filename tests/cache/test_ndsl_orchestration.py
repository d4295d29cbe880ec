"""NDSL is not on PyPI, so these run only where it has been installed from its source."""

import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support import JITSCOPE, only

pytestmark = pytest.mark.skipif(find_spec("ndsl") is None, reason="NDSL is not installed")

MODEL = """
    from ndsl import orchestrate
    from ndsl.boilerplate import get_factories_single_tile_orchestrated
    from ndsl.constants import I_DIM, J_DIM, K_DIM
    from ndsl.dsl.dace.orchestration import dace_inhibitor
    from ndsl.dsl.gt4py import PARALLEL, computation, interval
    from ndsl.dsl.typing import Float, FloatField

    DIMS = [I_DIM, J_DIM, K_DIM]
    LOOPS = 2
    seen = []

    def increment(out: FloatField, step: Float):
        from __externals__ import GAIN

        with computation(PARALLEL), interval(...):
            out = out + GAIN * step

    @dace_inhibitor
    def count():
        seen.append(1)

    class Child:
        def __init__(self, factory, quantities):
            orchestrate(obj=self, config=factory.config.dace_config)
            self.stencil = factory.from_dims_halo(increment, DIMS, externals={"GAIN": 1.0})
            self.work = quantities.zeros(DIMS, "m")

        def __call__(self, field: FloatField):
            self.stencil(field, Float(1.0))
            self.stencil(self.work, 1.0)

    class Model:
        def __init__(self, factory, quantities):
            orchestrate(obj=self, config=factory.config.dace_config)
            self.child = Child(factory, quantities)

        def __call__(self, field: FloatField):
            for _ in range(LOOPS):
                self.child(field)
            count()

    stencils, quantities = get_factories_single_tile_orchestrated(5, 5, 2, 0)
    model, field = Model(stencils, quantities), quantities.ones(DIMS, "m")
    model(field), model(field)
    print("result", field.field.mean(), model.child.work.field.mean(), len(seen))
"""


def test_edits_miss_and_an_undone_one_hits(sandbox):
    table = [
        (MODEL, "miss", "", "5.0 4.0 2"),
        (MODEL.replace('"GAIN": 1.0', '"GAIN": 3.0'), "miss", "GAIN` changed from 1.0 to 3.0", "13.0 12.0 2"),
        (MODEL.replace("LOOPS = 2", "LOOPS = 3"), "miss", "`LOOPS` changed from 2 to 3", "7.0 6.0 2"),
        (MODEL, "hit", "", "5.0 4.0 2"),
    ]
    for source, outcome, cause, result in table:
        recording = sandbox.profile(source, "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "entries"))
        build = only(recording.builds, "Model.__call__")
        assert (build.cache, cause in (build.cause or "")) == (outcome, True), build.cause
        assert f"result {result}" in recording.stdout
        assert only(recording.kernels, "Model.__call__").calls == 2


def test_several_ranks_are_refused(sandbox):
    mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
    sandbox.write(MODEL)
    # Each rank takes itself for a whole model, so each needs a folder of its own.
    rank = f"mkdir $$ && cd $$ && exec {sys.executable} ../app.py"
    command = [*JITSCOPE, "run", "-q", "-o", "run.db", "--cache", "--", mpiexec, "-n", "2", "sh", "-c", rank]
    # NDSL does not expect DaCe 2 to name its folder after the rank.
    done = sandbox.call(command, JITSCOPE_CACHE_DIR=str(sandbox.folder / "entries"), DACE_cache_distaware="0")
    assert done.stdout.count("result 5.0 4.0 2") == 2, done.stderr
    builds = [build for build in sandbox.load().builds if build.name == "Model.__call__"]
    assert [(build.cache, "ranks" in build.cause) for build in builds] == [("refused", True)] * 2
