"""An epoch at batch 256 on all cores, against the same epoch on one."""

import os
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


@pytest.mark.parametrize("job", JOBS)
def test_all_cores(race, corpus, monkeypatch, job):
    def prepare(threads):
        monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
        return lambda: deque(epoch, 1)

    epoch = JOBS[job](corpus)
    race(f"all cores, {job}", "one core", partial(prepare, 1), partial(prepare, os.cpu_count()))
