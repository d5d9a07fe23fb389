"""Accelerate's loaders read one batch ahead, so steps follow theirs and not the ones inside."""

from accelerate import data_loader

from .. import _auto, _core
from .._integration import Integration

_integration = Integration("Accelerate")


@_integration.installer
def install() -> None:
    for loader in (data_loader.DataLoaderShard, data_loader.DataLoaderDispatcher):
        _integration.set(loader, "__iter__", _core.loader_hook(loader.__iter__, "data"))


_auto.finish_import(__name__)
