"""Nothing stands in for a missing or broken file, and nothing unrelated gets in the way."""

import bz2
import lzma
import os
import re

import numpy as np
import pytest
from helpers import assert_same, encode, gz, needs_links, pixels, put, put_pair, zipped

import idxmap
from idxmap import DatasetError, open_dataset

IMAGES, OTHER_IMAGES = pixels(200, 6, 5), pixels(200, 6, 5, seed=1)
LABELS, OTHER_LABELS = pixels(200) % 10, pixels(200, seed=1) % 10
X, Y = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
MARKS = [
    *("{} (1).gz", "{}(2).gz", "{}.gz (3)", "{}-1.gz", "{} 2.gz", "{} copy.gz", "{} copy 2.gz"),
    *("{} - Copy.gz", "{} - Copy (2).gz", "{} - Copy - Copy.gz", "Copy of {}.gz", "{} - Kopie.gz"),
    *("{} (copy).gz", "{} (another copy).gz", "{}.gz.1", "{}.1"),
]


def packed(array):
    return gz(encode(array))


@pytest.fixture
def folder(tmp_path):
    def lay_out(files):
        for name, content in files.items():
            put(tmp_path / name, content)
        return tmp_path

    return lay_out


def assert_holds(dataset, images=IMAGES, labels=LABELS):
    assert_same(dataset.images, images)
    assert_same(dataset.labels, labels.astype("i8"))


# Other sets.


@pytest.mark.parametrize("split", ["train", None])
@pytest.mark.parametrize(
    ("left", "other"),
    [
        ({"y_main_train": LABELS}, "extra"),
        ({"X_main_train": IMAGES}, "extra"),
        ({"main-train-images": b"<html>"}, "extra"),
        ({"main-train-labels": LABELS}, "main-train-noisy"),
        ({"main/train-labels": LABELS}, "main/old/train"),
        ({"train-idx3-ubyte": b"", "train-idx1-ubyte": LABELS}, "extra"),
        ({"labels": LABELS}, "extra"),
        ({Y: LABELS}, "t10k"),
        ({"mnist8m-labels": LABELS}, "test10k"),
    ],
)
def test_a_pair_that_lacks_a_file_gives_way_to_none(folder, left, other, split):
    put_pair(top := folder(left), other)
    with pytest.raises(idxmap.IdxError, match=re.escape(os.path.basename(next(iter(left))))):
        open_dataset(top, split)


@pytest.mark.parametrize("lone", ["mnist/train-labels", "train-idx1-ubyte"])
def test_an_equal_rival_without_a_partner_is_an_error(folder, lone):
    expected = put_pair(top := folder({lone: LABELS}), "fashion/train")
    with pytest.raises(DatasetError, match="Name the split 'fashion-train'") as caught:
        open_dataset(top)
    assert str(caught.value).count(os.path.normpath(lone)) == 1
    assert_holds(open_dataset(top, "fashion-train"), *expected)


def test_a_variant_without_a_partner_is_passed_over(folder):
    top = folder({"mnist-train-labels-noisy": LABELS, "train-pert-idx1-ubyte": LABELS})
    expected = put_pair(top, "mnist-train")
    assert_holds(open_dataset(top), *expected)


@pytest.mark.parametrize("other", ["fashion-mnist/t10k", "mnist-c/t10k", "mnist/fashion-t10k"])
def test_a_split_that_a_dataset_lacks_is_not_anothers(tmp_path, other):
    put_pair(tmp_path, "mnist/train")
    expected = put_pair(tmp_path, other, seed=1)
    if other.startswith("mnist/"):
        assert_holds(open_dataset(tmp_path, "mnist-test"), *expected)
    else:
        with pytest.raises(DatasetError, match="found no images and labels"):
            open_dataset(tmp_path, "mnist-test")
    with pytest.raises(DatasetError, match="no test pair of its own"):
        idxmap.load_splits(tmp_path, split="mnist")


@pytest.mark.parametrize(
    "template", ["client_{}/round_{}/train", "client_{}_round_{}-train", "{}/{}/train"]
)
@pytest.mark.parametrize("indices", ["12", "ab"])
def test_the_same_words_in_another_order(tmp_path, template, indices):
    names = [template.format(first, second) for first in indices for second in indices]
    pairs = {name: put_pair(tmp_path / "all", name, seed=seed) for seed, name in enumerate(names)}
    for name in names[1:3]:
        assert_holds(open_dataset(tmp_path / "all", name.replace("/", "-")), *pairs[name])
    put_pair(tmp_path / "one", names[1])
    with pytest.raises(DatasetError, match="found no images and labels"):
        open_dataset(tmp_path / "one", names[2].replace("/", "-"))


def test_a_number_stays_with_its_word(tmp_path):
    put_pair(tmp_path, "client_1/round_2/train")
    expected = put_pair(tmp_path, "client_2/round_1/train", seed=1)
    assert_holds(open_dataset(tmp_path, "client_2"), *expected)


@pytest.mark.parametrize("train", ["mnist8m", "mnist60k"])
def test_infimnist(tmp_path, train):
    pairs = {
        name: put_pair(tmp_path, name, seed=seed)
        for seed, name in enumerate(["mnist8m", "mnist60k", "test10k"])
    }
    first, _, test = idxmap.load_splits(tmp_path, split=train)
    assert_same(first.images, pairs[train][0][first.indices])
    assert_holds(test, *pairs["test10k"])
    put_pair(tmp_path, "test50k")
    with pytest.raises(DatasetError, match="no test pair of its own"):
        idxmap.load_splits(tmp_path, split="test10k")


# Folders.


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        (f"raw/{X}", Y),
        (f"a/{X}", f"a (1)/{Y}"),
        (f"a/b/{X}", f"b/a/{Y}"),
        (f"mnist/{X}", f"mnist-{Y}"),
        ("train/images", f"test/{Y}"),
        ("images/a/train.idx", "labels/b/train.idx"),
        ("train-images 1", "train-labels 2"),
        (f"{X}-1", f"{Y}-2"),
    ],
)
def test_no_pair_across_folders_or_parts(folder, images, labels):
    with pytest.raises(DatasetError, match="without a partner beside it"):
        open_dataset(folder({images: IMAGES, labels: LABELS}))


@pytest.mark.parametrize("second", ["raw/", "data (1)/"])
def test_the_same_pair_in_two_folders_must_agree(folder, second):
    top = folder({Y: LABELS, f"{second}{X}.gz": IMAGES, f"{second}{Y}.gz": LABELS})
    assert_holds(open_dataset(top))
    folder({X: OTHER_IMAGES})
    with pytest.raises(DatasetError, match="Open the folder of one"):
        open_dataset(top)


def test_folders_named_like_roles_with_a_pair_each(folder):
    top = folder({f"x/{X}": IMAGES, f"x/{Y}": LABELS, f"y/{X}": OTHER_IMAGES, f"y/{Y}": LABELS})
    with pytest.raises(DatasetError, match="Open the folder of one"):
        open_dataset(top)


def test_a_wholly_broken_pair_gives_way_to_no_other_folder(folder):
    top = folder({X: b"<html>", Y: b"<html>", f"raw/{X}": IMAGES, f"raw/{Y}": LABELS})
    with pytest.raises(idxmap.FormatError, match="web page"):
        open_dataset(top)


# Copies.


@pytest.mark.parametrize("mark", MARKS)
def test_a_copy_without_its_original(folder, mark):
    top = folder({mark.format(X): packed(IMAGES), Y: LABELS})
    assert_holds(open_dataset(top))
    expected = put_pair(top, "t10k")
    (top / Y).rename(top / mark.format(Y))
    assert_holds(idxmap.load_splits(top)[2], *expected)


@pytest.mark.parametrize("mark", MARKS)
def test_a_copy_with_other_data_is_never_passed_in_silence(folder, mark):
    top = folder({f"{X}.gz": IMAGES, mark.format(X): packed(IMAGES), Y: LABELS})
    assert_holds(open_dataset(top))
    folder({mark.format(X): packed(OTHER_IMAGES)})
    with pytest.raises(DatasetError, match="holds other data"):
        open_dataset(top)


def flipped(data):
    return data[:900] + bytes([data[900] ^ 1]) + data[901:]


@pytest.mark.parametrize("mark", ["{} (1).gz", "{}.gz.1", "{} copy.gz"])
@pytest.mark.parametrize(
    ("damage", "leaves_evidence"),
    [
        (lambda data: data[:3000], True),
        (lambda data: data[:-4], True),
        (flipped, True),
        (lambda data: data[:200], False),
        (lambda data: b"", False),
        (lambda data: b"<html>", False),
    ],
)
def test_only_a_verified_copy_replaces_a_broken_file(folder, mark, damage, leaves_evidence):
    top = folder({f"{X}.gz": damage(packed(IMAGES)), Y: LABELS})
    for images in OTHER_IMAGES, IMAGES:
        folder({mark.format(X): packed(images)})
        if leaves_evidence and images is IMAGES:
            assert_holds(open_dataset(top))
        else:
            with pytest.raises(DatasetError, match=r"ubyte.gz: is broken, .*delete it"):
                open_dataset(top)
    os.remove(top / f"{X}.gz")
    assert_holds(open_dataset(top))


PACKINGS = {
    "gzip": (".gz", gz),
    "members": (".gz", lambda data: gz(data[:5000]) + gz(data[5000:])),
    "padded": (".gz", lambda data: gz(data) + bytes(512)),
    "xz": (".xz", lambda data: lzma.compress(data, preset=0)),
    "zip": (".zip", lambda data: zipped({X: data})),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("changed", [0, 150, -1])
def test_a_file_and_its_archive_must_agree_everywhere(folder, packing, changed):
    suffix, pack = PACKINGS[packing]
    images = pixels(200, 28, 28)
    top = folder({X: images, X + suffix: pack(encode(images)), Y: LABELS})
    assert_holds(open_dataset(top), images)
    images[changed, -1, -1] ^= 1
    folder({X + suffix: pack(encode(images))})
    with pytest.raises(DatasetError, match=rf"(?s)other data.*Move the wrong.*\n  {X}{suffix}"):
        open_dataset(top)
    os.remove(top / X)
    assert_holds(open_dataset(top), images)


@pytest.mark.parametrize("damage", [flipped, lambda data: data[:3000], lambda data: b"<html>"])
def test_a_broken_archive_does_not_harm_what_was_unpacked_from_it(folder, damage):
    assert_holds(open_dataset(folder({X: IMAGES, f"{X}.gz": damage(packed(IMAGES)), Y: LABELS})))


def test_a_stand_in_opens_the_unpacked_file_as_torchvision_does(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    from idxmap.torch import MNIST

    raw = tmp_path / "MNIST" / "raw"
    for prefix in "train", "t10k":
        put_pair(raw, prefix)
        put_pair(raw, prefix, suffix=".gz", seed=1)
    ours = MNIST(tmp_path)
    theirs = datasets.MNIST(tmp_path)
    assert_same(ours.data, theirs.data)
    assert_same(ours.targets, theirs.targets)
    with pytest.raises(DatasetError, match="holds other data"):
        open_dataset("mnist", root=tmp_path)


def test_a_cut_file_beside_its_archive(folder):
    top = folder({X: encode(IMAGES)[:50], f"{X}.gz": IMAGES, Y: LABELS})
    assert_holds(open_dataset(top))
    folder({X: b""})
    assert_holds(open_dataset(top))
    folder({X: encode(OTHER_IMAGES)[:50]})
    with pytest.raises(DatasetError, match="is broken"):
        open_dataset(top)


def test_a_file_that_was_unpacked_almost_to_its_end(folder):
    images = pixels(200, 28, 28)
    top = folder({X: encode(images)[:-1], f"{X}.gz": images, Y: LABELS})
    assert_holds(open_dataset(top), images)


def test_an_original_never_takes_the_labels_of_a_marked_pair(folder):
    top = folder({X: IMAGES, f"{X} 2": OTHER_IMAGES, f"{Y} 2": OTHER_LABELS})
    with pytest.raises(DatasetError, match="holds other data"):
        open_dataset(top)


def test_a_broken_copy_does_not_harm_the_original(folder):
    files = {f"{X} (1)": encode(OTHER_IMAGES)[:-9], f"{X} (2)": b"", "train_images.zip": b"PK"}
    assert_holds(open_dataset(folder({f"{X}.gz": IMAGES, Y: LABELS, **files})))


def test_another_file_in_a_broken_ones_role_is_an_error(folder):
    top = folder({f"{X}.gz": b"<html>", "train-features.idx": IMAGES, Y: LABELS})
    with pytest.raises(DatasetError, match=r"(?s)ubyte.gz: is broken.*delete it.*train-features"):
        open_dataset(top)
    os.remove(top / f"{X}.gz")
    assert_holds(open_dataset(top))


def test_a_mark_on_both_files_may_be_a_name(folder):
    top = folder(
        {f"{X} 1": IMAGES, f"{Y} 1": LABELS, f"{X} 2": OTHER_IMAGES, f"{Y} 2": OTHER_LABELS}
    )
    with pytest.raises(DatasetError, match="Name the split '1-train'"):
        open_dataset(top)
    assert_holds(open_dataset(top, "1-train"))
    folder({X: IMAGES, Y: LABELS})
    assert_holds(open_dataset(top))
    assert_holds(open_dataset(top, "train-2"), OTHER_IMAGES, OTHER_LABELS)
    os.remove(top / Y)
    with pytest.raises(DatasetError, match="holds other data"):
        open_dataset(top)


def test_a_marked_pair_takes_the_test_pair_with_its_mark(folder):
    top = folder({f"{X} 2": IMAGES, f"{Y} 2": LABELS})
    folder({"t10k-images 3": IMAGES, "t10k-labels 3": LABELS})
    with pytest.raises(DatasetError, match="no test pair of its own"):
        idxmap.load_splits(top)
    put_pair(top, "t10k")
    folder({"t10k-images 2": OTHER_IMAGES, "t10k-labels 2": OTHER_LABELS})
    assert_holds(idxmap.load_splits(top)[2], OTHER_IMAGES, OTHER_LABELS)


@pytest.mark.parametrize("count", [200, 100_000])
def test_classes_beside_their_table(folder, count):
    images, table = pixels(count, 1, 2), pixels(count, 8).astype("i4") % 10
    classes = table[:, 0].astype("u1")
    top = folder({X: images, Y: classes, "train-labels-idx2-int.gz": table})
    assert_holds(open_dataset(top), images, classes)
    classes[-1] += 1
    with pytest.raises(DatasetError, match="holds other data"):
        open_dataset(folder({Y: classes}))


# Unrelated files.


def test_unrelated_archives_do_not_get_in_the_way(folder):
    crowd = zipped({f"{number}.png": b"" for number in range(2000)})
    lone_arrays = {
        "notes.txt.xz": lzma.compress(b"notes"),
        "dump.bz2": bz2.compress(b"dump"),
        "train.csv.gz": gz(b"1,2"),
        "images.tar.gz": gz(b""),
        "backup.zip": zipped({"a": b""}),
        "train_images.zip": crowd,
        "train-pert-idx1-ubyte": LABELS,
    }
    assert_holds(open_dataset(folder({X: IMAGES, Y: LABELS, **lone_arrays})))


@needs_links
def test_loops_of_links(tmp_path, monkeypatch):
    top = tmp_path / "top"
    expected = put_pair(top / "0")
    put_pair(tmp_path / "outside", seed=1)
    os.symlink("..", top / "up")
    os.symlink("itself", top / "itself")
    for number in range(12):
        (top / str(number)).mkdir(exist_ok=True)
        os.symlink(".", top / f"here{number}")
        for other in range(12):
            os.symlink(f"../{other}", top / str(number) / f"to{other}")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    assert_holds(open_dataset(top), *expected)
    assert len(listed) < 2 * 12 * 12


@needs_links
def test_a_link_is_a_name_for_its_folder(tmp_path):
    put_pair(tmp_path / "v1")
    expected = put_pair(tmp_path / "v2", seed=1)
    for name in "current", "newest":
        os.symlink("v2", tmp_path / name)
    for name in "current", "newest", "v2":
        assert_holds(open_dataset(tmp_path, name), *expected)


def test_a_missing_split_among_many_pairs_lists_only_the_first(tmp_path):
    for number in range(100):
        put_pair(tmp_path, f"c{number}-train", count=1)
    with pytest.raises(DatasetError, match="and 70 more"):
        open_dataset(tmp_path, "test")


def test_many_arrays_each_find_their_labels(tmp_path):
    for number in range(20):
        put(tmp_path / f"site{number}-photos.idx", IMAGES[number : number + 2])
        put(tmp_path / f"site{number}-labels.idx", np.full(2, number, "u1"))
    assert_holds(open_dataset(tmp_path, "site7"), IMAGES[7:9], np.full(2, 7))
