"""The check behind `jitscope run --cache --require-hits`."""

from __future__ import annotations

import os
from typing import NamedTuple

from jitscope.analysis import groups
from jitscope.frameworks import FRAMEWORKS
from jitscope.model import causes, vocabulary
from jitscope.model.records import Build, Capture
from jitscope.model.wording import names, plural, printable

# A build's `framework` is the name of its module. Those such as "gt4py.next" and "numba-cuda" are not served.
SERVED = frozenset(each.module for each in FRAMEWORKS if each.cached)
# With one of these warnings, a build may have gone unrecorded.
_GAPS = ("logs-lost", "damaged-log", "not-started")
# With one of these, a build may have passed the cache by although it is of a kind that is served.
_HOOK_FAULTS = ("hook-failed", "hook-missing")
_MOST_RANKS = 4  # that are listed for one build


class Verdict(NamedTuple):
    has_failed: bool
    message: str


def judge(capture: Capture) -> Verdict:
    """Whether every build that the cache could have served came from it."""
    checked, others = _sort_out([build for build in capture.builds if not build.failed])
    unserved = [build for build in checked if build.cache != "hit"]
    if unserved:
        heading = f"--require-hits failed: {plural(len(unserved), 'build')} did not come from the cache."
        return Verdict(True, "\n  ".join([heading, *_lines(unserved)]))
    if gap := _gap_in(capture, others):
        return Verdict(True, f"--require-hits failed: a miss could have gone unseen. {printable(gap)}")

    message = f"--require-hits passed: {plural(len(checked), 'build')} came from the cache."
    if not checked:
        message = "--require-hits passed: nothing was built that the cache serves."
    if others:
        frameworks = names((build.framework for build in others), most=9)
        message += f" It did not check {plural(len(others), 'build')} of {frameworks}, which it does not serve."
    return Verdict(False, message)


def _sort_out(builds: list[Build]) -> tuple[list[Build], list[Build]]:
    """The builds that the cache could have served, and the compiles that pass it by, such as Loopy's for C."""
    our_units = {build._unit for build in builds if build._ours}
    our_ids = {build.id for build in builds if build._ours}

    def is_served(build: Build) -> bool:
        was_left_to_framework = causes.LEFT_TO.opening in (build.cause or "")
        is_launch_of_ours = build._reason == vocabulary.LAUNCH_SHAPE and build._unit in our_units
        is_part_of_ours = build._uncompiled and build.parent in our_ids
        return build._ours or was_left_to_framework or is_launch_of_ours or is_part_of_ours

    checked, others = [], []
    for build in builds:
        if is_served(build) and build.cache in ("hit", "miss", "refused"):
            checked.append(build)
        elif not build._uncompiled:
            others.append(build)
    return checked, others


def _gap_in(capture: Capture, unchecked: list[Build]) -> str | None:
    gaps = list(_GAPS)
    if not capture.processes:
        gaps.append("nothing-recorded")
    if any(build.framework in SERVED for build in unchecked):
        gaps += _HOOK_FAULTS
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
