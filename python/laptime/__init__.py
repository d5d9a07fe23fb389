"""A profiler for training and simulation loops.

for batch in laptime.loop(loader, "train"):
    with laptime.section("forward"):
        loss = model(batch)
"""

from . import _core, _hooks
from ._auto import auto
from ._core import add, counter, disable, enable, reset, section, step
from ._files import get_include, get_library_dir
from ._loop import loop
from ._options import configure
from ._profile import Profile, load, stats
from ._record import record
from ._timed import timed

__all__ = [
    "Profile",
    "add",
    "auto",
    "configure",
    "counter",
    "disable",
    "enable",
    "get_include",
    "get_library_dir",
    "load",
    "loop",
    "record",
    "reset",
    "section",
    "stats",
    "step",
    "timed",
]
__version__ = _core.version


def load_ipython_extension(shell: object) -> None:
    """For `%load_ext laptime`, which gives the cell magic `%%laptime`."""
    from ._jupyter import register

    register(shell)


_hooks.install()
