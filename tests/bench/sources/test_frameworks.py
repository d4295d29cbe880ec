"""Numba and Loopy kernels get the case's symbol, and the user's own objects stay as they were."""

import subprocess

import loopy as lp
import numba
import numpy as np
import pyopencl as cl
import pytest

from jitscope import JitscopeError
from jitscope.bench.sources.prepare import prepare

SYMBOL = "mine_n8_float64"


def symbols_of(launchable, tmp_path):
    code = launchable.code()
    assert SYMBOL in code.text
    (tmp_path / "binary").write_bytes(code.binary)
    table = subprocess.run(["readelf", "-sW", tmp_path / "binary"], capture_output=True, text=True, check=True).stdout
    return " ".join(line.split()[-1] for line in table.splitlines() if " FUNC " in line)


@numba.njit
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_numba_keeps_its_closure_defaults_and_options(tmp_path):
    offset = 2

    @numba.njit(error_model="numpy", locals={"whole": numba.int32})
    def original(x, divisor, extra=0.5):
        whole = x
        return whole + offset + extra, x / divisor

    launchable = prepare(original, (1.75, 0.0), SYMBOL)
    assert launchable.call(1.75, 0.0) == (3.5, np.inf)
    assert len(launchable.call.signatures) == 1
    names = symbols_of(launchable, tmp_path)
    assert SYMBOL in names
    assert "original" not in names
    assert (original.__name__, original.py_func.__name__, original.signatures) == ("original", "original", [])
    assert launchable.make_idle()(1.75, 0.0) is None


def test_numba_keeps_its_declared_signatures():
    declared = numba.njit("int32(float32)")(lambda x: x * 3)
    launchable = prepare(declared, (1.5,), SYMBOL)
    assert launchable.call(1.5) == declared(1.5) == 4
    assert launchable.call.signatures == declared.signatures
    with pytest.raises(JitscopeError, match=r"declared for \(float32,\)"):
        prepare(declared, (np.ones(2),), SYMBOL)


def test_recursion_stays_under_the_symbol(tmp_path):
    @numba.njit
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    for function, expected in [(fibonacci, 55), (factorial, 3628800)]:
        launchable = prepare(function, (10,), SYMBOL)
        assert launchable.call(10) == expected
        assert function.__name__ not in symbols_of(launchable, tmp_path)
        assert function.signatures == []
    assert factorial(4) == 24


def test_numbas_cache_is_neither_read_nor_written(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))

    @numba.njit(cache=True)
    def cached(x):
        return x + 1

    cached(1)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.nb?")}
    assert before
    for value in (1, 1.0):
        assert SYMBOL in symbols_of(prepare(cached, (value,), SYMBOL), tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.nb?")} == before


def test_a_ufunc_is_named(tmp_path):
    halve = numba.vectorize(["float32(float32)", "float64(float64)"])(lambda x: x / 2)
    launchable = prepare(halve, (np.float32([3]),), SYMBOL)
    result = launchable.call(*launchable.args)
    assert (result.dtype, result[0]) == (np.float32, 1.5)
    assert SYMBOL in symbols_of(launchable, tmp_path)


def test_numbas_errors_name_the_users_function():
    @numba.njit
    def broken(x):
        return x.absent

    with pytest.raises(JitscopeError, match=r"(?s)could not compile broken.*Unknown attribute 'absent'"):
        prepare(broken, (1,), SYMBOL)
    with pytest.raises(JitscopeError, match="too many positional arguments"):
        prepare(broken, (1, 2), SYMBOL)


def loopy_kernel(body="y[i] = a*x[i]", **options):
    return lp.make_kernel("{[i]: 0<=i<n}", body, name="original", lang_version=(2018, 2), **options)


def test_loopy_for_c(tmp_path):
    unit = loopy_kernel(target=lp.ExecutableCTarget())
    x, y = np.arange(8.0), np.zeros(8)
    launchable = prepare(unit, (x, y, np.float64(2)), SYMBOL)
    launchable.call(*launchable.args)
    assert (y == 2 * x).all()
    assert SYMBOL in symbols_of(launchable, tmp_path).split()
    assert unit.entrypoints == {"original"}


def test_loopy_for_opencl_by_position_or_by_name(tmp_path):
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    x, y, a = np.arange(8.0), np.zeros(8), np.float64(2)
    unit = loopy_kernel()
    for kernel, args, output in [
        (unit, (a, 8, x, y), lambda args: args[3]),
        (unit.executor(queue), (queue, {"y": y, "x": x, "a": a}), lambda args: args[1]["y"]),
    ]:
        launchable = prepare(kernel, args, SYMBOL)
        event = launchable.call(*launchable.args)
        assert (output(launchable.args).get() == 2 * x).all()
        assert event.profile.end > event.profile.start
    assert event.context == queue.context
    assert f"_pocl_kernel_{SYMBOL}_workgroup" in symbols_of(launchable, tmp_path).split()


def test_a_linearized_loopy_kernel_is_named(tmp_path):
    typed = lp.add_dtypes(loopy_kernel(target=lp.ExecutableCTarget()), {"a,x": np.float64})
    launchable = prepare(lp.linearize(lp.preprocess_kernel(typed)), (np.ones(8), np.ones(8), 2.0), SYMBOL)
    assert SYMBOL in symbols_of(launchable, tmp_path).split()


def test_loopy_in_several_launches_is_not_timed_by_the_last():
    body = "y[i] = x[i] {id=first}\n... gbarrier {id=wait, dep=first}\nz[j] = y[n-1-j] {dep=wait}"
    unit = lp.make_kernel("{[i,j]: 0<=i,j<n}", body, lang_version=(2018, 2))
    launchable = prepare(unit, (np.arange(4.0), np.zeros(4), np.zeros(4)), SYMBOL)
    assert (launchable.call(*launchable.args), launchable.runtime) == (None, None)
    assert list(launchable.args[2].get()) == [3, 2, 1, 0]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ones(8), 2.0), r"takes the arrays \(x, y\), its outputs among them, and the numbers \(a\)"),
        (({"x": np.ones(8), "a": 2.0},), "outputs too"),
        ((np.ones(8), np.ones(8), 2.0), "Loopy could not compile original"),
    ],
)
def test_faults_in_a_loopy_case_are_explained(args, message):
    with pytest.raises(JitscopeError, match=message):
        prepare(loopy_kernel(target=lp.ExecutableCTarget()), args, SYMBOL)
