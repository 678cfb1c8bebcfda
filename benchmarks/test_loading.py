"""Loads within a running process. The first case of each group is its baseline."""

import gzip
from functools import partial

import numpy as np
import pytest

import idxmap


def recipe(corpus):
    with gzip.open(corpus.gz) as file:
        return np.frombuffer(file.read(), np.uint8, offset=16).astype(np.float32)


def idx2numpy_gzip(corpus, idx2numpy):
    with gzip.open(corpus.gz) as file:
        return idx2numpy.convert_from_file(file).astype(np.float32)


def python_mnist(corpus, mnist, gz):
    paths = (corpus.gz, corpus.gz_labels) if gz else (corpus.plain, corpus.plain_labels)
    rows, _ = mnist.MNIST(gz=gz).load(*(path.removesuffix(".gz") for path in paths))
    return np.array(rows, np.float32 if gz else np.uint8)


def torchvision_gzip(corpus, datasets):
    datasets.utils.extract_archive(corpus.gz, corpus.root / "MNIST")
    plain = corpus.root / "MNIST" / "train-images-idx3-ubyte"
    return datasets.mnist.read_image_file(plain).float().numpy()


# Name: (function, module that it needs).
PARSE = {
    "gzip and NumPy recipe": (recipe, None),
    "idxmap": (lambda c: idxmap.load(c.gz, cache=False), None),
    "idx2numpy": (idx2numpy_gzip, "idx2numpy"),
    "torchvision": (torchvision_gzip, "torchvision.datasets"),
    "python-mnist": (partial(python_mnist, gz=True), "mnist"),
}
CACHED = {
    "np.load(mmap_mode='r')": (lambda c: np.load(c.entry, mmap_mode="r"), None),
    "idxmap": (lambda c: idxmap.load(c.gz), None),
    "np.load": (lambda c: np.load(c.entry), None),
}
PLAIN = {
    "np.memmap": (lambda c: np.memmap(c.plain, np.uint8, "r", 16, c.shape), None),
    "idxmap": (lambda c: idxmap.load(c.plain), None),
    "np.fromfile": (lambda c: np.fromfile(c.plain, np.uint8, offset=16), None),
    "idxmap, mmap=False": (lambda c: idxmap.load(c.plain, mmap=False), None),
    "idx2numpy": (lambda c, module: module.convert_from_file(c.plain), "idx2numpy"),
    "mlxtend": (lambda c, data: data.loadlocal_mnist(c.plain, c.plain_labels)[0], "mlxtend.data"),
    "torchvision": (lambda c, m: m.read_image_file(c.plain).numpy(), "torchvision.datasets.mnist"),
    "python-mnist": (partial(python_mnist, gz=False), "mnist"),
}
GROUPS = {"parse gzip, no cache": PARSE, "cached load": CACHED, "uncompressed load": PLAIN}


def bind(corpus, case, read):
    function, needs = case
    load = partial(function, corpus, *([pytest.importorskip(needs)] if needs else []))
    # max is the cheapest pass that NumPy has, so it hides least of the load.
    return load, (lambda: load().max()) if read else load


@pytest.mark.parametrize(
    ("group", "read", "name"),
    [
        (group, read, name)
        for group in GROUPS
        for read in (False, True)
        for name in GROUPS[group]
        if not (read and name == "python-mnist")  # Seconds a round, and reading adds nothing.
    ],
)
def test_load(race, corpus, group, read, name):
    load, timed = bind(corpus, GROUPS[group][name], read)
    _, baseline = bind(corpus, next(iter(GROUPS[group].values())), read)
    values = load()
    assert values.dtype == (np.uint8 if GROUPS[group] is PLAIN else np.float32)
    assert np.array_equal(values.reshape(corpus.shape), corpus.pixels)
    race(group + " + read" * read, name, lambda: timed, lambda: baseline)
