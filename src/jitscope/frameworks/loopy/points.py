"""Counts the integer points of an isl set whose parameters have values.

`loopy.statistics` needs Barvinok for exact counts, which has no wheel, and fails outright with islpy 2026.2.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

import islpy as isl

# isl counts a row at a time, in about 20 microseconds. Past this many rows we settle for the bounding box.
MAX_ROWS = 30_000


def fix_parameters(points: Any, values: Mapping[str, int]) -> Any:
    """Raises KeyError if the set depends on a parameter that has no value."""
    points = points.to_set() if isinstance(points, isl.BasicSet) else points
    for position in reversed(range(points.dim(isl.dim_type.param))):
        if points.involves_dims(isl.dim_type.param, position, 1):
            value = values[points.get_dim_name(isl.dim_type.param, position)]
            points = points.fix_val(isl.dim_type.param, position, isl.Val(str(value), points.get_ctx()))
        points = points.project_out(isl.dim_type.param, position, 1)
    return points


def count(points: Any) -> tuple[int, bool]:
    """The number of points, and whether it is exact rather than an upper bound."""
    total, exact = 0, True
    for piece in points.coalesce().compute_divs().make_disjoint().get_basic_sets():
        if not piece.is_empty():
            # Lifting turns strides into dimensions of their own, point for point.
            factors = [_count_connected(factor) for factor in _factors(piece.lift().flatten())]
            total += prod(number for number, _ in factors)
            exact &= all(is_exact for _, is_exact in factors)
    return total, exact


def _factors(piece: Any) -> list[Any]:
    """Split a set into the product of sets whose dimensions share no constraint."""
    size = piece.dim(isl.dim_type.set)
    groups = [{axis} for axis in range(size)]
    for constraint in piece.get_constraints():
        tied = {axis for axis in range(size) if constraint.involves_dims(isl.dim_type.set, axis, 1)}
        if tied:
            merged = set().union(*(group for group in groups if group & tied))
            groups = [group for group in groups if not group & tied] + [merged]
    factors = []
    for group in groups:
        factor = piece.to_set()
        for axis in sorted(set(range(size)) - group, reverse=True):
            factor = factor.project_out(isl.dim_type.set, axis, 1)
        factors.append(factor)
    return factors


def _count_connected(points: Any) -> tuple[int, bool]:
    if not points.is_bounded():
        raise ValueError("a loop has no bound")
    extents = sorted(
        points.dim_max_val(axis).to_python() - points.dim_min_val(axis).to_python() + 1
        for axis in range(points.dim(isl.dim_type.set))
    )
    free = len(extents) - len(points.affine_hull().get_constraints())  # each equality determines one axis
    if prod(extents[: max(free - 1, 0)]) <= MAX_ROWS:
        return points.count_val().to_python(), True
    return prod(extents[:free]), False
