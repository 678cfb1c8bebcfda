"""Statistics of all the images, and saving them as gzip."""

import gzip
import os

import numpy as np
import pytest
import report
from corpus import only_in_full

import idxmap


def by_numpy(pixels):
    return pixels.mean(), pixels.std(), np.count_nonzero(pixels)


def by_opencv(pixels):
    cv2, table = pytest.importorskip("cv2"), pixels.reshape(len(pixels), -1)
    mean, std = cv2.meanStdDev(table)
    return mean.item(), std.item(), cv2.countNonZero(table)


STATS = {"NumPy": by_numpy, "OpenCV's meanStdDev and countNonZero": by_opencv}


@pytest.mark.parametrize("name", ["NumPy", only_in_full([*STATS][1])])
def test_stats(race, corpus, name):
    dataset, pixels = idxmap.Dataset(corpus.gz, corpus.gz_labels), corpus.pixels.copy()
    found = dataset.stats()
    ours = found.mean * 255, found.std * 255, (1 - found.zero_fraction) * pixels.size
    assert STATS[name](pixels) == pytest.approx(ours, rel=1e-9)
    race("stats() of uint8", name, lambda: lambda: STATS[name](pixels), lambda: dataset.stats)


def threaded(path):
    module = pytest.importorskip("zlib_ng.gzip_ng_threaded")
    return module.open(path, "wb", compresslevel=6, threads=os.cpu_count())


OPENERS = {"gzip_ng_threaded": threaded, "gzip": lambda path: gzip.open(path, "wb", 6)}


@pytest.mark.parametrize("name", ["gzip_ng_threaded", only_in_full("gzip")])
def test_save(race, corpus, tmp_path, name):
    def theirs():
        with OPENERS[name](tmp_path / "theirs.gz") as file:
            file.write(content)

    def ours():
        idxmap.save(tmp_path / "ours.gz", corpus.pixels)

    with open(corpus.plain, "rb") as file:
        content = file.read()
    race("save to .gz", name, lambda: theirs, lambda: ours)
    for row, path in (name, tmp_path / "theirs.gz"), ("idxmap", tmp_path / "ours.gz"):
        packed = path.read_bytes()
        assert gzip.decompress(packed) == content
        report.FIGURES["bytes of the saved .gz"][row][corpus.title] = f"{len(packed):,}"
