"""Reads a table from an Excel or OpenDocument workbook."""

from idxmap._core.errors import FormatError, printable, require_extra
from idxmap._exchange.records import Job, listed
from idxmap._exchange.tables.csv_cells import Line
from idxmap._exchange.tables.layout import read_table
from idxmap._exchange.tables.table import Table

with require_extra("tables"):
    from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook


def _as_csv(cell: object) -> str:
    if isinstance(cell, float):  # Whole numbers come as floats, and a file is not called "12.0".
        return repr(cell).removesuffix(".0")
    return '"{}"'.format(str(cell).replace('"', '""'))


def _only_sheet(path: str) -> CalamineSheet:
    try:
        with open(path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = list(map(book.get_sheet_by_name, book.sheet_names))
    except CalamineError as error:
        cause = f"cannot be read as a workbook ({printable(str(error))})."
        advice = "Copy it again, or save it as .xlsx without a password."
        raise FormatError._about(path, f"{cause} {advice}") from error
    filled = {sheet.name: sheet for sheet in sheets if sheet.height}
    if len(filled) != 1:
        cause = f"expected one sheet with data, found {len(filled)} ({listed(list(filled))})."
        raise FormatError._about(path, f"{cause} Save the table in a file of its own.")
    return filled.popitem()[1]


def read_workbook(job: Job, path: str) -> dict[None, Table]:
    """Read the rows as lines of CSV, so that titles and headers are found in the same way."""
    rows = enumerate(_only_sheet(path).iter_rows(), 1)
    lines = (Line(number, ",".join(map(_as_csv, row))) for number, row in rows)
    return {None: read_table(job, path, lines)}
