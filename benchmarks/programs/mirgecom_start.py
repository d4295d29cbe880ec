"""Runs one of mirgecom's examples lazily up to the end of its first step, and prints a digest of the state.

With `--clock` it also times its builds: each `freeze`, and each call of a compiled function. In one step of a small
example, next to none of their time is in kernels.

Usage: python -m mpi4py mirgecom_start.py EXAMPLE.py [--cache | --clock]
"""

import hashlib
import json
import logging
import runpy
import sys
import time

if "--cache" in sys.argv:
    import jitscope

    jitscope.enable_cache()

from arraycontext import PytatoPyOpenCLArrayContext
from arraycontext.impl.pytato.compile import BaseLazilyCompilingFunctionCaller
from mirgecom import steppers

building = {"depth": 0, "seconds": 0.0}
advance_state = steppers.advance_state


def timed(method):
    def call(self, *args, **kwargs):
        start = time.perf_counter()
        building["depth"] += 1
        try:
            return method(self, *args, **kwargs)
        finally:
            building["depth"] -= 1
            if building["depth"] == 0:
                getattr(self, "actx", self).queue.finish()  # PoCL compiles at a kernel's first launch
                building["seconds"] += time.perf_counter() - start

    return call


def take_one_step(**options):
    _, _, state = advance_state(**options, max_steps=1)
    on_host = state.array_context.to_numpy(state)
    fields = (on_host.mass, on_host.energy, *on_host.momentum)
    bits = hashlib.sha1(b"".join(group.tobytes() for field in fields for group in field)).hexdigest()
    print(json.dumps({"build_s": building["seconds"], "bits": bits}))
    sys.exit(0)


if "--clock" in sys.argv:
    PytatoPyOpenCLArrayContext.freeze = timed(PytatoPyOpenCLArrayContext.freeze)
    BaseLazilyCompilingFunctionCaller.__call__ = timed(BaseLazilyCompilingFunctionCaller.__call__)
steppers.advance_state = take_one_step
logging.disable(logging.INFO)
sys.argv = [sys.argv[1], "--lazy"]
runpy.run_path(sys.argv[0], run_name="__main__")
