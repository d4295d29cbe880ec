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
_CARRIED |= {"cut-off-report", "rounded-values", "not-a-median"}
_MOST_SHOWN = 6


def warnings(old: Recording, new: Recording) -> Iterator[Notice]:
    if found := _differences(_hardware(old), _hardware(new)) + _differences(*_settings(old, new)):
        yield Notice(id="machines-differ", message=f"The machines or their settings differ: {_listed(found)}.")
    if found := _differences(_versions(old), _versions(new)):
        yield Notice(id="versions-differ", message=f"Versions differ: {_listed(found)}.")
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
