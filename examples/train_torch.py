"""Train a small network with PyTorch, in one process or several.

Usage: python examples/train_torch.py FOLDER
       torchrun --standalone --nproc-per-node 2 examples/train_torch.py FOLDER
"""

import argparse
import os

import torch
from torch import distributed, nn

import idxmap
from idxmap.torch import Loader


@torch.no_grad()
def accuracy(model, dataset):
    # Each rank scores its own share, and every sample counts exactly once.
    batches = Loader(dataset, 1024, shuffle=False)
    hits = sum((model(images).argmax(dim=1) == labels).sum() for images, labels in batches)
    if distributed.is_initialized():
        distributed.all_reduce(hits)
    return hits.item() / len(dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")
    say = print if os.environ.get("RANK", "0") == "0" else lambda _: None

    train, validation, test = idxmap.load_splits(options.folder)
    torch.manual_seed(0)
    layers = nn.Linear(train[0][0].size, 128), nn.ReLU(), nn.Linear(128, train.num_classes)
    model = nn.Sequential(nn.Flatten(), *layers)
    trained = nn.parallel.DistributedDataParallel(model) if distributed.is_initialized() else model
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)

    loader = Loader(train, 128, seed=0)
    for epoch in range(options.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(trained(images), labels).backward()
            optimizer.step()
        say(f"epoch {epoch}: validation accuracy {accuracy(model, validation):.4f}")
    say(f"test accuracy {accuracy(model, test):.4f}")
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
