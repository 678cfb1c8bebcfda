"""Pictures with a table that names them."""

import io
from pathlib import Path

import numpy as np
import pytest
from helpers import put, run_command
from PIL import Image

from idxmap import IdxError, import_dataset, open_dataset

pytest.importorskip("pyarrow")

SOURCE = "in", "a.csv"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(files, table, encoding="utf-8"):
    """Each picture is as bright as its place in `files`. Spaces part the files and the rows."""
    for at, name in enumerate(files.split()):
        Image.fromarray(np.full((2, 2), at, "u1")).save(content := io.BytesIO(), "PNG")
        put(Path("in", name), content.getvalue())
    Path("a.csv").write_text(table.replace(" ", "\n"), encoding)


def found(split="train"):
    """Return the label of each picture, by its brightness."""
    dataset = open_dataset("out", split)
    return dict(zip(dataset.images[:, 0, 0].tolist(), dataset.labels.tolist(), strict=True))


@pytest.mark.parametrize(
    ("files", "table", "counts", "kept"),
    [
        ("a.png", "file,label a.png,3 b.png,4 c.png,", (2, 0), {0: 3}),
        ("a.png b.png c.png", "file,label b.png,4", (0, 2), {1: 4}),
        ("a.png b.png c.png", "c.png,5 x.png,9 a.png,3", (1, 1), {0: 3, 2: 5}),
        ("a/1.png b/2.png", "file,label a/1.png,3 b/1.png,4", (1, 1), {0: 3}),
        ("0.png 1.png 2.png", ",id,label 0,2,5 1,7,6 2,1,4", (1, 1), {1: 4, 2: 5}),
        ("0.png 1.png 2.png", "id,file,label 0,2.png,5 1,7.png,6 2,1.png,4", (1, 1), {1: 4, 2: 5}),
    ],
)
def test_nothing_is_left_out_unasked(files, table, counts, kept):
    make(files, table)
    cause = r"a\.csv: .*no picture: {}; .*no row: {}\. .*skip_unmatched=True".format(*counts)
    with pytest.raises(IdxError, match=cause):
        import_dataset(SOURCE, "out")
    import_dataset(SOURCE, "out", skip_unmatched=True)
    assert found() == kept


def test_the_command_names_its_flag_and_counts_both_kinds(capsys):
    make("a.png b.png c.png", "file,label a.png,3 x.png,4")
    command = "import", "in", "out", "--labels", "a.csv"
    assert run_command(*command) == 1
    assert "--skip-unmatched" in capsys.readouterr().err
    assert run_command(*command, "--skip-unmatched") == 0
    summary = capsys.readouterr().out
    assert "rows that name no picture (1): x.png" in summary
    assert "pictures that have no row (2)" in summary


def test_a_split_that_the_table_does_not_speak_of():
    make("train/a.png train/b.png test/c.png", "file,label b.png,2 a.png,3")
    with pytest.raises(IdxError, match=r"split 'test'.*by itself.*skip_unmatched=True"):
        import_dataset(SOURCE, "out")
    import_dataset(SOURCE, "out", skip_unmatched=True)
    assert (found(), found("test")) == ({0: 3, 1: 2}, {2: -1})
    import_dataset(SOURCE, "out", "train", force=True)
    Path("b.csv").write_text("file,label\nc.png,2")
    import_dataset(("in/test", "b.csv"), "out", force=True)
    assert (found(), found("test")) == ({0: 3, 1: 2}, {2: 2})


def test_a_table_may_hold_the_labels_of_the_one_split_without_classes():
    make("train/a/1.png train/b/1.png test/1.png", "file,label 1.png,b")
    Path("a.csv").rename("in/test.csv")
    with pytest.raises(IdxError, match=r"may hold their labels.*\('in.+test', 'in.+test\.csv'\)"):
        import_dataset("in", "out")
    import_dataset("in/train", "out")
    import_dataset(("in/test", "in/test.csv"), "out")
    assert found("test") == {2: 1}


@pytest.mark.parametrize("labels", [[5, 6, 7], "a.csv"])
@pytest.mark.parametrize(
    "files", ["a.png b.png c.png", "1.png 2.png 10.png", "a/1.png b/1.png b/2.png", "1_1 1_2 2_1"]
)
def test_a_list_of_labels_does_not_show_the_order_of_pictures(files, labels):
    make(files, "5 6 7")
    with pytest.raises(IdxError, match=r"not numbered one by one.*each picture's name"):
        import_dataset(("in", labels), "out")
    rows = [f"{name},{label}" for label, name in enumerate(files.split(), 5)]
    make(files, " ".join(["file,label", *rows]))
    import_dataset(SOURCE, "out")
    assert found() == {0: 5, 1: 6, 2: 7}


@pytest.mark.parametrize("labels", [[5, 6, 7], "a.csv"])
@pytest.mark.parametrize("files", ["9.png 10.png 11.png", "v2_000.png v2_001.png v2_002.png"])
def test_pictures_that_are_numbered_one_by_one_follow_a_list(files, labels):
    make(files, "5 6 7")
    import_dataset(("in", labels), "out")
    assert found() == {0: 5, 1: 6, 2: 7}


@pytest.mark.parametrize(
    "rows",
    [
        "file,label 1.png,3,28 2.png,3,28",
        "id,label 1,3,28 2,3,28",
        "nr,label 1,3,seen 2,3,seen",
        "file,label,font 1.png,3,a,28,28 2.png,3,a,28,28",
    ],
)
def test_a_header_that_lacks_a_name(rows):
    make("1.png 2.png", rows)
    with pytest.raises(IdxError, match=r"header has (2 names for 3|3 names for 5) columns"):
        import_dataset(SOURCE, "out")
    make("1.png 2.png", rows.replace(" ", ",width,height ", 1))
    import_dataset(SOURCE, "out")
    assert found() == {0: 3, 1: 3}


@pytest.mark.parametrize(
    "rows",
    ["file,label 0,1.png,3 1,2.png,3", '"font","id","label" "7","a",1,3 "4","a",2,3'],
    ids=["pandas", "R"],
)
def test_row_numbers_need_no_name(rows):
    make("1.png 2.png", rows)
    import_dataset(SOURCE, "out")
    assert found() == {0: 3, 1: 3}


def test_splits_inside_a_folder_need_a_column_or_that_folder():
    files = "images/train/a.png images/test/b.png"
    make(files, "file,label a.png,2 b.png,3")
    with pytest.raises(IdxError, match="'test', which looks like a split"):
        import_dataset(SOURCE, "out")
    make(files, "file,label,split a.png,2,train b.png,3,test")
    for folder in "in", "in/images":
        import_dataset((folder, "a.csv"), "out", force=True)
        assert (found(), found("test")) == ({0: 2}, {1: 3})


def test_a_split_does_not_lose_the_classes_of_its_folders():
    make("train/0/a.png train/1/b.png test/c.png", "file,label c.png,1")
    with pytest.raises(IdxError, match=r"'train'.*each split by itself"):
        import_dataset(SOURCE, "out")
    import_dataset("in/train", "out")
    import_dataset(("in/test", "a.csv"), "out")
    assert (found(), found("test")) == ({0: 0, 1: 1}, {2: 1})


def test_a_row_never_takes_a_picture_of_another_split():
    make("train/1.png test/2.png", "file,label train/1.png,2 train/2.png,3")
    import_dataset(SOURCE, "out", skip_unmatched=True)
    assert (found(), found("test")) == ({0: 2}, {1: -1})


def test_a_column_of_splits_loses_the_same_rows():
    make("a.png b.png c.png", "file,label,usage x.png,9,test c.png,2,test a.png,3,train")
    import_dataset(SOURCE, "out", skip_unmatched=True)
    assert (found(), found("test")) == ({0: 3}, {2: 2})


@pytest.mark.parametrize(
    ("files", "names"),
    [
        ("a.png b.PNG", "A.png b.png"),
        ("e\u0301.png ö.png", "É.png o\u0308"),
        ("a/1.png b/1.png", r"C:\old\A\1.png ./b/1.png"),
        ("a.png b.png", "/other/place/a.png b"),
    ],
)
def test_names_in_another_form(files, names):
    make(files, "file,label {1},2 {0},3".format(*names.split()))
    import_dataset(SOURCE, "out")
    assert found() == {0: 3, 1: 2}


@pytest.mark.parametrize(
    ("files", "table", "cause"),
    [
        ("a/1.png b/1.png b/2.png", "1.png,0 2.png,1", "may mean"),
        ("a/x.png b/X.png", "x.PNG,0", "may mean"),
        ("a.png b.png", "a.png,0 A.png,1 b.png,1", "several rows"),
        ("a.png", "x.png,0 y.png,1", "no column that names"),
    ],
)
def test_a_doubt_is_never_skipped(files, table, cause):
    make(files, f"file,label {table}")
    with pytest.raises(IdxError, match=cause):
        import_dataset(SOURCE, "out", skip_unmatched=True)


@pytest.mark.parametrize(
    "table", ["Datei,Art a.png,y b.png,n", "image_name,breed a,y b,n", "a.png,y b.png,n"]
)
def test_a_header_is_no_row_and_a_row_no_header(table):
    make("a.png b.png", table)
    import_dataset(SOURCE, "out")
    assert found() == {0: 1, 1: 0}


def test_a_file_name_in_a_code_page_is_never_skipped():
    make("a.png ä.png", "file,label a.png,2 ä.png,3", "cp1252")
    with pytest.raises(IdxError, match="encoding="):
        import_dataset(SOURCE, "out", skip_unmatched=True)
    import_dataset(SOURCE, "out", encoding="cp1252")
    assert found() == {0: 2, 1: 3}


def test_other_bytes_in_a_skipped_label_or_an_old_folder():
    make("a.png", "file,label Jürgen/a.png,Brot b.png,Käse", "cp1252")
    import_dataset(SOURCE, "out", skip_unmatched=True)
    assert open_dataset("out").classes == ["Brot"]


def test_one_label_too_many_is_not_taken_for_a_header():
    make("1.png 2.png", "breed pug collie")
    with pytest.raises(IdxError, match=r"2 images, found 3.*label_column="):
        import_dataset(SOURCE, "out")
    import_dataset(SOURCE, "out", label_column="breed")
    assert found() == {0: 1, 1: 0}
