"""Turns labels into numbers, and gives all parts of a source one list of classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from idxmap._core.errors import DatasetError, IdxError
from idxmap._core.types import Array
from idxmap._dataset.classes import Classes, as_number
from idxmap._dataset.folder_classes import NumberedLabels, classes_of_numbers
from idxmap._dataset.segment import UNLABELLED
from idxmap._exchange.name_order import sort_key
from idxmap._exchange.records import Labels, place_of

_MISSING = re.compile(r"|nan|NaN|N/A|n/a|<NA>|null|NULL|#[A-Z/0]{3,}[!?]?")
_MISSING_AMONG_NUMBERS = {"NA", "None", "?", "-"}


def distinct(texts: Sequence[str]) -> tuple[list[str], Array]:
    """Return each text once, and the place of every text in that list."""
    places: dict[str, int] = {}
    codes = [places.setdefault(text, len(places)) for text in texts]
    return list(places), np.array(codes, np.int64)


def is_one_hot(rows: Array) -> bool:
    return bool(np.isin(rows, (0, 1)).all() and (rows.sum(axis=1) == 1).all())


def _bad_label(labels: Labels, is_bad: Array, fault: str) -> IdxError:
    row = int(is_bad.argmax())
    value = labels.values.reshape(-1)[row : row + 1].tolist()[0]
    cause = f"{place_of(row, labels.lines)}: the label is {value!r}, {fault}"
    return DatasetError._about(labels.name, cause)


def _from_numbers(labels: Labels, numbers: Array) -> NumberedLabels:
    is_bad = ~((numbers >= UNLABELLED) & (numbers < 2**31) & (numbers == np.floor(numbers)))
    if is_bad.any():
        fault = "but must be a whole number from 0 up, or -1 for none. Check the labels."
        raise _bad_label(labels, is_bad, fault)
    numbers = numbers.astype(np.int64)
    if labels.classes is not None:
        Classes.of(numbers, labels.classes.names, labels.name)
    return NumberedLabels(numbers, labels.classes)


def _from_texts(labels: Labels, cells: list[str]) -> NumberedLabels:
    texts, codes = distinct([unicodedata.normalize("NFC", cell.strip()) for cell in cells])
    numbers = [as_number(text) for text in texts]
    is_word = np.array([number is None for number in numbers], bool)
    words = {text for text, number in zip(texts, numbers, strict=True) if number is None}
    is_missing = np.array([bool(_MISSING.fullmatch(text)) for text in texts], bool)
    if words <= _MISSING_AMONG_NUMBERS:
        is_missing |= is_word
    if is_missing.any():
        fault = "which marks a missing value. Give it a class, or among numbers -1 for none."
        raise _bad_label(labels, is_missing[codes], fault)
    if not words:
        return _from_numbers(labels, np.array(numbers)[codes])
    word_rows = is_word[codes].sum()
    if 0 < 2 * word_rows * (len(texts) - len(words)) <= len(codes) - word_rows:
        fault = "a stray word among numbers. Mend or remove it, or give all classes names."
        raise _bad_label(labels, is_word[codes], fault)
    names = sorted(texts, key=sort_key)
    places = {name: label for label, name in enumerate(names)}
    values = np.array([places[text] for text in texts])[codes]
    return NumberedLabels(values, Classes(len(names), tuple(names)))


def numbered(labels: Labels) -> NumberedLabels:
    """Return one number for each label, and the classes that the numbers stand for."""
    values = labels.values
    if values.ndim == 2 and values.shape[1] != 1:
        if not is_one_hot(values):
            cause = f"expected one label or a one-hot row for each image, found {values.shape}."
            raise DatasetError._about(labels.name, cause)
        return NumberedLabels(values.argmax(axis=1), Classes(values.shape[1]))
    values = values.reshape(-1)
    if values.dtype.kind in "biuf":
        return _from_numbers(labels, values.astype(np.float64))
    cells = values.tolist()
    kinds = set(map(type, cells))
    if kinds == {bytes}:
        try:
            return _from_texts(labels, [cell.decode() for cell in cells])
        except UnicodeDecodeError as error:
            cause = f"the label {error.object!r} is not UTF-8. Decode the labels first."
            raise DatasetError._about(labels.name, cause) from None
    if len(kinds) > 1 or not all(issubclass(k, str | int | float | np.number) for k in kinds):
        found = " and ".join(sorted(kind.__name__ for kind in kinds))
        raise DatasetError._about(labels.name, f"expected integers or names, found {found}.")
    return _from_texts(labels, [str(cell) for cell in cells])


def joint_classes(name: str, parts: list[NumberedLabels]) -> Classes:
    """Return one list of classes for all parts of a source."""
    lists = {part.classes for part in parts if part.classes and part.classes.number}
    bare = [part.values for part in parts if part.classes is None]
    if any(values.max(initial=-1) >= 0 for values in bare):
        lists.add(classes_of_numbers(np.concatenate(bare)))
    if len(lists) == 1:
        return lists.pop()
    if all(classes.names is None for classes in lists):
        return Classes(max((classes.number for classes in lists), default=0))
    names = {each for classes in lists for each in classes.names or ()}
    if any(classes.names is None for classes in lists) and not any(map(as_number, names)):
        raise DatasetError._about(name, "one split has names as labels, and another numbers.")
    return Classes(len(names), tuple(sorted(names, key=sort_key)))


def refuse_case_variants(name: str, parts: list[NumberedLabels]) -> None:
    """Refuse "Cat" or "cat." beside "cat", unless one split uses both as two classes."""
    tallies = []
    for labels, classes in parts:
        if classes and classes.names:
            counts = np.bincount(labels[labels >= 0]).tolist()
            tallies.append(Counter(dict(zip(classes.names, counts, strict=False))))
    first_spellings: dict[str, str] = {}
    for spelling in sorted(set().union(*tallies)):
        plain = unicodedata.normalize("NFKC", spelling).casefold().removesuffix(".")
        other = first_spellings.setdefault(plain, spelling)
        pairs = [sorted((tally[spelling], tally[other])) for tally in tallies]
        share = 0 if len(other) == 1 else 0.5  # Letters come in both cases, and in any numbers.
        if other != spelling and not any(few > share * many for few, many in pairs):
            cause = f"the classes {other!r} and {spelling!r} differ only in letter case or form."
            raise DatasetError._about(name, f"{cause} Spell them alike, or rename one.")
