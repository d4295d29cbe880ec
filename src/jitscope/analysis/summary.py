"""Splits the wall time, and puts a capture and its findings together."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from jitscope.analysis import bandwidth, findings, llvm, pass_findings, ranks
from jitscope.model.memory import without_collecting
from jitscope.model.recording import Recording
from jitscope.model.records import Capture, Kernel, Pass


@without_collecting()
def analyse(capture: Capture) -> Recording:
    """Builds that ran side by side count once toward `building_s`. Kernel times are sums: calls have no place."""
    builds, counted = capture.builds, _counted_once(capture.kernels)
    if (busiest := ranks.busiest(capture.builds, counted)) is not None:
        builds, counted = [each for each in builds if each.rank == busiest], [k for k in counted if k.rank == busiest]
    summed = sum(build.total_s for build in builds)
    building = min(summed, _covered(span[:2] for build in builds for span in build._spans))
    kernels = sum(kernel.total_s or 0.0 for kernel in counted)
    rest = None if capture.wall_s is None else capture.wall_s - building - kernels
    timings = llvm.Timings(map(llvm.Phase, capture.llvm_reports))
    bandwidth.add_shares(capture)
    return Recording(
        **{name: value for name, value in vars(capture).items() if name not in ("passes", "llvm_reports", "remarks")},
        llvm_timings=timings,
        _read_passes=partial(_all_passes, capture.passes, timings),
        building_s=float(building),
        kernels_s=float(kernels),
        rest_s=rest if rest is None or rest >= 0 else None,
        findings=sorted([*findings.find(capture), *pass_findings.find(capture)], key=lambda each: -each.cost_s),
        over_ranks=ranks.spreads(capture),
        _busiest_rank=busiest,
        _counted=counted,
        _overlapping=summed > building * 1.02 or (rest is not None and rest < 0),
    )


def _counted_once(kernels: list[Kernel]) -> list[Kernel]:
    """Where CUPTI has timed a GPU's kernels, the calls that launched them stand for the same work."""
    timed = {kernel.device for kernel in kernels if kernel.framework == "cuda"}
    return [each for each in kernels if each.clock == "device" or each.device is None or each.device not in timed]


def _all_passes(recorded: list[Pass], timings: llvm.Timings) -> list[Pass]:
    return recorded + llvm.passes_by_build(timings)


def _covered(intervals: Iterable[tuple[float, float]]) -> float:
    total, reached = 0.0, float("-inf")
    for start, end in sorted(intervals):
        total += max(end - max(start, reached), 0.0)
        reached = max(reached, end)
    return total
