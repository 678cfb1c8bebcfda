"""Small datasets of torchvision's, and a program's outcome with and without the patch."""

import contextlib
import multiprocessing
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import patched, pixels, posix_only, put

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
data, datasets, T = torch.utils.data, vision.datasets, vision.transforms
quiet_loaders = pytest.mark.filterwarnings(
    "ignore:.*(This DataLoader will create|pin_memory|fork|To copy construct)"
)
COUNT = 40
FORK = {"multiprocessing_context": "fork"}
with_and_without_workers = pytest.mark.parametrize(
    "workers", [{}, pytest.param({"num_workers": 2, **FORK}, marks=posix_only)], ids=["0", "2"]
)


@pytest.fixture(autouse=True)
def own_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(["train", "t10k"]):
        put(Path(f"MNIST/raw/{split}-images-idx3-ubyte"), pixels(COUNT, 8, 8, seed=seed))
        put(Path(f"MNIST/raw/{split}-labels-idx1-ubyte"), pixels(COUNT, seed=seed) % 10)


def plain():
    return T.Compose([T.ToTensor(), T.Normalize([0.3], [0.4])])


def drawing():
    return T.Compose([T.RandomCrop(8, 2), T.RandomHorizontalFlip(), plain()])


def mnist(transform=None, train=True):
    return datasets.MNIST(".", train, transform or plain())


def made_up(name, transform, cls=None):
    """One of torchvision's classes, with its data laid out as its own code leaves it."""
    cls = cls or getattr(datasets, name)
    dataset = cls.__new__(cls)
    dataset.transform, dataset.target_transform = transform, None
    labels = pixels(COUNT).astype("i8") % 10
    if name == "SVHN":
        dataset.data = np.asfortranarray(pixels(8, 8, 3, COUNT)).transpose(3, 2, 0, 1)
        dataset.labels = labels
    elif name == "MNIST":
        dataset.data = torch.from_numpy(pixels(COUNT, 8, 8))
        dataset.targets = torch.from_numpy(labels)
    else:
        in_colour = pixels(COUNT, 3, 8, 8).transpose(0, 2, 3, 1)
        dataset.data = pixels(COUNT, 8, 8) if name == "USPS" else in_colour
        dataset.targets = labels.tolist()
    return dataset


def described(value):
    """Types, shapes and bits, all the way down."""
    if isinstance(value, dict):
        return dict, described(list(value.items()))
    if isinstance(value, list | tuple):
        return type(value), [described(part) for part in value]
    array = np.asarray(value)
    return type(value), array.dtype, array.shape, array.tobytes()


def outcome(program):
    """All that a program yields, each with the state of torch's generator at that moment."""
    torch.manual_seed(0)
    return [described([value, torch.get_rng_state()]) for value in program()]


@contextlib.contextmanager
def only_native():
    """Neither torch's fetcher nor a worker may run."""
    fetcher = data._utils.fetch._MapDatasetFetcher
    real = fetcher.__init__

    def disarm(self, *arguments):
        real(self, *arguments)
        self.fetch = mock.Mock(side_effect=AssertionError("torch fetched a batch"))

    start = mock.Mock(side_effect=AssertionError("a worker was started"))
    with (
        mock.patch.object(fetcher, "__init__", disarm),
        mock.patch.object(multiprocessing.process.BaseProcess, "start", start),
    ):
        yield


def batches_of(loader):
    """After an error, torch would stop its workers only in a collection, and wait 5 s for each."""
    batches = iter(loader)
    try:
        yield from batches
    finally:
        getattr(batches, "_shutdown_workers", int)()


def assert_same_outcome(program, native=True):
    expected = outcome(program)
    with patched(), only_native() if native else contextlib.nullcontext():
        is_same = outcome(program) == expected  # Or pytest would compare megabytes of text.
    assert is_same
    assert expected


class Numbered(data.Dataset):
    """A wrapper that a spawned worker can import."""

    def __init__(self, inner, indices):
        self.dataset = inner
        self.indices = indices

    def __len__(self):
        return len(self.indices)

    def __getitem__(self, index):
        image, label = self.dataset[self.indices[index]]
        return image, label


class Backwards(data.Sampler):
    def __init__(self, dataset):
        self.count = len(dataset)

    def __len__(self):
        return self.count

    def __iter__(self):
        for index in reversed(range(self.count)):
            torch.rand(1)
            yield index
