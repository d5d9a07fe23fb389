"""Transformers' generate(): the prompt is a step of `prefill`, and each token one of `decode`.

The first step of `decode` is short, since the prefill has computed those logits. A step's items are
the new tokens of the sequences that have not finished, which on a GPU is known one token late. A
beam search counts one token a step for each prompt.
"""

from __future__ import annotations

import collections
import functools
import threading
from typing import Any

import torch
from transformers.generation import utils

from .. import _core
from .._integration import Integration

_integration = Integration("generate()")
_is_compiling = getattr(torch.compiler, "is_compiling", None) or torch._utils.is_compiling
_PROMPTS = ("inputs", "input_ids", "inputs_embeds", "input_features", "pixel_values")


class _Sequences:
    """Counts the sequences of a batch that are still being written. The rest only get padding."""

    def __init__(self) -> None:
        self._finished: set[int] = set()
        self._unread: collections.deque[torch.Tensor] = collections.deque()

    def count_and_note(self, stops: torch.Tensor) -> int:
        """`stops` says which sequences end with this token, which still counts."""
        # generate() lets a device fall one token behind. Reading sooner would make it wait.
        if len(self._unread) > (stops.device.type != "cpu"):
            earlier = self._unread.popleft().tolist()
            self._finished.update(row for row, is_done in enumerate(earlier) if is_done)
        if len(stops) > 1:
            self._unread.append(stops.to("cpu", non_blocking=True))
        return len(stops) - len(self._finished)


class _Generation:
    def __init__(self, prompt: Any, has_beams: bool) -> None:
        is_tensor = isinstance(prompt, torch.Tensor) and prompt.dim() > 1
        self._rows = prompt.shape[0] if is_tensor else 1
        self._prompt_tokens = prompt.numel() if is_tensor and prompt.dim() == 2 else 0
        self._sequences = None if has_beams else _Sequences()
        self._length: int | None = None
        self._feed: _core.Feed | None = _core.Feed("prefill")
        self._feed.ask()
        self.depth = 1  # an assistant model has a generate() of its own

    def choose_token(self, sequences: Any) -> None:
        """The first choice shows that the model has read the prompt."""
        if self._length is None and self._feed:
            self._length = sequences.shape[-1]
            self._feed.confirm()
            _core.found_items(self._prompt_tokens)
            self._feed = None
            self._feed = _core.Feed("decode")
            self._feed.ask()

    def add_tokens(self, sequences: Any, stops: object) -> None:
        if self._length is None:
            self.choose_token(sequences[..., :-1])
        added, self._length = sequences.shape[-1] - self._length, sequences.shape[-1]
        if self._feed and added > 0:
            self._feed.confirm()
            rows = self._rows
            if self._sequences and isinstance(stops, torch.Tensor) and stops.dim() == 1:
                rows = self._sequences.count_and_note(stops)
            _core.found_items(rows * added)
            self._feed.ask()

    def close(self) -> None:
        self._feed = None


class _Running(threading.local):
    generation: _Generation | None = None


_running = _Running()


@_integration.guard
def _begin(model: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if _running.generation:
        _running.generation.depth += 1
    else:
        _core.found_begin("generate", _core.WORK_INFERS)
        given = (*args[:1], *(kwargs.get(name) for name in _PROMPTS))
        prompt = next((each for each in given if each is not None), None)
        configs = (
            *args[1:2],
            kwargs.get("generation_config"),
            getattr(model, "generation_config", None),
        )
        beams = (kwargs.get("num_beams"), *(getattr(each, "num_beams", None) for each in configs))
        _running.generation = _Generation(prompt, next(filter(None, beams), 1) > 1)


def _end() -> None:
    generation = _running.generation
    if generation:
        generation.depth -= 1
        if generation.depth == 0:
            generation.close()
            _running.generation = None
            _core.found_end("generate")


def _outermost() -> _Generation | None:
    generation = None if _is_compiling() else _running.generation
    return generation if generation and generation.depth == 1 else None


def _watch_choices(kind: type) -> None:
    call, tell = kind.__call__, _integration.guard(_Generation.choose_token)

    @functools.wraps(call)
    def watched(self: object, input_ids: Any, *args: Any, **kwargs: Any) -> Any:
        if generation := _outermost():
            tell(generation, input_ids)
        return call(self, input_ids, *args, **kwargs)

    _integration.set(kind, "__call__", watched)


def _watch_stops(kind: type) -> None:
    call, tell = kind.__call__, _integration.guard(_Generation.add_tokens)

    @functools.wraps(call)
    def watched(self: object, input_ids: Any, *args: Any, **kwargs: Any) -> Any:
        stops = call(self, input_ids, *args, **kwargs)
        if generation := _outermost():
            tell(generation, input_ids, stops)
        return stops

    _integration.set(kind, "__call__", watched)


@functools.cache
@_integration.installer
def install() -> None:
    generate = utils.GenerationMixin.generate

    @functools.wraps(generate)
    def timed_generate(self: object, *args: Any, **kwargs: Any) -> Any:
        if _is_compiling():
            return generate(self, *args, **kwargs)
        _begin(self, args, kwargs)
        try:
            return generate(self, *args, **kwargs)
        finally:
            _end()

    _integration.set(utils.GenerationMixin, "generate", timed_generate)
    _watch_choices(utils.LogitsProcessorList)
    _watch_stops(utils.StoppingCriteriaList)
