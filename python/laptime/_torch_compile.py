"""Makes laptime's calls vanish inside torch.compile, where they would break the graph.

`with section(...)` and @timed use a public hook of torch's from 2.5. start(), stop() and section
objects made outside the compiled code rely on a private hook, and break the graph if a later torch
lacks it.
"""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from . import _core
from ._integration import Integration
from ._loop import loop
from ._torch_version import RELEASE

_integration = Integration("torch.compile")


class Untimed:
    """Replaces a section in compiled code, and in the eager code after a graph break."""

    def start(self) -> "Untimed":
        return self

    def stop(self, *exception: object) -> None: ...

    # After a graph break, torch calls the object that fn_name() names to remake the context. Before
    # 2.4 it also stores that object in local variables, so calling it returns itself.
    __call__ = __enter__ = start
    __exit__ = stop


_UNTIMED = Untimed()


def _traced_constant(value: object) -> object:
    kind = torch._dynamo.variables.ConstantVariable
    return getattr(kind, "create", kind)(value)


def _traced_from_outside(builder: Any, guard: str, kind: Any, *args: object) -> object:
    """Returns dynamo's variable for an object from outside the traced code, and guards on it."""
    check = getattr(torch._dynamo.guards.GuardBuilder, guard)
    if hasattr(builder, "install_guards"):
        builder.install_guards(check)
        return kind(*args, source=builder.source)
    return kind(*args, source=builder.source, guards=builder.make_guards(check))


def _define_traced_section() -> Any:
    from torch._dynamo.variables import GetAttrVariable
    from torch._dynamo.variables.ctx_manager import NullContextVariable

    class UntimedVariable(NullContextVariable):  # type: ignore[misc]
        def module_name(self) -> str:
            return __name__

        def fn_name(self) -> str:
            return "_UNTIMED"

        def python_type(self) -> type:
            return Untimed

        def enter(self, tx: Any) -> object:
            if RELEASE < (2, 4):
                # At a graph break, 2.3 would call the section object itself to enter it again.
                for block in tx.block_stack:
                    if block.with_context is self:
                        block.with_context = UntimedVariable()
            return self

        def call_function(self, tx: object, args: object, kwargs: object) -> object:
            return self

        def var_getattr(self, tx: object, name: str) -> object:
            return GetAttrVariable(self, name)

        def call_method(self, tx: object, name: str, args: object, kwargs: object) -> object:
            if name in ("start", "__enter__"):
                return self
            if name in ("stop", "__exit__"):
                return _traced_constant(None)
            return super().call_method(tx, name, args, kwargs)

    return UntimedVariable


def _tables_by_type() -> list[dict[type, Any]]:
    builder = torch._dynamo.variables.builder.VariableBuilder
    if hasattr(builder, "_type_dispatch_impl"):
        return [builder._type_dispatch_impl(trace_numpy) for trace_numpy in (False, True)]
    return [builder._type_dispatch()]


def _teach_section_objects(traced_section: Any, tables: list[dict[type, Any]]) -> None:
    """Supports start(), stop() and sections made outside, for which torch has no public hook."""

    def build(builder: Any, value: object) -> object:
        return _traced_from_outside(builder, "TYPE_MATCH", traced_section)

    for table in tables:
        for kind in (_core.Section, _core.Step, Untimed):
            _integration.add(table, kind, build)


def _stand_ins(block: Callable[..., object], nothing: Callable[..., object]) -> dict[Any, Any]:
    return {
        _core.section: block,
        _core.step: block,
        _core.add: nothing,
        _core.counter: nothing,
        _core.timed_call: lambda name, generator: generator,
        loop: lambda iterable, *args, **kwargs: iterable,
    }


def _break_graph(*args: object, **kwargs: object) -> None:
    torch._dynamo.graph_break()


def _substitute(original: Any, stand_in: Any) -> None:
    # torch cannot unregister a stand-in, so removal makes it break the graph, as the original did.
    _integration.on_removal(lambda: setattr(stand_in, "__code__", _break_graph.__code__))
    torch._dynamo.substitute_in_graph(original, skip_signature_check=True)(stand_in)


def _substitute_while_tracing(original: object, stand_in: Callable[..., object]) -> None:
    """For torch before 2.5, which has no public hook. The stand-in works on traced variables."""
    variables = torch._dynamo.variables

    def build(builder: Any, value: object) -> object:
        return _traced_from_outside(builder, "ID_MATCH", variables.LambdaVariable, stand_in)

    _integration.add(variables.builder.VariableBuilder._id_dispatch(), id(original), build)


def _define_generator_stand_in() -> Callable[[object, Any], object]:
    """On Python 3.10, torch before 2.4 takes the iterator for the value of a `yield from`. A timed
    generator returns that value, and torch insists on None."""

    class ReturnsNone(torch._dynamo.variables.ListIteratorVariable):  # type: ignore[misc]
        def as_python_constant(self) -> None:
            return None

        def next_variables(self, *tx: object) -> tuple[object, object]:
            item, rest = super().next_variables(*tx)
            return item, returning_none(None, rest)

    def returning_none(name: object, generator: Any) -> object:
        generator.__class__ = ReturnsNone
        return generator

    return returning_none


def _install_without_public_hook() -> None:
    traced_section = _define_traced_section()
    _teach_section_objects(traced_section, _tables_by_type())
    stand_ins = _stand_ins(lambda *a, **k: traced_section(), lambda *a, **k: _traced_constant(None))
    if sys.version_info < (3, 11) and RELEASE < (2, 4):
        stand_ins[_core.timed_call] = _define_generator_stand_in()
    for original, stand_in in stand_ins.items():
        _substitute_while_tracing(original, stand_in)


def _install_with_public_hook() -> None:
    try:
        traced_section, tables = _define_traced_section(), _tables_by_type()
    except (AttributeError, ImportError, TypeError):
        # torch's internals have changed, but `with section(...)` and @timed need only its hook.
        stand_ins = _stand_ins(lambda *args, **kwargs: nullcontext(), lambda *args, **kwargs: None)
    else:
        _teach_section_objects(traced_section, tables)
        stand_ins = _stand_ins(lambda *args, **kwargs: _UNTIMED, lambda *args, **kwargs: None)
    for original, stand_in in stand_ins.items():
        _substitute(original, stand_in)


@_integration.installer
def install() -> None:
    if hasattr(torch._dynamo, "substitute_in_graph"):
        _install_with_public_hook()
    else:
        _install_without_public_hook()
