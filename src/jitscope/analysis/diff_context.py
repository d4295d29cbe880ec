"""Warnings about what differs between two runs besides their code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from jitscope.analysis.diff_builds import has_passes
from jitscope.model.recording import Recording
from jitscope.model.records import Notice
from jitscope.model.wording import size

# A recording with one of these lacks time that was spent, or has other figures than it seems to.
_CARRIED = {"incomplete", "damaged-log", "nothing-recorded", "not-started", "hook-failed", "hook-missing"}
_CARRIED |= {"missing-ranks", "unfinished", "logs-lost", "no-cuda-times", "cuda-dropped"}
_CARRIED |= {"cut-off-report", "rounded-values", "not-a-median"}
_MOST_SHOWN = 6
_FIXED_WORK = ("loading Numba's registries", "starting JAX's backend")  # other set-up has caches of its own
_LEAST_SETUP_S, _WORST_PACE, _NOTED_PACE = 0.05, 2.0, 1.2


def pace(old: Recording, new: Recording) -> float:
    """How many times as long the machine took in NEW over the same work: the frameworks' one-off set-up.

    A busy machine slows all of a process's samples alike, so only work that cannot have changed reveals it.
    """
    before, after = _setup(old), _setup(new)
    old_s, new_s = (sum(each[step] for step in before.keys() & after.keys()) for each in (before, after))
    if min(old_s, new_s) < _LEAST_SETUP_S or _differences(_versions(old), _versions(new)):
        return 1.0
    return min(max(new_s / old_s, 1 / _WORST_PACE), _WORST_PACE)


def _setup(recording: Recording) -> dict[object, float]:
    """Seconds per process, by step and by what the cache did: a process that only loads has less to set up."""
    found: dict[object, dict[int, float]] = defaultdict(lambda: defaultdict(float))
    for build in recording.builds:
        for step in (step for step in build.steps if step.stage == "setup" and step.name in _FIXED_WORK):
            found[step.name, build.cache == "hit"][build._process] += step.total_s
    return {step: sum(times.values()) / len(times) for step, times in found.items()}


def warnings(old: Recording, new: Recording, pace: float) -> Iterator[Notice]:
    if found := _differences(_hardware(old), _hardware(new)) + _differences(*_settings(old, new)):
        yield Notice(id="machines-differ", message=f"The machines or their settings differ: {_listed(found)}.")
    if found := _differences(_versions(old), _versions(new)):
        yield Notice(id="versions-differ", message=f"Versions differ: {_listed(found)}.")
    if (factor := max(pace, 1 / pace)) > _NOTED_PACE:
        yield Notice(
            id="machine-busy",
            message=f"The same one-off set-up took at least {factor - 1:.0%} longer in {'NEW' if pace > 1 else 'OLD'}, "
            "so more than usual counts as noise. Record again on a quiet machine, after a run to warm up.",
        )
    if old.builds and new.builds and has_passes(old) != has_passes(new):
        yield Notice(
            id="passes-missing",
            message=f"Only {'OLD' if has_passes(old) else 'NEW'} has compiler passes, so they are not compared. "
            "Timing them also slows a build: record both runs with `--passes`, or neither.",
        )
    for side, recording, other in (("OLD", old, new), ("NEW", new, old)):
        if recording.exit_status and not recording.cases:
            message = f"{side}'s program exited with status {recording.exit_status}, so it may have done less work."
            yield Notice(id="incomplete", message=message)
        for each in (each for each in recording.warnings if each.id in _CARRIED):
            if each not in other.warnings or side == "NEW":
                yield Notice(id=each.id, message=f"In {'both' if each in other.warnings else side}: {each.message}")


def _hardware(recording: Recording) -> dict[str, object]:
    devices = {row.device for row in recording.kernels} | {row.device for row in recording.cases}
    found: dict[str, object] = {"device": ", ".join(sorted(filter(None, devices)))}
    if machine := recording.machine:
        memory = machine.memory_bytes and size(machine.memory_bytes)
        found |= {"host": machine.host, "system": machine.system, "processor": machine.cpu, "cores": machine.cores}
        found["memory"] = memory
    return found


def _settings(old: Recording, new: Recording) -> list[dict[str, object]]:
    """Between two of our own recordings, a setting that one lacks was not set. Other tools record other things."""
    found = [each.machine.settings if each.machine else {} for each in (old, new)]
    ours = all(each.machine and each.machine.memory_bytes for each in (old, new))
    unset = dict.fromkeys(found[0] | found[1], "unset") if ours else {}
    return [{**unset, **settings} for settings in found]


def _versions(recording: Recording) -> dict[str, object]:
    found = defaultdict(set)
    working = [process for process in recording.processes if process.frameworks] or recording.processes
    for process in working:
        for name, version in {"Python": process.python, **process.frameworks}.items():
            found[name].add(version)
    return {name: " and ".join(sorted(versions)) for name, versions in found.items()}


def _differences(old: dict[str, object], new: dict[str, object]) -> list[str]:
    """What only one side states is unknown, not different."""
    both = (name for name in old if old[name] and new.get(name))
    return [f"{name} {old[name]} became {new[name]}" for name in both if old[name] != new[name]]


def _listed(found: list[str]) -> str:
    hidden = len(found) - _MOST_SHOWN
    return "; ".join(found[:_MOST_SHOWN]) + (f"; and {hidden} more" if hidden > 0 else "")
