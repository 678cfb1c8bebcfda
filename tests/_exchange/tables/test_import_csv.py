"""CSV as people have it."""

import os

import numpy as np
import pytest
from helpers import CONTAINERS, assert_same, gz, pixels, zipped

import idxmap
from idxmap import IdxError, import_dataset, open_dataset

csv = pytest.importorskip("pyarrow.csv")

IMAGES, LABELS = pixels(30, 4, 4), np.arange(30) * 7 % 10
NAMES = [f"pixel{at}" for at in range(16)]
FIRST = [[label, *image.flat] for label, image in zip(LABELS, IMAGES, strict=True)]
LAST, BARE = [[*row[1:], row[0]] for row in FIRST], [row[1:] for row in FIRST]
KAGGLE = [["label", *NAMES], *FIRST]
SHUFFLED, FILES = np.arange(30) * 7 % 30, [f"{at}.png" for at in range(30)]
CORNERS = [[5, 0, *[0] * 13, 40 * at, at % 3] for at in range(10)]  # All of one class.


def text(rows, separator=",", end="\n", cell="{}"):
    return "".join(separator.join(map(cell.format, row)) + end for row in rows)


def indexed(rows, name=None, start=0):
    firsts = [name] * (name is not None) + [*range(start, 99)]
    return [[first, *row] for first, row in zip(firsts, rows, strict=False)]


def behind(firsts, rows):
    return [[first, *row] for first, row in zip(firsts, rows, strict=True)]


def changed(rows, row, column, value):
    rows = [[*cells] for cells in rows]
    rows[row][column] = value
    return text(rows)


@pytest.fixture
def imported(write, tmp_path):
    def run(content, **options):
        path = write(content.encode() if isinstance(content, str) else content, "a.csv")
        import_dataset(path, tmp_path / "out", force=True, **options)
        return open_dataset(tmp_path / "out")

    return run


LABELLED = {
    "Kaggle": text(KAGGLE),
    "OpenML": text([[*NAMES, "class"], *LAST], cell='"{}"'),
    "first, no header": text(FIRST),
    "last, no header": text(LAST),
    "index": text(indexed(KAGGLE, "")),
    "index twice": text(indexed(indexed(KAGGLE, "Unnamed: 0"), "")),
    "shuffled index": text([["id", *KAGGLE[0]], *([r[1], *r] for r in FIRST)]),
    "index without header": text(indexed(LAST, start=1)),
    "shuffled index without header": text(behind(SHUFFLED, FIRST)),
    "file names": text(behind(["file", *FILES], KAGGLE)),
    "index last": text([*row, at or "id"] for at, row in enumerate(KAGGLE)),
    "R": text([KAGGLE[0], *indexed(FIRST, start=1)]),
    "R, shuffled": text([KAGGLE[0], *behind(SHUFFLED, FIRST)]),
    "R, with names": text([[*NAMES, "label"], *behind(FILES, LAST)]),
    "remarks without a name": text([*KAGGLE[:3], *([*row, "seen"] for row in KAGGLE[3:])]),
    "numbered columns": text(indexed([[*range(16), "label"], *LAST], "")),
    "in the middle": text([[*r[1:5], r[0], *r[5:]] for r in KAGGLE]),
    "sorted columns": text(zip(*sorted(zip(*KAGGLE, strict=True)), strict=True)),
    "floats": text(FIRST, cell="{:.1f}"),
    "savetxt": "# label and pixels\n" + text(FIRST, " ", cell="{:.18e}"),
    "aligned": text(FIRST, " ", cell="{:4}"),
    "Excel": "\ufeffsep=;\r\n" + text(KAGGLE, ";", "\r\n") + ";" * 16 + "\r\n",
    "decimal commas": text(FIRST, ";", cell="{},0"),
    "Unicode text": text(KAGGLE, "\t", "\r\n").encode("utf-16"),
    "title": "My digits\n" + text(KAGGLE),
    "padded title": "My digits" + "," * 16 + "\n" + text(FIRST),
    "remarks": text([*row, "fine" if at % 5 else "note"] for at, row in enumerate(KAGGLE)),
    "remark of two lines": text(
        [*KAGGLE[0], "note"] if r is KAGGLE[0] else [*r, '"a ""b""\nc"'] for r in KAGGLE
    ),
    "pixels in one cell": text([r[0], text([r[1:]], " ", "")] for r in FIRST),
    "header again": text([*KAGGLE[:9], KAGGLE[0], *KAGGLE[9:]]),
    "old Mac": text(KAGGLE, end="\r"),
    "spaces and gaps": "\n" + text(KAGGLE, ", ", " \n\n"),
    "comma at the end": text(KAGGLE, end=",\n"),
    "no last line end": text(KAGGLE).strip(),
    **{kind: pack(text(KAGGLE).encode()) for kind, pack in CONTAINERS.items()},
}
UNLABELLED = {
    "Kaggle": text([NAMES, *BARE]),
    "no header": text(BARE),
    "pandas": text(indexed([range(16), *BARE], "")),
    "index last": text([*row, at or "id"] for at, row in enumerate([NAMES, *BARE])),
    "named index": text(indexed([NAMES, *BARE], "ImageId", 1)),
}


@pytest.mark.parametrize("content", LABELLED.values(), ids=LABELLED)
def test_with_labels(imported, content):
    dataset = imported(content)
    assert_same(dataset.images, IMAGES)
    assert (dataset.labels.tolist(), dataset.num_classes) == (LABELS.tolist(), 10)


@pytest.mark.parametrize("content", UNLABELLED.values(), ids=UNLABELLED)
def test_without_labels(imported, content):
    assert_same((dataset := imported(content)).images, IMAGES)
    assert ({*dataset.labels}, dataset.classes) == ({-1}, [])


@pytest.mark.parametrize("header", [[], [["label", *NAMES]], [range(17)]])
def test_names_as_labels(imported, header):
    names = ["Ankle boot", '"coat, long"', "é2", "é10"]
    dataset = imported(text([*header, *([names[r[0] % 4], *r[1:]] for r in FIRST)]))
    assert dataset.classes == ["Ankle boot", "coat, long", "é2", "é10"]
    assert dataset.labels.tolist() == (LABELS % 4).tolist()
    assert_same(dataset.images, IMAGES)


@pytest.mark.parametrize(
    ("rows", "advice", "options", "labels"),
    [
        (indexed(BARE), "label_column='first' or", {"label_column": "first"}, range(30)),
        (indexed(BARE), "or label_column='none'", {"label_column": "none"}, [-1] * 30),
        (behind(SHUFFLED, BARE), "'none'", {"label_column": "none"}, [-1] * 30),
        ([[*NAMES, "Ziffer"], *LAST], "'Ziffer' or", {"label_column": "Ziffer"}, LABELS),
        (behind(["fold", *LABELS % 3], KAGGLE), "'label' or", {"label_column": "label"}, LABELS),
        (behind(["", *LABELS], [NAMES, *BARE]), "=0 or", {"label_column": 0}, LABELS),
        ([[*row, ""] for row in BARE], "'none'", {"label_column": "none"}, [-1] * 30),
        (CORNERS, "'first'", {"label_column": "first"}, [5] * 10),
        ([[0, *r[1:-1], 0] for r in FIRST], "'last'", {"label_column": -1}, [0] * 30),
        ([[*r[:-2], r[-2] % 2, r[-1] % 2] for r in FIRST], "'first'", {"label_column": 0}, LABELS),
        ([r[:13] for r in KAGGLE], r"shape=\(2, 2, 3\)", {"shape": (2, 2, 3)}, LABELS),
        ([r[:15] for r in FIRST], r"shape=\(2, 7\)", {"shape": (2, 7)}, LABELS),
    ],
    ids=range(12),
)
def test_what_is_ambiguous_names_the_option_that_settles_it(
    imported, rows, advice, options, labels
):
    with pytest.raises(idxmap.DatasetError, match=rf"a\.csv: .*{advice}"):
        imported(text(rows))
    dataset = imported(text(rows), **options)
    assert dataset.labels.tolist() == [*labels]
    assert dataset.images.shape[1:] == options.get("shape", (4, 4))


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (["256"], "i2"),
        (["-1"], "i2"),
        (["40000"], "i4"),
        (["0.5"], "f4"),
        (["0.1"], "f8"),
        (["1e10"], "f4"),
        (["16777217", "0.5"], "f8"),
        (["99999999999999999999"], "f8"),
    ],
)
def test_a_late_value_widens_the_type(imported, values, dtype):
    rows = [[*row] for row in FIRST * 400]
    for at, value in zip((6000, -1), values, strict=False):
        rows[at][3] = value
    expected = np.array(rows, float)[:, 1:].reshape(-1, 4, 4)
    assert_same(imported(text(rows)).images, expected.astype(dtype))
    assert (expected.astype(dtype) == expected).all()


LONG = [KAGGLE[0], *FIRST * 400]
FAULTS = {
    "word": (changed(LONG, 9000, 4, "x"), "line 9001: .*'pixel3', found 'x'"),
    "empty": (changed(KAGGLE, 5, 4, ""), "line 6: .*found nothing"),
    "NaN": (changed(KAGGLE, 5, 4, "NaN"), "line 6: .*'(NaN|nan)'"),
    "thousands": (changed(KAGGLE, 5, 4, '"1,234"'), "line 6: .*'1,234'"),
    "cut": (text(LONG)[:-20], "line 12001: .*found nothing"),
    "long": (changed(LONG, 9000, 4, "1,2"), "line 9001: expected 17 .*found 18"),
    "all longer": (text(LONG[:201]) + text(LONG[1:], end=",0\n"), "line 202: expected 17"),
    "missing label": (changed(FIRST, 5, 0, "#N/A"), "line 6: the label is '#N/A'"),
    "only missing labels": (text(["?", *row] for row in BARE), r"line 1: the label is '\?'"),
    "stray word": (changed(KAGGLE, 30, 0, "Total"), "line 31: the label is 'Total'"),
    "word among ids": (changed(indexed(KAGGLE, "id"), 30, 0, "All"), "line 31: .*'id'.*'All'"),
    "word in an index": (changed(indexed(KAGGLE, ""), 9, 0, "Summe"), "line 10: .*'Summe'"),
    "word in a bare index": (changed(indexed(FIRST), 29, 0, "Total"), "line 30: .*'Total'"),
    "total of files": (text(behind(["file", *FILES[1:], "Total:"], KAGGLE)), "line 31: .*a total"),
    "total as a remark": (text(behind(["note", *[""] * 29, "Sum"], KAGGLE)), "line 31: .*a total"),
    "short header": (text([KAGGLE[0], *([*r, 28] for r in FIRST)]), "17 names for 18 columns"),
    "after gaps": (changed(KAGGLE, 5, 4, "x").replace("\n", "\n\n"), "line 11: "),
    "no label": (changed(LONG, 9000, 0, ""), "line 9001: the label is ''"),
    "fraction": (changed(KAGGLE, 5, 0, 1.5), "line 6: the label is '1.5'"),
    "negative": (changed(KAGGLE, 5, 0, -2), "line 6: the label is '-2'"),
    "eaten row": (text([[5, 0, *(f"0.{n}" for n in range(1, 16))], *FIRST]), "header=None"),
    "total": (text(behind([*"ab" * 14, "a", "Total"], BARE)), "line 30: .*a total"),
    "open quote": (changed(KAGGLE, 5, 0, '"a'), "never closed"),
    "only labels": ("id,label,width\n" + text([at, at % 2, 9] for at in range(5)), "no pixels"),
    "JSON": ('{"label":1,"pixels":[1,2,3,4]}\n' * 3, "is JSON"),
    "nothing": ("\n", "is empty"),
    "only a header": (text(KAGGLE[:1]), "no rows"),
    "binary": (bytes(range(256)), "not text"),
    "cut gzip": (gz(text(KAGGLE).encode())[:-9], "truncated"),
    "joined gzip": (gz(text(KAGGLE).encode()) + b"1,2", "foreign bytes"),
    "zip of two": (zipped({"train.csv": "1", "test.csv": "2"}), "train.csv.*Unpack"),
}


@pytest.mark.parametrize(("content", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_is_named_with_its_line(imported, tmp_path, content, cause):
    with pytest.raises(IdxError, match=rf"a\.csv: .*{cause}"):
        imported(content)
    assert os.listdir(tmp_path) == ["a.csv"]


@pytest.mark.parametrize("wanted", ["absent", 17])
def test_an_unknown_column(imported, wanted):
    with pytest.raises(IdxError, match=r"no one column.*label, pixel0.*0 to 16"):
        imported(text(KAGGLE), label_column=wanted)


@pytest.mark.parametrize("names", [("y", "n"), ("digit", "letter"), ("a;b;c", "x|y|z")])
def test_names_that_look_like_a_header_or_separators(imported, names):
    dataset = imported(text([names[at % 2], 0, 0, *row[2:]] for at, row in enumerate(BARE)))
    assert [dataset.classes[label] for label in dataset.labels] == [*names] * 15


def test_labels_may_be_the_column_without_a_name(imported):
    content = text([NAMES, *FIRST])
    with pytest.raises(IdxError, match="16 names for 17 columns"):
        imported(content)
    for dataset in imported(content, label_column=0), imported(f"label,{content}"):
        assert_same(dataset.images, IMAGES)
        assert dataset.labels.tolist() == LABELS.tolist()


def test_names_as_labels_after_the_pixels_of_a_table_from_r(imported):
    rows = [[*row, "ab"[at % 2]] for at, row in enumerate(BARE)]
    dataset = imported(text([[*NAMES, "label"], *indexed(rows, start=1)]))
    assert_same(dataset.images, IMAGES)
    assert dataset.classes == ["a", "b"]


def test_fractions_that_never_repeat_are_no_index(imported):
    rows = [[at + 0.5, *row[1:]] for at, row in enumerate(LAST)]
    assert imported(text(rows)).labels.tolist() == LABELS.tolist()


def test_a_width_that_changes_between_blocks(imported):
    long_line = text(FIRST[:1], end=" " * 2**22 + "\n")  # A block ends with it.
    with pytest.raises(IdxError, match="line 3002: expected 17"):
        imported(text(FIRST * 100) + long_line + text(FIRST, end=",0\n"))


@pytest.mark.parametrize("side", [28, 50])
@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ",")])
def test_many_blocks_keep_their_order_and_digits(imported, side, separator, decimal):
    images = np.random.default_rng(0).random((260_000 // side**2, side, side))
    names = ["08", "8", "a, b; c\nd"] * len(images)
    cells = [[str(v).replace(".", decimal) for v in image.ravel().tolist()] for image in images]
    rows = [[f'"{name}"', *row] for name, row in zip(names, cells, strict=False)]
    dataset = imported(text([["label", *range(side**2)], *rows], separator))
    assert_same(dataset.images, images)
    assert [dataset.classes[label] for label in dataset.labels] == names[: len(images)]


def test_other_bytes_far_down(imported):
    names = ["Brot"] * 9000 + ["Käse", "café"] * 15
    content = text([KAGGLE[0], *behind(names, BARE * 301)]).encode("cp1252")
    with pytest.raises(IdxError, match=r"a\.csv: 'K.se' .*not UTF-8.*encoding='cp1252'"):
        imported(content)
    assert imported(content, encoding="cp1252").classes == ["Brot", "café", "Käse"]


def test_other_bytes_in_cells_that_are_not_used(imported):
    rows = [["Größen"], *behind(["кот", *["Jürgen"] * 30], KAGGLE)]
    content = text(rows).encode("cp1252", "replace")
    assert imported(content).labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("name", "encoding"), [("кот", "cp1251"), ("katė", "cp1257"), ("猫", "cp932")]
)
def test_class_names_that_depend_on_the_code_page(imported, name, encoding):
    content = text(behind([name, "dog"] * 15, BARE))
    with pytest.raises(IdxError, match="encoding="):
        imported(content.encode(encoding))
    assert imported(content.encode(encoding), encoding=encoding).classes == ["dog", name]
    for marked in "utf-8-sig", "utf-16":
        assert imported(content.encode(marked), encoding=encoding).classes == ["dog", name]


def test_other_bytes_in_headings_that_are_used(imported):
    one_hot = [[*NAMES, "Käse", "Brot"], *([*r, at % 2, 1 - at % 2] for at, r in enumerate(BARE))]
    with pytest.raises(IdxError, match="encoding="):
        imported(text(one_hot).encode("cp1252"))
    with pytest.raises(IdxError, match="encoding="):
        imported(changed(KAGGLE, 0, 0, "Größe").encode("cp1252"), label_column="Größe")


def test_utf_16_without_its_mark(imported):
    content = text(KAGGLE).encode("utf-16-le")
    for encoding in None, "utf-16":
        with pytest.raises(IdxError, match=r"a\.csv: is not"):
            imported(content, encoding=encoding)
    assert_same(imported(content, encoding="utf-16-le").images, IMAGES)


@pytest.mark.parametrize("encoding", ["ansi-9", "hex", ""])
def test_an_unknown_encoding(imported, encoding):
    with pytest.raises(ValueError, match="encoding must be"):
        imported(text(KAGGLE), encoding=encoding)


def test_an_encoding_needs_text_in_one_of_the_sources(write, tmp_path):
    table = write(text(BARE).encode(), "x.csv")
    names = write("Käse\n".encode("cp1252") * 30, "y.csv")
    for source in (IMAGES, None), (IMAGES, LABELS):
        with pytest.raises(IdxError, match="encoding='cp1252' does not apply"):
            import_dataset(source, tmp_path / "out", encoding="cp1252")
    for source in (table, ["Käse"] * 30), (IMAGES, names):
        import_dataset(source, tmp_path / "out", encoding="cp1252", force=True)
        assert open_dataset(tmp_path / "out").classes == ["Käse"]


def test_a_first_row_with_its_pixels_in_one_cell_is_no_header(imported):
    dataset = imported("digit,1 2 3 4\nletter,5 6 7 8\n")
    assert dataset.images.tolist() == [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]


def test_a_file_that_grows_while_it_is_read(imported, tmp_path, monkeypatch):
    def read_and_append(*arguments):
        with open(tmp_path / "a.csv", "a") as file:
            file.write(text(FIRST[:1]))
        return read_csv(*arguments)

    read_csv = csv.read_csv
    monkeypatch.setattr(csv, "read_csv", read_and_append)
    with pytest.raises(idxmap.ChangedError):
        imported(text(KAGGLE))


def test_the_limit_of_a_line(imported):
    with pytest.raises(idxmap.LimitError, match=r"line 31 .*16,777,216"):
        imported(gz(text(FIRST).encode() + b"1," * 2**23))


@pytest.mark.parametrize(
    ("names", "values", "classes"),
    [
        ([f"c{at}" for at in range(4)], (0, 1), ["c0", "c1", "c2", "c3"]),
        (["label_a", "label_b", "label_c", "label_d"], (False, True), ["a", "b", "c", "d"]),
    ],
)
def test_one_hot_columns(imported, names, values, classes):
    rows = [[*row[1:], *(values[int(row[0] % 4 == at)] for at in range(4))] for row in FIRST]
    dataset = imported(text([[*NAMES, *names], *rows]))
    assert_same(dataset.images, IMAGES)
    assert (dataset.labels.tolist(), dataset.classes) == ((LABELS % 4).tolist(), classes)


def test_a_label_beyond_int32(imported):
    with pytest.raises(IdxError, match="line 6: the label is '2147483648'"):
        imported(changed(KAGGLE, 5, 0, 2**31))


@pytest.mark.parametrize("shape", [(3, 3), (2, 8)])
def test_notes_of_a_file_that_was_replaced(imported, tmp_path, shape):
    old = idxmap.Dataset(pixels(30, *shape).astype("f4"), LABELS)
    idxmap.export_dataset(old, tmp_path / "a.csv")
    options = {"shape": (4, 4)} if shape == (2, 8) else {}
    assert_same(imported(text(KAGGLE), **options).images, IMAGES)


def test_no_pixels_to_export(tmp_path):
    with pytest.raises(IdxError, match="no pixels"):
        idxmap.export_dataset(idxmap.Dataset(IMAGES[:, :0], LABELS), tmp_path / "a.csv")


def test_exported_signs_are_no_doubt(tmp_path, recwarn):
    idxmap.export_dataset(idxmap.Dataset(IMAGES[:2], [-1, 1]), tmp_path / "a.csv")
    import_dataset(tmp_path / "a.csv", tmp_path / "out")
    assert not recwarn


def test_names_with_two_numbers_keep_their_order(imported):
    names = [f"x{x}y{y}" for y in range(4) for x in range(4)]
    assert_same(imported(text([names, *BARE])).images, IMAGES)


def test_scattered_values_are_not_guessed_as_labels(imported):
    with pytest.raises(IdxError, match="do not show which"):
        imported(text(behind([0, 90] * 15, BARE)))


def test_a_name_that_two_columns_have(imported):
    with pytest.raises(IdxError, match="no one column 'pixel0'"):
        imported(changed(KAGGLE, 0, 0, "pixel0"), label_column="pixel0")


def test_old_notes_round_no_new_values(imported, tmp_path):
    idxmap.export_dataset(idxmap.Dataset(IMAGES.astype("f4"), LABELS), tmp_path / "a.csv")
    dataset = imported(text([KAGGLE[0], *([row[0], *np.divide(row[1:], 7)] for row in FIRST)]))
    assert_same(dataset.images, IMAGES / 7)


def test_a_first_class_that_looks_like_a_comment(imported):
    rows = [["#a"[at % 2], *row] for at, row in enumerate(BARE)]
    assert_same(imported(text(rows, " ")).images, IMAGES)
