"""Takes turns at a fixed amount of work on the host.

Usage: python host_work.py python|deep|launches
"""

import json
import sys

from turns import take_turns


def tabulate():
    """Small tables: whether malloc trims the heap after a large one is luck, and moves the time by 5% either way."""
    for _ in range(500):
        json.dumps({str(number): [number, number / 3] for number in range(100)})


def python():
    take_turns(tabulate)


def deep(depth=300):
    """The same below a deep stack, as in a mapper over an expression."""
    return deep(depth - 1) if depth else python()


def launches():
    sys.path.insert(0, f"{sys.path[0]}/..")
    from workloads import opencl_solver

    take_turns(opencl_solver())


globals()[sys.argv[1]]()
