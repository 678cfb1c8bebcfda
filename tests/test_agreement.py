"""The same data gives the same pixels, labels, classes and split through every call."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_same,
    file_size_limit,
    needs_links,
    pixels,
    posix_only,
    put,
    put_pair,
    run_command,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import idxmap
from idxmap import Dataset, DatasetError, IdxError, export_dataset, import_dataset, open_dataset

Image = pytest.importorskip("PIL.Image")
pytest.importorskip("pyarrow")
LETTERS = list("abcdefghijklmnopqrstuvwxyz")
SPLIT_WORDS = {"train": "train", "Training": "train", "trainset": "train", "train2017": "train"}
SPLIT_WORDS |= {"test": "test", "t10k": "test", "testdata": "test", "test10k": "test"}
SPLIT_WORDS |= {"val": "val", "valset": "val", "validation1": "val", "valid_set": "val"}


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def facts(dataset):
    images = dataset.images
    return (
        images.dtype,
        images.tolist(),
        dataset.labels.tolist(),
        dataset.classes,
        dataset.split_name,
    )


def imported(source):
    folder = tempfile.mkdtemp(dir=".")
    import_dataset(source, folder)
    return open_dataset(folder, None)


def every_way(folder, images_file, labels_file, *names):
    """The dataset that each way in, and each way out and in again, comes to."""
    yield open_dataset(folder, None)
    yield imported((images_file, labels_file))
    saved = tempfile.mkdtemp(dir=".")
    open_dataset(folder, None).save(saved)
    yield open_dataset(saved, None)
    for suffix in ".csv", ".csv.gz", ".npz", "/":
        target = os.path.join(tempfile.mkdtemp(dir="."), f"out{suffix}")
        export_dataset(open_dataset(folder, None), target)
        yield imported(target)
        for source in [folder], [images_file], *names:
            assert run_command("export", *source, target, "--force") == 0
            again = tempfile.mkdtemp(dir=".")
            assert run_command("import", target, again) == 0
            yield open_dataset(again, None)


@settings(max_examples=8)
@given(
    word=st.sampled_from(sorted(SPLIT_WORDS)),
    shape=st.sampled_from([(5, 4), (4, 5, 3), (3, 6, 5)]),
    is_boolean=st.booleans(),
    classes=st.sampled_from([None, ["z/y", "Käse", "=1", "unused"]]),
    labels=st.lists(st.integers(-1, 2), min_size=3, max_size=6),
)
def test_own_data_through_every_call(word, shape, is_boolean, classes, labels):
    labels = [2, *labels]
    images = pixels(len(labels), *shape)
    if is_boolean:
        images = images > 127
    folder = tempfile.mkdtemp(dir=".")
    Dataset(images, labels, classes=classes).save(folder, word)
    files = [str(path) for path in sorted(Path(folder).glob("*.gz"))]
    expected = images.dtype, images.tolist(), labels, classes or ["0", "1", "2"], SPLIT_WORDS[word]
    for dataset in every_way(folder, *files):
        assert facts(dataset) == expected
    assert facts(open_dataset(folder, word)) == expected
    two_paths = Dataset(*files, classes=classes)
    assert (two_paths.images == images).all() and facts(two_paths)[2:] == expected[2:]


def test_emnist_through_every_call(capsys):
    folder = Path("root/emnist")
    images, labels = put_pair(folder, "emnist-letters-test", classes=range(1, 27))
    files = [str(path) for path in sorted(folder.iterdir())]
    upright = images.swapaxes(1, 2)
    expected = images.dtype, upright.tolist(), (labels - 1).tolist(), LETTERS, "test"
    by_name = ["emnist-letters", "--root", "root", "--split", "test"]
    assert facts(open_dataset("emnist-letters", "test", root="root")) == expected
    for dataset in every_way(folder, *files, by_name):
        assert facts(dataset) == expected
    for command in ["stats", "--json"], ["show"], ["show", "--as-stored"]:
        printed = set()
        for source in [folder], files[:1], by_name:
            capsys.readouterr()
            assert run_command(*command, *source) == 0
            printed.add(capsys.readouterr().out)
        assert len(printed) == 1


@pytest.mark.parametrize("was_saved", [False, True])
def test_emnist_images_are_upright_without_their_labels(was_saved, capsys):
    upright = pixels(3, 5, 4)
    path = "d/emnist-digits-test-images-idx3-ubyte.gz"
    if was_saved:
        Dataset(upright, [0, 1, 2]).save("d", "emnist-digits-test")
        os.remove("d/emnist-digits-test-labels-idx1-ubyte.gz")
    else:
        os.mkdir("d")
        idxmap.save(path, upright.swapaxes(1, 2))
    assert run_command("export", path, "a.npz") == 0
    assert_same(np.load("a.npz")["x_test"], upright)
    assert run_command("export", path, "b.npz", "--as-stored") == 0
    assert_same(np.load("b.npz")["x_test"], idxmap.load(path, dtype="native"))
    assert_same(imported((path, ["a", "b", "c"])).images, upright)
    printed = set()
    for source in path, put(Path("e/images.idx"), upright):
        capsys.readouterr()
        assert run_command("show", source) == 0
        printed.add(capsys.readouterr().out)
    assert len(printed) == 1


@pytest.mark.filterwarnings("always::idxmap.IdxWarning")
def test_showing_a_file_without_labels_warns_once_of_extra_bytes(capsys):
    path = put(Path("images.idx"), pixels(3, 5, 4))
    path.write_bytes(path.read_bytes() + b"xyz")
    assert run_command("show", path, "--no-strict") == 0
    assert capsys.readouterr().err.count("trailing bytes") == 1


@pytest.mark.parametrize("kind", ["u1", "i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("name", ["images.idx", "images.idx.gz"])
def test_an_idx_file_is_imported_in_its_own_type_from_any_container(name, kind):
    images = (pixels(3, 5, 4) // 2).astype(kind)
    idxmap.save(name, images)
    assert_same(imported((name, ["a", "b", "c"])).images, images)


def test_an_images_file_finds_labels_in_a_folder_for_labels():
    put(Path("d/labels/test.idx"), np.array([3, 1], "u1"))
    assert run_command("export", put(Path("d/images/test.idx"), pixels(2, 4, 4)), "a.npz") == 0
    assert np.load("a.npz")["y_test"].tolist() == [3, 1]


# Which split a name means.


def pictures(folder, arrays):
    for name, array in arrays.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(array).save(Path(folder, name))
    return folder


@pytest.mark.parametrize(("word", "split"), SPLIT_WORDS.items())
def test_a_word_means_one_split_in_files_folders_keys_and_columns(word, split):
    images, labels = pixels(2, 2, 2), np.array([0, 1], "u1")
    other = "val" if split == "train" else "train"
    rows = [f"{label},{','.join(map(str, image.flat))}" for label, image in enumerate(images)]
    Path(f"{word}.csv").write_text("\n".join(["label,p0,p1,p2,p3", *rows]))
    in_folder = put(Path(word, "images.idx"), images), put(Path(word, "labels.idx"), labels)
    np.save(Path(word, "x.npy"), images)
    singles = Dataset(*in_folder), open_dataset(word), imported(f"{word}.csv")
    assert {each.split_name for each in (*singles, imported(f"{word}/x.npy"))} == {split}

    lines = ["part,label,p0,p1,p2,p3", f"{word},{rows[0]}", f"{other},{rows[1]}"]
    Path("column.csv").write_text("\n".join(lines))
    np.savez("keys.npz", **{f"x_{word}": images[:1], f"x_{other}": images[1:]})
    pictures("folders", {f"{word}/a/1.png": images[0], f"{other}/a/1.png": images[1]})
    for source in "column.csv", "keys.npz", "folders":
        import_dataset(source, folder := tempfile.mkdtemp(dir="."))
        assert_same(open_dataset(folder, split).images, images[:1])


WORDS = st.sampled_from(
    ["train", "test", "Test", "val", "set", "testset", "1", "2", "a", "x", "copy"]
)
NAMES = st.builds(
    str.join, st.sampled_from(["", "-", "_", "."]), st.lists(WORDS, min_size=1, max_size=3)
)


@settings(max_examples=60)
@given(st.lists(NAMES, min_size=2, max_size=4))
def test_a_split_that_save_accepts_opens_under_its_name(names):
    folder = tempfile.mkdtemp(dir=".")
    saved = {}
    for count, name in enumerate(names, 1):
        try:
            Dataset(pixels(count, 2, 2), [0] * count).save(folder, name)
        except ValueError:
            continue
        saved[name] = count
    assert {name: len(open_dataset(folder, name)) for name in saved} == saved


# The scale.


@pytest.mark.parametrize("normalize", [None, True, False])
@pytest.mark.parametrize("kind", ["u1", "i2", "f4"])
@pytest.mark.parametrize("highest", [1, 15, 255, 1000])
def test_normalize_means_one_thing(kind, highest, normalize):
    def outcome(load):
        try:
            return load().tolist()
        except DatasetError as error:
            return str(error).partition(": ")[2]

    path = put(
        Path("a.idx"), np.linspace(0, highest, 240).astype("i4").astype(kind).reshape(6, 5, 8)
    )
    alone = outcome(lambda: idxmap.load_images(path, normalize=normalize))
    assert alone == outcome(lambda: Dataset(path).arrays(normalize)[0])


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (pixels(4, 5, 5) // 128, pixels(4, 5, 5)),
        (pixels(4, 5, 5) / 255, pixels(4, 5, 5) / 1),
        (pixels(4, 5, 5) / 255, pixels(4, 5, 5) * 0.999),
        (pixels(4, 5, 5) / 255, pixels(4, 5, 5) / 16),
        (pixels(4, 5, 5) / 255, pixels(4, 5, 5) / 255 * 2 - 1),
    ],
)
def test_parts_on_different_scales_are_refused(low, high):
    parts = [Dataset(images, [0, 1, 0, 1]) for images in (low, high)]
    for normalize in None, True:
        with pytest.raises(DatasetError, match="one scale, or pass normalize=False"):
            idxmap.concat(parts).arrays(normalize)
    assert_same(idxmap.concat(parts).arrays(False, dtype="native")[0], np.concatenate([low, high]))
    for part, split in zip(parts, ["train", "test"], strict=True):
        part.save("d", split)
    with pytest.raises(DatasetError, match="one scale"):
        idxmap.load_splits("d")


BYTES = pixels(4, 5, 5)


@pytest.mark.parametrize(
    "other",
    [BYTES * 0.99, BYTES / 16, BYTES / 255 * 2 - 1, BYTES.astype("i2") * 9],
    ids=["to 255", "to 16", "from -1", "int16"],
)
def test_bytes_beside_values_that_batches_do_not_bring_to_1(other):
    np.savez("a.npz", x_train=BYTES, x_test=other)
    Dataset(BYTES).save("d")
    Dataset(other).save("apart", "test")
    for call in (
        lambda: import_dataset("a.npz", "out"),
        lambda: import_dataset((other, None), "d", "test"),
        lambda: Dataset(other).save("d", "test"),
        lambda: Dataset(BYTES).save("apart"),
    ):
        with pytest.raises(DatasetError, match=r"t10k-images.*divided by 255.*one type and scale"):
            call()
    shutil.copytree("apart", "d", dirs_exist_ok=True)
    with pytest.raises(DatasetError, match="one scale"):
        idxmap.load_splits("d", 0.5)
    Dataset(BYTES).save("d", "test", force=True)
    assert idxmap.load_splits("d", 0.5)[2].arrays()[0].max() <= 1


@pytest.mark.parametrize(
    ("other", "normalize"),
    [(BYTES / 255, None), (BYTES / 250 - 0.01, None), (BYTES > 9, None), (BYTES / 1, True)],
    ids=["to 1", "nearly", "booleans", "whole"],
)
def test_bytes_beside_values_that_batches_bring_to_1(other, normalize):
    Dataset(BYTES).save("d")
    Dataset(other).save("d", "test")
    test = idxmap.load_splits("d", 0.5)[2]
    assert test.arrays(normalize)[0].max() == pytest.approx(1, abs=0.05)


def ink(grey):
    return np.dstack([np.full((4, 4), grey, "u1"), np.eye(4, dtype="u1") * 255])


@pytest.mark.parametrize(
    ("first", "second", "corner"),
    [(np.eye(4, dtype="u2") * 65000, np.eye(4, dtype="u2") * 1000, 4), (ink(255), ink(128), 128)],
    ids=["bits", "background"],
)
def test_the_splits_of_a_folder_share_a_rendering(first, second, corner):
    pictures("in", {"train/c/1.png": first, "test/c/1.png": second})
    import_dataset("in/train", "out")
    with pytest.raises(DatasetError, match=r"but those of .*train-labels.* all splits at once"):
        import_dataset("in/test", "out")
    import_dataset("in", "out", force=True)
    assert open_dataset("out", "test").images[0, 0, :2].tolist() == [corner, 0]


# A folder's classes.


def test_save_numbers_its_labels_by_the_folders_classes():
    Dataset(pixels(3, 2, 2), [0, 1, 2], classes=["cat", "dog", "eel"]).save("d")
    Dataset(pixels(3, 2, 2), [0, 1, -1], classes=["eel", "dog"]).save("d", "test")
    assert facts(open_dataset("d", "test"))[2:4] == ([2, 1, -1], ["cat", "dog", "eel"])
    foxes = Dataset(pixels(1, 2, 2), [0], classes=["fox"])
    with pytest.raises(DatasetError, match=r"'fox'.*another folder"):
        foxes.save("d", "val")
    foxes.save("d", "wild-val")  # Such a name is another dataset's.
    assert open_dataset("d", "wild-val").classes == ["fox"]


@pytest.mark.parametrize("order", [["dog", "eel", "cat"], ["none", "cat", "dog", "eel"]])
def test_stored_names_are_not_given_to_other_labels(order):
    for split in "train", "test":
        Dataset(pixels(3, 2, 2), [0, 1, 2], classes=["cat", "dog", "eel"]).save("d", split)
    for call in open_dataset, idxmap.load_splits:
        with pytest.raises(DatasetError, match=r"another order: '(dog' is 1|cat' is 0).*select"):
            call("d", classes=order)
    assert open_dataset("d").select(["dog", "eel", "cat"]).labels.tolist() == [2, 0, 1]
    renamed = ["Katze", "dog", "eel", "fox"]
    assert open_dataset("d", classes=renamed).classes == renamed


def test_force_does_not_erase_the_names_of_a_split():
    Dataset(pixels(3, 2, 2), [0, 1, 2], classes=["cat", "dog", "eel"]).save("d")
    pets = open_dataset("d")
    for call in (
        lambda: pets.with_labels([0, 2, 2]).save("d", force=True),
        lambda: import_dataset((pets.images, [0, 2, 2]), "d", force=True),
    ):
        with pytest.raises(DatasetError, match=r"json: .*'cat'.*with_labels.*delete this file"):
            call()
        assert facts(open_dataset("d")) == facts(pets)
    pets.with_labels([0, 2, 2], pets.classes).save("d", force=True)
    assert facts(open_dataset("d"))[2:4] == ([0, 2, 2], ["cat", "dog", "eel"])
    os.remove("d/train-labels-idx1-ubyte.idxmap.json")
    pets.with_labels([0, 1, 1]).save("d", force=True)
    assert open_dataset("d").classes == ["0", "1"]


def test_force_needs_no_names_where_none_would_be_lost():
    Dataset(pixels(2, 2, 2), [0, 1], classes="01").save("digits")
    Dataset(pixels(2, 2, 2), [0, 2]).save("digits", force=True)
    assert open_dataset("digits").classes == ["0", "1", "2"]
    for split in "train", "test":
        Dataset(pixels(2, 2, 2), [0, 1], classes="ab").save("d", split)
    open_dataset("d").with_labels([1, 1]).save("d", force=True)
    assert facts(open_dataset("d"))[2:4] == ([1, 1], ["a", "b"])


def test_exports_keep_their_classes_wherever_they_lie():
    own = Dataset(pixels(4, 3, 3), [2, 0, 2, 0], classes=["T-shirt/top", "Bag", "Coat"])
    for split in "train", "test":
        export_dataset(own, f"both/{split}")
    import_dataset("both", "out")
    for split in "train", "test":
        assert facts(open_dataset("out", split)) == (*facts(own)[:4], split)
    os.rename("both/train", "both/mine")
    os.rename("both/test", "both/yours")
    with pytest.raises(DatasetError, match="mine: is an export"):
        import_dataset("both", "other")


def test_class_names_of_an_edited_table_are_not_dropped_in_silence():
    export_dataset(Dataset(pixels(2, 2, 2), [0, 1], classes=["cat", "dog"]), "a.csv")
    Path("a.csv").write_text(Path("a.csv").read_text().replace("\n0,", "\n1,"))
    with pytest.raises(DatasetError, match=r"idxmap\.json: .* Delete it"):
        imported("a.csv")
    os.remove("a.csv.idxmap.json")
    assert imported("a.csv").labels.tolist() == [1, 1]


# Nothing is left out unasked.


@pytest.mark.parametrize("source", [["root/mnist"], ["mnist", "--root", "root"]], ids=str)
def test_an_npz_takes_every_split_and_other_formats_name_the_rest(capsys, source):
    splits = ["train", "test"] if "--root" in source else ["train", "test", "extra"]
    for count, split in enumerate(splits, 3):
        Dataset(pixels(count, 2, 2), range(count), classes="abcde").save("root/mnist", split)
    assert run_command("export", *source, "everything.npz") == 0
    assert "left out" not in capsys.readouterr().out
    assert np.load("everything.npz")["x_test"].shape == (4, 2, 2)
    import_dataset("everything.npz", "out")
    for split in splits:
        assert facts(open_dataset("out", split)) == facts(open_dataset("root/mnist", split))
    assert run_command("export", *source, "a.csv") == 0
    assert f"other splits: {', '.join(sorted(splits[1:]))}. " in capsys.readouterr().out
    assert run_command("export", *source, "one.npz", "--split", "test") == 0
    assert sorted(np.load("one.npz")) == ["idxmap", "x_test", "y_test"]


def test_further_images_in_an_npz_are_a_split():
    images = pixels(5, 3, 3)
    np.savez("a.npz", x_train=images[:2], y_train=[0, 1], x_extra=images[2:], x_mean=images[0])
    import_dataset("a.npz", "out")
    assert_same(open_dataset("out", "extra").images, images[2:])
    assert not list(Path("out").glob("mean*"))


def test_a_picture_that_pillow_cannot_read_is_not_left_out():
    pictures("in", {"cat/1.png": pixels(2, 2)})
    put(Path("in/cat/IMG_2.HEIC"), b"\0\0\0\x18ftypheic" + bytes(99))
    with pytest.raises(IdxError, match=r"IMG_2\.HEIC"):
        import_dataset("in", "out")


KILLED = """
import os, signal, sys
import numpy as np, idxmap

def replace(start, end, real=os.replace, left=[int(sys.argv[1])]):
    real(start, end)
    left[0] -= os.path.dirname(os.path.abspath(end)) == os.path.abspath("d")
    if not left[0]:
        os.kill(os.getpid(), signal.SIGKILL)

os.replace = replace
idxmap.Dataset(np.full((2, 2, 2), 9, "u1"), [1, 0]).save("d", force=True)
"""


@posix_only
@pytest.mark.parametrize("renames", [1, 2, 3])
def test_a_kill_leaves_each_file_under_its_name_and_never_a_wrong_pair(renames):
    Dataset(np.full((2, 2, 2), 5, "u1"), [0, 1]).save("d")
    names = os.listdir("d")
    assert subprocess.call([sys.executable, "-c", KILLED, str(renames)]) == -signal.SIGKILL
    assert set(names) <= set(os.listdir("d"))
    if renames < 3:
        with pytest.raises(DatasetError, match="other labels"):
            open_dataset("d")
    else:
        assert (open_dataset("d").images.max(), open_dataset("d").labels.tolist()) == (9, [1, 0])


# Ordinary trouble.


@needs_links
def test_a_dangling_link_is_named_with_its_target():
    pictures("in", {"cat/1.png": pixels(2, 2)})
    os.mkdir("mnist")
    images = "mnist/train-images-idx3-ubyte.gz"
    for link in images, "mnist/train-labels-idx1-ubyte.gz", "in/dog", "gone", "a.csv":
        os.symlink("absent", link)
    for call in (
        lambda: idxmap.load(images),
        lambda: Dataset(images),
        lambda: open_dataset("./mnist"),
        lambda: open_dataset("mnist", root="."),
        lambda: open_dataset("gone"),
        lambda: import_dataset("in", "out"),
        lambda: import_dataset("a.csv", "out"),
    ):
        with pytest.raises(FileNotFoundError, match="link to absent, which does not exist"):
            call()


@posix_only
@pytest.mark.parametrize("target", ["a.csv", "a.npz", "a"])
def test_a_lack_of_room_is_named_as_such(target):
    dataset = Dataset(pixels(3, 100, 100), [0, 1, 2])
    export_dataset(dataset, target)
    for call in (
        lambda: import_dataset(target, "out"),
        lambda: export_dataset(dataset, f"out/{target}"),
    ):
        with file_size_limit(5000), pytest.raises(OSError, match="out") as caught:
            call()
        assert caught.value.errno == errno.EFBIG
    assert not os.path.exists("out")


ODD_VALUES = None, True, -3, 2**70, 1.5, "", ",", "a b", [], [[1]], [-1], {}, {"a": 7}, {"a": []}


@pytest.mark.parametrize("target", ["a.csv", "a"])
def test_notes_that_were_edited_by_hand_give_the_data_or_an_idx_error(target):
    images = pixels(2, 2, 2)
    export_dataset(Dataset(images, [0, 1], classes="ab"), target)
    (path,) = Path().rglob("*.idxmap.json")
    sound = json.loads(path.read_text())
    for field in [*sound, "split", "bits", "files"]:
        for value in ODD_VALUES:
            path.write_text(json.dumps(sound | {field: value}))
            try:
                import_dataset(target, "out")
            except IdxError:
                continue
            assert open_dataset("out", None).images.ravel().tolist() == images.ravel().tolist()
            shutil.rmtree("out")


# Paths.

ONE = Dataset(pixels(1, 2, 2), [0])
WRITING_TO = {
    "save": ONE.save,
    "sheet": ONE.sheet,
    "import": lambda path: import_dataset((ONE.images, [0]), path),
    "export": lambda path: export_dataset(ONE, path),
    "export a table": lambda path: export_dataset(ONE, f"{path}/a.csv"),
    "export arrays": lambda path: export_dataset(ONE, f"{path}/a.npz"),
}
COMMANDS = [
    "show {}/d/train-images-idx3-ubyte.gz",
    "show {}/d --png {}/a.png",
    "stats {}/d/train-images-idx3-ubyte.gz",
    "export {}/d {}/a.npz",
    "export {}/d/train-images-idx3-ubyte.gz {}/a.csv",
    "import {}/x.npy {}/out --labels {}/y.npy",
]


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(folder))
    return folder


@pytest.mark.parametrize("write", WRITING_TO.values(), ids=WRITING_TO)
def test_a_target_may_be_in_the_home_folder_but_no_address(home, write):
    write("~/set")
    assert os.listdir(home) == ["set"]
    with pytest.raises(IdxError, match="only local paths"):
        write("s3://bucket/set")
    assert not os.listdir()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_path_of_a_command_may_be_in_the_home_folder_but_no_address(home, command, capsys):
    ONE.save(home / "d")
    np.save(home / "x.npy", ONE.images)
    np.save(home / "y.npy", ONE.labels)
    count = command.count("{}")
    for at in range(count):
        starts = ["s3://bucket" if place == at else "~" for place in range(count)]
        assert run_command(*command.format(*starts).split()) == 1
        assert "only local paths" in capsys.readouterr().err
    assert run_command(*command.replace("{}", "~").split()) == 0
    assert not os.listdir()


def test_the_files_of_a_dataset_may_be_in_the_home_folder_but_no_address(home):
    ONE.save(home)
    paths = "~/train-images-idx3-ubyte.gz", "~/train-labels-idx1-ubyte.gz"
    assert Dataset(*paths).labels.tolist() == [0]
    with pytest.raises(IdxError, match="only local paths"):
        Dataset(paths[0], "s3://bucket/labels")


def test_edits_of_a_map_are_saved_and_exported():
    path = put(Path("a.idx"), pixels(3, 4, 4))
    edited = idxmap.load(path)
    edited[1] = 7
    wanted = np.where(np.arange(3)[:, None, None] == 1, np.uint8(7), pixels(3, 4, 4))
    Dataset(edited, [0, 1, 2]).save("d")
    export_dataset(Dataset(edited, [0, 1, 2]), "a.npz")
    for dataset in open_dataset("d"), imported("a.npz"), imported((edited, [0, 1, 2])):
        assert_same(dataset.images, wanted)
    assert_same(idxmap.load(path), pixels(3, 4, 4))
