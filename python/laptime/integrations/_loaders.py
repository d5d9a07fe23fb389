"""Hooks the __iter__ of a class of data loader, for torch's and for Accelerate's."""

from __future__ import annotations

from types import MethodType
from typing import Any

from .. import _core
from .._integration import Integration
from .._torch_version import RELEASE


class _Method:
    """Binds a hook in Python. In 2.16, torch.compile recurses for ever on an __iter__ that binds in
    C, and on this one it just breaks the graph, as it does on the loader's own."""

    def __init__(self, hook: Any) -> None:
        self._hook = hook

    def __get__(self, loader: object, kind: object = None) -> Any:
        return self._hook if loader is None else MethodType(self._hook, loader)


def watch_loaders(integration: Integration, kind: Any) -> None:
    hook = _core.loader_hook(kind.__iter__, "data")
    integration.set(kind, "__iter__", hook if RELEASE < (2, 15) else _Method(hook))
