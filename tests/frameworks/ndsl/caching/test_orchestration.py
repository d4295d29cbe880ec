"""NDSL is not on PyPI, so these are for `make test-ndsl`."""

import shutil
import sys
from pathlib import Path

import pytest

from support import named, only, steps_of

pytestmark = pytest.mark.ndsl

MODEL = """
    import ndsl
    from ndsl import orchestrate
    from ndsl.performance.timer import Timer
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
            self.timer = Timer()

        def __call__(self, field: FloatField):
            for _ in range(LOOPS):
                self.child(field)
            with self.timer.clock("count"):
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

    # The hit has replaced the last edit's library in NDSL's own folder.
    running = MODEL.replace("2, 0)", "2, 0, orchestration_mode=ndsl.DaCeOrchestration.Run)")
    assert "result 5.0 4.0 2" in sandbox.python(running).stdout
    building = sandbox.profile(
        running.replace(".Run)", ".Build)"), "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "entries")
    )
    assert ({build.cache for build in named(building.builds, "Model.__call__")}, "result" in building.stdout) == (
        {"hit"},
        False,
    )


def test_a_build_does_not_read_its_sdfg_back(sandbox):
    plain = sandbox.profile(MODEL)
    cached = sandbox.profile(MODEL, "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "entries"))
    assert "reading SDFGs" in steps_of(only(plain.builds, "Model.__call__"))
    assert "reading SDFGs" not in steps_of(only(cached.builds, "Model.__call__"))
    assert "result 5.0 4.0 2" in cached.stdout


def test_with_an_untested_dace_the_program_is_built_as_usual(sandbox):
    start = """
    import jitscope, ndsl, dace
    real, dace.__version__ = dace.__version__, "1.0.2"
    jitscope.enable_cache()
    dace.__version__ = real"""
    assert "result 5.0 4.0 2" in sandbox.python(start + MODEL).stdout


# Four corners of a tile, each with a program of its own; or one program, which only rank 0 compiles.
RANKS = """
    import os, sys
    import jitscope
    import numpy as np

    if os.environ["PMI_RANK"] not in os.environ["UNCACHED"]:
        jitscope.enable_cache()
    import ndsl
    from ndsl.config.backend import backend_cpu

    communicator = ndsl.TileCommunicator(ndsl.MPIComm(), ndsl.TilePartitioner((2, 2)))
    config = ndsl.DaceConfig(communicator, backend_cpu, 4, 2, single_code_path=sys.argv[1] == "one")
    rank = communicator.rank

    class Model:
        def __init__(self, gain):
            self.gain = gain
            ndsl.orchestrate(obj=self, config=config)

        def __call__(self, a):
            a += self.gain

    for gains in sys.argv[2:]:
        with jitscope.record() as recording:
            Model(int(gains[rank]))(a := np.zeros(2))
        with open(f"rank{rank}.txt", "a") as file:
            print(int(a[0]), recording.builds[0].cache, file=file)
"""


def test_ranks_need_not_agree_on_a_hit(sandbox):
    def run(*arguments, uncached=""):
        mpiexec = shutil.which("mpiexec", path=Path(sys.executable).parent) or "mpiexec"
        command = [mpiexec, "-n", "4", sys.executable, sandbox.write(RANKS).name, *arguments]
        # NDSL does not expect DaCe 2 to name its folder after the rank.
        done = sandbox.call(command, UNCACHED=uncached, DACE_cache_distaware="0", MPIEXEC_TIMEOUT="300")
        assert done.returncode == 0, done.stderr
        files = sorted(sandbox.folder.glob("rank?.txt"))
        found = [" ".join(path.read_text().split()) for path in files]
        for path in files:
            path.unlink()
        return found

    assert run("corners", "1234") == ["1 miss", "2 miss", "3 miss", "4 miss"]
    assert run("corners", "1564", uncached="3") == ["1 hit", "5 miss", "6 miss", "4 off"]
    assert run("one", "7777") == ["7 miss", "7 hit", "7 hit", "7 hit"]  # the others load what rank 0 has built
    assert run("one", "8888")[0] == "8 miss"
    assert run("one", "7777", "8888", uncached="3") == ["7 hit 8 refused", *["7 hit 8 hit"] * 3]
