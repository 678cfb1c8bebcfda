"""Datasets of every form that saving and exporting must keep."""

import numpy as np
from helpers import assert_same, hard_values, pixels

import idxmap
from idxmap import Dataset

IMAGES, LABELS = pixels(12, 4, 4), np.array([3, 1, 0, 2] * 3)
NAMES = ["T-shirt/top", "..", "=1+1", "CON", "", "a", "A", "お\n", "x" * 300, "train", "\\", "\0"]
DATASETS = {
    "plain": Dataset(IMAGES, LABELS),
    "names": Dataset(IMAGES, np.arange(12)[::-1], classes=NAMES),
    "splits as names": Dataset(IMAGES, LABELS % 2, classes=["test", "train"]),
    "unused classes": Dataset(IMAGES, LABELS * 100)[1:3],
    "unlabelled": Dataset(IMAGES),
    "unlabelled, with names": Dataset(IMAGES, classes=["a", "b"]),
    "partly labelled": Dataset(IMAGES, LABELS - 1, classes="abc"),
    "view": idxmap.concat([Dataset(IMAGES, LABELS)[::-2], Dataset(~IMAGES, LABELS)]).select([2, 0]),
    "oblong": Dataset(pixels(12, 3, 5), LABELS),
    "colour": Dataset(pixels(12, 5, 6, 3), LABELS),
    "channels first": Dataset(pixels(12, 3, 3, 3), LABELS, channels="first"),
    "one channel": Dataset(pixels(12, 1, 6, 5), LABELS),
    "grey and alpha": Dataset(pixels(12, 5, 6, 2), LABELS),
    "alpha": Dataset(pixels(12, 5, 6, 4), LABELS),
    "one pixel": Dataset(pixels(12, 1, 1), LABELS),
}
NOT_PICTURES = {
    **{k: Dataset(hard_values(k)[:12], LABELS) for k in ("i1", "i2", "i4", "f4", "f8")},
    "whole floats": Dataset(IMAGES.astype("f4"), LABELS),
    "flat": Dataset(pixels(12, 16), LABELS),
    "empty": Dataset(IMAGES, LABELS)[:0],
}


def assert_equal(found, wanted):
    assert_same(found.images, wanted.images)
    assert (found.labels.tolist(), found.classes) == (wanted.labels.tolist(), wanted.classes)
    assert repr(found).partition(", from")[0].rstrip(">") == repr(wanted).rstrip(">")


def tree(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
