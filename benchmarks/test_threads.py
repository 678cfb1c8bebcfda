"""An epoch at batch 256 on all cores, against the same epoch on one."""

import os
import subprocess
import sys
from collections import deque
from functools import partial

import pytest

import idxmap
from idxmap.augment import Affine, Crop, Elastic, Flip, Resize

pytestmark = pytest.mark.filterwarnings("ignore:.*but is opened as mnist")  # As any corpus is.
SIZE = 256
AFFINE = 15, (0.1, 0.1), (0.9, 1.1)


def batches(steps, corpus):
    return idxmap.Dataset(corpus.gz, corpus.gz_labels).batches(SIZE, augment=steps)


def stand_in(make_step, corpus):
    transforms = pytest.importorskip("torchvision.transforms")
    from torch.utils.data import DataLoader

    from idxmap.torch import MNIST

    transform = transforms.Compose([make_step(transforms), transforms.ToTensor()])
    return DataLoader(MNIST(corpus.root, transform=transform), SIZE, shuffle=True)


def bilinear_affine(transforms):
    return transforms.RandomAffine(*AFFINE, interpolation=transforms.InterpolationMode.BILINEAR)


JOBS = {
    "elastic": partial(batches, [Elastic(34, 4)]),
    "resize to 64": partial(batches, [Resize(64)]),
    "affine": partial(batches, [Affine(*AFFINE)]),
    "crop and flip": partial(batches, [Crop(28, 4), Flip()]),
    "no steps": partial(batches, []),
    "a stand-in's Resize(64)": partial(stand_in, lambda transforms: transforms.Resize(64)),
    "a stand-in's bilinear RandomAffine": partial(stand_in, bilinear_affine),
}


def race_threads(race, monkeypatch, title, epoch):
    def prepare(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        return lambda: deque(epoch, 1)

    race(title, "one thread", partial(prepare, 1), partial(prepare, os.cpu_count()))


@pytest.mark.parametrize("job", JOBS)
def test_all_cores(race, corpus, monkeypatch, job):
    race_threads(race, monkeypatch, f"all cores, {job}", JOBS[job](corpus))


@pytest.fixture
def busy_core():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        yield
        process.kill()


@pytest.mark.parametrize("job", ["elastic", "affine", "a stand-in's bilinear RandomAffine"])
def test_with_a_busy_core(race, corpus, monkeypatch, busy_core, job):
    race_threads(race, monkeypatch, f"a busy core, {job}", JOBS[job](corpus))
