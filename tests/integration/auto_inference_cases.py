"""Loops that only infer, generate(), and --layers."""

import os
import threading

import laptime
import pytest
import torch
from cases import serve
from laptime import _core, _layers
from support import loops, tick, totals
from tiny_torch import Model, Optimizer, Slow, loader
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel, StoppingCriteriaList

laptime.auto()


def serve_requests(model, count):
    for _ in range(count):
        model(torch.ones(8, 2))
        tick(1)


def check_requests(count, role="main"):
    _core.end_found_steps(True)
    assert totals(role) == {"eval": (count, 3 * count), "eval/forward": (count, 2 * count)}
    assert loops()["eval"]["items"] == 8 * count


def case_inference_needs_no_loader_or_optimizer():
    with torch.inference_mode():
        serve_requests(Model().eval(), 30)
    check_requests(30)


def case_inference_with_neither_eval_nor_no_grad():
    serve_requests(Model(), 30)
    check_requests(30)


def case_inference_on_another_thread():
    def work():
        serve_requests(Model().eval(), 30)
        _core.end_found_steps(True)

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    check_requests(30, "thread")


def case_a_few_passes_are_no_loop():
    serve_requests(Model().eval(), 3)
    _core.end_found_steps(True)
    assert totals() == {"forward": (3, 6)}


def language_model():
    torch.manual_seed(0)
    options = {"n_layer": 1, "n_embd": 8, "n_head": 1, "vocab_size": 50}
    model = GPT2LMHeadModel(GPT2Config(**options, bos_token_id=0, eos_token_id=0)).eval()
    model.transformer.wte.register_forward_hook(lambda _, inputs, out: tick(inputs[0].shape[1]))
    return model


def generate(model, **options):
    prompt = torch.ones(2, 20, dtype=torch.long)
    return model.generate(prompt, min_new_tokens=5, max_new_tokens=5, pad_token_id=0, **options)


def check_generation(prefix="generate"):
    found = loops()
    prefill, decode = found[f"{prefix}/prefill"], found[f"{prefix}/decode"]
    assert (prefill["steps"], prefill["items"], prefill["total_s"]) == (3, 120, 0.06)
    assert (decode["steps"], decode["items"], decode["total_s"]) == (15, 30, 0.012)


def case_generate_has_prefill_and_a_step_for_each_token():
    model = language_model()
    for _ in range(3):
        generate(model)
    check_generation()
    assert "tokens/s" in str(laptime.stats())


def case_beams_are_no_more_tokens():
    model = language_model()
    for _ in range(3):
        generate(model, num_beams=2)
    check_generation()


def case_a_finished_sequence_adds_no_tokens():
    lengths = torch.tensor([2, 5])

    def stop(input_ids, scores, **_):
        return input_ids.shape[1] == 20 + lengths

    generate(language_model(), stopping_criteria=StoppingCriteriaList([stop]))
    decode = loops()["generate/decode"]
    assert (decode["steps"], decode["items"]) == (5, 7)


def case_each_returned_sequence_has_its_tokens():
    generate(language_model(), do_sample=True, num_return_sequences=3)
    assert loops()["generate/decode"]["items"] == 2 * 3 * 5


def case_generate_inside_a_loaders_steps():
    model = language_model()
    for _ in loader(3):
        generate(model)
    assert loops()["eval"]["steps"] == 3
    check_generation("eval/generate")


def case_an_error_in_generate_leaves_nothing_open():
    model = language_model()
    with pytest.raises(IndexError):
        model.generate(torch.full((1, 3), 999), max_new_tokens=2, pad_token_id=0)
    assert loops() == {}
    with laptime.section("after"):
        tick(1)
    assert totals()["after"] == (1, 1)


class Block(nn.Module):
    """Takes 2 ms forward and 4 backward itself, and as much again in `inner`."""

    class Inner(nn.Linear):
        def forward(self, x):
            return Slow.apply(super().forward(x))

    def __init__(self, width=2):
        super().__init__()
        self.inner = self.Inner(2, 2)
        self.unused = nn.Parameter(torch.ones(width))

    def forward(self, x):
        return (Slow.apply(x + self.inner(x)),)


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Linear(2, 2)
        self.blocks = nn.ModuleList([Block(), Block(), Block(), Block(width=5)])

    def forward(self, x):
        x = Slow.apply(self.stem(x))
        for block in self.blocks:
            (x,) = block(x)
        return {"loss": x.sum()}


def train_by_layers(model, wrap=lambda model: model):
    os.environ["LAPTIME_LAYERS"] = "1"
    _layers.follow_variable()
    optimizer, called = Optimizer(model), wrap(model)
    for batch in loader(5):
        called(**batch)["loss"].backward()
        optimizer.step()
    return {path: ms for path, (_, ms) in totals().items() if ms}


def by_layer(phase, ms):
    """What five steps take, if each Slow takes that long."""
    slows = {"": 9, "/blocks.0-2 (Block)": 6, "/blocks.0-2 (Block)/inner": 3}
    slows |= {"/blocks.3 (Block)": 2, "/blocks.3 (Block)/inner": 1}
    return {f"train/{phase}{path}": 5 * count * ms for path, count in slows.items()}


LAYERS = {"train": 315, "train/data": 5, "train/optimizer": 40}
LAYERS |= by_layer("forward", 2) | by_layer("backward", 4)


def case_layers_have_their_forward_and_backward_time():
    assert train_by_layers(Stack()) == LAYERS


def case_the_first_step_of_a_new_loader_has_its_layers():
    model = Stack()
    train_by_layers(model)
    laptime.reset()
    assert train_by_layers(model) == LAYERS


def case_a_wrapped_model_keeps_its_names():
    assert train_by_layers(Stack(), nn.DataParallel) == LAYERS


def case_a_compiled_block_keeps_its_name_and_its_graph():
    from torch._dynamo.testing import CompileCounter

    model, counter = Stack(), CompileCounter()
    compiled = torch.compile(nn.Sequential(nn.Linear(2, 2), nn.ReLU()), backend=counter)
    model.stem = nn.Sequential(compiled, Block.Inner(2, 2))
    compiled.register_forward_hook(lambda *_: tick(1))
    paths, name = train_by_layers(model), "train/forward/stem/0 (Sequential)"
    assert (counter.frame_count, counter.op_count) == (1, 2)
    assert {path for path in totals() if "Sequential" in path} == {name}
    assert paths[name] == 5


def case_layers_leave_the_results_as_they_are():
    def gradients(follows):
        os.environ["LAPTIME_LAYERS"] = str(follows)
        _layers.follow_variable()
        torch.manual_seed(0)
        model = language_model().train()
        tokens = torch.randint(50, (2, 9))
        model(tokens, labels=tokens).loss.backward()
        return [each.grad for each in model.parameters()]

    assert all(map(torch.equal, gradients(0), gradients(1)))


serve(globals())
