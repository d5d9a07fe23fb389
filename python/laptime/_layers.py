"""--layers: names a model's submodules, with one name for all the blocks that repeat.

Numbered siblings share a name if they have the same class and shapes of parameters. The wrappers
below are left out of the names.
"""

from __future__ import annotations

import weakref
from collections import defaultdict
from typing import Any

from . import _auto, _core

# torch.compile, DDP, FSDP and activation checkpointing put the user's module under these names.
_WRAPPED = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_WRAPPERS = ("DistributedDataParallel", "DataParallel")

_names: dict[int, str | None] = {}


def _children(module: Any) -> dict[str, Any]:
    return {key: each for key, each in vars(module).get("_modules", {}).items() if each is not None}


def _is_wrapped(module: object, key: str) -> bool:
    return key in _WRAPPED or (key == "module" and type(module).__name__ in _WRAPPERS)


def _unwrapped(module: Any) -> Any:
    inner = [each for key, each in _children(module).items() if _is_wrapped(module, key)]
    return _unwrapped(inner[0]) if inner else module


def _structure(module: Any) -> object:
    return type(_unwrapped(module)).__name__, tuple(each.size() for each in module.parameters())


def _listed(numbers: list[int]) -> str:
    if len(numbers) > 1 and numbers[-1] - numbers[0] == len(numbers) - 1:
        return f"{numbers[0]}-{numbers[-1]}"
    return ",".join(map(str, numbers if len(numbers) < 5 else [*numbers[:2], "...", numbers[-1]]))


def _labels(children: dict[str, Any]) -> dict[str, str]:
    """A numbered child gets its class, and shares its name with those of the same structure."""
    alike: defaultdict[object, list[str]] = defaultdict(list)
    for key, child in children.items():
        if key.isdecimal():
            alike[_structure(child)].append(key)
    labels = {key: key for key in children}
    for keys in alike.values():
        kind = type(_unwrapped(children[keys[0]])).__name__
        labels |= dict.fromkeys(keys, f"{_listed([int(key) for key in keys])} ({kind})")
    return labels


def _name_children(module: Any, prefix: str, found: dict[int, str | None]) -> None:
    children = _children(module)
    for key, label in _labels(children).items():
        child = children[key]
        if id(child) not in found:
            is_called = getattr(child.forward, "__name__", "") != "_forward_unimplemented"
            found[id(child)] = None if _is_wrapped(module, key) else prefix + label
            # A ModuleList is never called, so its name goes before those of its children.
            _name_children(child, "" if is_called else f"{prefix}{label}.", found)


def _forget(addresses: list[int]) -> None:
    for address in addresses:
        _names.pop(address, None)


def _name_model(model: Any) -> None:
    found: dict[int, str | None] = {id(model): None}
    try:
        _name_children(model, "", found)
    finally:
        _names.update(found)
        weakref.finalize(model, _forget, list(found))


def follow_variable() -> None:
    if _core.flag_from_environment("LAPTIME_LAYERS", False):
        _auto.turn_on("torch")
        _core.follow_layers(_names, _name_model)
    else:
        _core.follow_layers()
