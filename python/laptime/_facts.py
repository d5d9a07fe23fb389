"""Facts about the interpreter that can slow a loop: tracers and debugging modes left on.

The errors that end threads are facts too, since they can explain a hang.
"""

from __future__ import annotations

import gc
import os
import sys
from _thread import get_native_id

from . import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import ExceptHookArgs

_MONITORING_TOOLS = {"debugger": 0, "coverage": 1, "profiler": 2}
# Only these are read from the environment, and only if the value is one short word.
_SWITCHES = (
    "ATEN_CPU_CAPABILITY",
    "CUDA_LAUNCH_BLOCKING",
    "JAX_DISABLE_JIT",
    "MKL_NUM_THREADS",
    "NUMBA_DISABLE_JIT",
    "OMP_NUM_THREADS",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_NUM_THREADS",
)
_MAX_WORD = 12
_MAX_VALUE = 110


def _note_thread_error(error: ExceptHookArgs) -> None:
    """Notes the innermost line outside of any library, and nothing of the error's message."""
    place, at = None, error.exc_traceback
    while at:
        code = at.tb_frame.f_code
        if not any(part in code.co_filename for part in ("/lib/python3", "-packages/", "<")):
            place = f"{at.tb_lineno} {code.co_name} {os.path.basename(code.co_filename)}"
        at = at.tb_next
    if place and error.exc_type is not SystemExit:
        _core.note_fact(
            "thread.error", f"{get_native_id()} {error.exc_type.__name__} {place}", True
        )


def _watch_threads() -> None:
    threading = sys.modules.get("threading")
    if threading and _core.wants_facts():
        previous = threading.excepthook

        def excepthook(error: ExceptHookArgs) -> None:
            _note_thread_error(error)
            previous(error)

        vars(threading)["excepthook"] = excepthook


def watch() -> None:
    """The recorder gets these at the first step, and again if they change."""
    _watch_threads()
    _core.watch_fact("python.trace_function", sys.gettrace)
    _core.watch_fact("python.profile_function", sys.getprofile)
    _core.watch_fact("python.dev_mode", getattr, sys.flags, "dev_mode")
    for name in _SWITCHES:
        value = os.environ.get(name, "")
        if value.isalnum() and len(value) <= _MAX_WORD:
            _core.watch_fact(f"env.{name}", format, value)
    if sys.version_info >= (3, 12):
        for name, number in _MONITORING_TOOLS.items():
            _core.watch_fact(f"python.{name}", sys.monitoring.get_tool, number)


def _note_cells() -> None:
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not shell:
        return
    from ._cells import cell_names

    line = ""
    for file, name in reversed(cell_names(shell).items()):
        pair = f"{os.path.basename(file)} {name} "
        if len(line + pair) > _MAX_VALUE:
            _core.note_fact("cells", line, True)
            line = ""
        line += pair
    _core.note_fact("cells", line, True)


def note_at_end() -> None:
    """Counting the frozen objects walks them all, which would show in a step."""
    if _core.wants_facts():
        _note_cells()
        _core.note_buffers()
        _core.note_fact("python.gc_frozen", gc.get_freeze_count() > 1000)
