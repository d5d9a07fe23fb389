"""Reads the code around a call of mj_step, to tell whether it is one of a controller's substeps.

Timing cannot tell that until many steps have been counted wrongly.

Substeps are a `for` loop over a `range`, or calls written one after another, inside an outer loop
that does not reset the simulation.
"""

from __future__ import annotations

import ast
import functools
import itertools
import linecache
import sys
import traceback
import warnings
from types import FrameType
from typing import Any

# What one control step may simulate: with other work among its substeps, and with none.
_MAX_PERIOD_S = 0.05
_MAX_BARE_PERIOD_S = 0.1
_MAX_SUBSTEPS = 200
_MAX_CALLERS = 4
_STEPS = ("mj_step", "mj_step2")
_NEVER_LAST = 2**30
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_PLAIN = (ast.Name, ast.Attribute, ast.Subscript, ast.Constant, ast.BinOp, ast.operator, ast.Load)
_PURE_CALLS = ("range", "int", "round", "max", "min", "len", "ceil", "floor")


@functools.lru_cache(maxsize=_MAX_CALLERS + 1)
def _parsed(file: str) -> ast.AST:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the job has had these already
        return ast.parse("".join(linecache.getlines(file)))


def _around(frame: FrameType) -> list[Any]:
    """Returns the nodes that hold the frame's line, from its own function inwards."""
    nodes = [_parsed(frame.f_code.co_filename)]
    while inner := [
        each
        for each in ast.iter_child_nodes(nodes[-1])
        if getattr(each, "lineno", sys.maxsize) <= frame.f_lineno <= getattr(each, "end_lineno", 0)
    ]:
        nodes = [inner[-1]] if isinstance(inner[-1], _SCOPES) else [*nodes, inner[-1]]
    return nodes


def _name_called(node: ast.AST) -> str | None:
    function = getattr(node, "func", None)
    return getattr(function, "attr", None) or getattr(function, "id", None)


def _is_step(statement: ast.AST) -> bool:
    return isinstance(statement, ast.Expr) and _name_called(statement.value) in _STEPS


def _turns(loop: Any, frame: FrameType) -> int:
    """Evaluates the loop's range again, if that only reads names and does arithmetic."""
    if not isinstance(loop, ast.For) or _name_called(loop.iter) != "range":
        return 0
    if not all(
        isinstance(n, _PLAIN) or _name_called(n) in _PURE_CALLS for n in ast.walk(loop.iter)
    ):
        return 0
    code = compile(ast.Expression(loop.iter), "<laptime>", "eval")
    return len(eval(code, frame.f_globals, dict(frame.f_locals)))


def _begins_episode(statement: ast.stmt, data: str) -> bool:
    """Returns whether the statement resets the simulation's state, or replaces it."""
    targets = (name for each in getattr(statement, "targets", ()) for name in ast.walk(each))
    is_replaced = any(
        isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store) and each.id == data
        for each in targets
    )
    return is_replaced or "reset" in (_name_called(getattr(statement, "value", statement)) or "")


def _is_in_outer_loop(nodes: list[Any], frame: FrameType, data: str) -> bool:
    """Returns whether a loop around these nodes goes on with the same simulation."""
    for node in reversed(nodes):
        body = node.body if isinstance(getattr(node, "body", None), list) else ()
        if any(_begins_episode(statement, data) for statement in body):
            return False
        if isinstance(node, _LOOPS):
            return True
    callers = itertools.islice(traceback.walk_stack(frame), 1, 1 + _MAX_CALLERS)
    return any(isinstance(node, _LOOPS) for caller, _ in callers for node in _around(caller))


def count_substeps(frame: FrameType, model: Any) -> int:
    """Returns how many calls make a step. It may raise, which means one."""
    nodes = _around(frame)
    call = next(node for node in nodes if _is_step(node))
    block = next(n.body for n in nodes if type(getattr(n, "body", 0)) is list and call in n.body)
    steps = [statement for statement in block if _is_step(statement)]
    # With nstep, or with several simulations, each call is a step.
    if len(call.value.args) != 2 or call.value.keywords or len(set(map(ast.dump, steps))) > 1:
        return 1
    if any(own is call and _is_step(following) for own, following in itertools.pairwise(block)):
        return _NEVER_LAST
    loop = next(node for node in reversed(nodes) if isinstance(node, _LOOPS))
    if not _is_in_outer_loop(nodes[: nodes.index(loop)], frame, ast.unparse(call.value.args[1])):
        return 1
    calls = _turns(loop, frame) * len(steps) if block is getattr(loop, "body", None) else 1
    longest_s = (_MAX_BARE_PERIOD_S if steps == block else _MAX_PERIOD_S) * (1 + 1e-9)
    return calls if 0 < calls <= _MAX_SUBSTEPS and calls * model.opt.timestep <= longest_s else 1
