"""A training script that has never heard of laptime, with two faults for it to find. Needs torch.

laptime run examples/two_faults.py
"""

import json

import torch
from torch import nn


def log_weights(model: nn.Module) -> str:
    return json.dumps([weights.tolist() for weights in model.parameters()])


def build_index() -> list[str]:
    return sorted(str(hash(str(number))) for number in range(250_000))


torch.set_num_threads(1)
model = nn.Sequential(
    *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
    *(nn.Flatten(), nn.Linear(8 * 14 * 14, 64), nn.ReLU(), nn.Linear(64, 10)),
)
optimizer = torch.optim.Adam(model.parameters())
data = torch.utils.data.TensorDataset(torch.randn(25_600, 1, 28, 28), torch.randint(10, [25_600]))

for step, (images, labels) in enumerate(torch.utils.data.DataLoader(data, batch_size=64)):
    loss = nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 50 == 49:
        log_weights(model)
    if step == 137:
        build_index()
