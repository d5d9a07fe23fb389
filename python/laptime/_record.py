"""record(): starts a recorder from inside the job."""

from __future__ import annotations

import os
import sys

from . import _calls, _core, _facts, _gpu
from ._options import set_variables
from ._profile import load

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing_extensions import Self

# The modules that apply these are imported only once they are asked for.
_STEP_OPTIONS = {"LAPTIME_STEP_FUNCTION": "_step_function", "LAPTIME_LAYERS": "_layers"}
_MISUSE = {"invalid": ValueError, "exists": FileExistsError, "busy": RuntimeError}


def _warn(text: str) -> None:
    _core.warn(text.encode(errors="backslashreplace").decode())


def share_address() -> None:
    """Copies the variables that C has set for children into os.environ, which cannot see them."""
    set_variables(_core.recorder_variables())


def follow_step_options() -> None:
    for variable, module in _STEP_OPTIONS.items():
        name = f"{__package__}.{module}"
        if variable in os.environ or name in sys.modules:
            __import__(name)
            sys.modules[name].follow_variable()


class Recording:
    """A recording in progress. `path` is its directory, or None if it could not start.

    A pickled copy has the same path, but cannot stop the recording.
    """

    def __init__(
        self,
        path: str | None,
        quiet: bool,
        outer_calls: str | None,
        outer_variables: dict[str, str | None],
    ) -> None:
        self._outer_variables = outer_variables
        self._outer_calls = outer_calls
        self._outer_gpu = _gpu.requested()
        self.path = path
        self._quiet = quiet
        self._owner = os.getpid() if path else None

    def stop(self) -> None:
        """End the recording, and wait until it is written. It also ends at exit."""
        if self._owner == os.getpid():
            self._owner = None
            _core.end_recorded_steps()
            _facts.note_at_end()
            _core.stop_counting()
            _gpu.request([None] * len(self._outer_gpu))
            set_variables(self._outer_variables)
            follow_step_options()
            _core.stop_recording()
            share_address()
            _calls.request(self._outer_calls)
            _gpu.request(self._outer_gpu)
            if self.path and not self._quiet:
                try:
                    print(load(self.path), file=sys.stderr)
                except (OSError, ValueError) as error:
                    _warn(f"there is no report: {error}")

    def __getstate__(self) -> dict[str, object]:
        # Only the original may end the recording. A copy could outlive it, and end a later one.
        return vars(self) | {"_owner": None}

    def __deepcopy__(self, memo: object = None) -> Self:
        return self

    __copy__ = __deepcopy__

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


def record(
    path: str | os.PathLike[str] | None = None,
    *,
    overwrite: bool = False,
    run_id: str | None = None,
    max_size: int | str | None = None,
    rate: float | None = None,
    native: bool = False,
    calls: bool | str = False,
    gpu: str | None = None,
    gpu_steps: str | None = None,
    torch_steps: str | int | None = None,
    loop: str | None = None,
    step_function: str | None = None,
    layers: bool = False,
    memory: bool = False,
    hang_after: float | None = None,
    tensorboard: str | os.PathLike[str] | None = None,
    prometheus: str | os.PathLike[str] | None = None,
    quiet: bool = True,
) -> Recording:
    """Record this process and its later children, until stop() or the end of the `with` block.

    The options are those of `laptime run`, but the report is printed only with quiet=False. A
    directory that holds another run is a FileExistsError. If the recorder cannot start, that is a
    warning, and the job goes on.

    Under a scheduler or launcher, a directory that is taken is no error. A second record() while
    one is running is a RuntimeError. If `laptime run` or LAPTIME_RECORD is already recording the
    process, that is a warning, and its sections go only to the new recording until that stops.
    """
    words = [b"--overwrite"] if overwrite else []
    words += [b"--native"] if native else []
    steps = calls if isinstance(calls, str) else ":"
    words += [b"--calls=" + steps.encode()] if calls else []
    words += [b"--memory"] if memory else []
    for option, place in (
        (b"--output", path),
        (b"--tensorboard", tensorboard),
        (b"--prometheus", prometheus),
    ):
        if place is not None:
            words += [option, os.fsencode(place)]
    for option, value in (
        (b"--run-id", run_id),
        (b"--max-size", max_size),
        (b"--rate", rate),
        (b"--gpu", gpu),
        (b"--gpu-steps", gpu_steps),
        (b"--torch-steps", torch_steps),
        (b"--loop", loop),
        (b"--step-function", step_function),
        (b"--hang-after", hang_after),
    ):
        if value is not None:
            words += [option, os.fsencode(str(value))]
    # The job reads these itself, here and in each child.
    wanted = {"MEMORY": int(memory), "LAYERS": int(layers), "STEP_FUNCTION": step_function}
    variables: dict[str, str | None] = {f"LAPTIME_{k}": str(v) for k, v in wanted.items() if v}
    outer_variables = {name: os.environ.get(name) for name in variables}
    set_variables(variables)
    outcome, text = _core.start_recording(*words)
    if outcome != "started":
        set_variables(outer_variables)
    if outcome in _MISUSE:
        raise _MISUSE[outcome](text.replace("overwrite it", "pass overwrite=True"))
    if outcome == "failed":
        _warn(f"not recording: {text}")
    share_address()
    if outcome != "started":
        return Recording(None, quiet, None, {})
    recording = Recording(text, quiet, _calls.requested(), outer_variables)
    _calls.request(f"{steps}:{loop or ''}" if calls else None)
    torch_steps = None if torch_steps is None else str(torch_steps)
    if gpu or gpu_steps or torch_steps:
        traces = os.path.join(text, "profiler_traces")
        _gpu.request([gpu, gpu_steps and f"{gpu_steps}:{loop or ''}", torch_steps, loop, traces])
    follow_step_options()
    return recording
