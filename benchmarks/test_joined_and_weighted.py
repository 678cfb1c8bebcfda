"""Epochs of a joined and of a weighted dataset, against a plain one of as many rows."""

import shutil
from collections import deque

import numpy as np
import pytest

import idxmap

SIZE = 256


@pytest.fixture
def labels(corpus):
    """Uneven classes, so that balancing them has something to do."""
    return np.minimum(corpus.labels, 3)


@pytest.fixture
def part(corpus, labels, tmp_path):
    """Write some rows as files of their own, and open those."""

    def part(name, rows):
        paths = tmp_path / f"{name}-images", tmp_path / f"{name}-labels"
        idxmap.save(paths[0], corpus.pixels[rows])
        idxmap.save(paths[1], labels[rows].astype("u1"))
        return idxmap.Dataset(*paths, classes=range(4))

    yield part
    shutil.rmtree(tmp_path, ignore_errors=True)


def _samples(batches):
    """For each sample, a hash of its exact bits, and its label."""
    pairs = (pair for x, y in batches for pair in zip(x, y.tolist(), strict=True))
    return [(hash(image.tobytes()), label) for image, label in pairs]


def _race(race, name, batches, plain):
    theirs, ours = (lambda of=of: lambda: deque(of, 1) for of in (plain, batches))
    race(f"view, {name}", "a plain epoch", theirs, ours)


def test_joined(race, corpus, labels, part):
    whole = part("whole", slice(None))
    middle = len(whole) // 2  # Even halves make a row's file hardest to predict.
    dataset = idxmap.concat([part("a", slice(middle)), part("b", slice(middle, None))])
    batches = dataset.batches(SIZE, seed=0)
    found, expected = _samples(batches), _samples([(corpus.normalized, labels)])
    assert found != expected
    assert sorted(found) == sorted(expected)
    _race(race, "two files joined", batches, whole.batches(SIZE, seed=0))


@pytest.mark.parametrize("name", ["a weight for each sample", "balanced"])
def test_weighted(race, corpus, labels, part, name):
    whole, count = part("whole", slice(None)), len(labels)
    if name == "balanced":
        option, weights = name, 1 / np.bincount(labels)[labels]
    else:
        option = weights = np.random.default_rng(0).random(count) * labels
    batches = whole.batches(SIZE, seed=0, weights=option)
    found = _samples(batches)
    assert len(set(found)) < len(found) == count
    assert set(found) <= set(_samples([(corpus.normalized, labels)]))
    drawn = np.bincount([label for _, label in found], minlength=4)
    expected = count * np.bincount(labels, weights) / weights.sum()
    assert (abs(drawn - expected) <= 5 * np.sqrt(expected)).all()
    _race(race, name, batches, whole.batches(SIZE, seed=0))
