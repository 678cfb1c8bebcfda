"""Importing CSV and PNG files, against merely reading them. idxmap also writes gzip files."""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import report
from child import MEMORY, Child
from PIL import Image

import idxmap


@pytest.fixture(scope="module")
def exported(corpus, tmp_path_factory):
    """Gives the path of the corpus as "a.csv" or as "pictures", without idxmap's notes."""
    folder = tmp_path_factory.mktemp("exported")

    def path_of(name):
        if not (folder / name).exists():
            idxmap.export_dataset(idxmap.Dataset(corpus.pixels, corpus.labels), folder / name)
            for notes in [*folder.rglob("*.idxmap.json")]:
                notes.unlink()
        return folder / name

    yield path_of
    shutil.rmtree(folder)


def by_pandas(path):
    return pytest.importorskip("pandas").read_csv(path).to_numpy()[:, 1:]


def by_pandas_as_uint8(path):
    return pytest.importorskip("pandas").read_csv(path, dtype=np.uint8).to_numpy()[:, 1:]


def by_loadtxt(path):
    return np.loadtxt(path, np.uint8, delimiter=",", skiprows=1)[:, 1:]


def by_pillow(folder):
    paths = [os.path.join(at, name) for at, _, names in os.walk(folder) for name in names]
    return np.stack([np.asarray(Image.open(path)) for path in sorted(paths)])


PEERS = {
    "a.csv": {
        "pandas.read_csv": by_pandas,
        "pandas.read_csv, as uint8": by_pandas_as_uint8,
        "np.loadtxt": by_loadtxt,
    },
    "pictures": {"Pillow loop": by_pillow},
}
GROUPS = {"a.csv": "importing CSV", "pictures": "importing PNGs"}


@pytest.mark.parametrize(
    ("source", "name"),
    [(source, name) for source, peers in PEERS.items() for name in peers],
)
def test_import(race, corpus, exported, tmp_path, source, name):
    def ours():
        idxmap.import_dataset(path, tmp_path, force=True)

    path, peer = exported(source), PEERS[source][name]
    order = np.argsort(corpus.labels, kind="stable") if source == "pictures" else slice(None)
    ours()
    for found in peer(path), idxmap.open_dataset(tmp_path).images:
        assert np.array_equal(found.reshape(corpus.shape), corpus.pixels[order])
    race(GROUPS[source], name, lambda: lambda: peer(path), lambda: ours)


def _ten_times(source: Path, target: Path):
    if source.is_file():
        header, _, rows = source.read_bytes().partition(b"\n")
        with open(target, "wb") as file:
            file.writelines([header, b"\n", *[rows] * 10])
        return
    for folder in source.iterdir():
        (target / folder.name).mkdir(parents=True)
        for name in os.listdir(folder):
            for copy in range(10):
                os.link(f"{folder}/{name}", f"{target}/{folder.name}/{copy}{name}")


@pytest.mark.parametrize("source", PEERS)
@pytest.mark.parametrize("times", [1, 10])
def test_peak_memory(benchmark, request, corpus, exported, tmp_path, source, times):
    if not request.config.getoption("scale") or sys.platform != "linux":
        pytest.skip("needs --scale, and Linux")
    if times > 1 and benchmark.disabled:
        pytest.skip("the same code as at the file's own size")
    path = exported(source)
    if times > 1:
        _ten_times(path, tmp_path / source)
        path = tmp_path / source
    timed = f"idxmap.import_dataset({str(path)!r}, {str(tmp_path / 'out')!r})"
    child = Child(f"import idxmap\n{MEMORY}", timed, "memory('VmHWM')")
    benchmark.group = "peak memory of an import"
    benchmark.pedantic(child, rounds=1)
    peak, count = child.finish(), corpus.shape[0] * times
    assert idxmap.read_header(tmp_path / "out" / "train-images-idx3-ubyte.gz").shape[0] == count
    table = report.FIGURES["importing: peak memory of the whole process"]
    table[GROUPS[source].split()[1]][f"{count:,} rows"] = f"{peak:.0f} MB"
    shutil.rmtree(tmp_path)
