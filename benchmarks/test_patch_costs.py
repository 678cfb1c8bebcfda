"""Programs in which the patch can gain little, and must not lose. And idxmap's classes under it."""

import copy
import statistics
import subprocess
import sys
import time
from collections import deque

import pytest
import report
from test_programs import T, adapter, cifar, data, mnist, standardized, torch, write_root

import idxmap

pytestmark = pytest.mark.filterwarnings("ignore:.*but is opened as mnist")  # As any corpus is.


@pytest.fixture(autouse=True)
def _images_of_mnists_size(corpus):
    if corpus.shape[1:] != (28, 28) or corpus.labels.max() > 9:
        pytest.skip("needs images of 28 x 28 in ten classes")
    yield
    adapter.unpatch()


def against_torchvision(race, job, run):
    def after(switch):
        switch()
        return run

    plain, patched = (lambda: after(adapter.unpatch)), (lambda: after(adapter.patch))
    race(f"the patch, {job}", "torchvision", plain, patched, seconds=6)


@pytest.mark.parametrize("kind", ["datasets", "transforms"])
def test_short_lived(race, corpus, tmp_path, kind):
    write_root(corpus, tmp_path, 256)
    dataset = mnist(tmp_path, T.RandomCrop(28, 2), T.ToTensor())
    angles = iter(range(1, 10**6))

    def episodes():
        for _ in range(1000):
            task = copy.copy(dataset)
            if kind == "transforms":
                task.transform = T.Compose([T.RandomRotation(next(angles) / 100), T.ToTensor()])
            next(iter(data.DataLoader(data.Subset(task, range(5)), 5)))

    against_torchvision(race, f"1,000 {kind} for five samples each", episodes)


def test_colour_samples_without_a_transform(race, corpus, tmp_path):
    write_root(corpus, tmp_path, 4000)
    dataset = cifar(tmp_path)
    against_torchvision(race, "colour samples, no transform", lambda: deque(dataset, 1))


def test_interleaved_colour_samples_without_a_transform(race, corpus, tmp_path):
    write_root(corpus, tmp_path, 4000)
    dataset = cifar(tmp_path)
    dataset.data = dataset.data.copy("C")
    against_torchvision(race, "the same from interleaved data", lambda: deque(dataset, 1))


def test_waiting_for_heavy_batches(corpus, tmp_path, benchmark):
    write_root(corpus, tmp_path, 1024)
    dataset = mnist(tmp_path, T.RandomRotation(9), T.Resize(224), T.Grayscale(3), T.ToTensor())

    def wait():
        waits = []
        batches = iter(data.DataLoader(dataset, 64, num_workers=2))
        for _ in range(9):
            time.sleep(0.3)  # As for a step on a GPU.
            start = time.perf_counter()
            batch = next(batches)
            waits.append(time.perf_counter() - start)
            del batch
        return statistics.median(waits)

    theirs = benchmark.pedantic(wait)
    adapter.patch()
    _note("the wait for a batch of 224 x 224 from two workers", 1000 * theirs, 1000 * wait(), "ms")


CLIENTS = """
import os, sys, torch
from torch.utils.data import DataLoader, Subset, SubsetRandomSampler
from torchvision import datasets, transforms
dataset = datasets.MNIST(sys.argv[1], transform=transforms.ToTensor())

def megabytes():
    processes = [os.getpid(), *(child.pid for child in torch.multiprocessing.active_children())]
    texts = [open(f"/proc/{process}/smaps_rollup").read() for process in processes]
    return sum(int(text.split("Pss:")[1].split()[0]) for text in texts) / 1000

before = megabytes()
options = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
loaders = []
for client in range(25):
    rows = range(client, len(dataset), 25)
    if sys.argv[2] == "Subset":
        loaders.append(DataLoader(Subset(dataset, rows), 64, **options))
    else:
        loaders.append(DataLoader(dataset, 64, sampler=SubsetRandomSampler(rows), **options))
    for batch in loaders[-1]:
        pass
print(megabytes() - before)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize("cut", ["Subset", "sampler"])
def test_memory_of_many_clients(corpus, benchmark, cut):
    def megabytes(*command):
        words = [sys.executable, *command, "-c", CLIENTS, corpus.root, cut]
        return float(subprocess.run(words, capture_output=True, check=True).stdout)

    theirs = benchmark.pedantic(megabytes)
    ours = megabytes("-m", "idxmap", "run")
    _note(f"memory of 25 loaders with a worker, each by a {cut}", theirs, ours, "MB")


def _note(row, theirs, ours, unit):
    cells = {"torchvision": f"{theirs:.3g} {unit}", "idxmap": f"{ours:.3g} {unit}"}
    report.FIGURES["the patch, other costs"][row] = cells | {"ratio": f"{theirs / ours:.2f}x"}


OWN_CLASSES = {
    "a stand-in": lambda root: adapter.MNIST(root, transform=standardized()),
    "TorchDataset": lambda root: adapter.TorchDataset(
        idxmap.open_dataset(root / "MNIST" / "raw"), mean=0.286, std=0.353
    ),
}
LOADERS = {
    "batch 64": lambda dataset: data.DataLoader(dataset, 64, True),
    "batches of one": lambda dataset: data.DataLoader(data.Subset(dataset, range(4000))),
    "two workers": lambda dataset: data.DataLoader(dataset, 64, True, num_workers=2),
}


@pytest.mark.parametrize("loader", LOADERS)
@pytest.mark.parametrize("name", OWN_CLASSES)
def test_idxmaps_classes(race, corpus, tmp_path, name, loader):
    write_root(corpus, tmp_path, 20_000)
    adapter.patch()
    theirs = LOADERS[loader](mnist(tmp_path, standardized()))
    ours = LOADERS[loader](OWN_CLASSES[name](tmp_path))
    torch.manual_seed(0)
    expected = next(iter(theirs))
    torch.manual_seed(0)
    assert all(map(torch.equal, next(iter(ours)), expected))
    race(
        f"the patch, {name}",
        f"the patched MNIST, {loader}",
        lambda: lambda: deque(theirs, 1),
        lambda: lambda: deque(ours, 1),
        seconds=1,
    )
