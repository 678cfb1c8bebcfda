"""Decides from all rows of a table which columns are pixels, labels, splits, or none of these."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError, IdxError
from idxmap._core.types import Array
from idxmap._dataset.classes import Classes
from idxmap._exchange.labels import is_one_hot
from idxmap._exchange.name_order import sort_key
from idxmap._exchange.options import is_square, shape_example, spelled_with_labels
from idxmap._exchange.records import Job, Labels, Part, listed
from idxmap._exchange.tables.splits import cells_name_splits, heading_names_splits, read_splits
from idxmap._exchange.tables.table import (
    INDEX_NAME,
    LABEL_NAME,
    Table,
    columns_where,
    named_like_pixels,
    pattern_of,
)

_MAX_GUESSED_LABEL = 99
_MIN_GUESSED_ROWS = 20  # In fewer, a corner pixel looks like a label now and then.
_ANY_NAME = re.compile(".+", re.DOTALL)
_TOTAL = re.compile(r"(grand )?totals?:?|sum|summe|gesamt|mean|average", re.IGNORECASE)
_ONE_HOT_PREFIX = re.compile(rf"^({LABEL_NAME.pattern})([_ ]|(?=\d))", re.IGNORECASE)


class Columns:
    """Sorts a table's columns. Those in `others` are not accounted for yet."""

    def __init__(self, job: Job, table: Table, wanted: int | str | None) -> None:
        self._job = job
        self._table = table
        self._wanted = wanted
        self._label: list[int] = []  # One column, or several that are one-hot.
        self._pixels: list[int] = []
        self._splits: Array | None = None
        self._text = table.text_columns()
        self._ids = table.named(INDEX_NAME)
        self._never_empty = columns_where(table.empty_cells == 0)
        self._not_all_empty = columns_where(table.empty_cells < max(table.count, 1))
        self.others = self._not_all_empty | table.named(_ANY_NAME)

    def _label_is_unknown(self) -> bool:
        return self._wanted is None and not self._label

    def _titles(self, columns: set[int]) -> list[str]:
        return list(map(self._table.title, sorted(columns)))

    def _ambiguity_error(self, finding: str, choices: Sequence[int | str]) -> IdxError:
        options = " or ".join(spelled("label_column", choice) for choice in choices[:6])
        return DatasetError._about(self._table.name, f"{finding} Say which with {options}.")

    def _is_index(self, column: int) -> bool:
        """Whether it only counts or names the rows."""
        name = self._table.heading(column)
        if column in self._text | self._ids or not name:
            return self._table.never_repeats(column)
        values = self._table.numbers([column])[:, 0]
        return len(values) > 1 and bool((np.diff(values) == 1).all())

    def _extra_columns(self, count: int) -> int:
        shape = self._job.options.shape
        return count - (math.prod(shape) if shape else math.isqrt(count) ** 2)

    def _named_label(self) -> list[int]:
        table = self._table
        wanted = self._wanted
        if wanted is None:
            found = sorted(self.others & table.named(LABEL_NAME) or table.classes)
            if len(found) > 1:
                choices = list(map(self._table.option_value, found))
                raise self._ambiguity_error("several columns are named like labels.", choices)
            return found
        if isinstance(wanted, int):
            if -len(self.others) <= wanted < table.width:
                return [wanted if wanted >= 0 else sorted(self.others)[wanted]]
        elif table.header.count(wanted) == 1:
            return [table.header.index(wanted)]
        elif wanted == "none":
            return []
        elif wanted in ("first", "last"):
            ends = sorted((self.others - self._ids) & self._never_empty or self.others)
            has_index = self._extra_columns(len(ends)) > 1 and not table.heading(ends[0])
            if has_index and self._is_index(ends[0]) and ends[-1] not in self._text:
                del ends[0]
            return [ends[0] if wanted == "first" else ends[-1]]
        table.require_decoded(table.header)
        names = f", its name ({listed(table.header)})" if table.header else ""
        cause = f"has no one column {wanted!r}. Give first, last, none{names} or its number"
        raise DatasetError._about(table.name, f"{cause}, from 0 to {table.width - 1}.")

    def _take_label(self, columns: list[int]) -> None:
        self._label = columns
        self._pixels = sorted(set(self._pixels) - set(columns))
        self.others -= set(columns)

    def _as_indicators(self, columns: list[int]) -> Array:
        """Return these columns as numbers, with 1 for True, as pd.get_dummies writes it."""
        indicators = self._table.numbers(columns)
        for at, column in enumerate(columns):
            if column in self._text:
                cells = np.char.lower(self._table.cells(column).astype(str))
                indicators[:, at] = np.select([cells == "true", cells == "false"], [1, 0], np.nan)
        return indicators

    def _take_one_hot(self, columns: list[int]) -> None:
        if not self._label and len(columns) > 1 and is_one_hot(self._as_indicators(columns)):
            self._take_label(columns)

    def _label_at_an_end(self) -> int:
        """Return the end that holds a few small numbers, unlike its neighbour and the other end."""
        table = self._table
        ends = [*self._pixels[:2], *self._pixels[-2:]]
        values = table.numbers(ends).T
        finding = f"one of its {len(self._pixels)} columns is no pixel, and the values do not show"
        choices = [table.option_value(ends[0]), table.option_value(ends[-1])]
        if not self.others:
            choices = ["first", "last"]
        if table.never_repeats(ends[0]):
            finding += " if it is a label or an index."
            raise self._ambiguity_error(finding, [*choices, "none"])
        is_label_like = list(map(_looks_like_labels, values))
        # Places in `ends`: first for a label in the first column, then for one in the last.
        for end, beside, other, beside_other in (0, 1, 3, 2), (3, 2, 0, 1):
            if table.word_cells[ends[end]] > 1:
                return ends[end]
            # A column of one value, unlike the pixel beside it, may be the label of a single class.
            is_one_class = not np.ptp(values[other]) and values[other, 0] != 0
            is_one_class = is_one_class and (values[other] != values[beside_other]).any()
            is_in_doubt = is_label_like[beside] or is_label_like[other] or is_one_class
            if is_label_like[end] and not is_in_doubt:
                return ends[end]
        raise self._ambiguity_error(f"{finding} which.", choices)

    def _trim_pixels(self) -> None:
        """Take an index and the labels off the ends, if there are more columns than pixels."""
        table = self._table
        has_words = self.others & self._text & self._never_empty
        label_is_unknown = self._label_is_unknown()
        extra = self._extra_columns(len(self._pixels))
        needs_label = label_is_unknown and not has_words
        least = 2 if needs_label else 1
        if least <= extra <= 2 and table.never_repeats(self._pixels[0]):
            self._ids.add(self._pixels[0])
            self.others.add(self._pixels.pop(0))
            extra -= 1
        if needs_label and not (extra or table.header) and table.empty_cells[-1] == table.count:
            finding = "its last column is empty, so it may lack either a pixel or the labels."
            raise self._ambiguity_error(finding, ["none"])
        if extra == 1 and label_is_unknown:
            self._take_label([self._label_at_an_end()])
        elif 1 < extra < len(self._pixels) and label_is_unknown:
            self._take_one_hot(self._pixels[-extra:])
            self._take_one_hot(self._pixels[:extra])
        count = len(self._pixels)
        if not count or (count == 1 and not self._job.options.shape):
            example = spelled_with_labels("FOLDER", table.name)
            advice = f"import the pictures' folder with it, as in {example}"
            raise DatasetError._about(table.name, f"has no pixels. If it holds labels, {advice}.")
        if self._extra_columns(count):
            cause = f"its {count} columns of pixels are no image of the shape given, or no square."
            cause += f" Say what they are, as in {shape_example(count)}."
            if self._label_is_unknown() and count > 2:
                cause += f" If one is the label, give {shape_example(count - 1)}."
            raise DatasetError._about(table.name, cause)

    def _gives_splits(self, column: int) -> bool:
        heading = self._table.heading(column)
        may_be_class = heading.lower() == "train" and self._label_is_unknown()  # If it is one-hot.
        if heading_names_splits(heading) and not may_be_class:
            return True
        return column in self._text and cells_name_splits(self._table.cells(column))

    def _take_splits(self, among: set[int]) -> None:
        columns = set(filter(self._gives_splits, among & self._not_all_empty))
        titles = listed(self._titles(columns))
        if len(columns) > 1:
            cause = f"several columns seem to give splits: {titles}."
            advice = "Keep one, with train, val or test in each row."
            raise DatasetError._about(self._table.name, f"{cause} {advice}")
        if columns:
            self._splits = read_splits(self._table, min(columns))
            self.others -= columns
            self._job.remarks.append(f"splits from the column {titles}")

    def _refuse_totals(self) -> None:
        """A row that is no image shows by a word among numeric ids, or by its caption."""
        table = self._table
        mixed = (self.others - self._text) & columns_where(table.word_cells > 0)
        table.require_numbers([at for at in mixed if at in self._ids or table.never_repeats(at)])
        if table.lines() is None:  # A program wrote it.
            return
        for column in (self.others | set(self._label)) & self._text:
            *above, last = table.cells(column).tolist()
            if _TOTAL.fullmatch(last) and last not in above:
                cause = f"{table.place(-1)}: has {last!r}, so that row looks like a total."
                raise DatasetError._about(table.name, f"{cause} Remove it.")

    def _mostly_filled(self) -> set[int]:
        return self.others & columns_where(2 * self._table.empty_cells < self._table.count)

    def _find_unnamed_label(self, takes_lone_column: bool) -> None:
        """Find the labels among the other columns, or make sure that none of them is lost."""
        full = self._mostly_filled()
        unnamed = sorted(full - self._ids)
        if unnamed:
            is_bit = np.isin(self._as_indicators(unnamed), (0, 1)).all(axis=0)
            self._take_one_hot(np.array(unnamed)[is_bit].tolist())
        if self._label:
            return
        doubtful = set(itertools.filterfalse(self._is_index, full))
        if not doubtful:
            sparse = (self.others & self._not_all_empty) - full - self._text
            doubtful = set(unnamed[-1:]) if takes_lone_column else sparse
        if len(doubtful) == 1 and takes_lone_column:
            self._take_label(list(doubtful))
        elif doubtful:
            titles = listed(self._titles(doubtful))
            finding = f"no column is named as the label, but these may hold it: {titles}."
            choices = map(self._table.option_value, sorted(doubtful)[:5])
            raise self._ambiguity_error(finding, [*choices, "none"])

    def _refuse_other_numbers(self) -> None:
        for at in sorted(self._mostly_filled() - self._ids - self._text):
            if not self._is_index(at):
                title = self._table.title(at)
                finding = f"the column {title} is no pixel, and may hold the labels."
                choices = [self._table.option_value(self._label[0]), self._table.option_value(at)]
                raise self._ambiguity_error(finding, choices)

    def _labels(self, rows: Array) -> Labels:
        table = self._table
        lines = table.lines(rows)
        if len(self._label) == 1:
            column = self._label[0]
            cells = table.cells(column)[rows]
            table.require_decoded(dict.fromkeys(cells.tolist()))
            origin = f"the column {table.title(column)}"
            return Labels(table.name, origin, cells, table.classes.get(column), lines)
        names = tuple(_ONE_HOT_PREFIX.sub("", table.heading(at)) for at in self._label)
        table.require_decoded(names)
        places = self._as_indicators(self._label).argmax(axis=1)[rows]
        origin = f"{len(names)} one-hot columns"
        if len(set(names)) < len(names):  # There is no header.
            return Labels(table.name, origin, places, Classes(len(names)))
        if all(map(str.isdecimal, names)):
            numbers = np.array(list(map(int, names)))
            return Labels(table.name, origin, numbers[places], Classes(int(numbers.max()) + 1))
        return Labels(table.name, origin, places, Classes(len(names), names), lines)

    def label(self, part: Part, rows: Array) -> None:
        """Give each image of a part the label and the split that stand in its row."""
        self._job.leave_out("columns", self._titles(self.others))
        if self._label:
            part.labels = self._labels(rows)
        if self._splits is None:
            return
        if part.row_splits is not None and (part.row_splits != self._splits[rows]).any():
            cause = "gives other splits than the table of images. Keep one column of splits."
            raise DatasetError._about(self._table.name, cause)
        part.row_splits = self._splits[rows]

    def find_labels(self, has_classes: bool = False) -> None:
        """Find the labels and the splits in a table that has no images.

        Beside pictures whose folders are classes, it may be there only for the splits.
        """
        self._take_label(self._named_label())
        if self._table.width > 1:
            self._take_splits(self.others)
        if self._label_is_unknown():
            self._find_unnamed_label(takes_lone_column=self._splits is None or not has_classes)

    def part(self, split: str | None) -> Part:
        """Return the images of the table, with their labels."""
        table = self._table
        self._take_label(self._named_label())
        by_name = _pixel_columns_by_name(table.header)
        self._take_splits(self.others - by_name)
        if table.packed is None:
            pixels = by_name or self.others - self._text - self._ids
            self._pixels = sorted(self.others & pixels)
            self.others -= pixels
            self._trim_pixels()
        self._refuse_totals()
        if self._label_is_unknown():
            self._find_unnamed_label(takes_lone_column=not table.header)
        elif self._wanted is None and len(self._label) == 1:
            self._refuse_other_numbers()
        patterns = {pattern_of(table.heading(at)) for at in self._pixels}
        if len(patterns) == 1 and min(patterns).count("0") == 1:  # "p10" may stand before "p2".
            self._pixels.sort(key=lambda at: sort_key(table.heading(at)))
        images = table.packed or table.images(self._pixels)
        if len(images.shape) == 2 and not self._job.options.shape:
            count = images.shape[1]
            if not is_square(count):
                cause = f"its rows of {count} pixels are no square. Give {shape_example(count)}."
                raise DatasetError._about(table.name, cause)
            images = images._replace(shape=(table.count, math.isqrt(count), math.isqrt(count)))
        part = Part(split, images, ids=table.ids())
        self.label(part, np.arange(table.count))
        return part


def _pixel_columns_by_name(header: list[str]) -> set[int]:
    """Return the columns named like pixels, apart from a shorter run such as c0 to c9."""
    patterns = {at: pattern_of(header[at]) for at in named_like_pixels(header)}
    counts = Counter(patterns.values())
    most = max(counts.values(), default=0)
    return {at for at, pattern in patterns.items() if counts[pattern] == most}


def _looks_like_labels(values: Array) -> bool:
    seen, counts = np.unique(values, return_counts=True)
    if len(values) < _MIN_GUESSED_ROWS or not np.isfinite(seen).all() or (seen % 1).any():
        return False
    is_small = -1 <= seen[0] <= seen[-1] <= _MAX_GUESSED_LABEL
    is_dense = 2 * len(seen) > seen[-1] - seen[0]
    return bool(is_small and is_dense and counts.max() < 0.9 * len(values))
