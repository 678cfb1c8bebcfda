"""An ordinary training program, which knows nothing of idxmap. Usage: program.py ROOT MODEL."""

import sys

import torch
from torch import nn
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms

EPOCHS = 2


class NextToNothing(nn.Module):
    """Looks at ten pixels. It stands for a model on a GPU, which leaves the CPU little to do."""

    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.ones(10))

    def forward(self, x):
        return x[:, 0, 14, 9:19] * self.weights


def mlp():
    return nn.Sequential(nn.Flatten(), nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10))


def cnn():
    first = nn.Conv2d(1, 16, 5), nn.ReLU(), nn.MaxPool2d(2)
    second = nn.Conv2d(16, 32, 5), nn.ReLU(), nn.MaxPool2d(2)
    return nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(512, 10))


torch.manual_seed(0)
transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize([0.286], [0.353])])
dataset = datasets.MNIST(sys.argv[1], transform=transform)
training, held_out = random_split(dataset, [11 / 12, 1 / 12])
model = {"none": NextToNothing, "mlp": mlp, "cnn": cnn}[sys.argv[2]]()
optimizer = torch.optim.SGD(model.parameters(), 0.02, 0.9)
for _ in range(EPOCHS):
    for x, y in DataLoader(training, 64, shuffle=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        hits = sum(int((model(x).argmax(1) == y).sum()) for x, y in DataLoader(held_out, 1000))
    print(loss.item(), hits)
