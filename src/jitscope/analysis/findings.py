"""Findings about builds that need not have happened. No second is counted in two of them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator

from jitscope.analysis import advice, remarks
from jitscope.analysis.groups import by_key
from jitscope.model import vocabulary
from jitscope.model.records import Build, Capture, Finding
from jitscope.model.wording import names, plural

REPEATED = 3  # builds of one function in one process


def find(capture: Capture) -> list[Finding]:
    builds = [build for build in capture.builds if not build._uncompiled]
    calls: Counter[str | None] = Counter()
    for kernel in capture.kernels:
        calls[kernel._unit] += kernel.calls or 0

    found: list[Finding] = []
    tuning = [build for build in builds if build._reason == vocabulary.TUNING]
    eager = [build for build in builds if build.name == vocabulary.EAGER]
    blamed = {build.id for build in tuning}
    found += _tuned(tuning)
    found += _eager(eager, blamed)
    limits = remarks.limits(capture)
    own = [build for build in builds if build._reason != vocabulary.TUNING and build.name != vocabulary.EAGER]
    for unit, group in by_key(own, lambda build: build._unit).items():
        by_process = by_key(group, lambda build: build._process).values()
        if series := [each for each in by_process if len(each) >= REPEATED or unit in limits]:
            found.append(_rebuilt(series, calls[unit], len(group), limits.get(unit)))
            blamed.update(build.id for each in series for build in each[1:])
    found += _on_every_rank([build for build in builds if build.id not in blamed], capture, blamed)
    rest = [build for build in builds if build.id not in blamed and not build.failed]
    found += remarks.graph_breaks(capture, blamed)
    found += _unstable_keys(rest)
    found += _too_quick(rest)
    found += _never_cached(rest, {build.id: build for build in capture.builds})
    return found


def _finding(identifier: str, builds: list[Build], message: str, by_cache: bool = False) -> Finding:
    """Some build has to pay for set-up, and a cache does not save every stage."""
    costliest = max(builds, key=lambda build: build.total_s)
    unsaved = ("setup", *advice.UNCACHED_STAGES.get(costliest.framework, ()) * by_cache)
    cost = sum(build.total_s - sum(build.stages[stage] for stage in unsaved) for build in builds)
    return Finding(id=identifier, message=message, cost_s=cost, file=costliest.file, line=costliest.line)


def _rebuilt(series: list[list[Build]], calls: int, builds: int, limit: tuple[Build, str] | None) -> Finding:
    """`series` holds one function's builds in each process. All but the first of each are the cost."""
    first, extra = series[0][0], [build for each in series for build in each[1:]]
    extra += limit[:1] if limit else ()
    reason, why = _why(extra)
    count = max(map(len, series))
    times = f"{count:,} times" if len(series) == 1 else f"up to {count:,} times in each of {len(series)} processes"
    every_call = reason in (vocabulary.REDEFINED, vocabulary.SOURCE) and 0 < calls <= builds
    what = f"was rebuilt on every call ({times})" if every_call else f"was built {times}"
    fix = advice.for_rebuilds(first.framework, first.name, reason, why)
    identifier = "recompile-limit" if limit else "rebuilt-every-call" if every_call else "recompiled"
    what += f" and reached {limit[1]}, so new variants now run uncompiled" if limit else ""
    finding = _finding(identifier, extra, f"`{first.name}` {what}{': ' * bool(why)}{why}. {fix}")
    finding.file, finding.line = first.file, first.line
    return finding


def _why(builds: list[Build]) -> tuple[str | None, str]:
    """The commonest reason, and the commonest causes. A line of the call that they share is given once."""
    parts = [build.cause.partition(" (called at ") for build in builds if build.cause]
    sites = {part[1] + part[2] for part in parts}
    causes = Counter(part[0] if len(sites) == 1 else "".join(part) for part in parts)
    why = "; then ".join(cause for cause, _ in causes.most_common(2))
    why += f"; and {len(causes) - 2} more" if len(causes) > 2 else ""
    why += sites.pop() if len(sites) == 1 else ""
    return Counter(build._reason for build in builds).most_common(1)[0][0], why


def _tuned(builds: list[Build]) -> Iterator[Finding]:
    for group in by_key(builds, lambda build: (build.file, build.line)).values():
        rounds = [build for build in group if build.name.endswith(" (autotuning)")]
        why = _why(rounds)[1] if rounds else ""
        what = f"was autotuned {plural(len(rounds), 'time')}, which built {plural(len(group) - len(rounds), 'variant')}"
        name = group[0].name.removesuffix(" (autotuning)")
        yield _finding("autotuning", group, f"`{name}` {what}{': ' * bool(why)}{why}. {advice.FOR_TUNING}")


def _eager(builds: list[Build], blamed: set[int]) -> Iterator[Finding]:
    """A line that keeps compiling has a finding of its own, and the other operations share one. Adds to `blamed`."""
    again = by_key((build for build in builds if build.cause and build._reason), lambda b: (b.file, b.line))
    for group in again.values():
        if max(Counter(build._process for build in group).values()) >= REPEATED - 1:
            reason, why = _why(group)
            blamed.update(build.id for build in group)
            what = f"The {vocabulary.EAGER} on this line were compiled {len(group):,} more times"
            yield _finding("recompiled", group, f"{what}: {why}. {advice.for_eager(group[0].framework, reason)}")
    compiled = [build for build in builds if build.id not in blamed and build.cache != "hit"]
    for framework, group in by_key(compiled, lambda build: build.framework).items():
        if len(group) >= REPEATED:
            blamed.update(build.id for build in group)
            what = f"{len(group):,} {vocabulary.EAGER} were compiled one by one"
            yield _finding("eager-compiles", group, f"{what}. {advice.for_eager(framework, None)}")


def _on_every_rank(builds: list[Build], capture: Capture, blamed: set[int]) -> Iterator[Finding]:
    """One rank has to build each thing, and the others are the cost. Adds to `blamed`."""
    ranks = len({process.rank for process in capture.processes if process.frameworks} - {None})
    made = (build for build in builds if build.rank is not None and build.cache != "hit" and not build.failed)
    same = by_key((build for build in made if build.framework != "user"), lambda b: (b._unit, b.signature)).values()
    extra = [
        build
        for group in same
        if len({build.rank for build in group}) == ranks > 1
        for build in group
        if build.rank != group[0].rank
    ]
    for framework, group in by_key(extra, lambda build: build.framework).items():
        blamed.update(build.id for build in group)
        group.sort(key=lambda build: -build.total_s)
        what = f"All {ranks:,} ranks built the same {names(build.name for build in group)}"
        message = f"{what}; the cost is summed over all ranks but one. {advice.for_every_rank(framework)}"
        yield _finding("built-on-every-rank", group, message, by_cache=True)


def _too_quick(builds: list[Build]) -> Iterator[Finding]:
    if quick := [build for build in builds if build._cache_reason == vocabulary.TOO_QUICK]:
        quick.sort(key=lambda build: -build.total_s)
        what = f"JAX's persistent cache did not store {plural(len(quick), 'build')} ({names(b.name for b in quick)})"
        yield _finding("under-cache-threshold", quick, f"{what}. {advice.FOR_THRESHOLD}", by_cache=True)


def _unstable_keys(builds: list[Build]) -> Iterator[Finding]:
    missed = [build for build in builds if build._cache_reason == vocabulary.UNSTABLE_KEY]
    for group in by_key(missed, lambda build: build._unit).values():
        first = group[0]
        message = f"`{first.name}` missed its cache although its code is unchanged: {first.cause}."
        yield _finding("cache-miss-unchanged", group, f"{message} {advice.for_unstable_key(first.framework)}")


def _never_cached(builds: list[Build], by_id: dict[int, Build]) -> Iterator[Finding]:
    refused = [build for build in builds if build.cache == "refused" and not _saved_by_caller(build, by_id)]
    for group in by_key(refused, lambda build: build._unit).values():
        first = group[0]
        message = f"`{first.name}` is compiled on every run: {first.cause}."
        yield _finding(
            "never-cached", group, f"{message} {advice.for_no_cache(first.framework, True, first._ours)}", True
        )

    off = [b for b in builds if b.cache == "off" and b._can_cache and not _saved_by_caller(b, by_id)]
    for (framework, file), group in by_key(off, lambda build: (build.framework, build.file)).items():
        group.sort(key=lambda build: -build.total_s)
        count = len({build.name for build in group})
        who = f"{names([group[0].name])} is"
        if count > 1:
            where = f" in {os.path.basename(file)}" if file else ""
            who = f"{plural(count, 'function')}{where} ({names(build.name for build in group)}) are"
        fix = advice.for_no_cache(framework, False)
        yield _finding("never-cached", group, f"{who} compiled on every run, with no cache. {fix}", True)


def _saved_by_caller(build: Build, by_id: dict[int, Build]) -> bool:
    """A callee's code is stored with that of a cached caller, so the next run does not build it."""
    seen = {build.id}
    while build.parent in by_id and build.parent not in seen:
        build = by_id[build.parent]
        seen.add(build.id)
        if build.cache == "miss" and build._cache_reason != vocabulary.UNSTABLE_KEY:
            return True
    return False
