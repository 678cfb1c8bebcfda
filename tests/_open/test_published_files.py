"""Which of the files under a root a named dataset takes, and when they are another's."""

import hashlib
import os
import shutil

import numpy as np
import pytest
from helpers import (
    CONTAINERS,
    FASHION,
    assert_same,
    encode,
    gz,
    needs_fashion,
    pixels,
    put,
    put_pair,
    read_fashion,
    run_command,
)

import idxmap
from idxmap import IdxWarning, open_dataset

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
TABLE = pixels(12, 8).astype("i4") % 10


def put_digits(folder, prefix="train"):
    """Labels that begin as MNIST's training labels do, with as many images."""
    labels = np.zeros(60_000, "u1")
    labels[:20] = [*map(int, "50419213143536172869")]
    put(folder / f"{prefix}-images-idx3-ubyte", np.zeros((60_000, 1, 1), "u1"))
    put(folder / f"{prefix}-labels-idx1-ubyte", labels)


@pytest.fixture
def stand_ins():
    return pytest.importorskip("idxmap.torch")


def test_digits_under_the_name_of_clothes(tmp_path):
    for name in "mnist", "fashion-mnist":
        put_digits(tmp_path / name)
    put_digits(tmp_path / "qmnist", "qmnist-train")
    with pytest.raises(idxmap.DatasetError, match="file of mnist, but is opened as fashion-mnist"):
        open_dataset("fashion-mnist", root=tmp_path)
    for name in "mnist", "qmnist":
        open_dataset(name, root=tmp_path)


@needs_fashion
@pytest.mark.parametrize("pack", [bytes, *CONTAINERS.values()], ids=["plain", *CONTAINERS])
def test_clothes_in_any_container(tmp_path, pack):
    put(tmp_path / "kmnist/t10k-images", np.zeros((10_000, 1, 1), "u1"))
    labels = read_fashion("t10k-labels-idx1-ubyte.gz")
    put(tmp_path / "kmnist/t10k-labels", pack(encode(labels)))
    with pytest.raises(
        idxmap.DatasetError, match="t10k-labels: matches a published file of fashion-mnist"
    ):
        open_dataset("kmnist", "test", root=tmp_path)


@needs_fashion
def test_download_looks_at_files_that_are_there(tmp_path, capsys):
    shutil.copytree(FASHION, tmp_path / "mnist")
    assert run_command("download", "mnist", "--root", tmp_path) == 1
    assert "images-idx3-ubyte.gz: matches a published file" in capsys.readouterr().err


@pytest.mark.parametrize("unpacked", [False, True])
def test_a_file_that_is_known_by_its_checksum(tmp_path, publish, unpacked):
    _, labels = put_pair(tmp_path / "mnist", "t10k", suffix="" if unpacked else ".gz")
    content = gz(encode(labels)).ljust(5120, b"\0")  # The size of KMNIST's.
    put(tmp_path / "mnist" / (name := "t10k-labels-idx1-ubyte.gz"), content)
    open_dataset("mnist", "test", root=tmp_path)
    publish("kmnist", {name: content})
    with pytest.raises(idxmap.DatasetError, match="file of kmnist"):
        open_dataset("mnist", "test", root=tmp_path)


def test_an_ordinary_open_takes_no_checksum(published_mnist, monkeypatch):
    open_dataset("mnist", download=True)
    monkeypatch.delattr(hashlib, "file_digest")
    assert len(open_dataset("mnist")) == 20


def test_files_from_two_folders_must_be_the_published_ones(published_mnist, mirror, tmp_path):
    images, labels = published_mnist["train"]
    put(tmp_path / "mnist" / f"{LABELS}.gz", mirror.files[f"{LABELS}.gz"])
    other = put(tmp_path / "MNIST/raw" / f"{IMAGES}.gz", mirror.files[f"{IMAGES}.gz"])
    assert_same(open_dataset("mnist", root=tmp_path).images, images)
    put(other, 255 - images)
    with pytest.raises(FileNotFoundError, match=r"(?s)Without a partner.*raw"):
        open_dataset("mnist", root=tmp_path)
    put(other.with_name(LABELS), 9 - labels)
    assert open_dataset("mnist", root=tmp_path).labels.tolist() == (9 - labels).tolist()
    os.remove(other.with_name(LABELS))
    assert_same(open_dataset("mnist", root=tmp_path, download=True).images, images)


def test_a_download_replaces_an_error_page_that_has_a_copy(published_mnist, tmp_path):
    images, labels = published_mnist["train"]
    put(tmp_path / "mnist" / f"{IMAGES}.gz", b"<html>")
    put(tmp_path / "mnist" / f"{IMAGES} (1).gz", images)
    put(tmp_path / "mnist" / f"{LABELS}.1", labels)
    with pytest.raises(idxmap.DatasetError, match="is broken"):
        open_dataset("mnist", root=tmp_path)
    assert_same(open_dataset("mnist", root=tmp_path, download=True).images, images)


@pytest.fixture
def qmnist(tmp_path):
    """QMNIST's images and classes, without the table."""
    put(tmp_path / "QMNIST/raw" / f"qmnist-{IMAGES}", pixels(12, 6, 5))
    put(tmp_path / "QMNIST/raw" / f"qmnist-{LABELS}", TABLE[:, 0].astype("u1"))
    return tmp_path / "QMNIST/raw/qmnist-train-labels-idx2-int.gz"


def test_qmnist_by_name_takes_either_labels_or_both(qmnist, mirror, tmp_path):
    for _ in range(2):
        dataset = open_dataset("qmnist", root=tmp_path, download=True)
        assert dataset.labels.tolist() == TABLE[:, 0].tolist()
        put(qmnist, TABLE)
    assert mirror.requests == []


def test_the_qmnist_stand_in_fetches_its_table(stand_ins, qmnist, mirror, tmp_path, monkeypatch):
    content = gz(encode(TABLE))
    resource = mirror.url("good") + qmnist.name, hashlib.md5(content).hexdigest()
    monkeypatch.setattr(stand_ins.QMNIST, "resources", {"train": [resource]})
    with pytest.warns(IdxWarning, match="table of labels could not be downloaded"):
        assert len(stand_ins.QMNIST(tmp_path, download=True)) == 12
    with pytest.raises(idxmap.DownloadError):
        stand_ins.QMNIST(tmp_path, compat=False, download=True)
    mirror.files[qmnist.name] = content
    mirror.requests.clear()
    for download in True, True, False:
        dataset = stand_ins.QMNIST(tmp_path, download=download)
        assert dataset.targets.tolist() == TABLE.tolist()
    assert [request[1] for request in mirror.requests] == [qmnist.name]


def test_a_stand_in_warns_unless_it_has_sources_of_its_own(stand_ins, tmp_path):
    class Mine(stand_ins.KMNIST):
        resources = ()

    for name in "KMNIST", "Mine":
        put_digits(tmp_path / name / "raw")
    with pytest.warns(IdxWarning, match="opened as kmnist"):
        stand_ins.KMNIST(tmp_path)
    assert len(Mine(tmp_path)) == 60_000


@pytest.mark.parametrize("name", ["MNIST", "FashionMNIST", "KMNIST", "QMNIST"])
def test_each_file_has_torchvisions_md5(stand_ins, name):
    theirs = getattr(pytest.importorskip("torchvision.datasets"), name)
    assert getattr(stand_ins, name).resources == theirs.resources


def test_emnist_has_torchvisions_address_and_md5(stand_ins):
    theirs = pytest.importorskip("torchvision.datasets").EMNIST
    assert (stand_ins.EMNIST.url, stand_ins.EMNIST.md5) == (theirs.url, theirs.md5)
