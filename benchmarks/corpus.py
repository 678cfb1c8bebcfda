"""The files that the benchmarks read."""

import gzip
import os
import struct
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest

import idxmap
from idxmap._cli.synthetic import write_digits
from idxmap._discover import Folder

FASHION = Path("/usr/share/datasets/fashion-mnist")
SYNTHETIC = "synthetic digits"


def only_in_full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


def sources():
    """Folders by name: those in IDXMAP_BENCH_DATA, else Fashion-MNIST, else none."""
    named = [
        Path(part) for part in os.environ.get("IDXMAP_BENCH_DATA", "").split(os.pathsep) if part
    ]
    folders = named or [FASHION] * FASHION.is_dir()
    return {folder.resolve().name: folder for folder in folders} or {SYNTHETIC: None}


class Corpus:
    """One pair of images and labels, gzipped and plain, in torchvision's layout."""

    def __init__(self, name, folder, scratch):
        self.name, self.root = name, scratch
        if folder is None:
            write_digits(folder := scratch)
        pair = Folder(folder).choose(None)
        (raw := scratch / "MNIST" / "raw").mkdir(parents=True)
        self.gz, self.gz_labels, self.plain, self.plain_labels = (
            str(folder / f"train-{role}-ubyte{suffix}")
            for folder, suffix in ((scratch, ".gz"), (raw, ""))
            for role in ("images-idx3", "labels-idx1")
        )
        for copies, packed, plain in (
            (pair.images, self.gz, self.plain),
            (pair.labels, self.gz_labels, self.plain_labels),
        ):
            data = max(copies, key=lambda file: file.path.suffix == ".gz").path.read_bytes()
            data = data if data.startswith(b"\x1f\x8b") else gzip.compress(data, 6)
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
        count, paths = self.shape[0] * times, []
        for name, head, data in (
            ("images", struct.pack(">4I", 2051, count, *self.shape[1:]), self.pixels),
            ("labels", struct.pack(">2I", 2049, count), self.labels.astype("u1")),
        ):
            member = gzip.compress(data.tobytes(), 6)
            with open(path := folder / f"train-{name}.gz", "wb") as file:
                file.writelines([gzip.compress(head), *[member] * times])
                os.fsync(file.fileno())
            paths.append(str(path))
        return paths
