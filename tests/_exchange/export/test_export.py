"""Exporting to CSV, .npz and PNG files, and importing the result."""

import csv
import gzip
import os
import shutil

import numpy as np
import pytest
from helpers import ROOT, assert_same, files_in, put
from odd_datasets import DATASETS, IMAGES, LABELS, NOT_PICTURES, assert_equal, tree
from PIL import Image

from idxmap import Dataset, DatasetError, IdxError, export_dataset, import_dataset, open_dataset


@pytest.mark.parametrize("target", ["out.csv", "OUT.CSV.gz", "out.npz", "out"])
@pytest.mark.parametrize("name", DATASETS | NOT_PICTURES)
def test_an_export_imports_the_same(tmp_path, name, target):
    if "csv" in target.lower():
        pytest.importorskip("pyarrow")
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


def imported(source, split="train"):
    if ".csv" in source.name:
        pytest.importorskip("pyarrow")
    import_dataset(source, source.parent / "back", force=True)
    return open_dataset(source.parent / "back", split)


def test_force_refuses_for_an_export_that_does_not_list_its_pictures(tmp_path):
    shutil.copytree(ROOT / "tests" / "stored" / "exports-v1" / "a", tmp_path / "a")
    before = tree(tmp_path)
    with pytest.raises(DatasetError, match="Remove the folder"):
        export_dataset(DATASETS["plain"], tmp_path / "a", force=True)
    assert tree(tmp_path) == before


@pytest.mark.parametrize("target", ["a.csv", "a.npz", "a"])
@pytest.mark.parametrize("split", ["test", "val", "extra"])
def test_the_split_keeps_its_name(tmp_path, split, target):
    DATASETS["plain"].save(tmp_path / "saved", split)
    export_dataset(open_dataset(tmp_path / "saved", split), tmp_path / target)
    assert imported(tmp_path / target, split).split_name == split
    assert not list(tmp_path.glob("back/train*"))
    if target.endswith(".npz"):
        with np.load(tmp_path / target) as arrays:
            assert_same(arrays[f"x_{split}"], IMAGES)
            assert_same(arrays[f"y_{split}"], LABELS.astype("i8"))


@pytest.mark.parametrize("target", ["out.csv", "out.npz", "out"])
def test_booleans_stay_booleans(tmp_path, target):
    export_dataset(Dataset(IMAGES > 127, LABELS), tmp_path / target)
    back = imported(tmp_path / target)
    assert_same(back.images, IMAGES > 127)
    assert back.arrays()[0].max() == 1


@pytest.mark.parametrize("names", [["a.csv", "a.csv.gz"], ["a.csv.gz", "a.csv"]])
def test_two_tables_have_their_own_notes(tmp_path, names):
    datasets = [Dataset(IMAGES, LABELS, classes=classes) for classes in ("abcd", "wxyz")]
    for name, dataset in zip(names, datasets, strict=True):
        export_dataset(dataset, tmp_path / name)
    for name, dataset in zip(names, datasets, strict=True):
        assert_equal(imported(tmp_path / name), dataset)
        shutil.rmtree(tmp_path / "back")


def test_notes_without_the_gz_serve_only_their_own_table(tmp_path):
    export_dataset(DATASETS["names"], tmp_path / "a.csv.gz")
    (tmp_path / "a.csv.gz.idxmap.json").rename(tmp_path / "a.csv.idxmap.json")
    header = ",".join(["label", *(f"pixel{at}" for at in range(16))])
    np.savetxt(
        tmp_path / "a.csv", np.c_[LABELS, IMAGES.reshape(12, 16)], "%d", ",", "\n", header, "", ""
    )
    for step in "beside a stranger", "beside a new export":
        assert_equal(imported(tmp_path / "a.csv.gz"), DATASETS["names"])
        shutil.rmtree(tmp_path / "back")
        assert_equal(imported(tmp_path / "a.csv"), DATASETS["plain"])
        shutil.rmtree(tmp_path / "back")
        if step == "beside a stranger":
            export_dataset(DATASETS["plain"], tmp_path / "a.csv", force=True)


def test_an_unpacked_table_keeps_its_notes(tmp_path):
    export_dataset(DATASETS["names"], tmp_path / "a.csv.gz")
    put(tmp_path / "a.csv", gzip.decompress((tmp_path / "a.csv.gz").read_bytes()))
    assert_equal(imported(tmp_path / "a.csv"), DATASETS["names"])


@pytest.mark.parametrize("name", ["plain", "unlabelled", "partly labelled", "channels first"])
def test_force_replaces_pictures_and_leaves_the_rest(tmp_path, name):
    export_dataset(DATASETS[name], tmp_path)
    mine = ["README", "sheet.png", "plots/7.png", "0/Thumbs.db"]
    for file in mine:
        put(tmp_path / file, b"mine")
    export_dataset(Dataset(IMAGES[:1], [0], classes=["new"]), tmp_path, force=True)
    left = {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*") if path.is_file()}
    assert left == {*mine, "new/0.png", "classes.idxmap.json"}


@pytest.mark.parametrize(
    "name", ["0/20240131.png", "0/7.png", "0/07.png", "0/12.png", "0/photo.jpg", "new/0.png"]
)
def test_force_refuses_for_a_users_picture(tmp_path, name):
    export_dataset(DATASETS["plain"], tmp_path)
    put(tmp_path / name, (tmp_path / "3" / "00.png").read_bytes())
    before = tree(tmp_path)
    with pytest.raises(DatasetError, match=f"{name.replace('/', '.')}.* not from an export"):
        export_dataset(Dataset(IMAGES[:1], [0], classes=["new"]), tmp_path, force=True)
    assert tree(tmp_path) == before


def test_force_refuses_for_a_replaced_picture(tmp_path):
    export_dataset(DATASETS["plain"], tmp_path)
    Image.new("L", (9, 9)).save(tmp_path / "2" / "07.png")
    before = tree(tmp_path)
    with pytest.raises(DatasetError, match=r"07\.png"):
        export_dataset(DATASETS["plain"], tmp_path, force=True)
    assert tree(tmp_path) == before


def test_force_refuses_for_an_edited_picture(tmp_path):
    export_dataset(DATASETS["plain"], tmp_path)
    Image.fromarray(~IMAGES[7]).save(tmp_path / "2" / "07.png")
    with pytest.raises(DatasetError, match=r"07\.png: .*has changed"):
        export_dataset(DATASETS["plain"], tmp_path, force=True)


@pytest.mark.parametrize("names", [["a", "con"], ["b", "a"], ["A", "a"]])
def test_folders_that_need_their_labels(tmp_path, names):
    export_dataset(Dataset(IMAGES[:2], [0, 1], classes=names), tmp_path)
    assert sorted(os.listdir(tmp_path))[:2] == [f"0_{names[0]}", f"1_{names[1]}"]
