"""Importing CSV and PNG files, against the same job by hand; and how the costs grow."""

import os
import shutil
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import report
from child import MEMORY, Child
from PIL import Image

import idxmap


def images_of(corpus, source):
    """The floats have four decimals, which only float64 holds."""
    if source == "floats.csv":
        return np.round(corpus.pixels / 255, 4)
    return corpus.pixels


@pytest.fixture(scope="module")
def exported(corpus, tmp_path_factory):
    """Gives the path of the corpus as one of SOURCES, without idxmap's notes."""
    folder = tmp_path_factory.mktemp("exported")

    def path_of(name):
        if not (folder / name).exists():
            dataset = idxmap.Dataset(images_of(corpus, name), corpus.labels)
            idxmap.export_dataset(dataset, folder / name)
            for notes in [*folder.rglob("*.idxmap.json")]:
                notes.unlink()
        return folder / name

    yield path_of
    shutil.rmtree(folder)


def save_by_hand(images, labels, folder):
    idxmap.save(folder / "train-images-idx3-ubyte.gz", images)
    idxmap.save(folder / "train-labels-idx1-ubyte.gz", labels.astype(np.uint8))


def by_pandas(path, folder, corpus):
    table = pytest.importorskip("pandas").read_csv(path)
    labels = table.pop("label").to_numpy()
    images = table.to_numpy(np.float64 if path.name == "floats.csv" else np.uint8)
    save_by_hand(images.reshape(corpus.shape), labels, folder)


def by_pillow(top, folder, corpus):
    paths = sorted(os.path.join(at, name) for at, _, names in os.walk(top) for name in names)
    images = np.stack([np.asarray(Image.open(path)) for path in paths])
    labels = np.array([int(os.path.basename(os.path.dirname(path))) for path in paths])
    save_by_hand(images, labels, folder)


PANDAS = "pandas.read_csv + idxmap.save"
SOURCES = {
    "bytes.csv": ("CSV of bytes", PANDAS, by_pandas),
    "floats.csv": ("CSV of floats", PANDAS, by_pandas),
    "pictures": ("PNGs", "Pillow loop + idxmap.save", by_pillow),
}


@pytest.mark.parametrize("source", SOURCES)
def test_import(race, corpus, exported, tmp_path, source):
    def ours():
        idxmap.import_dataset(path, tmp_path / "ours", force=True)

    def theirs():
        by_hand(path, tmp_path / "theirs", corpus)

    title, peer, by_hand = SOURCES[source]
    path = exported(source)
    (tmp_path / "theirs").mkdir()
    order = slice(None)
    if source == "pictures":
        order = np.argsort(corpus.labels, kind="stable")
    ours()
    theirs()
    for folder in "ours", "theirs":
        found = idxmap.open_dataset(tmp_path / folder)
        assert np.array_equal(found.images, images_of(corpus, source)[order])
        assert np.array_equal(found.labels, corpus.labels[order])
    race(f"importing {title}", peer, lambda: theirs, lambda: ours)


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


@pytest.mark.parametrize("source", SOURCES)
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
    table[SOURCES[source][0]][f"{count:,} rows"] = f"{peak:.0f} MB"
    shutil.rmtree(tmp_path)


def tiny_dataset(count, classes):
    images = np.random.default_rng(0).integers(0, 256, (count, 8, 8), np.uint8)
    return idxmap.Dataset(images, np.arange(count) % classes)


def rows_job(count, folder):
    idxmap.export_dataset(tiny_dataset(count, 10), folder / "a.csv")
    (folder / "a.csv.idxmap.json").unlink()
    return lambda: idxmap.import_dataset(folder / "a.csv", folder / "out", force=True)


def labelled_rows(count):
    """A header, and rows with an id, a label, a split and 64 pixels."""
    yield ["name", "label", "split", *(f"pixel{at}" for at in range(64))]
    for at, (image, label) in enumerate(tiny_dataset(count, 10)):
        yield [f"scan_{at}", label, "train" if at % 5 else "test", *image.ravel().tolist()]


def splits_job(count, folder):
    folder.mkdir()
    lines = (",".join(map(str, row)) for row in labelled_rows(count))
    (folder / "a.csv").write_text("\n".join(lines))
    return lambda: idxmap.import_dataset(folder / "a.csv", folder / "out", force=True)


def workbook_job(count, folder):
    folder.mkdir()
    book = pytest.importorskip("openpyxl").Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in labelled_rows(count):
        sheet.append(row)
    book.save(folder / "a.xlsx")
    return lambda: idxmap.import_dataset(folder / "a.xlsx", folder / "out", force=True)


def columns_job(count, folder):
    images = np.random.default_rng(0).integers(0, 256, (400, count), np.uint8)
    idxmap.export_dataset(idxmap.Dataset(images, np.arange(400) % 10), folder / "a.csv")
    return lambda: idxmap.import_dataset(folder / "a.csv", folder / "out", force=True)


def classes_job(count, folder):
    idxmap.export_dataset(tiny_dataset(count, count), folder / "in")
    (folder / "in" / "classes.idxmap.json").unlink()
    return lambda: idxmap.import_dataset(folder / "in", folder / "out", force=True)


def replacing_job(count, folder):
    dataset = tiny_dataset(count, 10)
    idxmap.export_dataset(dataset, folder)
    return lambda: idxmap.export_dataset(dataset, folder, force=True)


def joining_job(count, folder):
    whole = tiny_dataset(count, 10)
    parts = [idxmap.Dataset(image[None].copy(), [label]) for image, label in whole]
    return lambda: idxmap.concat(parts).images


GROWTH_TABLE = "importing: CPU time for each of the"
GROWING = {
    "rows of a CSV file": (rows_job, 50_000),
    "rows with a column of splits": (splits_job, 20_000),
    "rows of a workbook": (workbook_job, 1_000),
    "columns of a CSV file": (columns_job, 5_000),
    "classes of pictures": (classes_job, 2_000),
    "pictures that an export replaces": (replacing_job, 2_000),
    "parts that concat joins": (joining_job, 2_000),
}


def least_cpu_seconds(job):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        job()
        seconds.append(time.process_time() - start)
    return min(seconds)


@pytest.mark.parametrize("name", GROWING)
def test_growth(benchmark, request, corpus, tmp_path, name):
    if not request.config.getoption("scale"):
        pytest.skip("needs --scale")
    if name in report.FIGURES.get(GROWTH_TABLE, {}):
        pytest.skip("the same for every corpus")
    make_job, count = GROWING[name]
    small = make_job(count, tmp_path / "small")
    benchmark.group = "growth of the time"
    benchmark.pedantic(small, rounds=1)
    if not benchmark.disabled:
        large = make_job(10 * count, tmp_path / "large")
        report.FIGURES[GROWTH_TABLE][name] = {
            "count": f"{count:,}",
            "at that count": f"{least_cpu_seconds(small) / count * 1e6:.1f} us",
            "at ten times as many": f"{least_cpu_seconds(large) / count * 1e5:.1f} us",
        }
    shutil.rmtree(tmp_path, ignore_errors=True)
