"""For `jitscope doctor`."""

import tinyjit


def devices() -> list[str]:
    return []


def run_kernel() -> None:
    tinyjit.Kernel("twice", "2 * x")(x=1.0)
