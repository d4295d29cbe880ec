"""The process in which `jitscope doctor` tries one framework under the recorder. It prints a `Result` as JSON.

A framework's folder supplies the test in a module named `checkup`:

- `devices()` lists the devices that the framework finds.
- `run_kernel()` builds a tiny kernel and calls it.
- `COMPILES_ONLY = True` says that the adapter records no calls, which are left to `--cuda`.

Either function may raise `JitscopeError` with a cause and a fix, which the doctor prints as it is.
"""

from __future__ import annotations

import contextlib
import json
import sys
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypedDict

from jitscope.api.live import record
from jitscope.model.errors import JitscopeError
from jitscope.recorder import session

if TYPE_CHECKING:
    from jitscope.model.recording import Recording


class Result(TypedDict):
    """What the probe found."""

    version: str
    hooks: dict[str, bool]  # for each hook point, whether the hook is in place
    outcome: str
    devices: list[str]


@dataclass(frozen=True)
class _Checkup:
    """How a framework's own test went."""

    devices: list[str]
    failure: str | None = None
    compiles_only: bool = False


def probe(framework: str) -> Result:
    with record() as recording:
        points = _place_hooks(framework)
        checkup = _run_checkup(framework)
    return Result(
        version=recording.processes[0].frameworks[framework],
        hooks={point: is_placed for point, is_placed in points.items() if is_placed is not None},
        outcome=_outcome(checkup, recording),
        devices=checkup.devices,
    )


def _place_hooks(framework: str) -> dict[str, bool | None]:
    """Import every module that the adapter hooks. A point stays None if its module cannot be imported."""
    import_module(framework)
    assert session.active
    points = session.active.adapters[framework].hooks.points
    for point in list(points):
        module, _, _attribute = point.partition(":")
        with contextlib.suppress(Exception):  # a hook in an optional companion library
            import_module(module)
    return points


def _run_checkup(framework: str) -> _Checkup:
    name = f"jitscope.frameworks.{framework}.checkup"
    if find_spec(name) is None:
        return _Checkup([], "none for this framework")
    devices: list[str] = []
    try:
        module = import_module(name)
        devices = module.devices()
        module.run_kernel()
    except JitscopeError as error:
        return _Checkup(devices, f"failed. {error}")
    except Exception as error:
        return _Checkup(devices, f"failed with {type(error).__name__}: {error}")
    return _Checkup(devices, compiles_only=getattr(module, "COMPILES_ONLY", False))


def _outcome(checkup: _Checkup, recording: Recording) -> str:
    if checkup.failure:
        return checkup.failure
    hook_failures = [warning.message for warning in recording.warnings if warning.id == "hook-failed"]
    if hook_failures:
        return "; ".join(hook_failures)
    if recording.builds and checkup.compiles_only:
        return "build recorded"
    has_timed_call = any(kernel.total_s is not None for kernel in recording.kernels)
    if recording.builds and has_timed_call:
        return "build and call recorded"
    return "ran, but was NOT recorded"


if __name__ == "__main__":
    # On a line of its own, whatever the framework has printed.
    print(f"\n{json.dumps(probe(sys.argv[1]))}")
