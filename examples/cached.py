"""Skip builds that were done before, and never get a stale one.

$ python cached.py          # compiles
$ python cached.py          # loads
$ python cached.py 1.62     # compiles, because a global that the kernel reads has changed

`jitscope run --cache` does the same for a program that does not call `enable_cache`.
"""

import sys

import numba

import jitscope

jitscope.enable_cache()
GRAVITY = float(sys.argv[1]) if len(sys.argv) > 1 else 9.81


@numba.njit
def fallen(seconds):
    return GRAVITY * seconds**2 / 2


with jitscope.record() as recording:
    print(f"{fallen(2.0):.2f} m")
for build in recording.builds:
    print(f"{build.name}: {build.cache} in {build.total_s:.2f} s. {build.cause or ''}")
