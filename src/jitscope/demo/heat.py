"""Heat spreading through a plate, solved with Numba. It has two mistakes for jitscope to find."""

from typing import Any

import numpy as np
from numba import njit

Field = Any


@njit
def diffuse(field: Field, out: Field, rate: float) -> None:
    for i in range(1, field.shape[0] - 1):
        for j in range(1, field.shape[1] - 1):
            neighbours = field[i - 1, j] + field[i + 1, j] + field[i, j - 1] + field[i, j + 1]
            out[i, j] = field[i, j] + rate * (neighbours - 4 * field[i, j])


@njit
def mean(field: Field) -> float:
    return float(field.sum() / field.size)


def share_above(field: Field, threshold: float) -> float:
    @njit  # a new function on every call, so a new compile
    def count(field: Field) -> int:
        total = 0
        for value in field.flat:
            total += value > threshold
        return total

    return float(count(field) / field.size)


def main() -> None:
    field = np.zeros((400, 400))
    field[150:250, 150:250] = 100.0
    spare = field.copy()
    for step in range(1, 4001):
        diffuse(field, spare, 0.2)
        field, spare = spare, field
        if step % 500 == 0:
            print(f"step {step}: {share_above(field, 1.0):.1%} of the plate is warm")
    # Three memory layouts, so three compiles.
    print(f"mean {mean(field):.2f}, transposed {mean(field.T):.2f}, centre {mean(field[150:250, 150:250]):.2f}")


if __name__ == "__main__":
    main()
