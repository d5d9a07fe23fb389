"""Loads laptime's agent into a Python that is being sampled, and laptime itself with a framework.

Any version of Python may run this, with or without laptime installed.
"""

import os
import sys

_directory = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != _directory]
sys.path_importer_cache.pop(_directory, None)

try:
    import _imp

    # Unlike ctypes, this loads no other library. The agent has no module to give, so it then fails.
    _agent = os.path.join(_directory, "liblaptime-agent.so")
    _imp.create_dynamic(type(__spec__)("laptime_agent", None, origin=_agent))
except Exception:
    pass


class _FrameworkWatcher:
    """Stays in sys.meta_path for good: removing it could make another thread skip a finder."""

    has_fired = False

    def find_spec(self, name, path=None, target=None):
        if self.has_fired or name not in ("torch", "mujoco"):  # the others all import torch
            return None
        self.has_fired = True
        if "laptime" in sys.modules:
            return None
        known = list(sys.meta_path)
        try:
            __import__("laptime")
        except Exception as error:
            message = "laptime: %s cannot import laptime, so %s's loops are not found: %s\n"
            sys.stderr.write(message % (sys.executable, name, error))
        # This import has already passed the finders that laptime has just put first.
        added = [finder for finder in sys.meta_path if finder not in known]
        specs = (finder.find_spec(name, path, target) for finder in added)
        return next((spec for spec in specs if spec), None)


_is_traced = "LAPTIME_GPU" in os.environ or "LAPTIME_TORCH_STEPS" in os.environ
if (os.environ.get("LAPTIME_AUTO") == "1" or _is_traced) and sys.version_info[0] >= 3:
    sys.meta_path.insert(0, _FrameworkWatcher())

# If there is no other, site takes this ImportError in silence.
_own = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
finally:
    if "LAPTIME_CALLS" in os.environ:
        try:
            __import__("laptime")
        except Exception:
            pass  # the recorder says whose calls it lacks
