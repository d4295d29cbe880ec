# mypy: disable-error-code="untyped-decorator"
"""The suites' kernels for Numba. Constants take the arrays' type, since a Python number would widen float32."""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, prange

from jitscope.bench.suites.stencils import RATE

_ROWS = 64
_parallel = njit(parallel=True, error_model="numpy")
_inlined = njit(forceinline=True, error_model="numpy")


@_parallel
def copy(a: Any, b: Any) -> None:
    for i in prange(a.size):
        a[i] = b[i]


@_parallel
def scale(a: Any, b: Any, q: float) -> None:
    for i in prange(a.size):
        a[i] = q * b[i]


@_parallel
def add(a: Any, b: Any, c: Any) -> None:
    for i in prange(a.size):
        a[i] = b[i] + c[i]


@_parallel
def triad(a: Any, b: Any, c: Any, q: float) -> None:
    for i in prange(a.size):
        a[i] = b[i] + q * c[i]


@_inlined
def _five_points(field: Any, k: int, j: int, i: int) -> Any:
    """Around [k, j + 1, i + 1]. With no negative offset, the compiler can tell that no index wraps around."""
    around = field[k, j + 1, i] + field[k, j + 1, i + 2] + field[k, j, i + 1] + field[k, j + 2, i + 1]
    return field.dtype.type(4) * field[k, j + 1, i + 1] - around


@_parallel
def laplacian_plain(out: Any, field: Any) -> None:
    nz, ny, nx = out.shape
    for k in prange(nz):
        for j in range(ny):
            for i in range(nx):
                out[k, j, i] = _five_points(field, k, j, i)


@_parallel
def laplacian_blocked(out: Any, field: Any) -> None:
    nz, ny, nx = out.shape
    per_level = -(-ny // _ROWS)
    for block in prange(nz * per_level):
        k, part = divmod(np.int64(block), per_level)
        for j in range(part * _ROWS, min((part + 1) * _ROWS, ny)):
            for i in range(nx):
                out[k, j, i] = _five_points(field, k, j, i)


@_inlined
def _limited(flux: Any, slope: Any) -> Any:
    return np.float32(0) if flux * slope > 0 else flux


@_inlined
def _diffused(field: Any, k: int, j: int, i: int, weight: Any, curvatures: tuple[Any, ...]) -> Any:
    centre, west, east, south, north = curvatures
    here = field[k, j + 2, i + 2]
    along_x = _limited(east - centre, field[k, j + 2, i + 3] - here)
    along_x -= _limited(centre - west, here - field[k, j + 2, i + 1])
    along_y = _limited(north - centre, field[k, j + 3, i + 2] - here)
    along_y -= _limited(centre - south, here - field[k, j + 1, i + 2])
    return here - weight * (along_x + along_y)


@_parallel
def hdiff_plain(out: Any, field: Any, coeff: Any) -> None:
    nz, ny, nx = out.shape
    for k in prange(nz):
        for j in range(ny):
            for i in range(nx):
                centre = _five_points(field, k, j + 1, i + 1)
                west, east = _five_points(field, k, j + 1, i), _five_points(field, k, j + 1, i + 2)
                south, north = _five_points(field, k, j, i + 1), _five_points(field, k, j + 2, i + 1)
                out[k, j, i] = _diffused(field, k, j, i, coeff[k, j, i], (centre, west, east, south, north))


@_parallel
def hdiff_blocked(out: Any, field: Any, coeff: Any) -> None:
    nz, ny, nx = out.shape
    per_level = -(-ny // _ROWS)
    for block in prange(nz * per_level):
        k, part = divmod(np.int64(block), per_level)
        _hdiff_block(out, field, coeff, k, part * _ROWS, min((part + 1) * _ROWS, ny), nx)


@njit(error_model="numpy")
def _hdiff_block(out: Any, field: Any, coeff: Any, k: int, first: int, end: int, nx: int) -> None:
    """Keeps three rows of the Laplacian, so that each is computed once."""
    kept = np.empty((3, nx + 2), out.dtype)
    for j in range(first - 2, end):
        south, centre, north = kept[j % 3], kept[(j + 1) % 3], kept[(j + 2) % 3]
        for i in range(nx + 2):
            north[i] = _five_points(field, k, j + 2, i)
        for i in range(nx if j >= first else 0):
            curvatures = centre[i + 1], centre[i], centre[i + 2], south[i + 1], north[i + 1]
            out[k, j, i] = _diffused(field, k, j, i, coeff[k, j, i], curvatures)


@_inlined
def _eliminated(fields: tuple[Any, ...], j: int, k: int, i: int, upper: Any, right: Any) -> tuple[Any, Any]:
    """Level k's row of the system, given that of the level below."""
    total, stage, position, tendency, wind = fields
    real = total.dtype.type
    below, above = max(k - 1, 0), min(k + 1, total.shape[1] - 1)
    a = (wind[j, k, i] + wind[j, k, i + 1]) * real((below - k) / 8)
    c = (wind[j, above, i] + wind[j, above, i + 1]) * real((above - k) / 8)
    d = real(RATE) * position[j, k, i] + tendency[j, k, i] + total[j, k, i]
    d -= c * (stage[j, above, i] - stage[j, k, i]) + a * (stage[j, below, i] - stage[j, k, i] + right)
    inverse = real(1) / (real(RATE) - a - c - a * upper)
    return c * inverse, d * inverse


@njit(error_model="numpy")
def _vadv_columns(fields: tuple[Any, ...], j: int) -> None:
    total, _, position, _, _ = fields
    _, nz, nx = total.shape
    upper, right = np.zeros((2, nz + 2), total.dtype)  # level k is at k + 1
    for i in range(nx):
        for k in range(nz):
            upper[k + 1], right[k + 1] = _eliminated(fields, j, k, i, upper[k], right[k])
        for k in range(nz, 0, -1):
            right[k] -= upper[k] * right[k + 1]
            total[j, k - 1, i] = total.dtype.type(RATE) * (right[k] - position[j, k - 1, i])


@njit(error_model="numpy")
def _vadv_block(fields: tuple[Any, ...], j: int) -> None:
    """The same, with a whole row of columns at each level."""
    total, _, position, _, _ = fields
    _, nz, nx = total.shape
    upper, right = np.zeros((2, nz + 2, nx), total.dtype)
    for k in range(nz):
        for i in range(nx):
            upper[k + 1, i], right[k + 1, i] = _eliminated(fields, j, k, i, upper[k, i], right[k, i])
    for k in range(nz, 0, -1):
        for i in range(nx):
            right[k, i] -= upper[k, i] * right[k + 1, i]
            total[j, k - 1, i] = total.dtype.type(RATE) * (right[k, i] - position[j, k - 1, i])


@_parallel
def vadv_plain(total: Any, stage: Any, position: Any, tendency: Any, wind: Any) -> None:
    for j in prange(len(total)):
        _vadv_columns((total, stage, position, tendency, wind), j)


@_parallel
def vadv_blocked(total: Any, stage: Any, position: Any, tendency: Any, wind: Any) -> None:
    for j in prange(len(total)):
        _vadv_block((total, stage, position, tendency, wind), j)


@njit
def needleman_wunsch(table: Any, gap: int) -> None:
    for j in range(len(table) - 1):
        above, row = table[j], table[j + 1]
        left = row[0]
        for i in range(len(row) - 1):
            row[i + 1] = left = max(above[i] + row[i + 1], above[i + 1] - gap, left - gap)


@njit
def insertion_sort(values: Any) -> None:
    for start in range(1, len(values)):
        value, at = values[start], start
        while at > 0 and values[at - 1] > value:
            values[at] = values[at - 1]
            at -= 1
        values[at] = value
