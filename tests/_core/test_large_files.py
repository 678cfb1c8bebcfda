"""Rows beyond 4 GiB, in a sparse file of MNIST8M's shape."""

import shutil
import sys

import numpy as np
import pytest
from helpers import assert_same, header, pixels

import idxmap

COUNT = 8_100_000
ROWS = [0, 2**31 // 784, 2**32 // 784, 2**32 // 784 + 1, COUNT - 1]
MARKS = pixels(len(ROWS), 28, 28)


@pytest.fixture
def patterns(tmp_path):
    if sys.platform == "win32" and shutil.disk_usage(tmp_path).free < 7e9:
        pytest.skip("NTFS fills the gaps, which takes 7 GB")
    path = tmp_path / "mnist8m-patterns-idx3-ubyte"
    with open(path, "wb") as file:
        file.write(header(8, COUNT, 28, 28))
        for row, mark in zip(ROWS, MARKS, strict=True):
            file.seek(16 + row * 784)
            file.write(mark.tobytes())
    yield path
    path.unlink()


def test_load(patterns):
    assert idxmap.read_header(patterns).nbytes == 6_350_400_000
    assert_same(idxmap.load(patterns)[ROWS], MARKS)


def test_batches(patterns, write, kernel):
    labels = np.zeros(COUNT, "u1")
    labels[ROWS] = range(len(ROWS))
    write(labels, "mnist8m-labels-idx1-ubyte")
    ((x, y),) = idxmap.open_dataset(patterns.parent).subset(ROWS).batches(8, seed=0)
    assert sorted(y) == [0, 1, 2, 3, 4]
    assert_same(x, MARKS[y] / np.float32(255))


def test_dask(patterns):
    array = pytest.importorskip("idxmap.dask").from_idx(patterns, 10_000, normalize=True)
    assert_same(array[ROWS].compute(), MARKS / np.float32(255))
