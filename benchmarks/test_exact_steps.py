"""An epoch of torchvision's own transforms on colour images of CIFAR's size, plain and patched."""

from collections import deque

import numpy as np
import pytest

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
adapter = pytest.importorskip("idxmap.torch")
v1 = vision.transforms

IMAGES = 2048
SIZE = 128
JITTER = 0.4, 0.4, 0.4, 0.1
TENSOR = v1.ToTensor()
NORMALIZE = v1.Normalize((0.49, 0.48, 0.45), (0.25, 0.24, 0.26))
V2_FLOATS = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(NORMALIZE.mean, NORMALIZE.std)]
SHIFT = [v1.RandomCrop(32, 4), v1.RandomHorizontalFlip()]

PIPELINES = {
    "crop and flip": [*SHIFT, TENSOR, NORMALIZE],
    "ColorJitter": [v1.ColorJitter(*JITTER), TENSOR],
    "ColorJitter of floats": [TENSOR, v1.ColorJitter(*JITTER)],
    "v2's ColorJitter of bytes": [v2.ToImage(), v2.ColorJitter(*JITTER), *V2_FLOATS],
    "RandomGrayscale": [v1.RandomGrayscale(), TENSOR],
    "RandomGrayscale of floats": [TENSOR, v1.RandomGrayscale(), NORMALIZE],
    "RandomApply": [v1.RandomApply([v1.RandomRotation(15)]), TENSOR],
    "RandomErasing": [*SHIFT, TENSOR, NORMALIZE, v1.RandomErasing()],
    "a view for SimCLR": [
        v1.RandomResizedCrop(32),
        v1.RandomHorizontalFlip(),
        v1.RandomApply([v1.ColorJitter(*JITTER)], 0.8),
        v1.RandomGrayscale(0.2),
        TENSOR,
        NORMALIZE,
    ],
}
# From the slowest axis in memory to the quickest, of images x height x width x channels.
LAYOUTS = {"interleaved": (0, 1, 2, 3), "by columns, as in SVHN": (0, 3, 2, 1)}
AS_IN_CIFAR = 0, 3, 1, 2


def loader(steps, order):
    rng = np.random.default_rng(0)
    pixels = rng.integers(0, 256, (IMAGES, 32, 32, 3), np.uint8)
    dataset = vision.datasets.CIFAR10.__new__(vision.datasets.CIFAR10)  # It needs no files.
    dataset.data = pixels.transpose(order).copy().transpose(np.argsort(order))
    dataset.targets = rng.integers(0, 10, IMAGES).tolist()
    dataset.transform = v1.Compose(steps)
    dataset.target_transform = None
    dataset.root = "made up"
    dataset.train = True
    return torch.utils.data.DataLoader(dataset, SIZE, shuffle=True)


def first_epoch(batches):
    torch.manual_seed(0)
    return torch.cat([images for images, _ in batches])


def race_patch(race, title, batches):
    def theirs():
        adapter.unpatch()
        return lambda: deque(batches, 1)

    def ours():
        adapter.patch()
        next(iter(batches))  # A program plans once, and not for each epoch.
        return lambda: deque(batches, 1)

    expected = first_epoch(batches)
    adapter.patch()
    try:
        assert torch.equal(first_epoch(batches), expected)
        race(f"in colour, {title}", "torchvision", theirs, ours, seconds=1)
    finally:
        adapter.unpatch()


@pytest.mark.parametrize("name", PIPELINES)
def test_pipeline(race, name):
    race_patch(race, name, loader(PIPELINES[name], AS_IN_CIFAR))


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout(race, name):
    race_patch(race, f"ToTensor, {name}", loader([TENSOR], LAYOUTS[name]))
