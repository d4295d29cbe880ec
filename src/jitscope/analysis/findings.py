"""Findings about builds that need not have happened. No second is counted in two of them."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from jitscope.analysis import advice
from jitscope.model import vocabulary
from jitscope.model.records import Build, Capture, Finding
from jitscope.model.wording import names, plural

Key = TypeVar("Key", bound=Hashable)

REPEATED = 3  # builds of one function in one process


def find(capture: Capture) -> list[Finding]:
    builds = [build for build in capture.builds if not build._draft]
    calls: Counter[str | None] = Counter()
    for kernel in capture.kernels:
        calls[kernel._unit] += kernel.calls or 0

    found: list[Finding] = []
    blamed: set[int] = set()
    for unit, group in _grouped(builds, lambda build: build._unit).items():
        series = [each for each in _grouped(group, lambda build: build._process).values() if _is_repeated(each)]
        if series:
            found.append(_rebuilt(series, calls[unit], len(group)))
            blamed.update(build.id for each in series for build in each[1:])
    rest = [build for build in builds if build.id not in blamed and not build.failed]
    found += _unstable_keys(rest)
    found += _never_cached(rest, {build.id: build for build in capture.builds})
    return found


def _grouped(builds: Iterable[Build], key: Callable[[Build], Key]) -> dict[Key, list[Build]]:
    groups = defaultdict(list)
    for build in builds:
        groups[key(build)].append(build)
    return groups


def _is_repeated(series: list[Build]) -> bool:
    return len(series) >= REPEATED


def _finding(identifier: str, builds: list[Build], message: str) -> Finding:
    costliest = max(builds, key=lambda build: build.total_s)
    cost = sum(build.total_s - build.stages["setup"] for build in builds)  # some build has to pay for set-up
    return Finding(id=identifier, message=message, cost_s=cost, file=costliest.file, line=costliest.line)


def _rebuilt(series: list[list[Build]], calls: int, builds: int) -> Finding:
    """`series` holds one function's builds in each process. All but the first of each are the cost."""
    first, extra = series[0][0], [build for each in series for build in each[1:]]
    reason = Counter(build._reason for build in extra).most_common(1)[0][0]
    causes = Counter(build.cause for build in extra if build.cause)
    shown = [cause for cause, _ in causes.most_common(2)]
    why = "; then ".join(shown) + (f"; and {len(causes) - 2} more" if len(causes) > 2 else "")
    count = max(map(len, series))
    times = f"{count:,} times" if len(series) == 1 else f"up to {count:,} times in each of {len(series)} processes"
    every_call = reason in (vocabulary.REDEFINED, vocabulary.SOURCE) and 0 < calls <= builds
    what = f"was rebuilt on every call ({times})" if every_call else f"was built {times}"
    fix = advice.for_rebuilds(first.framework, first.name, reason, why)
    message = f"`{first.name}` {what}{': ' * bool(why)}{why}. {fix}"
    finding = _finding("rebuilt-every-call" if every_call else "recompiled", extra, message)
    finding.file, finding.line = first.file, first.line
    return finding


def _unstable_keys(builds: list[Build]) -> Iterator[Finding]:
    missed = [build for build in builds if build._cache_reason == vocabulary.UNSTABLE_KEY]
    for group in _grouped(missed, lambda build: build._unit).values():
        first = group[0]
        message = f"`{first.name}` missed its cache although its code is unchanged: {first.cause}."
        yield _finding("cache-miss-unchanged", group, f"{message} {advice.for_unstable_key(first.framework)}")


def _never_cached(builds: list[Build], by_id: dict[int, Build]) -> Iterator[Finding]:
    refused = [build for build in builds if build.cache == "refused" and not _saved_by_caller(build, by_id)]
    for group in _grouped(refused, lambda build: build._unit).values():
        first = group[0]
        message = f"`{first.name}` is compiled on every run: {first.cause}."
        yield _finding("never-cached", group, f"{message} {advice.for_no_cache(first.framework, True, first._ours)}")

    off = [b for b in builds if b.cache == "off" and b._can_cache and not _saved_by_caller(b, by_id)]
    for (framework, file), group in _grouped(off, lambda build: (build.framework, build.file)).items():
        group.sort(key=lambda build: -build.total_s)
        count = len({build.name for build in group})
        who = f"{names([group[0].name])} is"
        if count > 1:
            where = f" in {os.path.basename(file)}" if file else ""
            who = f"{plural(count, 'function')}{where} ({names(build.name for build in group)}) are"
        fix = advice.for_no_cache(framework, False)
        yield _finding("never-cached", group, f"{who} compiled on every run, with no cache. {fix}")


def _saved_by_caller(build: Build, by_id: dict[int, Build]) -> bool:
    """A callee's code is stored with that of a cached caller, so the next run does not build it."""
    seen = {build.id}
    while build.parent in by_id and build.parent not in seen:
        build = by_id[build.parent]
        seen.add(build.id)
        if build.cache == "miss" and build._cache_reason != vocabulary.UNSTABLE_KEY:
            return True
    return False
