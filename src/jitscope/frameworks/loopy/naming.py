"""Copies a Loopy kernel under another name, and matches positional arguments to its named ones."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import loopy as lp
from loopy.symbolic import get_dependencies

from jitscope.model.errors import JitscopeError


def renamed(unit: Any, entry: str, name: str) -> Any:
    """A translation unit whose only entry point is `entry`, now called `name`."""
    unit = unit.with_entrypoints(frozenset([entry]))
    if name == entry:
        return unit
    if name in unit.callables_table:
        unit = lp.rename_callable(unit, name, f"{name}_helper")
    unit = lp.rename_callable(unit, entry, name)
    if unit[name].linearization is not None:  # it holds the names of the device's functions
        unit = unit.with_kernel(unit[name].copy(linearization=None, state=lp.KernelState.PREPROCESSED))
    return unit


def names_for(kernel: Any, args: Sequence[Any]) -> list[str]:
    """The name of each positional argument.

    Arrays fill the kernel's arrays in order, and numbers its scalars. Sizes that shapes give may be left out.
    """
    arrays = [each for each in kernel.args if not isinstance(each, lp.ValueArg)]
    scalars = [each.name for each in kernel.args if isinstance(each, lp.ValueArg)]
    is_scalar = [isinstance(each, numbers.Number) for each in args]
    if sum(is_scalar) != len(scalars):
        sizes = _names_in_shapes(arrays)
        scalars = [name for name in scalars if name not in sizes]
    if (sum(is_scalar), len(args)) != (len(scalars), len(scalars) + len(arrays)):
        raise JitscopeError(
            f"{kernel.name} takes the arrays ({', '.join(each.name for each in arrays)}), its outputs among them, and "
            f"the numbers ({', '.join(scalars)}). Give them in that order, or as one dict by name."
        )
    array_names, scalar_names = (each.name for each in arrays), iter(scalars)
    return [next(scalar_names if scalar else array_names) for scalar in is_scalar]


def _names_in_shapes(arrays: Sequence[Any]) -> set[str]:
    names: set[str] = set()
    for array in arrays:
        if not isinstance(array.shape, tuple):
            continue
        for length in array.shape:
            if length is not None:
                names |= get_dependencies(length)
    return names
