"""Finding the pair in folders as people have them."""

import errno
import os

import numpy as np
import pytest
from helpers import assert_same, encode, gz, pixels, put, put_pair, run_command, tarred, zipped

import idxmap
from idxmap import DatasetError, open_dataset

IMAGES, LABELS = pixels(12, 6, 5), pixels(12) % 10
TRAIN_IMAGES, TRAIN_LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def assert_holds(dataset, images, labels):
    assert_same(dataset.images, images)
    assert_same(dataset.labels, labels.astype("i8"))


@pytest.mark.parametrize(
    ("split", "images", "labels"),
    [
        ("train", TRAIN_IMAGES + ".gz", TRAIN_LABELS),
        ("train", "train-images.idx3-ubyte", "train-labels.idx1-ubyte"),
        ("train", "TRAIN-Images-IDX3-UBYTE.GZ", "Train-LABELS-idx1-ubyte"),
        ("train", TRAIN_IMAGES + " (1).gz", TRAIN_LABELS + "(2)"),
        ("train", f"{TRAIN_IMAGES}/train-images.idx3-ubyte", f"{TRAIN_LABELS}/{TRAIN_LABELS}"),
        ("train", "MNIST/raw/" + TRAIN_IMAGES, "MNIST/raw/" + TRAIN_LABELS),
        ("test", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"),
        ("t10k", "test-images-idx3-ubyte", "test-labels-idx1-ubyte"),
        ("test", "emnist-letters-test-images-idx3-ubyte", "emnist-letters-test-labels-idx1-ubyte"),
        ("train", "X_train.idx", "y_train.idx"),
        ("train", "trainX", "trainY"),
        ("test", "Xtest", "ytest"),
        ("train", "mnist8m-patterns-idx3-ubyte", "mnist8m-labels-idx1-ubyte"),
        ("test", "test/images", "test/labels"),
        ("train", "images/train.idx", "labels/train.idx"),
        ("train", "train-idx3-ubyte", "train-idx1-ubyte"),
        ("train", "photos.idx", "labels.idx"),
        ("train", "TrainImages.idx", "TrainLabels.idx"),
        ("test", "mnistTestImages", "mnistTestLabels"),
        ("test", "MNISTtestImages", "MNISTtestLabels"),
        ("test", "T10KImagesIdx3UByte.gz", "T10kLabelsIdx1Ubyte"),
        ("emnist-letters-val", "EmnistLettersValImages", "EmnistLettersValLabels"),
        ("FashionMNIST-test", "FashionMNISTTestImages", "FashionMNISTTestLabels"),
        ("train", "DigitImages", "DigitLabels"),
        ("test", "TestImages/data.idx", "TestLabels/data.idx"),
        ("imagenet", "ImageNet/train-idx3-ubyte", "ImageNet/train-idx1-ubyte"),
        ("MyTest", "MyTest/train-images", "MyTest/train-labels"),
        ("test", "test10k-patterns", "test10k-labels"),
        ("test10k", "test10k-patterns", "test10k-labels"),
        ("test", "testset-images", "testset-labels"),
        ("train", "train-idx3-ubyte/train-idx3-ubyte", "train-idx1-ubyte/train-idx1-ubyte"),
        ("train", "images/a/train.idx", "labels/a/train.idx"),
        ("train", "photos.gz", "labels.gz"),
        ("test", "training-data/t10k-images", "training-data/t10k-labels"),
    ],
)
def test_layouts(tmp_path, split, images, labels):
    folder = put(tmp_path / images, IMAGES).parent
    put(tmp_path / labels, LABELS)
    lone_arrays = {
        "._" + TRAIN_IMAGES: b"\0\5\26\7",
        "README.txt": b"Hello",
        "labels.csv": b"1,2",
        "X_train.npy": b"\x93NUMPY",
        "y_train.npy": b"\x93NUMPY",
        "all.tar.gz": gz(tarred({"a": b""})),
        TRAIN_IMAGES + ".gz.md5": b"00ff",
        "sensor.idx": np.zeros((7, 9), "f4"),
        "train-pert-idx1-ubyte.gz": LABELS + 1,
    }
    for name, content in lone_arrays.items():
        put(folder / name, content)
    assert_holds(open_dataset(tmp_path, split), IMAGES, LABELS)


def test_another_one_dimensional_file_is_never_the_labels(tmp_path):
    put(tmp_path / TRAIN_IMAGES, IMAGES)
    put(tmp_path / "train-pert-idx1-ubyte", LABELS)
    with pytest.raises(DatasetError, match=r"(?s)found no images and labels.*pert.*12 uint8"):
        open_dataset(tmp_path)


def test_the_uncompressed_file_is_preferred(tmp_path, cache_dir):
    put_pair(tmp_path, suffix=".gz")
    expected = put_pair(tmp_path)
    assert_holds(open_dataset(tmp_path), *expected)
    assert not cache_dir.exists()


@pytest.mark.parametrize("split", ["mnist", "mnist-train"])
def test_a_damaged_dataset_never_gives_way_to_another(tmp_path, split):
    put_pair(tmp_path / "fashion-mnist", seed=1)
    expected = put_pair(tmp_path / "mnist")
    assert open_dataset(tmp_path, split).arrays(dtype="u1")[0].tolist() == expected[0].tolist()
    path = put(tmp_path / "mnist" / TRAIN_IMAGES, b"<html>")
    with pytest.raises(idxmap.FormatError, match="web page"):
        open_dataset(tmp_path, split)
    with pytest.raises(DatasetError, match="several pairs"):
        open_dataset(tmp_path)
    path.unlink()
    with pytest.raises(DatasetError, match="found no images and labels"):
        open_dataset(tmp_path, split)


@pytest.mark.parametrize(
    "files",
    [
        {"mnist-train.idx": IMAGES, "fashion-train-labels.idx": LABELS},
        {"Xtrain.idx": IMAGES, "ytest.idx": LABELS},
        {"testset-images": IMAGES, "testset-labels": LABELS},
        {TRAIN_IMAGES: IMAGES, TRAIN_LABELS: b"", "train.idx": LABELS},
    ],
    ids=range(4),
)
def test_names_that_say_otherwise_are_no_training_pair(tmp_path, files):
    for name, content in files.items():
        put(tmp_path / name, content)
    with pytest.raises(idxmap.IdxError, match=r"found no images and labels|empty"):
        open_dataset(tmp_path)


def test_a_repeated_download_must_hold_the_same_data(tmp_path):
    images, labels = put_pair(tmp_path, suffix=".gz")
    put(tmp_path / f"{TRAIN_IMAGES} (1)", images)
    assert_holds(open_dataset(tmp_path), images, labels)
    put(tmp_path / f"{TRAIN_IMAGES} (1)", encode(images)[:-5])
    assert_holds(open_dataset(tmp_path), images, labels)
    put(tmp_path / f"{TRAIN_IMAGES} (1)", 255 - images)
    with pytest.raises(DatasetError, match="holds other data"):
        open_dataset(tmp_path)


def test_a_label_table(tmp_path):
    table = pixels(12, 8).astype("i4") % 10
    put(tmp_path / "qmnist-train-images-idx3-ubyte.gz", IMAGES)
    put(tmp_path / "qmnist-train-labels-idx2-int.gz", table)
    assert_holds(open_dataset(tmp_path), IMAGES, table[:, 0])


def test_several_pairs_are_listed_and_can_be_named(tmp_path):
    names = [
        f"scans-{kind}-{split}" for kind in ("letters", "digits") for split in ("train", "test")
    ]
    pairs = {name: put_pair(tmp_path, name, seed=seed) for seed, name in enumerate(names)}
    with pytest.raises(DatasetError, match=r"(?s)several.*digits-train:.*letters-train:"):
        open_dataset(tmp_path)
    for name, expected in pairs.items():
        assert_holds(open_dataset(tmp_path, name), *expected)
    assert_holds(open_dataset(tmp_path, "scans-digits"), *pairs["scans-digits-train"])
    test = idxmap.load_splits(tmp_path, split="scans-letters")[2]
    assert_holds(test, *pairs["scans-letters-test"])


def test_two_datasets_under_one_torchvision_root(tmp_path):
    put_pair(tmp_path / "MNIST" / "raw", seed=1)
    fashion = put_pair(tmp_path / "FashionMNIST" / "raw", seed=2)
    with pytest.raises(DatasetError, match="several pairs"):
        open_dataset(tmp_path)
    assert_holds(open_dataset(tmp_path, "FashionMNIST-train"), *fashion)


def test_what_is_not_found_is_explained(tmp_path):
    with pytest.raises(DatasetError, match="no IDX files"):
        open_dataset(tmp_path)
    with pytest.raises(FileNotFoundError, match="not a name in the catalog"):
        open_dataset(tmp_path / "absent")
    expected = put_pair(tmp_path, "t10k")
    with pytest.raises(DatasetError, match=r"(?s)split 'train'.*test: t10k-images"):
        open_dataset(tmp_path)
    assert_holds(open_dataset(tmp_path, None), *expected)
    with pytest.raises(DatasetError, match="is a file"):
        open_dataset(tmp_path / "t10k-images-idx3-ubyte")


@pytest.mark.parametrize(
    ("images", "labels", "cause"),
    [
        (LABELS, IMAGES, "swapped"),
        (pixels(12, 8).astype("i4"), IMAGES, "swapped"),
        (pixels(12, 8).astype("i4"), pixels(12, 784).astype("i2"), "swapped"),
        (IMAGES, IMAGES, "expected labels"),
        (LABELS, LABELS, "expected images"),
        (IMAGES, LABELS[:11], "12 images, but 11 labels"),
        (IMAGES[:2], np.array([0, -3], "i1"), "index 1 is -3"),
        (b"<html>", LABELS, "web page"),
    ],
)
def test_a_pair_that_does_not_fit(tmp_path, images, labels, cause):
    put(tmp_path / TRAIN_IMAGES, images)
    put(tmp_path / TRAIN_LABELS, labels)
    with pytest.raises(idxmap.IdxError, match=f"ubyte: .*{cause}"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("name", ["archive.zip", "my data's (1).zip", "all.tar", "deep/all.tgz"])
def test_an_archive_of_several_files_is_named(tmp_path, capsys, name):
    members = {TRAIN_IMAGES: encode(IMAGES), TRAIN_LABELS: encode(LABELS)}
    packed = {".zip": zipped(members), ".tar": tarred(members), ".tgz": gz(tarred(members))}
    put(tmp_path / "mnist" / name, packed[name[-4:]])
    line = f"{os.path.normpath(name)}, unpack it first."
    for source, root in (tmp_path / "mnist", None), ("mnist", tmp_path):
        with pytest.raises(DatasetError) as caught:
            open_dataset(source, root=root)
        assert str(caught.value).endswith(line)
    assert run_command("verify", tmp_path) == 1
    assert line in capsys.readouterr().err


def test_an_archive_is_named_if_the_test_pair_is_missing(tmp_path):
    put(tmp_path / TRAIN_IMAGES, IMAGES)
    put(tmp_path / f"{TRAIN_LABELS}.zip", zipped({TRAIN_LABELS: encode(LABELS)}))
    put(tmp_path / "rest.zip", zipped({"t10k-images": b"", "t10k-labels": b""}))
    with pytest.raises(DatasetError, match=r"data is in rest.zip, unpack"):
        idxmap.load_splits(tmp_path)


def test_load_splits(tmp_path):
    images, _ = put_pair(tmp_path, count=50)
    expected = put_pair(tmp_path, "t10k", seed=1, classes=[0, 1])
    train, validation, test = idxmap.load_splits(tmp_path, 0.8, 3)
    assert (len(train), len(validation)) == (40, 10)
    assert_same(train.indices, open_dataset(tmp_path).split(0.8, 3)[0].indices)
    assert_same(validation.images, images[validation.indices])
    assert_holds(test, *expected)
    assert test.num_classes == train.num_classes == 10
    del test
    put(tmp_path / "t10k-images-idx3-ubyte", pixels(12, 8, 8))
    with pytest.raises(DatasetError, match=r"\(8, 8\) for 'test'"):
        idxmap.load_splits(tmp_path)


@pytest.mark.parametrize("other", [None, "qmnist-test"])
def test_load_splits_takes_no_other_pair_for_the_test_set(tmp_path, other):
    put_pair(tmp_path)
    if other:
        put_pair(tmp_path, other)
    with pytest.raises(DatasetError, match="test"):
        idxmap.load_splits(tmp_path)


def test_load_splits_stratifies(tmp_path):
    put(tmp_path / TRAIN_IMAGES, pixels(200, 6, 5))
    put(tmp_path / TRAIN_LABELS, np.arange(200, dtype="u1") % 10)
    put_pair(tmp_path, "t10k")
    train, validation, _ = idxmap.load_splits(tmp_path, 0.75, stratify=True)
    assert np.bincount(train.labels).tolist() == [15] * 10
    assert np.bincount(validation.labels).tolist() == [5] * 10


@pytest.mark.parametrize("split", ["test", "t10k"])
def test_load_splits_does_not_train_on_the_test_pair(tmp_path, split):
    put_pair(tmp_path)
    put_pair(tmp_path, "t10k", seed=1)
    with pytest.raises(DatasetError, match="no test pair of its own"):
        idxmap.load_splits(tmp_path, split=split)


def test_running_out_of_descriptors_is_not_taken_for_a_folder_without_files(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    put_pair(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="open files"):
        patch.setattr(os, "open", refuse)
        open_dataset(tmp_path)


def test_a_split_that_is_only_a_common_word_is_not_the_training_split(tmp_path):
    put_pair(tmp_path)
    for split in "x", "images", "data":
        with pytest.raises(DatasetError, match=split):
            open_dataset(tmp_path, split)
    images, _ = put_pair(tmp_path, "x", seed=1)
    assert_same(open_dataset(tmp_path, "x").images, images)
