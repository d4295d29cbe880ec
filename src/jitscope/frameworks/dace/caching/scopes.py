"""Which of a program's variables hide a global of the same name. DaCe's rules differ from Python's.

Its parser takes the global where a variable has not been assigned yet, after the loop that it counts, and within a
map or a tasklet when the variable belongs to the code around it.
"""

from __future__ import annotations

import ast


def hiding(body: list[ast.stmt]) -> set[str]:
    """The names that are assigned, and never read where the parser would take a global instead."""
    scopes = _Scopes()
    for statement in body:
        scopes.visit(statement)
    return scopes.assigned - scopes.exposed


class _Scopes(ast.NodeVisitor):
    """Visits statements in the order in which DaCe's parser does."""

    def __init__(self) -> None:
        self.assigned: set[str] = set()
        self.exposed: set[str] = set()  # read where the parser would take the global
        self._own: set[str] = set()  # assigned in this scope so far
        self._outer: set[str] = set()  # assigned around this map or tasklet
        self._indices: set[str] = set()  # of the loops that we are in

    def visit_Name(self, node: ast.Name) -> None:
        if type(getattr(node, "ctx", None)) is ast.Store:
            self.assigned.add(node.id)
            self._own |= {node.id} - self._outer
        elif node.id not in self._own | self._indices:
            self.exposed.add(node.id)

    def visit_Constant(self, node: ast.Constant) -> None:
        """Its value may be any object."""

    def visit_Assign(self, node: ast.Assign) -> None:
        for each in (node.value, *node.targets):
            self.visit(each)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.visit(node.annotation)
        if node.value:
            self.visit(node.value)
            self.visit(node.target)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> None:
        self.visit(node.value)
        self.visit(node.target)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        self.visit(node.value)
        self.visit(ast.Name(node.target.id, ast.Load()) if isinstance(node.target, ast.Name) else node.target)

    def visit_For(self, node: ast.For) -> None:
        self.visit(node.iter)
        indices = {each.id for each in ast.walk(node.target) if isinstance(each, ast.Name)}
        self._within([*node.body, *node.orelse], indices, is_new_scope=not isinstance(node.iter, ast.Call))

    def visit_With(self, node: ast.With) -> None:
        self._within([*node.items, *node.body], set(), is_new_scope=True)

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.Lambda) -> None:
        parameters = {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
        self._within(list(ast.iter_child_nodes(node)), parameters, is_new_scope=True)

    def visit_Lambda(self, node: ast.Lambda) -> None:
        self.visit_FunctionDef(node)

    def _within(self, nodes: list[ast.AST], indices: set[str], is_new_scope: bool) -> None:
        before = self._own, self._outer, self._indices
        self.assigned |= indices
        self._indices = self._indices | indices
        if is_new_scope:
            self._own, self._outer = set(), self._outer | self._own
        for each in nodes:
            self.visit(each)
        self._own, self._outer, self._indices = before
