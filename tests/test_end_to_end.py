"""The main job, through the commands: run, report, the cache, bench and diff. This is what `make quick` runs.

It needs only Numba, DaCe and the compilers.
"""

import json

import pytest

from support import only, with_id

NUMBA_PROGRAM = """
    import numba, numpy as np

    GAIN = 2

    @numba.njit
    def scale(values):
        for i in range(len(values)):
            values[i] *= GAIN

    for dtype in (np.float64, np.float32, np.complex128):
        values = np.ones(4, dtype)
        for _ in range(3):
            scale(values)
        print(values[0].real)
"""

DACE_PROGRAM = """
    import dace, numpy as np

    GAIN = 2

    @dace.program
    def scale(values: dace.float64[4]):
        values *= GAIN

    values = np.ones(4)
    for _ in range(3):
        scale(values)
    print(values[0])
"""

BENCHMARKS = """
    import os, time, numpy as np
    from jitscope import Case, Source, benchmark

    @benchmark(n=[10, 1000])
    def bump(n):
        text = "void bump(double *x, long n) { for (long i = 0; i < n; i++) x[i] += 1; }"
        return Case(Source(text, "bump"), (np.zeros(n), n), bytes=16 * n, reference=lambda x, n: x.fill(1))

    @benchmark()
    def nap():
        return Case(time.sleep, (float(os.environ["NAP_S"]),))
"""


def output_of(sandbox, *words, **env):
    done = sandbox.cli(*words, **env)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_run_is_reported_with_the_cause_of_its_rebuilds(sandbox):
    sandbox.write(NUMBA_PROGRAM)
    done = sandbox.cli("run", "-o", "run.db", "app.py")
    assert (done.returncode, done.stdout) == (0, "8.0\n" * 3)
    assert output_of(sandbox, "report", "run.db") in done.stderr

    recording = sandbox.load()
    assert only(recording.kernels, "scale").calls == 9
    (finding,) = with_id(recording.findings, "recompiled")
    assert "float64 became float32" in finding.message

    report = json.loads(output_of(sandbox, "report", "run.db", "--format", "json"))
    assert [(build["name"], build["line"]) for build in report["builds"]] == [("scale", sandbox.line_of("njit"))] * 3
    output_of(sandbox, "report", "run.db", "-o", "report.html")
    assert "float64 became float32" in (sandbox.folder / "report.html").read_text()


@pytest.mark.parametrize("program", [NUMBA_PROGRAM, DACE_PROGRAM], ids=["numba", "dace"])
def test_the_cache_builds_then_hits_and_notices_an_edit(sandbox, program):
    def run(source):
        recording = sandbox.profile(source, "--cache", JITSCOPE_CACHE_DIR=str(sandbox.folder / "builds"))
        outcomes = {build.cache for build in recording.builds if build.name == "scale"}
        return set(recording.stdout.split()), outcomes

    assert run(program) == ({"8.0"}, {"miss"})
    assert run(program) == ({"8.0"}, {"hit"})
    assert run(program.replace("GAIN = 2", "GAIN = 3")) == ({"27.0"}, {"miss"})


def test_bench_measures_and_diff_catches_a_slowdown(sandbox):
    sandbox.write(BENCHMARKS)
    table = output_of(sandbox, "bench", "app.py", "--max-time", "0.2", "-o", "run.db", NAP_S="0.0001")
    assert "bump[n=1000]" in table
    cases = sandbox.load().cases
    assert [(case.name, case.status, case.restored) for case in cases] == [
        ("bump", "ok", ["x"]),
        ("bump", "ok", ["x"]),
        ("nap", "ok", []),
    ]

    output_of(sandbox, "bench", "app.py", "-k", "nap", "--max-time", "1", "-o", "slow.db", NAP_S="0.05")
    worse = sandbox.cli("diff", "run.db", "slow.db", "--fail-over", "10%")
    assert worse.returncode == 1
    assert "slower" in worse.stdout
    assert "faster" in output_of(sandbox, "diff", "slow.db", "run.db", "--fail-over", "10%")
