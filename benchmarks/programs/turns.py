"""The program's side of `harness.taking_turns`."""

import sys
import time


def take_turns(work):
    """For each line of input, do the work and print its wall seconds."""
    for _ in sys.stdin:
        began = time.perf_counter()
        work()
        print("turn", time.perf_counter() - began, flush=True)
