"""A column of splits, as people type it. Each form gives the right splits or an error."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from idxmap import IdxError, import_dataset, open_dataset

pa = pytest.importorskip("pyarrow")
pq = pytest.importorskip("pyarrow.parquet")

SPLITS = ["train"] * 6 + ["val"] * 3 + ["test"] * 3
ROWS = {"train": [0, 1, 2, 3, 4, 5], "val": [6, 7, 8], "test": [9, 10, 11]}
ALL_FOR_TRAINING = {"train": list(range(12))}
LABELS = [at % 3 for at in range(12)]
PIXELS = {f"p{at}": list(range(12)) for at in range(4)}  # Each image is as bright as its row.


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rows_of(columns):
    return [list(columns), *zip(*columns.values(), strict=True)]


def csv(columns, name="a.csv"):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows_of(columns)))
    return name


def workbook(columns):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for row in rows_of(columns | PIXELS):
        book.active.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


def parquet(columns):
    pq.write_table(pa.table(columns | PIXELS), "a.parquet")
    return "a.parquet"


def beside_pictures(columns, folders=("",)):
    names = [f"{at}.png" for at in range(12)]
    for at, name in enumerate(names):
        folder = Path("in", folders[at % len(folders)])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((2, 2), at, "u1")).save(folder / name)
    return "in", csv({"file": names} | columns)


FORMS = {
    "CSV": lambda columns: csv(columns | PIXELS),
    "workbook": workbook,
    "Parquet": parquet,
    "beside pictures": beside_pictures,
    "beside a table": lambda columns: (csv(PIXELS, "x.csv"), csv(columns)),
}


def imported(source, **options):
    """Return the rows of each split."""
    shutil.rmtree("out", ignore_errors=True)
    written = import_dataset(source, "out", **options)
    names = [path.name.split("-images")[0] for path in written if "-images" in path.name]
    splits = [name.replace("t10k", "test") for name in names]
    return {split: open_dataset("out", split).images[:, 0, 0].tolist() for split in splits}


@pytest.fixture(params=FORMS.values(), ids=FORMS)
def splits_of(request):
    return lambda **columns: imported(request.param({"label": LABELS} | columns))


def with_cell(row, cell):
    return [*SPLITS[:row], cell, *SPLITS[row + 1 :]]


@pytest.mark.parametrize("heading", ["split", "Teil"])
def test_spellings_of_one_split_are_one_split(splits_of, heading):
    cells = ["train", "Train", " TRAIN ", "training", "train.", "Training set"]
    cells += ["val", "valid", "Validation", "test", "testing", "testset"]
    assert splits_of(**{heading: cells}) == ROWS


@pytest.mark.parametrize("heading", ["subset", "Teil"])
@pytest.mark.parametrize("cell", ["dev", "tset", "", "-", "7", "test1", "train/test", "not_val"])
def test_a_cell_that_names_no_split(splits_of, heading, cell):
    found = f"'{cell}'" if cell else "nothing"
    with pytest.raises(IdxError, match=rf"(line 12|index 10): .*'{heading}'.* has {found}\. Write"):
        splits_of(**{heading: with_cell(10, cell)})
    assert splits_of(**{heading: with_cell(10, "test")}) == ROWS


UNCLEAR = {
    "source": ["mnist train"] * 9 + ["mnist test"] * 3,
    "Split": [0] * 6 + [1] * 3 + [2] * 3,
    "data_partition": ["tr"] * 9 + ["te"] * 3,
    "set": ["A"] * 9 + ["B"] * 3,
    "is_valid": [False] * 9 + [True] * 3,
    "isTrain": [1] * 9 + [0] * 3,
    "train": [1] * 9 + [0] * 3,
    "train/test": [1] * 9 + [0] * 3,
    "testset": [0] * 9 + [1] * 3,
    "holdout": [""] * 9 + ["x"] * 3,
    "only_tests": [""] * 9 + ["test"] * 3,
    "only_firsts": ["train", *[""] * 5, "val", "", "", "test", "", ""],
    "thirds": ["train"] * 4 + ["dev"] * 4 + ["eval"] * 4,
    "halves": ["train"] * 6 + ["other"] * 6,
}


@pytest.mark.parametrize("heading", UNCLEAR)
def test_a_column_that_is_about_splits_is_never_left_out(splits_of, heading):
    with pytest.raises(IdxError, match=f"'{heading}' seems to give splits.*remove the column"):
        splits_of(**{heading: UNCLEAR[heading]})
    assert splits_of(**{heading: SPLITS}) == ROWS
    assert splits_of() == ALL_FOR_TRAINING


@pytest.mark.parametrize("second", [SPLITS[::-1], UNCLEAR["is_valid"]])
def test_a_second_column_of_splits(splits_of, second):
    with pytest.raises(IdxError, match=r"'split', 'is_test'\. Keep one"):
        splits_of(split=SPLITS, is_test=second)


def test_two_tables_must_agree_on_the_splits():
    images = csv({"split": SPLITS} | PIXELS, "x.csv")
    with pytest.raises(IdxError, match=r"a\.csv: gives other splits"):
        imported((images, csv({"label": LABELS, "split": SPLITS[::-1]})))
    for columns in {}, {"split": SPLITS}:
        assert imported((images, csv({"label": LABELS} | columns))) == ROWS


@pytest.mark.parametrize(
    ("second", "third", "names"),
    [
        ("PublicTest", "PrivateTest", ["publictest", "privatetest"]),
        ("test", "test_hard", ["test", "test_hard"]),
        ("test1", "test2", ["test1", "test2"]),
        ("seg_val", "Seg_Test", ["val", "test"]),
    ],
)
def test_splits_with_names_of_their_own(splits_of, second, third, names):
    found = splits_of(Usage=["Training"] * 6 + [second] * 3 + [third] * 3)
    assert found == dict(zip(["train", *names], ROWS.values(), strict=True))


ORDINARY = {
    "name": ["bus", "car", "train"] * 4,
    "remark": ["", "test it again", "not valid"] * 4,
    "origin": [f"train_{at}" for at in range(12)],
    "test_date": ["May", "June"] * 6,
    "split": [""] * 12,
}


def test_other_text_is_still_left_out(splits_of):
    assert splits_of(**ORDINARY) == ALL_FOR_TRAINING


def test_a_class_may_be_called_train():
    one_hot = {name: [int(name == own) for own in ORDINARY["name"]] for name in ORDINARY["name"]}
    for columns in {"vehicle": ORDINARY["name"]}, one_hot:
        assert imported(beside_pictures(columns)) == ALL_FOR_TRAINING
        assert open_dataset("out").classes == ["bus", "car", "train"]


def test_labels_that_look_like_splits_can_be_named():
    source = beside_pictures({"status": ["valid", "forged"] * 6})
    with pytest.raises(IdxError, match="label_column='status'"):
        imported(source)
    assert imported(source, label_column="status") == ALL_FOR_TRAINING
    assert open_dataset("out").classes == ["forged", "valid"]


def test_a_table_of_splits_leaves_pictures_the_classes_of_their_folders():
    def assert_kept(**options):
        assert imported(("in", "a.csv"), **options) == {
            split: sorted(rows, key=lambda row: row % 2) for split, rows in ROWS.items()
        }
        test = open_dataset("out", "test")
        assert (test.classes, test.labels.tolist()) == (["cat", "dog"], [0, 1, 1])
        assert test.files == ["cat/10.png", "dog/9.png", "dog/11.png"]

    beside_pictures({"split": SPLITS}, ["cat", "dog"])
    assert_kept()
    beside_pictures({"split": SPLITS, "light": ["day", "night"] * 6}, ["cat", "dog"])
    with pytest.raises(IdxError, match=r"'light'.*label_column='none'"):
        assert_kept()
    assert_kept(label_column="none")
