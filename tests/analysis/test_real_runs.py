"""The summary and the prices of findings, on real frameworks."""

import pytest

NUMBA_PROGRAM = """
    import ctypes, numba

    GAIN = {gain}
    labs = ctypes.CDLL(None).labs
    labs.argtypes, labs.restype = [ctypes.c_long], ctypes.c_long

    @numba.njit(cache={cache})
    def scale(x):
        return GAIN * x

    @numba.njit(cache={cache})
    def foreign(x):
        return labs(x)

    @numba.jit(forceobj=True)
    def interpreted(x):
        return x

    scale(1.0), foreign(-1), interpreted(1)
"""


def cache_rows_after_an_edit(sandbox, cache, *flags):
    """The summary's paragraph on the cache, as one line, for the second of two runs."""
    for gain in ("2.0", "3.25"):
        sandbox.write(NUMBA_PROGRAM.format(gain=gain, cache=cache))
        builds = str(sandbox.folder / "builds")
        done = sandbox.cli("run", "-o", "run.db", *flags, "app.py", COLUMNS="80", JITSCOPE_CACHE_DIR=builds)
        assert done.returncode == 0, done.stderr
    summary = done.stderr[done.stderr.index("jitscope: ") :]
    assert len(summary.splitlines()) <= 40
    assert max(map(len, summary.splitlines())) <= 80
    (paragraph,) = [each for each in summary.split("\n\n") if each.startswith("Cache ")]
    return " ".join(paragraph.split())


def test_the_summary_explains_our_cache(sandbox):
    rows = cache_rows_after_an_edit(sandbox, False, "--cache")
    assert "miss `scale`: `GAIN` changed from 2.0 to 3.25" in rows
    assert "refused `interpreted`: not cached, because it uses object mode" in rows


def test_the_summary_explains_a_frameworks_own_cache(sandbox):
    rows = cache_rows_after_an_edit(sandbox, True)
    assert "miss `scale`: app.py or Numba changed since it was cached" in rows
    assert "refused `foreign`: Numba cannot cache it, because it uses a ctypes pointer" in rows


def test_four_findings_about_one_stencil_add_up_to_its_builds(sandbox):
    source = """
        import numpy as np
        from gt4py.cartesian import gtscript
        from gt4py.cartesian.gtscript import PARALLEL, Field, computation, interval

        def pick(a: Field[np.float64], b: Field[np.float64]):
            with computation(PARALLEL), interval(...):
                if a < 0:
                    b = 1
                elif a < 1:
                    b = 2
                else:
                    b = 3

        for _ in range(3):
            gtscript.stencil("numpy", pick, rebuild=True)
    """
    recording = sandbox.profile(source, "--passes")
    costs = {finding.id: finding.cost_s for finding in recording.findings}
    assert costs.keys() == {"recompiled", "idle-passes", "mask-chain", "never-cached"}
    assert min(costs.values()) > 0
    avoidable = sum(build.total_s - build.stages["setup"] for build in recording.builds)
    assert sum(costs.values()) == pytest.approx(avoidable)
