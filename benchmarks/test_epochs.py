"""A shuffled epoch of float32 images scaled to 0..1, with labels.

Each case does its one-off work, and returns a function that starts an epoch.
"""

from collections import deque

import numpy as np
import pytest
from corpus import only_in_full

import idxmap


def _index_batches(corpus, size):
    order = np.random.default_rng().permutation(len(corpus.labels))
    return (order[start : start + size] for start in range(0, len(order), size))


def numpy_take(corpus, size):
    x, y = corpus.normalized, corpus.labels
    return lambda: ((x.take(rows, 0), y.take(rows)) for rows in _index_batches(corpus, size))


def numpy_usual(corpus, size):
    x, y = corpus.pixels.copy(), corpus.labels
    return lambda: ((x[i].astype(np.float32) / 255, y[i]) for i in _index_batches(corpus, size))


def ours(corpus, size):
    return idxmap.Dataset(corpus.gz, corpus.gz_labels).batches(size).__iter__


def mlx_data(corpus, size):
    dx = pytest.importorskip("mlx.data")
    # Its quickest form: scaled beforehand, and batched on threads that need no GIL.
    samples = zip(corpus.normalized, corpus.labels, strict=True)
    buffer = dx.buffer_from_vector([{"x": x, "y": int(y)} for x, y in samples])
    return lambda: ((b["x"], b["y"]) for b in buffer.shuffle().batch(size).ordered_prefetch(4, 2))


def fill_only(corpus, size):
    def epoch():
        for _ in range(0, len(corpus.labels), size):
            (x := np.empty((size, *corpus.shape[1:]), np.float32)).view(np.uint8).fill(1)
            yield x, np.zeros(size, np.int64)

    return epoch


def index_select(corpus, size):
    torch = pytest.importorskip("torch")
    x, y = torch.from_numpy(corpus.normalized[:, None]), torch.from_numpy(corpus.labels)
    return lambda: (
        (x.index_select(0, rows), y.index_select(0, rows))
        for rows in torch.randperm(len(y)).split(size)
    )


def our_loader(corpus, size):
    loader = pytest.importorskip("idxmap.torch").Loader
    return loader(idxmap.Dataset(corpus.gz, corpus.gz_labels), size).__iter__


def data_loader(corpus, size, workers=0):
    vision, torch = pytest.importorskip("torchvision"), pytest.importorskip("torch")
    dataset = vision.datasets.MNIST(corpus.root, transform=vision.transforms.ToTensor())
    options = {"num_workers": workers, "persistent_workers": workers > 0}
    return torch.utils.data.DataLoader(dataset, size, shuffle=True, **options).__iter__


NUMPY = {
    "NumPy take on float32": numpy_take,
    "X[idx].astype(float32) / 255": numpy_usual,
    "mlx-data": mlx_data,
    "floor: fill the batch arrays": fill_only,
}
TORCH = {
    "index_select on float32": index_select,
    "torchvision DataLoader": data_loader,
    "torchvision DataLoader, 2 workers": lambda corpus, size: data_loader(corpus, size, 2),
}


def _fingerprints(batches):
    """One number for each sample, from its exact bits and its label."""
    found = []
    for x, y in batches:
        x, y = np.asarray(x), np.asarray(y)
        assert (x.dtype, y.dtype) == (np.float32, np.int64)
        found += [
            hash((image.tobytes(), label)) for image, label in zip(x, y.tolist(), strict=True)
        ]
    return found


def _race(race, corpus, job, name, epoch, our_epoch):
    expected = _fingerprints([(corpus.normalized, corpus.labels)])
    for checked in [our_epoch] if name.startswith("floor") else [our_epoch, epoch]:
        assert (found := _fingerprints(checked())) != expected
        assert sorted(found) == sorted(expected)
    race(job, name, lambda: lambda: deque(epoch(), 1), lambda: lambda: deque(our_epoch(), 1))


@pytest.mark.parametrize("name", [*[*NUMPY][:2], *map(only_in_full, [*NUMPY][2:])])
@pytest.mark.parametrize("size", [only_in_full(64), 256])
def test_epoch(race, corpus, size, name):
    _race(race, corpus, f"epoch, batch {size}", name, NUMPY[name](corpus, size), ours(corpus, size))


@pytest.mark.full
@pytest.mark.parametrize("name", TORCH)
def test_tensor_epoch(race, corpus, name):
    epochs = TORCH[name](corpus, 256), our_loader(corpus, 256)
    _race(race, corpus, "tensor epoch, batch 256", name, *epochs)
