"""Saving, exporting and importing again; arrays as a source; what all of them leave behind."""

import gzip
import itertools
import os
import shutil
import signal
import sys
import time
import zipfile

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_same,
    encode,
    files_in,
    needs_int64_default,
    pixels,
    put,
    run_command,
)
from odd_datasets import DATASETS, IMAGES, LABELS, NOT_PICTURES, assert_equal, tree

import idxmap
from idxmap import Dataset, DatasetError, IdxError, export_dataset, import_dataset, open_dataset


@pytest.mark.parametrize("name", DATASETS | NOT_PICTURES)
def test_a_saved_dataset_opens_the_same(tmp_path, name):
    (dataset := (DATASETS | NOT_PICTURES)[name]).save(tmp_path / "new" / "folder")
    assert_equal(open_dataset(tmp_path / "new" / "folder"), dataset)


def test_saved_files_are_mnists(tmp_path):
    Dataset(IMAGES.astype("i8"), LABELS).save(tmp_path, "test")
    images, labels, notes = files_in(tmp_path)
    assert (images, labels) == ("t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz")
    assert notes == "t10k-labels-idx1-ubyte.idxmap.json"
    assert gzip.decompress((tmp_path / images).read_bytes()) == encode(IMAGES)
    assert gzip.decompress((tmp_path / labels).read_bytes()) == encode(LABELS.astype("u1"))
    for split in "../up", "", "a/b":
        with pytest.raises(ValueError, match="split must be a word"):
            DATASETS["plain"].save(tmp_path, split)


def test_torchvision_opens_them(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    for split, part in ("train", slice(9)), ("test", slice(9, 12)):
        DATASETS["plain"][part].save(tmp_path / "MNIST" / "raw", split)
    theirs = datasets.MNIST(tmp_path, train=False)
    assert_same(theirs.data.numpy(), IMAGES[9:])
    assert theirs.targets.tolist() == LABELS[9:].tolist()
    assert_same(open_dataset(tmp_path / "MNIST" / "raw").images, IMAGES[:9])


def test_notes_of_version_1(tmp_path):
    put(tmp_path / "train-images-idx3-ubyte", pixels(3, 3, 3, 3))
    put(tmp_path / "train-labels-idx1-ubyte", np.array([0, 1, 1], "u1"))
    notes = tmp_path / "train-labels-idx1-ubyte.idxmap.json"
    shutil.copy(ROOT / "tests" / "stored" / "notes-v1.json", notes)
    assert open_dataset(tmp_path).classes == ["お", "b", "unused"]
    assert open_dataset(tmp_path, classes="xy").classes == ["x", "y"]
    assert "channels first" in repr(open_dataset(tmp_path, classes="xy"))
    sound = notes.read_text()
    for old, new, cause in [
        ('"idxmap": 1', '"idxmap": 2', "version 2"),
        ("}\n", "", "damaged"),
        ('"first"', "7", "damaged"),
        (', "b", "unused"', "", "label 1"),
    ]:
        notes.write_text(sound.replace(old, new))
        with pytest.raises(DatasetError, match=rf"idxmap\.json: .*{cause}"):
            open_dataset(tmp_path)
    notes.write_text(sound)
    put(tmp_path / "train-labels-idx1-ubyte", np.array([1, 1, 0], "u1"))
    with pytest.raises(DatasetError, match="other labels"):
        open_dataset(tmp_path)
    assert open_dataset(tmp_path, classes="xy").classes == ["x", "y"]


def test_splits_must_agree_on_their_names(tmp_path):
    Dataset(IMAGES, LABELS, classes="abcd").save(tmp_path)
    Dataset(IMAGES, LABELS, classes="abcd").save(tmp_path, "test")
    assert [part.classes for part in idxmap.load_splits(tmp_path)] == [[*"abcd"]] * 3
    Dataset(IMAGES, LABELS, classes="abdc").save(tmp_path / "other", "test")
    for path in (tmp_path / "other").iterdir():
        path.replace(tmp_path / path.name)
    with pytest.raises(DatasetError, match="for training, but"):
        idxmap.load_splits(tmp_path)


WRITERS = {
    "save": lambda ds, folder, **kw: ds.save(folder, **kw),
    "import": lambda ds, folder, **kw: import_dataset((ds.images, ds.labels), folder, **kw),
    "csv": lambda ds, folder, **kw: export_dataset(ds, folder / "a.csv", **kw),
    "npz": lambda ds, folder, **kw: export_dataset(ds, folder / "a.npz", **kw),
    "png": lambda ds, folder, **kw: export_dataset(ds, folder, **kw),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_nothing_is_overwritten_unasked(tmp_path, writer):
    writer(DATASETS["names"], tmp_path / "a")
    before = tree(tmp_path)
    with pytest.raises(IdxError, match=r"already.*force=True"):
        writer(DATASETS["view"], tmp_path / "a")
    assert tree(tmp_path) == before
    writer(DATASETS["view"], tmp_path / "a", force=True)
    writer(DATASETS["view"], tmp_path / "b")
    assert sorted(filter(None, tree(tmp_path / "a").values())) == sorted(
        filter(None, tree(tmp_path / "b").values())
    )


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_a_failure_at_any_move_leaves_all_as_it_was(tmp_path, monkeypatch, writer):
    def failing(move):
        def move_or_fail(start, end):
            if next(numbers) == fatal:
                raise OSError(5, "Input/output error", start)
            move(start, end)

        return move_or_fail

    writer(DATASETS["plain"], tmp_path)
    before = tree(tmp_path)
    monkeypatch.setattr(os, "replace", failing(os.replace))
    monkeypatch.setattr(shutil, "move", failing(shutil.move))
    for fatal in itertools.count():  # noqa: B007
        numbers = itertools.count()
        try:
            writer(DATASETS["view"], tmp_path, force=True)
            break
        except OSError as error:
            assert "Input/output" in str(error)
            assert ".part" not in str(error)
        assert tree(tmp_path) == before
    assert fatal >= 2


def test_a_file_made_meanwhile_is_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: put(tmp_path / "a.csv", b"theirs"))
    with pytest.raises(IdxError, match="already exists"):
        export_dataset(DATASETS["plain"], tmp_path / "a.csv")
    assert tree(tmp_path) == {tmp_path / "a.csv": b"theirs"}


def test_an_older_copy_in_another_container_cannot_stand_in(tmp_path):
    put(tmp_path / "train-images-idx3-ubyte", ~IMAGES)
    with pytest.raises(IdxError, match="already exists"):
        DATASETS["plain"].save(tmp_path)
    DATASETS["plain"].save(tmp_path, force=True)
    assert_same(open_dataset(tmp_path).images, IMAGES)
    open_dataset(tmp_path)[::-1].save(tmp_path, force=True)
    assert_same(open_dataset(tmp_path).images, IMAGES[::-1])


@pytest.fixture
def ctrl_c_raises():
    """A shell starts its background jobs with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("moment", ["fsync", "replace"])
def test_ctrl_c_leaves_the_old_dataset_or_the_new(tmp_path, monkeypatch, ctrl_c_raises, moment):
    old = DATASETS["plain"]
    new = Dataset(~IMAGES, LABELS[::-1], classes="abcd")
    old.save(tmp_path)
    real = getattr(os, moment)

    def then_interrupt(first, *rest):
        real(first, *rest)
        if moment == "fsync" or os.path.dirname(rest[0]) == os.path.realpath(tmp_path):
            monkeypatch.setattr(os, moment, real)
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(os, moment, then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        new.save(tmp_path, force=True)
    assert len(tree(tmp_path)) == 3
    found = open_dataset(tmp_path)
    assert_equal(found, old if found.classes == old.classes else new)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_keras_layout(tmp_path, save):
    big = pixels(3000, 28, 28)
    arrays = {"x_train": big, "y_train": np.arange(3000)[:, None] % 3, "y_test": [0, 5]}
    save(tmp_path / "a.npz", **arrays, x_test=np.asfortranarray(big[:2].astype(">i8")))
    import_dataset(tmp_path / "a.npz", tmp_path / "out")
    train, test = (open_dataset(tmp_path / "out", split) for split in ("train", "test"))
    assert_same(train.images, big)
    assert_same(test.images, big[:2])
    assert (train.labels[:4].tolist(), train.num_classes) == ([0, 1, 2, 0], 6)
    with pytest.raises(DatasetError, match="splits of its own"):
        import_dataset(tmp_path / "a.npz", tmp_path / "other", "extra")


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (LABELS.astype(float), "0123"),
        (np.eye(4)[LABELS], "0123"),
        (LABELS.astype(str).astype(object), "0123"),
        (np.array(["a", "b2", "b10", "c"])[LABELS], ["a", "b2", "b10", "c"]),
    ],
    ids=range(4),
)
@pytest.mark.parametrize(
    "images",
    [
        pytest.param(IMAGES.reshape(12, 16).tolist(), id="lists", marks=needs_int64_default),
        pytest.param(IMAGES.reshape(12, 16).astype("i8"), id="int64"),
    ],
)
def test_a_pair_of_arrays(tmp_path, images, labels, classes):
    import_dataset((images, labels), tmp_path, "test", shape=(4, 4))
    assert_equal(open_dataset(tmp_path, "test"), Dataset(IMAGES, LABELS, classes=classes))


class Trap:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": IMAGES, "y": np.array([Trap()] * 12)}, "array y: holds pickled"),
        ({"x": np.array([[Trap()]] * 12), "y": LABELS}, "never unpickled"),
        ({"x": IMAGES, "y": LABELS[1:]}, "each of 12 images, found 11"),
        ({"x": IMAGES, "y": pixels(12, 3)}, "one-hot"),
        ({"x": IMAGES, "y": LABELS / 2}, "1.5"),
        ({"x": IMAGES, "y": -LABELS}, "is -3"),
        ({"x": IMAGES * 1j}, "no type"),
        ({"x": LABELS}, "expected images"),
        ({"x": IMAGES, "images": IMAGES}, "two arrays"),
        ({"a": IMAGES, "b": IMAGES}, "x_train.*found a, b"),
        ({"x_train": IMAGES, "y_train": LABELS, "y_test": LABELS}, "expected arrays such as"),
        ({"x_train": IMAGES, "y_train": ["a"] * 12, "x_test": IMAGES, "y_test": LABELS}, "names"),
    ],
    ids=range(12),
)
def test_bad_npz(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(IdxError, match=rf"a\.npz.*{cause}"):
        import_dataset(tmp_path / "a.npz", tmp_path / "out")
    assert os.listdir(tmp_path) == ["a.npz"]


def test_a_damaged_npz_gives_no_value(tmp_path):
    np.savez(path := tmp_path / "a.npz", IMAGES, LABELS)
    sound = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        member = archive.read("arr_0.npy")
    cases = [sound[:-30], sound.replace(IMAGES[5].tobytes(), bytes(16))]
    for content in member[:-1], member + b"x", b"junk":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("x.npy", content)
        cases.append(path.read_bytes())
    for content in cases:
        with pytest.raises(IdxError, match=r"a\.npz.*(corrupt|truncated|more than)"):
            import_dataset(put(path, content), tmp_path / "out")
    import_dataset(put(path, sound), tmp_path / "out")
    assert_equal(open_dataset(tmp_path / "out"), DATASETS["plain"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"size": 4}, "size does not apply"),
        ({"size": 0}, "positive"),
        ({"size": (1, 2, 3)}, "height and width"),
        ({"shape": "4x4"}, "whole numbers"),
        ({"shape": (3, 5)}, r"15 values.*shape=\(4, 4\)"),
        ({"color": "gray"}, "True, False or None"),
        ({"label_column": False}, "'none'"),
    ],
)
def test_bad_options(tmp_path, options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        import_dataset((IMAGES, LABELS), tmp_path, **options)


def test_the_commands(tmp_path, monkeypatch, capsys):
    pytest.importorskip("pyarrow")
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", IMAGES.reshape(12, 16))
    np.save("y.npy", LABELS)
    for command in [
        "import x.npy a --labels y.npy --shape 4x4 --split test",
        "export a a.csv",
        "import a.csv b --label-column label",
        "export b pictures",
        "import pictures c --gray --size 4",
    ]:
        assert run_command(*command.split()) == 0
    assert "images-idx3-ubyte.gz: 12 x 4 x 4 uint8" in capsys.readouterr().out
    assert_equal(open_dataset("c", "test"), DATASETS["plain"])
    for command, cause in [
        ("export a a.csv", "Use --force"),
        ("import a.csv b", "Use --force"),
        ("import a.csv d --gray", "--color or --gray does not apply"),
        ("import x.npy d --shape 3x3", "--shape 4x4"),
        ("import a/t10k-images-idx3-ubyte.gz d", "IDX file already"),
        ("import absent d", "absent: "),
        ("info a.csv", "idxmap import"),
    ]:
        assert run_command(*command.split()) == 1
        assert cause in "".join(capsys.readouterr())
    assert run_command("export", "a", "a.csv", "--force") == 0


@pytest.mark.parametrize("target", ["a.csv", "a.npz", "a"])
def test_long_runs_show_progress(tmp_path, monkeypatch, capsys, target):
    if "csv" in target:
        pytest.importorskip("pyarrow")
    clock = itertools.count(time.monotonic(), 10)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    export_dataset(DATASETS["plain"], tmp_path / target)
    assert "100%" in capsys.readouterr().err
    import_dataset(tmp_path / target, tmp_path / "back")
    assert "100%" in capsys.readouterr().err
