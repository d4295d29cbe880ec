"""What only a GPU can show: real CUPTI records, and the frameworks that need a device to build."""

import shutil
import sys

import pytest

from support import JITSCOPE, named, only, steps_of, with_id

pytestmark = pytest.mark.gpu

SPIN = """
    import cupy as cp
    spin = cp.RawKernel(r'''extern "C" __global__ void spin(long long ns) {
        long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < ns);
    }''', "spin")
"""


def on_gpu(recording):
    return {kernel.name: kernel for kernel in recording.kernels if kernel.framework == "cuda"}


def test_times_are_the_kernels_own_and_launches_stay_concurrent(sandbox):
    source = """
    import numpy as np, time
    cp.asarray(np.ones(1000)).get()
    spin((1,), (1,), (0,))
    streams = [cp.cuda.Stream(non_blocking=True) for _ in range(4)]
    start = time.perf_counter()
    for stream in streams:
        spin((1,), (1,), (200_000_000,), stream=stream)
    cp.cuda.Device().synchronize()
    print(time.perf_counter() - start)
    spin((1,), (1,), (200_000_000,))  # still running at exit
    """
    recording = sandbox.profile(SPIN + source, "--cuda")
    rows = on_gpu(recording)
    assert (rows["spin"].calls, rows["spin"].untimed_calls) == (6, 0)
    assert rows["spin"].total_s == pytest.approx(1.0, rel=0.01)
    assert float(recording.stdout) < 0.6
    assert rows["copy to the GPU"].bytes == rows["copy from the GPU"].bytes == 8000
    assert "NVIDIA" in rows["spin"].device
    assert recording.warnings == []
    build = only(recording.builds, "spin")
    assert (build.framework, build.cache, steps_of(build)["NVRTC"] > 0) == ("cupy", "miss", True)
    assert only(sandbox.profile().builds, "spin").cache == "hit"


def test_many_launches_are_all_counted_also_in_a_forked_child(sandbox):
    source = """
    import os
    if child := os.fork():
        os.waitpid(child, 0)
    for _ in range(100_000):
        spin((1,), (1,), (0,))
    """
    assert on_gpu(sandbox.profile(SPIN + source, "--cuda"))["spin"].calls == 200_000


def test_the_program_may_still_choose_its_devices(sandbox):
    source = "import os; os.environ['CUDA_VISIBLE_DEVICES'] = ''; import torch; print(torch.cuda.is_available())"
    assert sandbox.profile(source, "--cuda").stdout == "False\n"


def test_numba_cuda(sandbox):
    recording = sandbox.profile(
        """
        import numpy as np
        from numba import cuda
        @cuda.jit
        def twice(x): return 2 * x
        @cuda.jit(cache=True)
        def scale(a): a[0] = twice(a[0])
        a = cuda.to_device(np.ones(2))
        for _ in range(3): scale[1, 1](a)
        """,
        "--cuda",
    )
    build = only(recording.builds, "scale")
    assert (build.framework, build.cache, only(recording.builds, "twice").parent) == ("numba-cuda", "miss", build.id)
    assert min(build.stages[stage] for stage in ("parse", "codegen", "compile")) > 0
    assert on_gpu(recording)["__main__::scale"].calls == 3
    assert [(build.name, build.cache) for build in sandbox.profile().builds] == [("scale", "hit")]


def test_triton_with_its_autotuner(sandbox):
    recording = sandbox.profile(
        """
        import torch, triton, triton.language as tl
        @triton.autotune([triton.Config({"BLOCK": size}) for size in (64, 128)], key=["n"])
        @triton.jit
        def fill(out, n, BLOCK: tl.constexpr):
            tl.store(out + tl.arange(0, BLOCK), 1.0, mask=tl.arange(0, BLOCK) < n)
        x = torch.zeros(64, device="cuda")
        fill[(1,)](x, 64)
        """,
        "--cuda",
    )
    assert len(named(recording.builds, "fill")) == 2
    assert with_id(recording.findings, "autotuning")[0].cost_s > 0.2
    assert on_gpu(recording)["fill"].calls > 2


@pytest.mark.parametrize("flag", ["--cuda", "--wait"])
def test_torch(sandbox, flag):
    recording = sandbox.profile(
        """
        import torch
        @torch.compile
        def f(x): return (x @ x).sin().sum()
        x = torch.ones(4096, 4096, device="cuda", requires_grad=True)
        for _ in range(5): f(x).backward()
        """,
        flag,
    )
    assert [build.name for build in recording.builds] == ["f", "f (backward)"]
    assert only(recording.builds, "f").stages["compile"] > 0
    kernel = only(recording.kernels, "f")
    assert (kernel.calls, kernel.clock) == (5, "host" if flag == "--wait" else "dispatch")
    assert recording.warnings == []
    if flag == "--cuda":
        assert any(name.startswith("triton_") for name in on_gpu(recording))
        assert recording.kernels_s == pytest.approx(sum(each.total_s for each in on_gpu(recording).values()))
    else:
        assert kernel.min_s > 2 * 4096**3 / 1e15


@pytest.mark.parametrize("flags", [("--cuda",), ("--wait", "--passes")])
def test_jax(sandbox, flags):
    recording = sandbox.profile(
        """
        import jax, jax.numpy as jnp
        @jax.jit
        def f(x): return jnp.sin(x @ x).sum()
        x = jnp.ones((2048, 2048))
        for _ in range(5): f(x)
        """,
        *flags,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    kernel = only(recording.kernels, "f")
    assert (kernel.calls, "NVIDIA" in kernel.device, recording.warnings) == (5, True, [])
    if "--cuda" in flags:
        assert any("fusion" in name for name in on_gpu(recording))
    else:
        assert kernel.clock == "host"
        assert "xla" in {row.tool for row in recording.passes}


@pytest.mark.parametrize("flags", [(), ("--cuda",)])
def test_torch_profiler_sees_the_gpu(sandbox, flags):
    recording = sandbox.profile(
        """
        import torch
        x = torch.ones(8, device="cuda")
        with torch.profiler.profile() as profile:
            x.sin(), torch.cuda.synchronize()
        print(any(event.device_type.name == "CUDA" and "sin" in event.name for event in profile.events()))
        """,
        *flags,
    )
    assert recording.stdout == "True\n"
    assert len(with_id(recording.warnings, "no-cuda-times")) == len(flags)


def test_under_nsight_compute(sandbox):
    sandbox.write(SPIN + "    spin((1,), (1,), (0,))")
    command = [*JITSCOPE, "run", "-q", "--cuda", "-o", "run.db", "app.py"]
    done = sandbox.call(
        [shutil.which("ncu"), "--clock-control", "none", "--metrics", "gpu__time_duration.sum", *command]
    )
    assert (done.returncode, "gpu__time_duration" in done.stdout) == (0, True), done.stdout + done.stderr
    assert with_id(sandbox.load().warnings, "no-cuda-times")


def test_doctor(sandbox):
    text = sandbox.call([sys.executable, "-m", "jitscope", "doctor"]).stdout
    assert "--cuda: ready" in text
    assert ("missing:" in text, "NOT recorded" in text) == (False, False), text
