"""Loads within a running process."""

import gzip
from functools import partial

import numpy as np
import pytest
from corpus import only_in_full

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


def cached(corpus):
    return idxmap.load(corpus.gz)


# Name: (function, module that it needs).
PARSERS = {
    "gzip and NumPy recipe": (recipe, None),
    "idx2numpy": (idx2numpy_gzip, "idx2numpy"),
    "torchvision": (torchvision_gzip, "torchvision.datasets"),
    "python-mnist": (partial(python_mnist, gz=True), "mnist"),
}
UNCACHED = {
    "parsing it again: idxmap, cache=False": (lambda c: idxmap.load(c.gz, cache=False), None),
    "parsing it again: the recipe": (recipe, None),
}
CACHED = {
    "np.load(mmap_mode='r')": (lambda c: np.load(c.entry, mmap_mode="r"), None),
    "np.load": (lambda c: np.load(c.entry), None),
}
MAPPED = {"np.memmap": (lambda c: np.memmap(c.plain, np.uint8, "r", 16, c.shape), None)}
READ = {
    "np.fromfile": (lambda c: np.fromfile(c.plain, np.uint8, offset=16), None),
    "idx2numpy": (lambda c, module: module.convert_from_file(c.plain), "idx2numpy"),
    "mlxtend": (lambda c, data: data.loadlocal_mnist(c.plain, c.plain_labels)[0], "mlxtend.data"),
    "torchvision": (lambda c, m: m.read_image_file(c.plain).numpy(), "torchvision.datasets.mnist"),
    "python-mnist": (partial(python_mnist, gz=False), "mnist"),
}
# Job: (idxmap's way, the others).
JOBS = {
    "gzip, from the cache": (cached, UNCACHED),
    "gzip, from the cache + read": (cached, UNCACHED),
    "parse gzip, no cache": (lambda c: idxmap.load(c.gz, cache=False), PARSERS),
    "cached load": (cached, CACHED),
    "cached load + read": (cached, CACHED),
    "uncompressed load": (lambda c: idxmap.load(c.plain), MAPPED),
    "uncompressed load + read": (lambda c: idxmap.load(c.plain), MAPPED | READ),
    "uncompressed, mmap=False": (lambda c: idxmap.load(c.plain, mmap=False), READ),
}
SLOW = {"torchvision", "python-mnist", "mlxtend", "np.load"}


def bind(corpus, case, read):
    function, needs = case
    load = partial(function, corpus, *([pytest.importorskip(needs)] if needs else []))
    # max is the cheapest pass that NumPy has, so it hides least of the load.
    return load, (lambda: load().max()) if read else load


@pytest.mark.parametrize(
    ("job", "name"),
    [
        only_in_full(job, name) if name in SLOW else (job, name)
        for job, (_, peers) in JOBS.items()
        for name in peers
        if not ("+ read" in job and name == "python-mnist")  # Seconds a round, to no purpose.
    ],
)
def test_load(race, corpus, job, name):
    ours, peers = JOBS[job]
    cases = [bind(corpus, case, "+ read" in job) for case in (peers[name], (ours, None))]
    for load, _ in cases:
        values = load()
        assert values.dtype == (np.uint8 if "uncompressed" in job else np.float32)
        assert np.array_equal(values.reshape(corpus.shape), corpus.pixels)
    race(job, name, lambda: cases[0][1], lambda: cases[1][1])
