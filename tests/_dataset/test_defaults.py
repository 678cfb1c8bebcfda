"""A call with default settings gives the right result, or an error whose advice works."""

import os
import pickle
import shutil

import numpy as np
import pytest
from helpers import (
    FASHION,
    assert_same,
    files_in,
    needs_fashion,
    pixels,
    posix_only,
    put,
    put_pair,
    run_command,
)

import idxmap
from idxmap import ChangedError, Dataset, DatasetError, open_dataset

IMAGES = pixels(60, 6, 5)
LABELS = np.arange(60) % 10
SAMPLE = Dataset(IMAGES, LABELS)


def order(dataset, **options):
    batches = dataset.batches(16, positions=True, **options)
    return np.concatenate([positions for _, _, positions in batches]).tolist()


def in_order(dataset, **options):
    return order(dataset, **options) == list(range(len(dataset)))


def first_batch(dataset, **options):
    return next(iter(dataset.batches(len(dataset), False, **options)))[0]


# A dataset knows which split it is.


@pytest.mark.parametrize(
    ("prefix", "asked", "name"),
    [
        ("train", "train", "train"),
        ("t10k", "test", "test"),
        ("t10k", None, "test"),
        ("validation", "val", "val"),
        ("mine-test", "mine-test", "test"),
        ("test10k", "test10k", "test"),
        ("mnist8m", "train", "train"),
        ("extra", "extra", "extra"),
    ],
)
def test_the_split_of_a_folders_pair(tmp_path, prefix, asked, name):
    put_pair(tmp_path, prefix, count=60)
    dataset = open_dataset(tmp_path, asked)
    assert dataset.split_name == name
    if name != "extra":
        assert in_order(dataset) == (name in ("test", "val"))


@pytest.mark.parametrize(
    ("images", "labels", "name"),
    [
        ("t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte", "test"),
        ("X_val.idx", "y_val.idx", "val"),
        ("test/images.idx", "test/labels.idx", "test"),
        ("test/train-images", "test/train-labels", "train"),
        ("my-test-run/images.idx", "my-test-run/labels.idx", None),
        ("train-images", "test-labels", None),
    ],
)
def test_the_split_of_two_paths(write, images, labels, name):
    assert Dataset(write(IMAGES, images), write(LABELS.astype("u1"), labels)).split_name == name


def test_which_views_keep_the_split(tmp_path):
    SAMPLE.save(tmp_path, "test")
    test = open_dataset(tmp_path, "test")
    keeping = test[5:], test.select([1]), test.with_labels(LABELS), idxmap.concat([test, test])
    assert {view.split_name for view in (*keeping, pickle.loads(pickle.dumps(test)))} == {"test"}
    assert {view.split_name for view in (*test.split(), idxmap.concat([test, SAMPLE]))} == {None}


def test_held_out_and_unlabelled_data_is_shuffled_only_if_asked(tmp_path):
    SAMPLE.save(tmp_path, "test")
    for dataset in open_dataset(tmp_path, "test"), Dataset(IMAGES):
        assert in_order(dataset)
        assert not in_order(dataset, shuffle=True)
        assert not in_order(dataset, weights=np.ones(60))
        assert order(dataset, seed=3) == order(SAMPLE, shuffle=True, seed=3)


def test_where_the_role_is_unknown_the_caller_says_whether_to_shuffle(tmp_path):
    for split in "train", "val", "test", "dev":
        SAMPLE.save(tmp_path, split)
    train, val, test, dev = (open_dataset(tmp_path, s) for s in ("train", "val", "test", "dev"))
    joined = idxmap.concat([train, test]), idxmap.concat([val, test])
    for dataset in SAMPLE, dev, *train.split(0.5), *joined:
        with pytest.raises(ValueError, match=r"shuffle=True .* shuffle=False"):
            dataset.batches()
        assert in_order(dataset, shuffle=False)
        assert order(dataset, seed=3) == order(dataset, shuffle=True, seed=3)
    assert not any(map(in_order, [train[5:], train.select([1, 2, 3]), idxmap.concat([train] * 2)]))
    parts = *val.split(), *test.split()[0].split(), idxmap.concat(test.split())
    assert all(map(in_order, [*parts, pickle.loads(pickle.dumps(parts[0]))]))


def test_a_split_is_saved_under_its_name(tmp_path):
    SAMPLE.save(tmp_path / "a", "val")
    open_dataset(tmp_path / "a", "val")[:7].save(tmp_path / "b")
    SAMPLE.save(tmp_path / "b")
    assert [len(open_dataset(tmp_path / "b", split)) for split in ("train", "val")] == [60, 7]


NAMES = ["raw", "data", "images", "train-labels", "x", "extra", "extra-train", "training", "v1.2"]


@pytest.mark.parametrize("second", NAMES)
def test_a_saved_split_opens_under_its_name_or_is_refused(tmp_path, second):
    saved = {}
    for count, split in enumerate(["train", "extra", second], 1):
        try:
            SAMPLE[:count].save(tmp_path, split)
            saved[split] = count
        except ValueError:
            assert count == 3
    assert {split: len(open_dataset(tmp_path, split)) for split in saved} == saved
    assert (len(saved) == 3) == (second in ("x", "v1.2"))


def test_load_splits_uses_a_validation_split_unless_given_a_ratio(tmp_path):
    for split, count in ("train", 50), ("val", 30), ("test", 20):
        SAMPLE[:count].save(tmp_path, split)
    for ratio, sizes in (None, [50, 30, 20]), (0.9, [45, 5, 20]):
        parts = idxmap.load_splits(tmp_path, ratio)
        assert [len(part) for part in parts] == sizes
        assert [part.split_name for part in parts] == ["train", "val", "test"]
    (tmp_path / "val-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(DatasetError, match="val-images"):
        idxmap.load_splits(tmp_path)


def test_emnist_is_upright_by_name_and_by_folder_and_only_once(tmp_path):
    images, labels = put_pair(tmp_path / "a/emnist", "emnist-letters-test", classes=range(1, 27))
    open_dataset(tmp_path / "a/emnist", "test").save(tmp_path / "b/emnist", "emnist-letters-test")
    for root in tmp_path / "a", tmp_path / "b":
        for dataset in (
            open_dataset(root / "emnist", "test"),
            open_dataset("emnist-letters", "test", root=root),
        ):
            assert_same(dataset.images, images.swapaxes(1, 2))
            assert (dataset.labels.tolist(), dataset.classes[0]) == ((labels - 1).tolist(), "a")
    assert_same(open_dataset(tmp_path / "a/emnist", "test", as_stored=True).images, images)


@needs_fashion
def test_fashion_mnist_has_its_class_names_in_a_folder_too(tmp_path):
    for path in FASHION.glob("t10k*"):
        shutil.copy(path, tmp_path)
    assert open_dataset(tmp_path, "test").classes[7] == "Sneaker"
    Dataset(pixels(10, 28, 28), range(10)).save(tmp_path)
    assert {part.classes[7] for part in idxmap.load_splits(tmp_path)} == {"Sneaker"}


# Values are on the scale that the caller expects.

BINARY = (IMAGES > 127).astype("u1")
DOUBTFUL = [BINARY, *(IMAGES.astype(kind) for kind in ("i2", "i4", "f4", "f8"))]


@pytest.mark.parametrize("images", DOUBTFUL, ids=lambda images: images.dtype.name)
def test_a_scale_in_doubt_is_an_error_and_either_answer_works(write, images, kernel):
    dataset = Dataset(images)
    path = write(images, "a.gz")
    for read in (
        lambda **options: first_batch(dataset, **options),
        lambda **options: dataset.arrays(dtype="f4", **options)[0],
        lambda **options: first_batch(Dataset(path)[:], **options),
        lambda **options: idxmap.load_images(path, **options),
        lambda **options: idxmap.load_images(path, cache=False, **options),
    ):
        for _ in range(2):
            with pytest.raises(DatasetError, match=r"normalize=True.*normalize=False"):
                read()
        assert_same(read(normalize=False), images.astype("f4"))
        assert_same(read(normalize=True), images.astype("f4") / np.float32(255))
    assert_same(first_batch(dataset, dtype="native"), images)
    standardized = first_batch(dataset, dtype="f8", normalize=True, mean=0.5, std=0.25)
    assert_same(standardized, (images.astype("f8") / 255 - 0.5) / 0.25)


def test_a_mean_or_std_for_0_to_255_settles_the_scale():
    floats = Dataset(IMAGES.astype("f4"))
    assert_same(first_batch(floats, std=255), IMAGES / np.float32(255))
    with pytest.raises(DatasetError, match="Leave it out"):
        first_batch(floats, std=255, normalize=True)


def test_a_mean_for_0_to_255_is_not_taken_from_divided_bytes_unasked():
    moments = {"dtype": "f8", "mean": 127.5, "std": 127.5}
    with pytest.raises(DatasetError, match=r"normalize=False.*normalize=True"):
        first_batch(SAMPLE, **moments)
    unlabelled = Dataset(IMAGES)
    assert_same(first_batch(unlabelled, normalize=False, **moments), (IMAGES - 127.5) / 127.5)
    assert_same(first_batch(unlabelled, normalize=True, **moments), (IMAGES / 255 - 127.5) / 127.5)


@pytest.mark.parametrize("images", [IMAGES * 0.99, IMAGES * np.uint16(257)], ids=["f8", "u2"])
def test_bright_values_that_normalize_would_not_divide_are_an_error(images):
    with pytest.raises(DatasetError, match=r"normalize=True.*std=255"):
        first_batch(Dataset(images), normalize=True)
    assert_same(first_batch(Dataset(images), dtype="f8", std=255), images / 255)


@pytest.mark.parametrize("images", [IMAGES / 255, IMAGES / 64 - 2, IMAGES // 16 * 1.0])
def test_small_floats_need_no_normalizing(images):
    assert_same(first_batch(Dataset(images), dtype="f8"), images)


@pytest.mark.parametrize("images", [IMAGES / 255, IMAGES + 0.5, IMAGES * 9.0, IMAGES // 16 * 1.0])
def test_other_floats_are_left_alone(write, images):
    for normalize in None, False:
        assert_same(first_batch(Dataset(images), dtype="f8", normalize=normalize), images)
    assert_same(idxmap.load_images(write(images), dtype="f8"), images)


def test_load_images_does_not_claim_to_normalize_what_it_cannot(write):
    with pytest.raises(idxmap.IdxError, match="normalize=True"):
        idxmap.load_images(write(IMAGES.astype("i2") * 9), normalize=True)


def test_one_bright_pixel_anywhere_settles_the_scale():
    images = np.zeros((5000, 28, 28), "u1")
    images[:, 0, 0] = 1
    images[4999, 5, 5] = 255
    assert first_batch(Dataset(images)).max() == 1


def test_booleans_survive_saving(tmp_path):
    Dataset(IMAGES > 127, LABELS).save(tmp_path)
    for dataset in open_dataset(tmp_path), pickle.loads(pickle.dumps(open_dataset(tmp_path))):
        assert_same(dataset.images, IMAGES > 127)
        assert_same(first_batch(dataset), BINARY.astype("f4"))


@pytest.mark.parametrize(
    "labels",
    [
        [[0, 1, 1], [1, 1, 0]],
        [[0, 1], [1, 0]],
        [[-1, 1], [1, 1]],
        [[0, 255], [255, 0]],
        np.ma.array([1, 2], mask=[0, 1]),
    ],
    ids=["several", "one-hot", "signs", "bytes", "masked"],
)
def test_labels_are_neither_dropped_nor_invented(labels):
    with pytest.raises(DatasetError, match=r"columns|masked"):
        Dataset(IMAGES[:2], labels)
    with pytest.raises(DatasetError):
        SAMPLE[:2].with_labels(labels)


@pytest.mark.parametrize("dtype", [bool, int, float])
def test_one_hot_labels_of_any_type_get_advice(dtype):
    with pytest.raises(DatasetError, match=r"argmax\(axis=1\)"):
        Dataset(IMAGES, np.eye(10, dtype=dtype)[LABELS])


def test_export_does_not_drop_labels_that_do_not_fit(write, tmp_path, capsys):
    write(pixels(7) % 10, "train-labels-idx1-ubyte")
    images = write(IMAGES, "train-images-idx3-ubyte")
    assert run_command("export", images, tmp_path / "out.npz") == 1
    assert "counts differ" in capsys.readouterr().err


# You get the data that you asked for.

PASSES = {
    "batches": lambda dataset: list(dataset.batches(seed=0)),
    "arrays": Dataset.arrays,
    "one sample": lambda dataset: dataset[0],
    "images": lambda dataset: dataset.images,
    "stats": Dataset.stats,
    "iter": list,
}


@posix_only
@pytest.mark.parametrize("size", [60, 5], ids=["same size", "shorter"])
@pytest.mark.parametrize("one_pass", PASSES.values(), ids=PASSES)
def test_a_file_rewritten_in_place_is_an_error_at_the_next_pass(write, one_pass, size):
    path = write(IMAGES)
    dataset = Dataset(path, LABELS)[10:]
    made_earlier = dataset.batches(seed=0)
    os.utime(path)
    one_pass(dataset)
    write(~IMAGES[:size])
    for later in lambda: one_pass(dataset), lambda: list(made_earlier):
        with pytest.raises(ChangedError, match=r"data\.idx: has changed"):
            later()


@posix_only
@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
def test_a_file_replaced_by_renaming_leaves_the_dataset_as_it_was(write, name):
    dataset = Dataset(path := write(IMAGES, name), LABELS)
    for _ in range(3):
        idxmap.save(path, ~IMAGES)
        assert_same(first_batch(dataset, dtype="native"), IMAGES)
    path.unlink()
    assert_same(first_batch(dataset, dtype="native"), IMAGES)


# A pass is the one that was meant.


@pytest.mark.parametrize("options", [{"batch_size": 61}, {"world_size": 2, "batch_size": 31}])
def test_drop_last_may_not_leave_nothing(options):
    with pytest.raises(ValueError, match="drop_last=False"):
        SAMPLE.batches(seed=0, drop_last=True, **options)


# idxmap removes only what it wrote and was told to replace.


@pytest.mark.parametrize(
    "name", ["train-images.idx3-ubyte", "train-images-idx3-ubyte (1).gz", "raw/train-images.idx"]
)
def test_force_leaves_another_file_of_the_same_split(tmp_path, name):
    theirs = put(tmp_path / name, ~IMAGES)
    with pytest.raises(DatasetError, match="Move it away"):
        SAMPLE.save(tmp_path, force=True)
    assert files_in(tmp_path) == [theirs.name]
    SAMPLE.save(tmp_path, "test")
    assert_same(open_dataset(tmp_path, "test").images, IMAGES)


def test_what_an_unclosed_writer_left_is_no_dataset(tmp_path):
    put_pair(tmp_path, suffix=".unfinished")
    with pytest.raises(DatasetError, match="no IDX files"):
        open_dataset(tmp_path)


@posix_only
@pytest.mark.parametrize("suffix", ["", ".xz"])
def test_a_private_split_stays_private_under_another_suffix(write, tmp_path, suffix):
    write(IMAGES, f"train-images-idx3-ubyte{suffix}")
    write(LABELS.astype("u1"), f"train-labels-idx1-ubyte{suffix}")
    for path in tmp_path.glob("train-*"):
        path.chmod(0o600)
    SAMPLE.save(tmp_path, force=True)
    assert [path.stat().st_mode & 0o777 for path in tmp_path.glob("*.gz")] == [0o600] * 2
