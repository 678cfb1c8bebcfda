"""Workbooks as people have them."""

import datetime
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, pixels
from PIL import Image

from idxmap import IdxError, import_dataset, open_dataset

pytest.importorskip("pyarrow")
pytest.importorskip("python_calamine")
openpyxl = pytest.importorskip("openpyxl")

IMAGES = pixels(30, 4, 4)
LABELS = [at * 7 % 10 for at in range(30)]
HEADER = ["label", *(f"pixel{at}" for at in range(16))]
ROWS = [[label, *image.ravel().tolist()] for label, image in zip(LABELS, IMAGES, strict=True)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def workbook(*sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for at, rows in enumerate(sheets):
        sheet = book.create_sheet(f"part{at}")
        sheet["Z99"].number_format = "0.00"  # A format alone is no data.
        for number, row in enumerate(rows, 1):
            for column, cell in enumerate(row, 1):
                sheet.cell(number, column, cell)
    book.save("a.xlsx")
    return "a.xlsx"


def imported(source, **options):
    import_dataset(source, "out", **options)
    return open_dataset("out")


def assert_holds(dataset):
    assert_same(dataset.images, IMAGES)
    assert (dataset.labels.tolist(), dataset.num_classes) == (LABELS, 10)


LAYOUTS = {
    "plain": [[HEADER, *ROWS]],
    "no header": [ROWS],
    "numbered columns": [[["label", *range(16)], *ROWS]],
    "titles and gaps": [[[], ['My "digits"; 2'], [], HEADER, *ROWS[:9], [], [" "], *ROWS[9:]]],
    "empty columns": [[[None, None, row[0], None, *row[1:]] for row in [HEADER, *ROWS]]],
    "numbers as text": [[[f" {cell}" for cell in row] for row in [HEADER, *ROWS]]],
    "remark": [[HEADER, *ROWS[:25], [*ROWS[25], None, 'a, "b"\nc'], *ROWS[26:]]],
    "dates": [[[*HEADER, "seen"], *([*row, datetime.date(2020, 1, 2)] for row in ROWS)]],
    "header again": [[HEADER, *ROWS[:9], HEADER, *ROWS[9:]]],
    "empty sheets": [[], [HEADER, *ROWS], []],
}


@pytest.mark.parametrize("sheets", LAYOUTS.values(), ids=LAYOUTS)
def test_pixels(sheets):
    assert_holds(imported(workbook(*sheets)))


def test_a_chart_on_a_sheet_of_its_own():
    book = openpyxl.load_workbook(workbook([HEADER, *ROWS]))
    book.create_chartsheet().add_chart(openpyxl.chart.BarChart())
    book.save("a.xlsx")
    assert_holds(imported("a.xlsx"))


def test_a_formula_gives_its_saved_result():
    workbook([HEADER, *([f"={row[0]}+0", *row[1:]] for row in ROWS)])
    with pytest.raises(IdxError, match="line 2: the label is ''"):  # openpyxl saves no results.
        imported("a.xlsx")
    with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile("b.xlsx", "w") as new:
        for name in old.namelist():
            content = re.sub(
                rb"<f>(\d)\+0</f><v\b.*?(?=</c>)", rb"<f>\1+0</f><v>\1</v>", old.read(name)
            )
            new.writestr(name, content)
    assert_holds(imported("b.xlsx"))


def test_open_document():
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    rows = [f"<table:table-row>{''.join(map(cell.format, row))}</table:table-row>" for row in ROWS]
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{"".join(rows)}</table:table>')
    assert_holds(imported("a.ods"))


def test_fractions_keep_their_digits():
    rows = [[label, 0.1, 1.234, 1e-7, 1e22] for label in ("1,a", 7)]
    dataset = imported(workbook([HEADER[:5], *rows, rows[0]]))
    assert dataset.images.tolist() == [[[0.1, 1.234], [1e-7, 1e22]]] * 3
    assert dataset.classes == ["1,a", "7"]


@pytest.mark.parametrize("header", [[], [["label"]]])
def test_labels_by_position(header):
    assert_holds(imported((IMAGES, workbook([*header, *([label] for label in LABELS)]))))


def test_file_names_that_are_numbers():
    Path("in").mkdir()
    for at, image in enumerate(IMAGES):
        Image.fromarray(image).save(f"in/{at}.png")
    assert_holds(imported(("in", workbook([["id", "label"], *[*enumerate(LABELS)][::-1]]))))


@pytest.mark.parametrize(
    ("sheets", "cause"),
    [
        ([ROWS, [], [["notes"]]], r"found 2 \(part0, part2\)"),
        ([[]], "found 0"),
        ([[[], [], HEADER, ROWS[0], [1, None, *ROWS[1][2:]]]], "line 5: .*'pixel0', found nothing"),
        ([[HEADER, *ROWS, [1, "#DIV/0!", *ROWS[1][2:]]]], "line 32: .*'pixel0'"),
    ],
)
def test_faults(sheets, cause):
    with pytest.raises(IdxError, match=rf"a\.xlsx: .*{cause}"):
        imported(workbook(*sheets))


def test_a_workbook_that_is_cut_short():
    path = Path(workbook(ROWS))
    path.write_bytes(path.read_bytes()[:-99])
    with pytest.raises(IdxError, match=r"a\.xlsx: cannot be read as a workbook"):
        imported(path)


def test_a_workbook_has_no_encoding():
    with pytest.raises(IdxError, match="encoding='cp1252' does not apply"):
        imported(workbook(ROWS), encoding="cp1252")


def test_text_under_the_name_of_a_workbook():
    np.savetxt("a.xls", ROWS, "%d", ",")
    assert_holds(imported("a.xls"))
