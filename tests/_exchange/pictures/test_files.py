"""From a sample back to its picture."""

import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import linux_only
from PIL import Image

import idxmap
from idxmap import Dataset, concat, export_dataset, import_dataset, open_dataset

TRAIN = ["train/cat/2.png", "train/cat/10.png", "train/cat/old/1.png", "train/dog/a b.png"]
TEST = ["test/cat/猫.png", "test/dog/1.png"]
LIST = Path("out", "train-labels-idx1-ubyte.files.json")


@pytest.fixture(autouse=True)
def imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for at, name in enumerate(TRAIN + TEST):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((2, 2), at, "u1")).save(Path("in", name))
    import_dataset("in", "out")


def assert_leads_back(dataset, folder="in"):
    assert len(dataset.files) == len(dataset)
    for (image, _), name in zip(dataset, dataset.files, strict=True):
        assert np.array_equal(image, Image.open(Path(folder, name)))


@pytest.mark.parametrize("source", ["in", "in/", "./in", Path("in/train/..")], ids=str)
def test_paths_start_inside_the_imported_folder(source):
    written = import_dataset(source, "again")
    assert (open_dataset("again").files, open_dataset("again", "test").files) == (TRAIN, TEST)
    assert sorted(written) == sorted(Path("again").iterdir())


def test_they_follow_views_concat_pickles_and_save():
    train, test = open_dataset("out"), open_dataset("out", "test")
    both = concat([test[::-1], train[[3, 0, 0]], test])
    views = [train[::-2], train[:0], both, both.select(["dog"]), *both.split(0.5)]
    views += [both.with_labels([0] * 7), *idxmap.load_splits("out", 0.5)]
    views.append(open_dataset("out", classes=["Katze", "Hund"]))
    for at, view in enumerate(views):
        view.save(f"saved{at}", "train")
        for dataset in view, pickle.loads(pickle.dumps(view)), open_dataset(f"saved{at}"):
            assert_leads_back(dataset)


def test_a_change_of_the_list_does_not_change_the_dataset():
    dataset = open_dataset("out")
    dataset.files.reverse()
    assert dataset.files == TRAIN


def test_rows_of_a_table_keep_their_pictures():
    pytest.importorskip("pyarrow")
    Path("a.csv").write_text("file,label,split\n10.png,4,val\na b.png,5,train\n2.png,6,train")
    import_dataset(("in/train", "a.csv"), "listed", skip_unmatched=True)
    assert open_dataset("listed").files == ["cat/2.png", "dog/a b.png"]
    assert open_dataset("listed", "val").files == ["cat/10.png"]


def test_other_datasets_have_none():
    train = open_dataset("out")
    arrays = Dataset(train.images, train.labels, classes=train.classes)
    assert arrays.files is None
    assert concat([train, arrays]).files is None
    arrays.save("out", force=True)
    assert open_dataset("out").files is None
    assert not LIST.exists()


def test_a_split_can_be_saved_over_itself_in_parts():
    whole = open_dataset("out")
    whole[:3].save("out", force=True)
    whole[3:].save("out", "val")
    assert (open_dataset("out").files, open_dataset("out", "val").files) == (TRAIN[:3], TRAIN[3:])


def test_the_list_is_read_only_when_asked_for_and_never_another():
    early = open_dataset("out")
    open_dataset("out")[::-1].save("out", force=True)
    with pytest.raises(idxmap.ChangedError, match=r"files\.json: .*Open the dataset again"):
        _ = early.files
    assert open_dataset("out").files == TRAIN[::-1]
    LIST.write_text("junk")
    dataset = open_dataset("out")
    with pytest.raises(idxmap.ChangedError, match="or delete it"):
        _ = dataset.files
    LIST.unlink()
    assert dataset.files is None


def test_labels_that_were_replaced_have_no_files():
    idxmap.save("out/train-labels-idx1-ubyte.gz", np.array([1, 1, 0, 0], "u1"))
    assert open_dataset("out", classes="ab").files is None


def test_they_outlive_a_move_a_change_of_directory_and_other_line_ends():
    LIST.write_bytes(LIST.read_bytes().replace(b"\n", b"\r\n"))
    dataset = open_dataset(shutil.move("out", "moved"))
    os.chdir("in")
    assert dataset.files == TRAIN


def test_an_export_has_names_of_its_own():
    export_dataset(open_dataset("out")[::-1], "export")
    import_dataset("export", "back")
    assert open_dataset("back").files == ["dog/0.png", "cat/1.png", "cat/2.png", "cat/3.png"]
    assert_leads_back(open_dataset("back"), "export")


@linux_only
def test_a_name_that_is_not_utf_8():
    os.rename("in/train/cat/2.png", b"in/train/cat/K\xe4se.png")
    import_dataset("in", "out", force=True)
    assert_leads_back(open_dataset("out"))
