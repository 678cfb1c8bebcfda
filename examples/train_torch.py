"""An ordinary torchvision program on Fashion-MNIST, with one import changed.

Usage: python examples/train_torch.py ROOT
       torchrun --standalone --nproc-per-node 2 examples/train_torch.py ROOT
"""

import argparse
import os

import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import transforms

from idxmap.torch import FashionMNIST  # was: from torchvision.datasets import FashionMNIST


@torch.no_grad()
def accuracy(model, dataset):
    batches = DataLoader(dataset, 1024)
    return sum((model(x).argmax(dim=1) == y).sum().item() for x, y in batches) / len(dataset)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("root", help="where the data is, or is downloaded to")
    parser.add_argument("--epochs", type=int, default=3)
    options = parser.parse_args()
    if several := "RANK" in os.environ:
        distributed.init_process_group("gloo")
    say = print if os.environ.get("RANK", "0") == "0" else lambda _: None

    plain = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.2860, 0.3530)])
    varied = transforms.Compose(
        [transforms.RandomCrop(28, 1), transforms.RandomHorizontalFlip(), plain]
    )
    train = FashionMNIST(options.root, transform=varied, download=True)
    test = FashionMNIST(options.root, train=False, transform=plain)
    say(train)

    torch.manual_seed(int(os.environ.get("RANK", "0")))  # DDP copies the weights of rank 0.
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))
    trained = nn.parallel.DistributedDataParallel(model) if several else model
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    sampler = DistributedSampler(train) if several else None
    loader = DataLoader(train, 128, shuffle=not several, sampler=sampler)
    for epoch in range(options.epochs):
        if sampler:
            sampler.set_epoch(epoch)
        for images, labels in loader:
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(trained(images), labels)
            loss.backward()
            optimizer.step()
        say(f"epoch {epoch}: last loss {loss.item():.3f}")
    say(f"test accuracy {accuracy(model, test):.4f}")
    if several:
        distributed.barrier()
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
