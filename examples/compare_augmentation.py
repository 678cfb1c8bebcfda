"""Train a small CNN on 1,000 images, with and without augmentation, and score it on the rest.

Usage: python examples/compare_augmentation.py FOLDER [--split test]
"""

import argparse
import statistics

import torch
from torch import nn

import idxmap
from idxmap.augment import Affine
from idxmap.torch import Loader


def accuracy_after_training(train, rest, steps, seed, epochs):
    torch.manual_seed(seed)
    model = nn.Sequential(
        *(nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(512, train.num_classes)),
    )
    loader = Loader(train, 50, seed=seed, augment=steps)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 5e-3, epochs * len(loader))
    for _ in range(epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            schedule.step()
    with torch.no_grad():
        batches = Loader(rest, 1000, shuffle=False)
        return sum((model(x).argmax(dim=1) == y).sum().item() for x, y in batches) / len(rest)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--split", default="test")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()

    dataset = idxmap.open_dataset(options.folder, options.split)
    for steps in [], [Affine(15, (0.1, 0.1), (0.9, 1.1))]:
        scores = []
        for seed in range(options.seeds):
            train, rest = dataset.split([1000, len(dataset) - 1000], seed, stratify=True)
            scores.append(accuracy_after_training(train, rest, steps, seed, options.epochs))
        spread = f"{min(scores):.4f} to {max(scores):.4f}"
        print(f"{steps or 'no steps'}: accuracy {statistics.mean(scores):.4f} ({spread})")


if __name__ == "__main__":
    main()
