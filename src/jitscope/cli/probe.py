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
    failure, devices = None, []
    with record() as recording:
        import_module(name)
        assert session.active
        points = session.active.adapters[name].hooks.points
        for point in list(points):
            with contextlib.suppress(ImportError):  # a hook in an optional companion library
                import_module(point.partition(":")[0])
        try:
            if find_spec(checkup := f"jitscope.frameworks.{name}.checkup"):
                devices = import_module(checkup).devices()
                import_module(checkup).run_kernel()
            else:
                failure = "none for this framework"
        except Exception as error:
            failure = f"failed with {type(error).__name__}: {error}"
    works = recording.builds and any(kernel.total_s is not None for kernel in recording.kernels)
    problems = "; ".join(warning.message for warning in recording.warnings if warning.id == "hook-failed")
    result = {
        "version": recording.processes[0].frameworks[name],
        "hooks": {point: placed for point, placed in points.items() if placed is not None},
        "outcome": failure or problems or ("build and call recorded" if works else "ran, but was NOT recorded"),
        "devices": devices,
    }
    print(f"\n{json.dumps(result)}")


if __name__ == "__main__":
    main(sys.argv[1])
