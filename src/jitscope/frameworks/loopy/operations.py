"""Reads a Loopy instruction for its floating-point operations and its accesses to global memory."""

from __future__ import annotations

from typing import Any

import loopy as lp
from loopy.symbolic import WalkMapper
from loopy.type_inference import TypeReader
from pymbolic import primitives
from pymbolic.mapper import Mapper


class UncountableError(Exception):
    """The message completes the sentence "FLOPs and bytes are not given, because ..."."""


def _operands(expr: Any) -> list[Any]:
    """The operands of a sum or a product, and of those nested in it, which Loopy writes without brackets."""
    operands = []
    for child in expr.children:
        if type(child) is type(expr):
            operands += _operands(child)
        else:
            operands.append(child)
    return operands


def _is_minus_one(operand: Any) -> bool:
    return isinstance(operand, (int, float)) and operand == -1


class Operations(WalkMapper):  # type: ignore[misc]
    """What one run of an instruction does.

    An addition, multiplication, division, power, minimum, maximum or function call is one FLOP, and a fused
    multiply-add two. A change of sign and integer arithmetic are none. Both sides of a condition count.
    """

    rec = Mapper.__call__  # Loopy's own would visit equal subexpressions only once

    def __init__(self, kernel: Any, callables: Any, instruction: Any) -> None:
        super().__init__()
        self.flops = 0
        self.accesses: list[tuple[Any, tuple[Any, ...] | None]] = []  # an array, and its index if it has axes
        self.exact = not instruction.predicates
        self._kernel = kernel
        self._callables = callables
        self._type_of = TypeReader(kernel, callables)
        if isinstance(instruction, lp.CInstruction):
            raise UncountableError("it contains raw C")
        if isinstance(instruction, lp.MultiAssignmentBase):
            for expression in (*instruction.assignees, instruction.expression, *instruction.predicates):
                self.rec(expression)

    def visit(self, expr: Any, *_: object, **__: object) -> bool:
        match expr:
            case primitives.Subscript() | lp.symbolic.LinearSubscript():
                self._access(expr.aggregate.name, getattr(expr, "index_tuple", None))
                self.rec(expr.index)
                return False
            case primitives.Variable():
                self._access(expr.name, ())
            case primitives.If():
                self.exact = False
            case primitives.Sum() | primitives.Product():
                self._chain(expr)
                return False
            case primitives.Min() | primitives.Max():
                self._arithmetic(expr, len(expr.children) - 1)
            case primitives.Quotient() | primitives.Power() | primitives.Remainder() | primitives.FloorDiv():
                self._arithmetic(expr, 1)
            case primitives.Call():
                self._call(expr)
                return False
        return True

    def _chain(self, expr: Any) -> None:
        operands = _operands(expr)
        if isinstance(expr, primitives.Sum):
            self._arithmetic(expr, self._floating(operands), complex_cost=2)
        else:
            factors = [each for each in operands if not _is_minus_one(each)]  # which is only a change of sign
            self._arithmetic(expr, self._floating(factors), complex_cost=6)
        for operand in operands:
            self.rec(operand)

    def _floating(self, operands: Any) -> int:
        """The floating-point operations in a chain. Those among leading integers, as in `i*n*x`, are integer ones."""
        is_integer = [self._type_of(each).numpy_dtype.kind in "iub" for each in operands]
        leading = is_integer.index(False) if False in is_integer else len(operands)
        return len(operands) - max(leading, 1)

    def _call(self, expr: Any) -> None:
        function = self._callables[expr.function.name]
        if isinstance(function, lp.CallableKernel):
            raise UncountableError(f"it calls the kernel `{function.name}`")
        result = (function.arg_id_to_dtype or {}).get(-1)
        if result is not None and result.numpy_dtype.kind in "fc":
            self.flops += 2 if function.name in ("fma", "mad") else 1
            self.exact &= result.numpy_dtype.kind == "f"
        for parameter in expr.parameters:
            self.rec(parameter)

    def _arithmetic(self, expr: Any, operations: int, complex_cost: int = 1) -> None:
        dtype = self._type_of(expr).numpy_dtype
        if operations <= 0:
            return
        if dtype.kind == "f":
            self.flops += operations
        elif dtype.kind == "c":
            self.flops += operations * complex_cost
        if dtype.kind in "cV":  # one operand may be real; a vector type is not looked into
            self.exact = False

    def _access(self, name: str, index: tuple[Any, ...] | None) -> None:
        array = self._kernel.arg_dict.get(name) or self._kernel.temporary_variables.get(name)
        in_memory = array is not None and not isinstance(array, lp.ValueArg)
        if in_memory and getattr(array, "address_space", lp.AddressSpace.GLOBAL) == lp.AddressSpace.GLOBAL:
            self.accesses.append((array, index))
