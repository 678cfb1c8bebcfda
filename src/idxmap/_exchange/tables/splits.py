"""Knows a column of splits by its heading or its cells, and reads it."""

import re
from collections import Counter
from itertools import filterfalse

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError
from idxmap._core.types import Array
from idxmap._dataset.naming.names import parse_name, split_in
from idxmap._dataset.notes import SPLIT_NAME
from idxmap._exchange.labels import distinct
from idxmap._exchange.tables.table import Table

_MAX_SPELLINGS = 16
_HEADING = re.compile(r"(split|subset|partition|hold.?out)s?(?![a-z])|^(set|usage)$", re.IGNORECASE)
_BESIDE_A_SPLIT = {"is", "in", "for", "or", "use", "used", "set", "flag"}  # As in "is_valid".
_UNCLEAR_SPLIT = re.compile(r"dev|eval|hold.?out", re.IGNORECASE)  # For validation, or for testing?
_NEGATION = re.compile(r"no[nt]?[-_]", re.IGNORECASE)
_DIGIT = re.compile(r"\d")


def heading_names_splits(heading: str) -> bool:
    name = parse_name(heading)
    is_flag = name.implied_splits and not name.role and set(name.other_words) <= _BESIDE_A_SPLIT
    return bool(_HEADING.search(heading) or (is_flag and not _DIGIT.search(heading)))


def _is_plain(cell: str) -> bool:
    """Whether it names a split and no more, as "Training" and "test set" do."""
    name = parse_name(cell)
    return bool(name.split) and not name.other_words and not _DIGIT.search("".join(name.prefix))


def _splits_of(cells: list[str]) -> dict[str, str]:
    """Return the split of each cell that names one. "PublicTest" is not "PrivateTest"."""
    plain = {cell: str(split_in(cell)) for cell in filter(_is_plain, cells)}
    others = [cell for cell in cells if cell not in plain and SPLIT_NAME.fullmatch(cell)]
    found = dict(plain)
    for cell in filter(split_in, filterfalse(_NEGATION.match, others)):
        split = str(split_in(cell))
        has_rival = any(split_in(x) == split and x.lower() != cell.lower() for x in others)
        if split not in plain.values():
            found[cell] = cell.lower() if has_rival else split
        elif parse_name(cell).other_words:  # "test1" among "test" may be a slip.
            found[cell] = cell.lower()
    return found


def cells_name_splits(cells: Array) -> bool:
    """Names such as "train_17" that never repeat are ids, and "train" may be one of the classes."""
    counts = Counter(cells.tolist())
    common = dict(counts.most_common(_MAX_SPELLINGS))
    splits = _splits_of([cell for cell in common if counts[cell] > 1 or _is_plain(cell)])
    if 2 * sum(counts[cell] for cell in splits) >= len(cells):
        return True
    mentioned = set(map(split_in, common))  # As by "old train" and "old test".
    if None not in mentioned and len(mentioned) > 1 and min(counts.values()) > 1:
        return True
    has_other_split = set(splits.values()) - {"train"} or any(map(_UNCLEAR_SPLIT.fullmatch, common))
    return bool(has_other_split) and len(counts) <= _MAX_SPELLINGS


def read_splits(table: Table, column: int) -> Array:
    """Return the split of each row."""
    texts, codes = distinct(list(map(str, table.cells(column).tolist())))
    splits = _splits_of(texts[:_MAX_SPELLINGS])
    for code, text in enumerate(texts):
        if text not in splits:
            found = repr(text[:40]) if text else "nothing"
            cause = f"the column {table.title(column)} seems to give splits, but has {found}."
            option = spelled("label_column", table.option_value(column))
            advice = f"Write train, val or test in each row, remove the column, or pass {option}."
            place = table.place(int((codes == code).argmax()))
            raise DatasetError._about(table.name, f"{place}: {cause} {advice}")
    return np.array([splits[text] for text in texts])[codes]
