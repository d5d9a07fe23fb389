"""DistributedDataParallel on gloo, with no mention of laptime. Rank 1 reads its data slowly."""

import os
import signal
import sys
import time

import torch
import torch.distributed as distributed
from torch.utils.data import DataLoader, Dataset


class Items(Dataset):
    def __len__(self):
        return 30

    def __getitem__(self, index):
        if distributed.get_rank() == 1:
            time.sleep(0.06)
            if index == 20 and "die" in sys.argv:
                os.kill(os.getpid(), signal.SIGKILL)
        return torch.ones(4)


def train(**options):
    distributed.init_process_group("gloo", **options)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for x in DataLoader(Items()):
        model(x).sum().backward()
        optimizer.step()
    distributed.destroy_process_group()


class Actor:
    def train(self, rank, store):
        train(init_method=store, rank=rank, world_size=2)


def train_in_actors():
    import ray

    ray.init(
        num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1", object_store_memory=10**8
    )
    actors = [ray.remote(Actor).remote() for _ in range(2)]
    store = f"file://{os.getcwd()}/store"
    ray.get([actor.train.remote(rank, store) for rank, actor in enumerate(actors)])
    ray.shutdown()


if __name__ == "__main__":
    train_in_actors() if "ray" in sys.argv else train()
