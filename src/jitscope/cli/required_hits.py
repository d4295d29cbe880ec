"""The check behind `jitscope run --cache --require-hits`."""

from __future__ import annotations

import os
from typing import NamedTuple

from jitscope.analysis import groups
from jitscope.frameworks import FRAMEWORKS
from jitscope.model.records import Build, Capture
from jitscope.model.wording import names, plural, printable

# A build's `framework` is the name of its module. Those such as "gt4py.next" and "numba-cuda" are not served.
SERVED = frozenset(each.module for each in FRAMEWORKS if each.cached)
# With one of these warnings, a build may have gone unrecorded.
_GAPS = ("logs-lost", "damaged-log", "not-started")
_MOST_RANKS = 4  # that are listed for one build


class Verdict(NamedTuple):
    has_failed: bool
    message: str


def judge(capture: Capture) -> Verdict:
    """Whether every build that the cache could have served came from it."""
    finished = [build for build in capture.builds if not build.failed]
    checked = [build for build in finished if _went_to_a_cache(build)]
    unserved = [build for build in checked if build.cache != "hit"]
    if unserved:
        heading = f"--require-hits failed: {plural(len(unserved), 'build')} did not come from the cache."
        return Verdict(True, "\n  ".join([heading, *_lines(unserved)]))
    if gap := _gap_in(capture):
        return Verdict(True, f"--require-hits failed: a miss could have gone unseen. {printable(gap)}")

    message = f"--require-hits passed: {plural(len(checked), 'build')} came from the cache."
    if not checked:
        message = "--require-hits passed: nothing was built that the cache serves."
    others = [build for build in finished if not _went_to_a_cache(build) and not build._uncompiled]
    if others:
        frameworks = names((build.framework for build in others), most=9)
        message += f" It did not check {plural(len(others), 'build')} of {frameworks}, which it does not serve."
    return Verdict(False, message)


def _went_to_a_cache(build: Build) -> bool:
    is_served = build._ours or build.framework in SERVED
    return is_served and build.cache in ("hit", "miss", "refused")


def _gap_in(capture: Capture) -> str | None:
    gaps = _GAPS if capture.processes else (*_GAPS, "nothing-recorded")
    return next((warning.message for warning in capture.warnings if warning.id in gaps), None)


def _lines(builds: list[Build]) -> list[str]:
    """A line for each build. The repeats of one, as on other ranks, share it."""
    alike = groups.grouped(builds, lambda build: (build._row, build.signature, build.cache, build.cause))
    signatures = groups.by_key(alike, lambda same: same[0]._row)
    return [_line(same, with_signature=len(signatures[same[0]._row]) > 1) for same in alike]


def _line(same: list[Build], with_signature: bool) -> str:
    build = same[0]
    words = [f"`{build.name}`"]
    if with_signature and build.signature:
        words.append(f"for {build.signature}")
    if build.file:
        words.append(f"({os.path.basename(build.file)}:{build.line})")
    words.append("missed" if build.cache == "miss" else "was refused")
    ranks = sorted({each.rank for each in same if each.rank is not None})
    if len(ranks) > _MOST_RANKS:
        words.append(f"on {len(ranks):,} ranks")
    elif ranks:
        words.append(f"on {'rank' if len(ranks) == 1 else 'ranks'} {', '.join(map(str, ranks))}")
    elif len(same) > 1:
        words.append(f"{len(same):,} times")
    return printable(f"{' '.join(words)}: {_why(build)}")


def _why(build: Build) -> str:
    """The cause of a repeated build may only say how it differs from the one before."""
    if build.cause and build._reason and build.cache == "miss":
        return f"not in the cache; {build.cause}"
    return build.cause or "not in the cache yet"
