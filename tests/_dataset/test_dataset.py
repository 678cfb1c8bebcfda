"""Views, splits, statistics, pictures and pickling."""

import os
import pickle
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import CODES, FASHION, assert_same, needs_fashion, pixels, put, put_pair

import idxmap
from idxmap import Dataset

IMAGES, LABELS = pixels(20, 6, 5), np.arange(20) % 4


@pytest.mark.parametrize("kind", CODES)
def test_compression_makes_no_difference(write, kind):
    images = (IMAGES // 2).astype(kind)
    for suffix in "", ".gz":
        dataset = Dataset(write(images, "x" + suffix), write(LABELS.astype("i2"), "y" + suffix))
        assert dataset.images.dtype == dataset[3][0].dtype == images.dtype
        assert_same(dataset[-1][0], images[-1])
        assert (dataset[-1][1], type(dataset[-1][1])) == (3, int)
        exact = images.astype("f8" if kind in ("i4", "f8") else "f4")
        assert_same(dataset.arrays()[0], exact / np.float32(255) if kind == "u1" else exact)


def test_classes():
    dataset = Dataset(IMAGES[:2], [0, 2])
    assert (dataset.classes, dataset.num_classes) == (["0", "1", "2"], 3)
    assert dataset.subset([0]).num_classes == 3
    named = Dataset(IMAGES[:2], [0, 2], classes="abcd")
    assert named.classes == ["a", "b", "c", "d"]
    assert named.stats().class_counts.tolist() == [1, 0, 1, 0]
    assert named.arrays(one_hot=True)[1].tolist() == [[1, 0, 0, 0], [0, 0, 1, 0]]
    with pytest.raises(idxmap.DatasetError, match="index 1 is 2, outside"):
        Dataset(IMAGES[:2], [0, 2], classes="ab")


def test_the_callers_arrays_are_left_alone():
    images, labels = IMAGES.copy(), LABELS.copy()
    dataset = Dataset(images, labels)
    assert images.flags.writeable
    assert labels.flags.writeable
    assert np.shares_memory(dataset.images, images)
    for view in dataset, dataset.subset([1, 0]):
        assert not any(a.flags.writeable for a in (view.images, view.labels, view.indices))


@pytest.mark.parametrize(
    "chosen",
    [
        [5, 1, 1, -1],
        [],
        slice(2, 9, 3),
        slice(None, None, -1),
        slice(-99, -99, -1),
        LABELS[:10] == 1,
    ],
)
def test_subset_of_a_subset(chosen):
    rows = np.arange(20)[::2][chosen]
    for evens in slice(None, None, 2), range(0, 20, 2):
        subset = Dataset(IMAGES, LABELS).subset(evens).subset(chosen)
        assert subset.indices.tolist() == rows.tolist()
        assert_same(subset.images, IMAGES[rows])
        assert subset.labels.tolist() == [label for _, label in subset] == LABELS[rows].tolist()
        assert_same(subset.arrays(dtype="native")[0], IMAGES[rows])


def test_bad_indices():
    dataset = Dataset(IMAGES, LABELS)
    for chosen in [20], [-21], [True], np.array([2**64 - 1], "u8"):
        with pytest.raises(IndexError):
            dataset.subset(chosen)
    with pytest.raises(IndexError):
        dataset[20]
    with pytest.raises(TypeError):
        dataset.subset([0.5])


def test_views_batches_and_statistics_hold_no_copy():
    images = pixels(20_000, 28, 28)
    dataset = Dataset(images, np.zeros(20_000, int))
    tracemalloc.start()
    try:
        train, _ = dataset.split()
        train.stats()
        assert sum(len(x) for x, _ in train.batches(64, True)) == 18_000
        assert tracemalloc.get_traced_memory()[1] < images.nbytes / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("ratio", [0.1, 0.5, 0.75, 0.9])
@pytest.mark.parametrize("stratify", [False, True])
def test_split(ratio, stratify):
    counts = np.array([500, 0, 33, 7, 1, 60])
    dataset = Dataset(pixels(601, 2, 2), np.repeat(np.arange(6), counts))
    first, second = dataset.split(ratio, 1, stratify)
    assert len(first) == round(601 * ratio)
    assert sorted([*first.indices, *second.indices]) == list(range(601))
    assert_same(dataset.split(ratio, 1, stratify)[0].indices, first.indices)
    assert {*dataset.split(ratio, 2, stratify)[0].indices} != {*first.indices}
    if stratify:
        assert (abs(first.stats().class_counts - counts * len(first) / 601) < 1).all()


@pytest.mark.parametrize("kind", ["u1", "i2", "f8"])
def test_stats(kind, kernel):
    images = (pixels(700, 20, 21) * (pixels(700, 20, 21, seed=1) > 99)).astype(kind)
    if kind == "f8":
        images += 1e9
    images[[3, 500]] = 0
    rows = np.arange(700)[::-1][:600]
    stats = Dataset(images, np.arange(700) % 3).subset(rows).stats()
    values = images[rows] / (255 if kind == "u1" else 1)
    assert (stats.mean, stats.std) == pytest.approx((values.mean(), values.std()), rel=1e-12)
    assert stats.zero_fraction == (values == 0).mean()
    assert (stats.blank_images, stats.class_counts.tolist()) == (1, [200, 200, 200])


def test_an_empty_dataset():
    dataset = Dataset(IMAGES[:0], LABELS[:0])
    assert np.isnan(dataset.stats().mean)
    assert list(dataset.batches(4)) == []
    assert dataset.arrays(flatten=True)[0].shape == (0, 30)
    assert [len(part) for part in dataset.split(stratify=True)] == [0, 0]


@needs_fashion
def test_fashion_mnist_statistics():
    stats = idxmap.open_dataset(FASHION).stats()
    assert (round(stats.mean, 4), round(stats.std, 4)) == (0.2860, 0.3530)
    assert stats.class_counts.tolist() == [6000] * 10


def test_show(capsys):
    image = np.array([[255, 0, 128], [0, 64, 255]], "u1")
    text = Dataset(image[None], [1], classes=["no", "yes\x1b"]).show(0)
    assert capsys.readouterr().out == f"{text}\n" == "#0: label 1 (yes\\x1b)\n██  ▒▒\n  ░░██\n"
    assert (
        Dataset(np.full((1, 400, 200, 3), 255, "u1"), [0]).show(0).split("\n")[1:]
        == ["█" * 40] * 40
    )
    assert Dataset(np.array([[-1, 1, np.nan, -1]]), [0]).show(0).split("\n")[1:] == ["  ██", "▒▒"]


def test_notebook_display_escapes_its_text(monkeypatch):
    dataset = Dataset(IMAGES, LABELS, classes=["<script>", "b", "c", "d"])
    page = dataset._repr_html_()
    assert page.count("data:image/png") == 8
    assert "20 images" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert dataset._repr_html_().count("<pre") == 8


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_pickles_as_paths_and_notices_a_change(tmp_path, monkeypatch, suffix):
    images, _ = put_pair(tmp_path / "data", count=5000, suffix=suffix)
    monkeypatch.chdir(tmp_path)
    dataset = idxmap.open_dataset("data")
    subset = dataset.subset([7, 3])
    assert (len(dataset.images), len(dataset.indices), len(dataset.labels)) == (5000,) * 3
    pickles = pickle.dumps(dataset), pickle.dumps(subset)
    assert max(map(len, pickles)) < 2000
    monkeypatch.chdir(tmp_path / "data")
    assert_same(pickle.loads(pickles[0]).images, images)
    assert_same(pickle.loads(pickles[1]).images, images[[7, 3]])

    path = tmp_path / "data" / f"train-images-idx3-ubyte{suffix}"
    del dataset, subset
    before = path.stat()
    os.replace(put(tmp_path / f"new{suffix}", images[::-1]), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(idxmap.ChangedError, match="train-images"):
        pickle.loads(pickles[0])


def test_a_dataset_of_arrays_pickles_with_its_data():
    copy = pickle.loads(pickle.dumps(Dataset(IMAGES, LABELS, classes="abcd").subset([2])))
    assert_same(copy.images, IMAGES[[2]])
    assert copy.classes == list("abcd")


@pytest.mark.parametrize("shape", [(1,), (5, 7), (28, 28), (3, 9, 9), (9, 9, 3), (300, 301)])
def test_stats_of_bytes_are_exact_in_any_view(shape, kernel):
    images = pixels(120, *shape) // 200 * 255  # Many zeros, and the largest squares.
    images[:40], images[[50, 70, 110]] = 255, 0
    images.reshape(120, -1)[50, -1] = 1
    whole = Dataset(images)
    joined = idxmap.concat([Dataset(images[:60]), Dataset(images[60:])])
    for rows in slice(None), slice(45, 80), slice(65, None), slice(3, 9), slice(None, None, -2):
        values = images[rows].astype(np.int64)
        total, squares, count = int(values.sum()), int((values**2).sum()), values.size
        for stats in whole[rows].stats(), joined[rows].stats():
            assert stats.mean == pytest.approx(total / count / 255, rel=1e-15)
            variance = (count * squares - total**2) / (count * 255) ** 2
            assert stats.std == pytest.approx(variance**0.5, rel=1e-14)
            assert stats.zero_fraction == (values == 0).sum() / count
            assert stats.blank_images == sum(not image.any() for image in values)
