"""Datasets by name, and downloads from a server on loopback."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    CONTAINERS,
    assert_same,
    encode,
    files_in,
    gz,
    pixels,
    put,
    put_pair,
    run_command,
    zipped,
)

import idxmap
from idxmap import open_dataset

IMAGES, LABELS = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"


def test_downloads_only_when_asked_and_only_what_is_missing(published_mnist, mirror, tmp_path):
    with pytest.raises(idxmap.DatasetError, match="download=True") as caught:
        open_dataset("mnist", root=tmp_path)
    assert isinstance(caught.value, FileNotFoundError)
    assert str(tmp_path / "mnist") in str(caught.value)
    assert mirror.requests == []
    put(tmp_path / "mnist" / LABELS.removesuffix(".gz"), published_mnist["train"][1])
    for _ in range(2):
        dataset = open_dataset("MNIST", root=tmp_path, download=True)
        assert_same(dataset.images, published_mnist["train"][0])
    assert mirror.requests == [("good", IMAGES, f"idxmap/{idxmap.__version__}")]


def test_load_splits_into_the_default_root_which_clearing_spares(published_mnist, monkeypatch):
    root = Path(os.environ["IDXMAP_DATA_DIR"])
    monkeypatch.setenv("IDXMAP_CACHE_DIR", str(root / "mnist"))
    train, validation, test = idxmap.load_splits("mnist", download=True)
    assert (len(train), len(validation)) == (18, 2)
    assert_same(test.images, published_mnist["test"][0])
    del train, validation, test
    assert len(idxmap.cache.clear()) == 4
    assert len(files_in(root / "mnist")) == 4


@pytest.mark.parametrize(
    ("name", "split"), [("mnist", "test"), ("qmnist", "test10k"), ("qmnist", "test50k")]
)
def test_load_splits_does_not_train_on_any_part_of_the_test_split(tmp_path, name, split):
    put_pair(tmp_path / "mnist", "t10k")
    put(tmp_path / "qmnist" / "qmnist-test-images-idx3-ubyte", pixels(10_005, 2, 2))
    put(tmp_path / "qmnist" / "qmnist-test-labels-idx2-int", pixels(10_005, 8).astype("i4") % 10)
    with pytest.raises(ValueError, match=f"to train on, which cannot be '{split}'"):
        idxmap.load_splits(name, split=split, root=tmp_path)


def test_a_mirror_with_a_folder_for_each_dataset(published_mnist, mirror):
    mirror.files = {f"mnist/{name}": content for name, content in mirror.files.items()}
    assert len(open_dataset("mnist", download=True)) == 20


def test_broken_files_are_not_taken_for_downloaded(published_mnist, tmp_path, capsys):
    path = put(tmp_path / "mnist" / IMAGES, b"<html>")
    put(tmp_path / "mnist" / LABELS, published_mnist["train"][1])
    with pytest.raises(idxmap.FormatError, match="web page"):
        open_dataset("mnist", root=tmp_path)
    assert len(open_dataset("mnist", root=tmp_path, download=True)) == 20
    path.write_bytes(path.read_bytes()[:-50])
    assert run_command("download", "mnist", "--root", tmp_path) == 1
    assert "Delete that file" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "folder", "last_class"),
    [
        ("mnist", "MNIST/raw", "9"),
        ("fashion-mnist", "FashionMNIST/raw", "Ankle boot"),
        ("kmnist", "kmnist", "を"),
    ],
)
def test_files_already_there_are_used(mirror, tmp_path, name, folder, last_class):
    images, _ = put_pair(tmp_path / folder)
    dataset = open_dataset(name, root=tmp_path, download=True)
    assert_same(dataset.images, images)
    assert dataset.classes[9:] == [last_class]
    assert mirror.requests == []
    for other in {"mnist", "fashion-mnist", "kmnist"} - {name}:
        with pytest.raises(FileNotFoundError):
            open_dataset(other, root=tmp_path)


def test_emnist_takes_only_expected_members_of_one_download(publish, mirror, tmp_path):
    members = {"../escape": b"", "gzip/emnist-digits-mapping.txt": b""}
    for variant in "digits", "balanced":
        members[f"gzip/emnist-{variant}-{IMAGES}"] = gz(encode(pixels(3, 4, 4)))
        members[f"gzip/emnist-{variant}-{LABELS}"] = gz(encode(np.arange(3, dtype="u1")))
    publish("emnist-digits", {"gzip.zip": zipped(members)})
    for name, classes in ("emnist-digits", 10), ("emnist-balanced", 47):
        assert open_dataset(name, root=tmp_path / "root", download=True).num_classes == classes
    assert len(mirror.requests) == 1
    assert files_in(tmp_path) == sorted(name[5:] for name in members if name.endswith(".gz"))

    put(tmp_path / "by-hand" / "emnist" / "gzip.zip", mirror.files["gzip.zip"])
    assert len(open_dataset("emnist-digits", root=tmp_path / "by-hand")) == 3


@pytest.mark.parametrize("damage", ["cut", "changed"])
def test_a_damaged_emnist_archive(tmp_path, damage):
    archive = bytearray(zipped({f"gzip/emnist-digits-{IMAGES}": gz(encode(pixels(30, 4, 4)))}))
    if damage == "cut":
        del archive[200:]
    else:
        archive[200] ^= 1
    put(tmp_path / "emnist" / "gzip.zip", bytes(archive))
    with pytest.raises(idxmap.CorruptError, match=r"gzip\.zip"):
        open_dataset("emnist-digits", root=tmp_path)
    assert files_in(tmp_path) == ["gzip.zip"]


def test_emnist_is_upright_in_every_way_of_reading(tmp_path, kernel):
    stored, labels = put_pair(tmp_path / "emnist", "emnist-letters-train", 40, classes=[1, 26])
    upright, letters = stored.swapaxes(1, 2), labels.astype("i8") - 1
    opened = open_dataset("emnist-letters", root=tmp_path)
    for dataset in opened, pickle.loads(pickle.dumps(opened)), opened.subset(range(40)):
        assert_same(dataset.images, upright)
        assert_same(dataset[3][0], upright[3])
        assert dataset.labels.tolist() == [label for _, label in dataset] == letters.tolist()
        assert_same(dataset.arrays(flatten=True)[0], upright.reshape(40, -1) / np.float32(255))
        x, y = next(iter(dataset.batches(40, shuffle=False, dtype="native")))
        assert_same(x, upright)
        assert_same(y, letters)
        assert dataset.stats().class_counts[[0, 25]].sum() == 40
        assert dataset.show(0) == idxmap.Dataset(upright, letters, classes=dataset.classes).show(0)
    assert (opened.classes[0], opened.classes[25:]) == ("a", ["z"])
    raw = open_dataset("emnist-letters", root=tmp_path, as_stored=True)
    assert_same(raw.images, stored)
    assert (raw.labels.tolist(), raw.classes[26]) == (labels.tolist(), "z")


def test_a_label_outside_a_named_datasets_classes(tmp_path):
    put_pair(tmp_path / "emnist", "emnist-letters-train", classes=[0])
    with pytest.raises(idxmap.DatasetError, match=r"index 0 is 0, outside.*1 to 26"):
        open_dataset("emnist-letters", root=tmp_path)


def test_qmnist_splits(publish):
    images, table = pixels(10_005, 2, 2), pixels(10_005, 8).astype("i4") % 10
    for prefix, suffix, pack in ("qmnist-test", "gz", gz), ("xnist", "xz", CONTAINERS["xz"]):
        files = {"images-idx3-ubyte": images, "labels-idx2-int": table}
        publish("qmnist", {f"{prefix}-{k}.{suffix}": pack(encode(v)) for k, v in files.items()})
    parts = {"test10k": slice(10_000), "test50k": slice(10_000, None), "nist": slice(None)}
    for split, rows in parts.items():
        dataset = open_dataset("qmnist", split, download=True)
        assert_same(dataset.images, images[rows])
        assert_same(dataset.labels, table[rows, 0].astype("i8"))
    with pytest.raises(idxmap.DatasetError, match=r"no split 'val'.*test50k"):
        open_dataset("qmnist", "val")


def test_a_string_that_is_both_a_folder_and_a_name(tmp_path, monkeypatch):
    named, _ = put_pair(Path(os.environ["IDXMAP_DATA_DIR"], "mnist"), seed=1)
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "mnist" / "model.py", b"# no data here")
    assert_same(open_dataset("mnist").images, named)
    local, _ = put_pair(tmp_path / "mnist", seed=2)
    with pytest.raises(idxmap.DatasetError, match="both a folder"):
        open_dataset("mnist")
    assert_same(open_dataset("./mnist").images, local)
    assert_same(open_dataset(Path("mnist")).images, local)


def test_published_names_are_not_given_to_other_labels(tmp_path):
    put_pair(tmp_path / "emnist", "emnist-letters-train", classes=range(1, 27))
    letters = open_dataset("emnist-letters", root=tmp_path).classes
    with pytest.raises(idxmap.DatasetError, match="another order: 'a' is 0"):
        open_dataset("emnist-letters", root=tmp_path, classes=["N/A", *letters])
    capitals = [letter.upper() for letter in letters]
    assert open_dataset("emnist-letters", root=tmp_path, classes=capitals).classes == capitals
