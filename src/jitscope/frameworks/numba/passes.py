"""Numba's passes, and whether each changed the IR. Their own answer is no use: most always say yes."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from numba.core import ir
from numba.core.compiler_machinery import AnalysisPass

from jitscope.recorder.passes import owner_of

if TYPE_CHECKING:
    from jitscope.recorder.builds import Finish
    from jitscope.recorder.passes import Passes

Snapshot = tuple[Any, int]  # the IR's content, and its number of statements


class PassWatcher:
    """Times passes. The snapshot after one pass is kept, to serve as that before the next."""

    def __init__(self, passes: Passes) -> None:
        self._passes = passes
        self._latest: weakref.WeakKeyDictionary[Any, Snapshot] = weakref.WeakKeyDictionary()  # by function identity

    def start(self, numba_pass: Any, state: Any, stage: str, step: str) -> Finish | None:
        tool, name = owner_of(type(numba_pass)), numba_pass.name()
        before = self._latest.pop(state.func_id, None)
        # The other passes' work is in types or LLVM IR, where this comparison would miss it.
        if stage != "optimize" or isinstance(numba_pass, AnalysisPass) or state.func_ir is None:
            kind = "analysis" if isinstance(numba_pass, AnalysisPass) else "pass"
            return self._passes.start(tool, name, (stage, step), kind)
        content, size = before or self._passes.aside(_snapshot, state.func_ir)

        def judge(_: object) -> tuple[bool, int, int]:
            after = self._latest[state.func_id] = _snapshot(state.func_ir)
            return after[0] == content, size, after[1]

        return self._passes.start(tool, name, (stage, step), judge=judge)


def _snapshot(function: Any) -> Snapshot:
    return _content(function.blocks), sum(len(block.body) for block in function.blocks.values())


class _Same:
    """Stands for a value from the user's program, whose `==` is not ours to call."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value


def _content(node: Any) -> Any:
    kind = type(node)
    if kind is ir.Var:
        return node.name
    if node is None or kind in (str, int, bool):
        return node
    if kind in (list, tuple):
        return [_content(each) for each in node]
    if kind is dict:
        return {key: _content(value) for key, value in node.items()}
    if kind is ir.Block:
        return _content(node.body)
    if isinstance(node, (ir.Const, ir.Global, ir.FreeVar)):
        return kind, _Same(node.value)
    if isinstance(node, (ir.Inst, ir.Arg)):
        return kind, [_content(value) for name, value in vars(node).items() if name != "loc"]
    return _Same(node)
