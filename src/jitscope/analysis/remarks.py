"""Findings from what a framework said about its builds."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

from jitscope.model.records import Build, Capture, Finding, Remark


def graph_breaks(capture: Capture, blamed: set[int]) -> Iterator[Finding]:
    """One per line. A build's tracing time is shared among its breaks, since each makes Dynamo start again."""
    builds = {build.id: build for build in capture.builds}
    breaks = [remark for remark in capture.remarks if remark.id == "graph-break" and remark.build in builds]
    counts = Counter(remark.build for remark in breaks)
    places: dict[tuple[str | None, int | None], list[Remark]] = defaultdict(list)
    for remark in breaks:
        places[remark.file, remark.line].append(remark)
    for (file, line), group in places.items():
        cost = sum(
            builds[each.build].stages["parse"] / counts[each.build] for each in group if each.build not in blamed
        )
        message = (
            f"A graph break splits `{builds[group[0].build].name}`: {group[0].message.rstrip('.')}. Nothing is fused "
            "across it. Move this line out of the compiled function, or rewrite it with tensor operations."
        )
        yield Finding(id="graph-break", message=message, cost_s=cost, file=file, line=line)


def limits(capture: Capture) -> dict[str, tuple[Build, str]]:
    """The units that hit a limit on recompiles: the build that was refused, and the limit."""
    builds = {build.id: build for build in capture.builds}
    hit = (remark for remark in capture.remarks if remark.id == "recompile-limit" and remark.build in builds)
    return {builds[remark.build]._unit: (builds[remark.build], remark.message) for remark in hit}
