"""Measuring on an NVIDIA GPU. Each test has a process, since a CUDA context does not survive a fork."""

import shlex
import textwrap

import pytest

pytestmark = pytest.mark.gpu

PRELUDE = '''
import numpy as np, jitscope
from jitscope import Case

TEXT = """__global__ void bump(float *x, long n) {
    long i = blockIdx.x * (long) blockDim.x + threadIdx.x;
    if (i < n) x[i] += 1;
}"""
BUMP = jitscope.Source(TEXT, "bump", "cuda")

def measure(kernel, *args, cold=False, **more):
    result = jitscope.measure(Case(kernel, args, **more), max_time_s=1, cold=cold)
    print(result)
    return result
'''


def run(sandbox, body):
    print(sandbox.python(PRELUDE + textwrap.dedent(body)).stdout)


def test_fresh_restored_and_managed_buffers(sandbox):
    """A restored buffer costs what a fresh one does. A managed one does too, unless its pages are on the host."""
    run(
        sandbox,
        """
        import ctypes, statistics, cupy

        n = 1 << 26
        raw = cupy.RawKernel('extern "C" ' + TEXT, "bump")

        def managed():
            return cupy.ndarray(n, "f4", cupy.cuda.malloc_managed(4 * n))

        def fresh():
            array = cupy.ndarray(n, "f4", cupy.cuda.MemoryPointer(cupy.cuda.Memory(4 * n), 0))
            array.fill(0)
            return array

        def filled_by_the_host():
            array = managed()
            ctypes.memset(array.data.ptr, 0, 4 * n)
            return array

        def by_hand(make):
            array, began, ended = make(), cupy.cuda.Event(), cupy.cuda.Event()
            cupy.cuda.Device().synchronize()
            began.record()
            raw((n // 256,), (256,), (array, n))
            ended.record()
            ended.synchronize()
            return cupy.cuda.get_elapsed_time(began, ended) / 1e3

        makers = (fresh, filled_by_the_host)
        times = {make.__name__: statistics.median(by_hand(make) for _ in range(9)) for make in makers}
        times["restored"] = measure(BUMP, fresh(), n, reference=lambda x, n: x.fill(1)).median_s
        times["managed, restored"] = measure(BUMP, filled_by_the_host(), n).median_s
        print({name: f"{seconds * 1e6:.0f} us" for name, seconds in times.items()})
        assert 0.5 < times["restored"] / times["fresh"] < 1.5
        assert times["managed, restored"] < times["filled_by_the_host"] / 3
        """,
    )


def test_cupy(sandbox):
    run(
        sandbox,
        """
        import cupy

        def through_views(whole, backwards):
            assert not whole["u"].any()
            backwards[:2] += 1
            assert whole["u"][-2:].all()

        data = cupy.zeros(1000, "f4")
        assert measure(through_views, {"u": data}, data[::-1]).restored == ["whole", "backwards"] and not data.any()

        result = measure(BUMP, np.zeros(1000, "f4"), 1000, reference=lambda x, n: x.fill(1))
        assert (result.status, result.restored, result.clock) == ("ok", ["x"], "device") and result.device
        assert measure(BUMP, data, 1000, reference=lambda x, n: x.fill(2)).status == "wrong"

        fits = cupy.zeros(1 << 21, "f4")
        assert measure(BUMP, fits, fits.size, cold=True).median_s > measure(BUMP, fits, fits.size).median_s

        large, side = cupy.zeros(1 << 26, "f4"), cupy.cuda.Stream(non_blocking=True)

        def elsewhere(x):
            with side:
                x += 1

        here, there = measure(lambda x: x.__iadd__(1), large), measure(elsewhere, large)
        assert (here.clock, there.clock) == ("device", "host") and there.median_s > here.median_s / 2
        assert measure(lambda x: x.sum() + len(data), np.zeros(9)).clock == "host"
        """,
    )


def test_torch(sandbox):
    run(
        sandbox,
        """
        import torch

        data = torch.zeros(1 << 26, device="cuda")
        result = measure(lambda x, tail: tail.add_(1), data, data[8:], bytes=2 * data.nbytes)
        assert (result.restored, result.clock, result.device) == (["x", "tail"], "device", torch.cuda.get_device_name())
        assert result.gbyte_per_s < 20_000 and not data.any()
        assert measure(BUMP, data, len(data), reference=lambda x, n: x.__setitem__(..., 1)).status == "ok"
        assert measure(torch.sum, data, cold=True, reference=lambda x: 0.0).status == "ok"
        """,
    )


def test_jax(sandbox):
    run(
        sandbox,
        """
        import jax

        data, bump = jax.numpy.zeros(1 << 26), jax.jit(lambda x: x + 1, donate_argnums=0)
        result = measure(bump, data, bytes=2 * data.nbytes, reference=lambda x: np.ones(1 << 26))
        assert (result.status, result.restored, result.device) == ("ok", ["x"], jax.devices()[0].device_kind)
        assert result.gbyte_per_s < 20_000 and not data.is_deleted()
        assert measure(bump, data, cold=True).status == "ok"
        """,
    )


SWEEP = """
@jitscope.benchmark(n=[1024, 4096])
def bump(n):
    import cupy
    return Case(BUMP, (cupy.ones(n, "f4") * 2, n))

@jitscope.benchmark(stride=[1 << 40, 1])
def stray(stride):
    source = jitscope.Source("__global__ void f(float *x, long at) { x[at] = 1; }", "f", "cuda")
    return Case(source, (np.zeros(8, "f4"), stride))
"""


def test_a_bad_address_fails_one_case(sandbox):
    sandbox.write(PRELUDE + SWEEP)
    print(sandbox.cli("bench", "app.py", "-k", "stray", "--max-time", "0.2", "-o", "run.db").stdout)
    assert [case.status for case in sandbox.load().cases] == ["failed", "ok"]


def test_the_printed_ncu_command_profiles_each_case_once_with_its_source(sandbox):
    sandbox.write(PRELUDE + SWEEP)
    command = shlex.split(sandbox.cli("bench", "app.py", "-k", "bump", "--once").stdout.splitlines()[-1])
    done = sandbox.call([command[0], "--clock-control", "none", *command[1:]])  # which needs no special rights
    print(command, done.stdout, done.stderr)
    assert done.returncode == 0
    profiled = [line.split('"')[1] for line in done.stdout.splitlines() if line.startswith("==PROF== Profiling")]
    assert profiled == ["bump_n1024", "bump_n4096"]
    source = sandbox.call(["ncu", "-i", "app.ncu-rep", "--page", "source", "--print-source", "cuda"]).stdout
    assert "if (i < n) x[i] += 1;" in source
