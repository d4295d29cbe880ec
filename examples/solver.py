"""Where does a Numba solver's time go?

$ jitscope run solver.py

The report splits the time into builds and kernels, and says why `relax` was compiled three times.
"""

import numba
import numpy as np


@numba.njit
def relax(grid, sweeps):
    for _ in range(sweeps):
        for i in range(1, grid.shape[0] - 1):
            for j in range(1, grid.shape[1] - 1):
                grid[i, j] = (grid[i - 1, j] + grid[i + 1, j] + grid[i, j - 1] + grid[i, j + 1]) / 4


def solve(grid):
    grid[0] = 100  # one hot edge
    for _ in range(50):
        relax(grid, 40)
    return grid[len(grid) // 2, len(grid) // 2]


# Each kind of array is another build.
print(f"{solve(np.zeros((41, 41))):.1f}")
print(f"{solve(np.zeros((41, 41), dtype=np.float32)):.1f}")
print(f"{solve(np.zeros((41, 41), order='F')):.1f}")
