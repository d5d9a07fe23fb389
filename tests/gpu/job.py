"""A small model on a real GPU. It prints the seconds of its steps, or torch.profiler's figure."""

import sys
import time

import laptime
import torch

STEPS = 200

layers = [layer for _ in range(8) for layer in (torch.nn.Linear(2048, 2048), torch.nn.ReLU())]
model = torch.nn.Sequential(*layers).cuda()
optimizer = torch.optim.SGD(model.parameters(), 1e-4)
batch = torch.randn(4096, 2048, device="cuda")


def train(name, steps):
    start = time.perf_counter()
    for _ in laptime.loop(range(steps), name):
        with laptime.section("forward"):
            loss = model(batch).square().mean()
        with laptime.section("backward"):
            loss.backward()
        with laptime.section("optimizer"):
            optimizer.step()
            optimizer.zero_grad()
    torch.cuda.synchronize()
    return time.perf_counter() - start


def capture():
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        with torch.cuda.graph(graph):
            for _ in laptime.loop(range(2), "capture"):
                with laptime.section("forward"):
                    output = model(batch)
        for _ in laptime.loop(range(10), "replay"):
            graph.replay()
        return torch.allclose(output, model(batch))


train("warm up", 20)
if sys.argv[1] == "profiler":
    with torch.profiler.profile() as profiler:
        train("train", STEPS)
    profiler.export_chrome_trace(sys.argv[2])
else:
    print(capture() if sys.argv[1] == "capture" else train("train", STEPS))
