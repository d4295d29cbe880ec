"""Run by `jitscope doctor`: tries one framework under the recorder, and prints what it found as JSON."""

from __future__ import annotations

import contextlib
import json
import sys
from importlib import import_module
from importlib.util import find_spec

from jitscope.api.live import record
from jitscope.recorder import session


def main(name: str) -> None:
    failure, devices, compiles_only = None, [], False
    with record() as recording:
        import_module(name)
        assert session.active
        points = session.active.adapters[name].hooks.points
        for point in list(points):
            with contextlib.suppress(Exception):  # a hook in an optional companion library
                import_module(point.partition(":")[0])
        try:
            if find_spec(checkup := f"jitscope.frameworks.{name}.checkup"):
                compiles_only = hasattr(import_module(checkup), "COMPILES_ONLY")  # its launches are for --cuda
                devices = import_module(checkup).devices()
                import_module(checkup).run_kernel()
            else:
                failure = "none for this framework"
        except Exception as error:
            failure = f"failed with {type(error).__name__}: {error}"
    works = recording.builds and (compiles_only or any(kernel.total_s is not None for kernel in recording.kernels))
    success = "build recorded" if compiles_only else "build and call recorded"
    problems = "; ".join(warning.message for warning in recording.warnings if warning.id == "hook-failed")
    result = {
        "version": recording.processes[0].frameworks[name],
        "hooks": {point: placed for point, placed in points.items() if placed is not None},
        "outcome": failure or problems or (success if works else "ran, but was NOT recorded"),
        "devices": devices,
    }
    print(f"\n{json.dumps(result)}")


if __name__ == "__main__":
    main(sys.argv[1])
