"""Workbooks as people have them."""

import datetime
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, pixels, run_command
from PIL import Image

from idxmap import IdxError, LimitError, import_dataset, open_dataset

pytest.importorskip("pyarrow")
pytest.importorskip("python_calamine")
openpyxl = pytest.importorskip("openpyxl")
pytestmark = pytest.mark.filterwarnings("error")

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


ODS_CELL = '<table:table-cell office:value-type="float" office:value="{}"/>'


def open_document(below, values=ROWS):
    rows = ["".join(map(ODS_CELL.format, row)) for row in values]
    content = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    gap = '<table:table-cell table:number-columns-repeated="999"/>'
    content += f'<table:table-row table:number-rows-repeated="39969">{gap}</table:table-row>'
    content += f"<table:table-row>{gap}{below}</table:table-row>"
    with zipfile.ZipFile("a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{content}</table:table>')
    return "a.ods"


def excel(below):
    book = openpyxl.load_workbook(workbook(ROWS))
    book.active.cell(40_000, 1000, below or None).number_format = "0.00"
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize("make", [excel, open_document])
def test_a_cell_far_from_the_table_is_refused_before_the_sheet_is_read(make):
    with pytest.raises(LimitError, match=r"row 40000 and column 1000.*Clear the cells"):
        imported(make(ODS_CELL.format(1)))
    assert_holds(imported(make("")))


def test_a_remark_does_not_change_the_numbers():
    fractions = [[row[0], *(value / 1000 for value in row[1:]), "1,5"] for row in ROWS]
    assert_same(imported(workbook([[*HEADER, "remark"], *fractions])).images, IMAGES / 1000)


def test_many_blocks_keep_their_order():
    images = pixels(400, 28, 28)
    rows = [[at % 7, *image.ravel().tolist()] for at, image in enumerate(images)]
    dataset = imported(open_document("", rows))
    assert_same(dataset.images, images)
    assert dataset.labels.tolist() == [at % 7 for at in range(400)]


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_only_visible_sheets_are_read(state, capsys):
    book = openpyxl.load_workbook(workbook([HEADER, *ROWS], [range(10)]))
    with pytest.raises(IdxError, match="Hide all sheets but"):
        imported("a.xlsx")
    book["part1"].sheet_state = state
    book.save("a.xlsx")
    assert run_command("import", "a.xlsx", "out") == 0
    assert "left out, hidden sheets: part1" in capsys.readouterr().out
    assert_holds(open_dataset("out"))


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
        ([[[" "]]], "is empty"),
        ([[HEADER]], "no rows"),
        ([[HEADER, *ROWS, [], [None] * 20 + ["checked"]]], "line 33: .*'pixel0', found nothing"),
        ([[HEADER, *ROWS, [1, "0,5", *ROWS[1][2:]]]], "line 32: .*'pixel0', found '0,5'"),
        ([[[], [], HEADER, ROWS[0], [1, None, *ROWS[1][2:]]]], "line 5: .*'pixel0', found nothing"),
        ([[HEADER, *ROWS, [1, "#DIV/0!", *ROWS[1][2:]]]], "line 32: .*'pixel0', found '#DIV/0!'"),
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
