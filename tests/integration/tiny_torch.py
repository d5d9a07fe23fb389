"""A model, data and an optimizer whose parts take 1, 2, 4 and 8 ms on the test clock."""

import torch
from support import tick
from torch.utils.data import DataLoader, Dataset

PARTS = {"data": 1, "forward": 2, "backward": 4, "optimizer": 8}


class Items(Dataset):
    def __init__(self, size):
        self.size = size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        tick(1)
        return {"x": torch.ones(2)}


def loader(size):
    return DataLoader(Items(size))


class Slow(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        tick(2)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        tick(4)
        return gradient


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 1))

    def forward(self, x):
        return {"loss": Slow.apply(self.layers(x)).sum()}


class Optimizer(torch.optim.SGD):
    def __init__(self, model):
        super().__init__(model.parameters(), lr=1e-3)

    def step(self, closure=None):
        loss = super().step(closure)
        tick(8)
        return loss


def training(steps, prefix="train", **calls):
    """What totals() gives for that many steps, where each part runs once unless `calls` says."""
    counts = dict.fromkeys(PARTS, steps) | calls
    rows = {f"{prefix}/{name}": (n, n * PARTS[name]) for name, n in counts.items() if n}
    return {prefix: (steps, sum(ms for _, ms in rows.values())), **rows}


def evaluation(steps, prefix="eval"):
    return training(steps, prefix, backward=0, optimizer=0)
