"""Prints the summary at exit, from the job's main process or rank 0 only.

A process that is part of another's recording prints none. The rank from torch.distributed takes
precedence over the environment's.
"""

import os
import sys

from . import _core, _options, _ranks

_PLAIN = {"├": "|", "└": "`", "│": "|", "┊": ":", "─": "-", "µ": "u", "…": "~"}

_importing_process = os.getpid()


def _is_child() -> bool:
    multiprocessing = sys.modules.get("multiprocessing")
    return (
        os.getpid() != _importing_process
        or getattr(sys.modules.get("__main__"), "__name__", "") == "__mp_main__"
        or bool(multiprocessing and multiprocessing.parent_process())
    )


def _is_main_process() -> bool:
    rank = _ranks.note()
    if rank is not None:
        return rank == 0
    # Lightning starts its other ranks with only LOCAL_RANK set.
    local_rank = os.environ.get("LOCAL_RANK", "")
    other_rank = _core.rank_from_environment() or (local_rank.isdecimal() and int(local_rank))
    return not other_rank and not _is_child()


def _write(text: str) -> None:
    encoding = getattr(sys.stderr, "encoding", None) or "utf-8"
    try:
        "".join(_PLAIN).encode(encoding)
    except UnicodeError:
        text = text.translate(str.maketrans(_PLAIN))
    try:
        # In a shared pipe or log, the job's own output should come first.
        sys.stdout.flush()
    except (AttributeError, OSError, ValueError):
        pass
    # Bypass Python's buffer: bytes stuck in it would turn the exit status into 120.
    sys.stderr.flush()
    if sys.stderr is sys.__stderr__:
        _core.write_to_stderr(text.encode(encoding, "backslashreplace"))
    else:
        sys.stderr.write(text)


def report() -> None:
    if _is_main_process() and _options.option("report_at_exit"):
        totals = _core.take_totals()
        try:
            if totals.worth_reporting():
                _write(totals.summary(_core.terminal_columns(2)))
        except (AttributeError, OSError, ValueError):
            pass  # stderr is closed or gone, so there is nobody to tell
