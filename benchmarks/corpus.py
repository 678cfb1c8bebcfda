"""The files that the benchmarks read."""

import gzip
import os
import struct
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import idxmap
from idxmap._cli.synthetic import write_digits  # The demo's data, which has no public name.

FASHION = Path("/usr/share/datasets/fashion-mnist")
SYNTHETIC = "synthetic digits"


def only_in_full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def sources():
    """Folders by name: those in IDXMAP_BENCH_DATA, else Fashion-MNIST, else none."""
    named = os.environ.get("IDXMAP_BENCH_DATA", "").split(os.pathsep)
    folders = [Path(name) for name in named if name]
    if folders:
        return {folder.resolve().name: folder for folder in folders}
    if FASHION.is_dir():
        return {FASHION.name: FASHION}
    return {SYNTHETIC: None}


def crowd(cache, source, count):
    """Fill a cache with copies of a source's entry, named as those of other sources would be."""
    entry = Path(idxmap.load(source, cache=cache).filename).read_bytes()
    for number in range(count):
        name = f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}-{0:016x}-f4.idxmap1.npy"
        (cache / name).write_bytes(entry)


def _gzipped(folder, role):
    """A folder's file of images or labels: for training if it has that, and packed as published."""
    files = [*folder.rglob(f"*{role}*ubyte"), *folder.rglob(f"*{role}*ubyte.gz")]
    assert files, f"{folder} has no file named like train-{role}-idx-ubyte, with or without .gz"
    path = max(sorted(files), key=lambda file: ("train" in file.name, file.suffix == ".gz"))
    if path.suffix == ".gz":
        return path.read_bytes()
    return gzip.compress(path.read_bytes(), 6)


class Corpus:
    """One pair of images and labels, gzipped and plain, in torchvision's layout."""

    def __init__(self, name, folder, scratch):
        self.name = name
        self.root = scratch
        if folder is None:
            folder = scratch
            write_digits(folder)
        raw = scratch / "MNIST" / "raw"
        raw.mkdir(parents=True)
        self.gz = str(scratch / "train-images-idx3-ubyte.gz")
        self.gz_labels = str(scratch / "train-labels-idx1-ubyte.gz")
        self.plain = str(raw / "train-images-idx3-ubyte")
        self.plain_labels = str(raw / "train-labels-idx1-ubyte")
        for role, packed, plain in (
            ("images", self.gz, self.plain),
            ("labels", self.gz_labels, self.plain_labels),
        ):
            data = _gzipped(folder, role)
            Path(packed).write_bytes(data)
            Path(plain).write_bytes(gzip.decompress(data))
            os.link(plain, plain.replace("train-", "t10k-"))  # torchvision insists on both.
        data = Path(self.plain).read_bytes()
        self.shape = struct.unpack(">3I", data[4:16])
        self.pixels = np.frombuffer(data, "u1", offset=16).reshape(self.shape)
        self.labels = np.fromfile(self.plain_labels, "u1", offset=8).astype("i8")
        self.title = f"{name}, {self.shape[0]:,} images"
        self.cache = str(scratch / "cache")

    @cached_property
    def normalized(self):
        return self.pixels / np.float32(255)

    @cached_property
    def entry(self):
        return idxmap.load(self.gz).filename

    def repeated(self, folder, times):
        """Write the pair `times` over, as gzip members so that nothing is compressed again."""
        count = self.shape[0] * times
        paths = []
        for name, head, data in (
            ("images", struct.pack(">4I", 2051, count, *self.shape[1:]), self.pixels),
            ("labels", struct.pack(">2I", 2049, count), self.labels.astype("u1")),
        ):
            member = gzip.compress(data.tobytes(), 6)
            path = folder / f"train-{name}.gz"
            with open(path, "wb") as file:
                file.writelines([gzip.compress(head), *[member] * times])
                os.fsync(file.fileno())
            paths.append(str(path))
        return paths
