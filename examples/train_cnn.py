"""Trains a small CNN to find the bright quadrant of generated images. Needs torch."""

import laptime
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Quadrants(Dataset):
    def __init__(self, size: int) -> None:
        self.size = size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        label = index % 4
        top, left = 14 * (label // 2), 14 * (label % 2)
        image = torch.randn(1, 28, 28)
        image[:, top : top + 14, left : left + 14] += 0.2
        return image, label


@laptime.timed
@torch.no_grad()
def evaluate(model: nn.Module, loader: DataLoader) -> float:
    correct = sum((model(images).argmax(1) == labels).sum().item() for images, labels in loader)
    return correct / len(loader.dataset)


def make_model() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 8, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(16 * 7 * 7, 4)),
    )


def main() -> None:
    torch.manual_seed(0)
    model = make_model()
    optimizer = torch.optim.Adam(model.parameters())
    train = DataLoader(Quadrants(2560), batch_size=32, shuffle=True, num_workers=1)
    test = DataLoader(Quadrants(512), batch_size=128)

    for epoch in range(3):
        for images, labels in laptime.loop(train, "train"):
            with laptime.section("forward"):
                loss = nn.functional.cross_entropy(model(images), labels)
            with laptime.section("backward"):
                loss.backward()
            with laptime.section("optimizer"):
                optimizer.step()
                optimizer.zero_grad()
            laptime.counter("samples", len(images))
        print(f"epoch {epoch}: accuracy {evaluate(model, test):.0%}")


if __name__ == "__main__":
    main()
