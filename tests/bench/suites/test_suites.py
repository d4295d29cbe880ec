"""Every built-in kernel agrees with NumPy, at sizes that fill no block evenly."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pytest

from jitscope import JitscopeError, Skip
from jitscope.bench.case import axes_of
from jitscope.bench.sources.prepare import prepare
from jitscope.bench.suites import SUITES, inplace, stencils, stream
from jitscope.bench.trial import Trial
from jitscope.model.cases import CaseResult
from jitscope.model.machine import HOST

STENCILS = [stencils.laplacian, stencils.hdiff, stencils.vadv]
STREAM = [stream.copy, stream.scale, stream.add, stream.triad]
VARIANTS = ["plain", "blocked"]


def assert_right(case, tmp_path):
    """CUDA is at least compiled."""
    try:
        trial = Trial(case, "named")
    except Skip as skip:
        (tmp_path / "cubin").write_bytes(skip.code.binary)
        assert b" named\n" in subprocess.check_output(["readelf", "-sW", tmp_path / "cubin"])
    else:
        assert trial.first_call() is None
        assert trial.workspace.restored == trial.names[:1]


@pytest.mark.parametrize(
    ("function", "impl"),
    [*itertools.product(STREAM, ["openmp", "numba"]), (stream.triad, "opencl"), (stream.triad, "cuda")],
)
def test_stream(function, impl, tmp_path):
    """One template serves C, OpenCL and CUDA."""
    assert_right(function(impl, n=1001, dtype="float64"), tmp_path)


@pytest.mark.parametrize("impl", ["openmp", "opencl", "cuda", "numba"])
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("stencil", STENCILS)
def test_stencils(stencil, variant, impl, tmp_path):
    assert_right(stencil(impl, variant, nx=36, ny=67, nz=5, dtype="float64"), tmp_path)


@pytest.mark.parametrize("shape", [(1, 1, 1), (96, 3, 2)])
@pytest.mark.parametrize("stencil", STENCILS)
def test_blocks_at_other_sizes_in_single_precision(stencil, shape, tmp_path):
    assert_right(stencil("openmp", "blocked", *shape, dtype="float32"), tmp_path)


@pytest.mark.parametrize("impl", ["c", "numba"])
def test_inplace(impl, tmp_path):
    assert_right(inplace.needleman_wunsch(impl, n=50), tmp_path)
    assert_right(inplace.sort(impl, n=50, dtype="float32"), tmp_path)


def test_the_advection_reference_solves_its_system():
    case = stencils.vadv("openmp", "plain", nx=1, ny=1, nz=4, dtype="float64")
    total, stage, position, tendency = (each.ravel().copy() for each in case.args[:4])
    faces = case.args[4][0, 1:].sum(axis=1) / 8
    advection = np.diag(faces, 1) - np.diag(faces, -1)
    advection -= np.diag(advection.sum(axis=1))
    right = stencils.RATE * position + tendency + total - advection @ stage
    solution = np.linalg.solve(stencils.RATE * np.eye(4) + advection, right)
    case.reference(*case.args)
    assert case.args[0].ravel() == pytest.approx(stencils.RATE * (solution - position))


def test_the_suites_data_makes_the_limiter_drop_some_fluxes_and_keep_others():
    case = stencils.hdiff("openmp", "plain", nx=16, ny=16, nz=1, dtype="float64")
    out, field, coeff = case.args
    case.reference(*case.args)
    unlimited = field[0, 2:-2, 2:-2] + coeff[0] * stencils._five_points(stencils._five_points(field[0]))
    assert not np.allclose(out[0], unlimited)
    assert not np.allclose(out[0], field[0, 2:-2, 2:-2])


def test_stream_counts_what_stream_counts():
    cases = [each("openmp", n=10, dtype="float64") for each in STREAM]
    assert [(case.bytes, case.flops) for case in cases] == [(160, 0), (160, 10), (240, 10), (240, 20)]


def test_only_right_cases_past_the_cache_are_remembered():
    large = 16 * axes_of(stream.copy)["n"][0]

    def result(gbyte_per_s, size=large, **more):
        return CaseResult(name="copy", bytes=size, median_s=size / gbyte_per_s / 1e9, **more)

    cases = [result(10), result(12), result(90, size=1 << 20), result(80, status="wrong")]
    cases += [result(3000, device="H100"), result(5000, size=40 << 20, device="H100"), CaseResult(name="add")]
    assert stream.bandwidths(cases) == pytest.approx({HOST: 12, "H100": 3000})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"impl": "hip"}, "Choose from openmp, opencl, cuda, numba"),
        ({"variant": "tiled"}, "Choose from plain, blocked"),
        ({"dtype": "int8"}, "Choose from float32, float64"),
        ({"nx": 0}, "nx=0 is not a size"),
    ],
)
def test_bad_parameters_are_explained(change, message):
    with pytest.raises(JitscopeError, match=message):
        stencils.hdiff(**{name: values[0] for name, values in axes_of(stencils.hdiff).items()} | change)


@pytest.mark.parametrize(("impl", "module"), [("numba", "numba"), ("opencl", "pyopencl")])
def test_a_missing_framework_skips(impl, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Skip, match="is not installed"):
        prepare(stream.copy(impl, n=8, dtype="float64").kernel, (), "copy")


def test_a_suite_runs_by_name(sandbox):
    assert list(SUITES) == ["stream", "stencils", "inplace"]
    done = sandbox.cli("bench", "inplace", "-p", "impl=c", "-p", "n=64", "--max-time", "0.05", "-o", "run.db")
    assert done.returncode == 0, done.stdout + done.stderr
    cases = json.loads(sandbox.cli("report", "run.db", "--format", "json").stdout)["cases"]
    assert [(case["symbol"], case["status"], case["restored"]) for case in cases] == [
        ("needleman_wunsch_c_n64", "ok", ["table"]),
        ("sort_c_n64_float64", "ok", ["values"]),
    ]
