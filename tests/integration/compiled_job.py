"""Trains with torch.compile in several ways, and prints what laptime must not change."""

import torch
from torch._dynamo.utils import counters


def compile_(function):
    return torch.compile(function, backend="aot_eager")


def model_alone(model, optimizer):
    compiled = compile_(model)
    return lambda x: (compiled(x).square().sum().backward(), optimizer.step())


def function_with_a_model_in_it(model, optimizer):
    loss_of = compile_(lambda x: model(x).square().sum())
    return lambda x: (loss_of(x).backward(), optimizer.step())


def optimizer_alone(model, optimizer):
    update = compile_(lambda: optimizer.step())
    return lambda x: (model(x).square().sum().backward(), update())


def whole_step(model, optimizer):
    return compile_(lambda x: (model(x).square().sum().backward(), optimizer.step()))


def train(way):
    torch.manual_seed(0)
    torch._dynamo.reset()
    counters.clear()
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Dropout(), torch.nn.Linear(4, 1))
    optimizer = torch.optim.Adam(model.parameters())
    step = way(model, optimizer)
    for x in torch.utils.data.DataLoader(torch.randn(8, 4), 2, shuffle=True):
        optimizer.zero_grad()
        step(x)
    weights = torch.cat([weight.flatten() for weight in model.parameters()]).tolist()
    print(way.__name__, counters["stats"]["unique_graphs"], "graphs", weights)


for way in (model_alone, function_with_a_model_in_it, optimizer_alone, whole_step):
    train(way)
