"""Exporting to CSV, .npz and PNG files, and importing the result."""

import csv
import os

import numpy as np
import pytest
from helpers import assert_same, files_in, put
from odd_datasets import DATASETS, IMAGES, NOT_PICTURES, assert_equal, tree
from PIL import Image

from idxmap import DatasetError, IdxError, export_dataset, import_dataset, open_dataset


@pytest.mark.parametrize("target", ["out.csv", "OUT.CSV.gz", "out.npz", "out"])
@pytest.mark.parametrize("name", DATASETS | NOT_PICTURES)
def test_an_export_imports_the_same(tmp_path, name, target):
    dataset, path = (DATASETS | NOT_PICTURES)[name], tmp_path / "inner" / target
    if target == "out" and name in NOT_PICTURES:
        with pytest.raises(DatasetError, match=r"PNGs hold uint8.*\.npz"):
            export_dataset(dataset, path)
        assert not tree(tmp_path)
        return
    export_dataset(dataset, path)
    assert {made.name for made in path.parent.iterdir()} <= {
        target,
        target + ".idxmap.json",
    }
    assert os.listdir(tmp_path) == ["inner"]
    written = import_dataset(path, tmp_path / "back")
    assert sorted(written) == sorted((tmp_path / "back").iterdir())
    assert_equal(open_dataset(tmp_path / "back"), dataset)


def test_what_other_programs_see(tmp_path):
    dataset = DATASETS["names"]
    for target in "a.csv", "a.npz", "a":
        export_dataset(dataset, tmp_path / target)
    header, *rows = csv.reader((tmp_path / "a.csv").read_text().splitlines())
    assert header[:3] == ["label", "pixel0", "pixel1"]
    assert np.array_equal(np.array(rows, int), np.c_[dataset.labels, IMAGES.reshape(12, -1)])
    with np.load(tmp_path / "a.npz") as arrays:
        assert_same(arrays["x_train"], IMAGES)
        assert_same(arrays["y_train"], dataset.labels)
    assert_same(np.asarray(Image.open(tmp_path / "a" / "0_T_shirt_top" / "11.png")), IMAGES[11])
    assert len({path.parent for path in (tmp_path / "a").glob("*/*.png")}) == 12


def test_force_removes_nothing_that_is_not_an_export(tmp_path):
    put(tmp_path / "a.csv" / "thesis.txt", b"mine")
    for target, cause in [("", "not from an export"), ("a.csv", "is a folder")]:
        with pytest.raises(IdxError, match=cause):
            export_dataset(DATASETS["plain"], tmp_path / target, force=True)
    with pytest.raises(IdxError, match="not a folder"):
        DATASETS["plain"].save(tmp_path / "a.csv" / "thesis.txt" / "x", force=True)
    with pytest.raises(IdxError, match=r"expected \.csv"):
        export_dataset(DATASETS["plain"], tmp_path / "a.parquet")
    assert files_in(tmp_path) == ["thesis.txt"]
