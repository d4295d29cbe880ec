"""Time added to a launch on a GPU. CUPTI cannot be switched off again, so each sample is a process."""

from functools import partial
from operator import sub, truediv

from harness import paired, rounds, run, show


def microseconds(library: str, flags: list[str] | None) -> float:
    result, recording = run("gpu_launches.py", library, flags=flags)
    assert recording is None or [kernel.calls - kernel.untimed_calls for kernel in recording.kernels] == [40_000]
    return result


if __name__ == "__main__":
    for library, flags in (("cupy", ["--cuda"]), ("opencl", [])):
        contenders = {"plain": partial(microseconds, library, None), "jitscope": partial(microseconds, library, flags)}
        contenders |= {"queue": partial(microseconds, "opencl-profiling", None)} if library == "opencl" else {}
        samples = rounds(5, contenders)
        show(f"An empty launch from {library}, plain", samples["plain"], unit=" us")
        show(f"  added by jitscope run {' '.join(flags)}", paired(samples, "jitscope", sub), unit=" us")
        show("  jitscope / plain", paired(samples, "jitscope", truediv))
        if "queue" in samples:
            show("  added by a profiling queue alone", paired(samples, "queue", sub), unit=" us")
