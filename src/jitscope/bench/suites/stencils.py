"""Three stencils of a weather model, each as plain loops and in blocks. Bytes count each field once."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jitscope.bench.case import Case, benchmark
from jitscope.bench.suites import common

RATE = 0.15  # one over the time step of the vertical advection
_VARIANTS = ["plain", "blocked"]
_TILE = (32, 8, 1)
_ROWS = 64  # of a block on the processor
_COLUMN_BLOCK_BYTES = 128  # of one level of a block of columns
_SHARED_BYTES = 32 << 10  # what every OpenCL device gives a work-group

_sweep = benchmark(impl=common.IMPLEMENTATIONS, variant=_VARIANTS, nx=[256], ny=[256], nz=[80], dtype=["float64"])


@_sweep
def laplacian(impl: str, variant: str, nx: int, ny: int, nz: int, dtype: str) -> Case:
    """The five-point Laplacian of each level."""
    _check(impl, variant, nx, ny, nz, dtype)
    kernel = _kernel("laplacian", impl, variant, nx, ny, nz, dtype, (nx, ny, nz), _TILE)
    out, field = common.field((nz, ny, nx), dtype, 0), common.field((nz, ny + 2, nx + 2), dtype, 1)
    return Case(kernel, (out, field), 5 * out.size, out.nbytes + field.nbytes, _laplacian_reference)


@_sweep
def hdiff(impl: str, variant: str, nx: int, ny: int, nz: int, dtype: str) -> Case:
    """Fourth-order horizontal diffusion with a flux limiter. FLOPs count each Laplacian and flux once."""
    _check(impl, variant, nx, ny, nz, dtype)
    kernel = _kernel("hdiff", impl, variant, nx, ny, nz, dtype, (nx, ny, nz), _TILE)
    out, field = common.field((nz, ny, nx), dtype, 0), common.field((nz, ny + 4, nx + 4), dtype, 1)
    args = out, field, common.field((nz, ny, nx), dtype, 2, 0, 1 / 32)
    return Case(kernel, args, 16 * out.size, sum(each.nbytes for each in args), _hdiff_reference)


@_sweep
def vadv(impl: str, variant: str, nx: int, ny: int, nz: int, dtype: str) -> Case:
    """Implicit vertical advection of one wind component, which adds to the `total` tendency in place.

    Blocking changes the storage: a few neighbouring columns lie together, from the bottom level to the top.
    """
    _check(impl, variant, nx, ny, nz, dtype)
    size, blocked = np.dtype(dtype).itemsize, variant == "blocked"
    width = math.gcd(nx, _COLUMN_BLOCK_BYTES // size) if blocked else nx
    rows = ny * nx // width
    group = max(1, min(32, _SHARED_BYTES // (nz * size))) if blocked else 128
    kernel = _kernel("vadv", impl, variant, width, rows, nz, dtype, (nx * ny,), (group,), rate=RATE)
    fields = [common.field((rows, nz, width), dtype, seed) for seed in range(4)]
    wind = common.field((ny, nz, nx + 1), dtype, 4, -1 / 8, 1 / 8)
    # Each block of the wind repeats the first column of the next.
    blocks = sliding_window_view(wind, width + 1, axis=2)[:, :, ::width].transpose(0, 2, 1, 3)
    args = *fields, blocks.copy().reshape(rows, nz, width + 1)
    total = fields[0]
    return Case(kernel, args, 23 * total.size, total.nbytes + sum(each.nbytes for each in args), _vadv_reference)


def _check(impl: str, variant: str, nx: int, ny: int, nz: int, dtype: str) -> None:
    common.choose("variant", variant, _VARIANTS)
    common.check_sizes(nx=nx, ny=ny, nz=nz)
    common.check_choices(impl, dtype)


def _kernel(
    name: str, impl: str, variant: str, nx: int, ny: int, nz: int, dtype: str, threads: Any, group: Any, **values: Any
) -> Any:
    if impl == "numba":
        return common.numba_kernel(f"{name}_{variant}")
    values |= {"nx": nx, "ny": ny, "nz": nz, "blocked": variant == "blocked", "rows": _ROWS}
    return common.source(name, name, impl, dtype, threads, group, **values)


def _five_points(field: Any) -> Any:
    return 4 * field[1:-1, 1:-1] - (field[1:-1, :-2] + field[1:-1, 2:] + field[:-2, 1:-1] + field[2:, 1:-1])


def _laplacian_reference(out: Any, field: Any) -> None:
    out[:] = [_five_points(level) for level in field]


def _hdiff_reference(out: Any, field: Any, coeff: Any) -> None:
    for k, level in enumerate(field):
        curvature, inner = _five_points(level), level[1:-1, 1:-1]
        fluxes = [np.diff(curvature, axis=axis) for axis in (0, 1)]
        along_y, along_x = (np.where(flux * np.diff(inner, axis=axis) > 0, 0, flux) for axis, flux in enumerate(fluxes))
        divergence = np.diff(along_x[1:-1], axis=1) + np.diff(along_y[:, 1:-1], axis=0)
        out[k] = inner[1:-1, 1:-1] - coeff[k] * divergence


def _vadv_reference(total: Any, stage: Any, position: Any, tendency: Any, wind: Any) -> None:
    levels = total.shape[1]
    faces = (wind[:, 1:, :-1] + wind[:, 1:, 1:]) / 8  # between a level and the next; nothing crosses the ends
    carried = faces * np.diff(stage, axis=1)
    diagonal, right = np.full_like(total, RATE), RATE * position + tendency + total
    diagonal[:, :-1] -= faces
    diagonal[:, 1:] += faces
    right[:, :-1] -= carried
    right[:, 1:] -= carried
    for k in range(1, levels):
        factor = faces[:, k - 1] / diagonal[:, k - 1]
        diagonal[:, k] += factor * faces[:, k - 1]
        right[:, k] += factor * right[:, k - 1]
    right[:, -1] /= diagonal[:, -1]
    for k in reversed(range(levels - 1)):
        right[:, k] = (right[:, k] - faces[:, k] * right[:, k + 1]) / diagonal[:, k]
    total[:] = RATE * (right - position)
