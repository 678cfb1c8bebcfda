"""Where labels and splits come from, and exports of an earlier release."""

import numpy as np
import pytest
from helpers import ROOT, assert_same, pixels, put, run_command
from PIL import Image

from idxmap import Dataset, IdxError, import_dataset, open_dataset

IMAGES = pixels(4, 4, 4)
NAMES = [f"pixel{at}" for at in range(16)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def labels(split="train"):
    return open_dataset("out", split).labels.tolist()


def test_a_later_split_uses_the_folders_classes():
    import_dataset((IMAGES, ["bird", "cat", "dog", "cat"]), "out")
    import_dataset((IMAGES[:2], ["dog", "cat"]), "out", "test")
    assert labels("test") == [2, 1]
    with pytest.raises(IdxError, match=r"'Cat'.*other splits"):
        import_dataset((IMAGES[:2], ["dog", "Cat"]), "out", "val")


def test_signs_are_two_classes():
    import_dataset((IMAGES, [-1, 1, 1, -1]), "out")
    import_dataset((IMAGES[:1], [1]), "out", "test")
    assert (labels(), labels("test")) == ([0, 1, 1, 0], [1])
    import_dataset((IMAGES[:2], [-1, -1]), "out", "val")
    assert labels("val") == [0, 0]


@pytest.mark.parametrize("suffix", [".gz", ""])
def test_labels_in_an_idx_file(suffix):
    Dataset(IMAGES, [1, 0, 0, 1], classes=["z", "a"]).save("raw")
    import_dataset((IMAGES, f"raw/train-labels-idx1-ubyte{suffix}"), "out")
    assert (labels(), open_dataset("out").classes) == ([1, 0, 0, 1], ["z", "a"])


def test_a_folder_of_tables(tmp_path):
    put(tmp_path / "in" / "train.csv", b"1,2,3,4\n")
    with pytest.raises(IdxError, match=r"by its own path.*train\.csv"):
        import_dataset("in", "out")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (["cat", "cat", "Cat", "dog"], "letter case"),
        (["cat", "cat", "cat", "cat."], "letter case or form"),
        (["1", "1", "1", "l"], "stray word"),
        (["cat", "dog", "NaN", "dog"], "missing"),
        (np.ma.array([0, 1, 2, 3], mask=[0, 1, 0, 0]), "masked"),
    ],
)
def test_doubtful_labels_are_refused(values, cause):
    with pytest.raises(IdxError, match=cause):
        import_dataset((IMAGES, values), "out")


def test_only_a_given_split_is_written_and_the_summary_says_so(capsys):
    np.savez("a.npz", x_train=IMAGES, x_test=IMAGES[:2], y_test=[1, 0], writers=[0])
    assert run_command("import", "a.npz", "out", "--split", "test") == 0
    summary = capsys.readouterr().out
    assert "2 x 4 x 4 uint8, 2 of 2 classes" in summary
    assert "left out, arrays: writers" in summary
    with pytest.raises(IdxError):
        open_dataset("out", "train")


def test_an_array_with_a_label_column():
    rows = np.c_[IMAGES.reshape(4, -1), [3, 1, 1, 0]].astype(np.int64)
    with pytest.raises(IdxError, match="label_column='last'"):
        import_dataset((rows, None), "out")
    import_dataset((rows, None), "out", label_column="last")
    assert_same(open_dataset("out").images, IMAGES)
    assert labels() == [3, 1, 1, 0]


def test_a_table_among_the_pictures(tmp_path):
    pytest.importorskip("pyarrow")
    put(tmp_path / "in" / "labels.csv", b"id,breed\n3,b\n2,a\n1,b\n0,b\n")
    for at, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"in/{at}.png")
    with pytest.raises(IdxError, match="may hold their labels"):
        import_dataset("in", "out")
    import_dataset(("in", "in/labels.csv"), "out")
    assert labels() == [1, 1, 0, 1]


@pytest.mark.parametrize("name", ["metadata.jsonl", "labels.xlsx", "train.txt"])
def test_labels_of_other_kinds_among_the_pictures(tmp_path, name):
    put(tmp_path / "in" / name, b"0.png 1")
    Image.fromarray(IMAGES[0]).save("in/0.png")
    with pytest.raises(IdxError, match="may hold their labels"):
        import_dataset("in", "out")
    (tmp_path / "in" / name).rename("in/README.txt")
    import_dataset("in", "out")


def test_two_tables_in_different_orders():
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame(IMAGES.reshape(4, -1), columns=NAMES).to_csv("x.csv", index_label="id")
    answers = pandas.DataFrame({"label": [5, 6, 7, 8]}, index=[3, 2, 1, 0])
    answers.to_csv("y.csv", index_label="id")
    with pytest.raises(IdxError, match="'id' in another order"):
        import_dataset(("x.csv", "y.csv"), "out")
    answers.sort_index().to_csv("y.csv", index_label="id")
    import_dataset(("x.csv", "y.csv"), "out")
    assert labels() == [8, 7, 6, 5]


def test_parquet_that_is_partitioned_by_label():
    frame = pytest.importorskip("pandas").DataFrame(IMAGES.reshape(4, -1), columns=NAMES)
    frame.assign(label="a").to_parquet("in", partition_cols=["label"])
    with pytest.raises(IdxError, match="without partition_cols"):
        import_dataset("in", "out")


def test_a_column_of_splits():
    frame = pytest.importorskip("pandas").DataFrame(IMAGES.reshape(4, -1), columns=NAMES)
    frame.assign(label=[0, 1, 2, 1], usage=["Training", "Test"] * 2).to_csv("a.csv")
    import_dataset("a.csv", "out")
    assert (labels(), labels("test")) == ([0, 2], [1, 1])
    assert_same(open_dataset("out", "test").images, IMAGES[1::2])


@pytest.mark.parametrize("as_lists", [False, True])
def test_parquet_shards(tmp_path, as_lists):
    pytest.importorskip("pyarrow")
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame(IMAGES.reshape(4, -1), columns=NAMES)
    if as_lists:
        frame = pandas.DataFrame({"image": IMAGES.tolist()})
    frame["label"] = ["b", "a", "a", "c"]
    (tmp_path / "in").mkdir()
    frame[:2].to_parquet("in/test-00000-of-00002.parquet")
    frame[2:].to_parquet("in/test-00001-of-00002.parquet")
    import_dataset("in", "out")
    assert_same(open_dataset("out", "test").images, IMAGES)
    assert labels("test") == [1, 0, 0, 2]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.npz", "a"])
def test_exports_of_an_earlier_release(name):
    if "csv" in name:
        pytest.importorskip("pyarrow")
    import_dataset(ROOT / "tests" / "stored" / "exports-v1" / name, "out")
    dataset = open_dataset("out")
    assert_same(dataset.images, np.arange(72, dtype="u1").reshape(3, 2, 3, 4))
    assert (labels(), dataset.classes) == ([1, -1, 0], ["z/y", "b", "unused"])
