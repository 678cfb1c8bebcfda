"""Turns labels into numbers, and gives all splits of a folder one list of classes."""

import glob
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import Notes, notes_name, read_notes
from idxmap._dataset.segment import UNLABELLED
from idxmap._errors import DatasetError, IdxError
from idxmap._exchange.names import sort_key
from idxmap._exchange.records import Labels, place_of
from idxmap._types import Array

_MISSING = re.compile(r"|nan|NaN|N/A|n/a|<NA>|null|NULL|#[A-Z/0]{3,}[!?]?")
_MISSING_AMONG_NUMBERS = {"NA", "None", "?", "-"}


def as_number(text: str) -> float | None:
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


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


def _from_numbers(labels: Labels, numbers: Array) -> tuple[Array, Classes]:
    is_bad = ~((numbers >= UNLABELLED) & (numbers < 2**31) & (numbers == np.floor(numbers)))
    if is_bad.any():
        fault = "but must be a whole number from 0 up, or -1 for none. Check the labels."
        raise _bad_label(labels, is_bad, fault)
    numbers = numbers.astype(np.int64)
    if labels.classes is not None:
        Classes.of(numbers, labels.classes.names, labels.name)
        return numbers, labels.classes
    if np.unique(numbers).tolist() == [-1, 1]:  # Two classes, and not one that is half labelled.
        return (numbers + 1) // 2, Classes(2, ("-1", "1"))
    return numbers, Classes.of(numbers, None, labels.name)


def _from_texts(labels: Labels, cells: list[str]) -> tuple[Array, Classes]:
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
    return np.array([places[text] for text in texts])[codes], Classes(len(names), tuple(names))


def numbered(labels: Labels) -> tuple[Array, Classes]:
    """Return one number for each label, and the classes that the numbers stand for."""
    values = labels.values
    if values.ndim == 2 and values.shape[1] != 1:
        if not is_one_hot(values):
            cause = f"expected one label or a one-hot row for each image, found {values.shape}."
            raise DatasetError._about(labels.name, cause)
        return values.argmax(axis=1), Classes(values.shape[1])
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


def folder_notes(folder: str, replaced: Collection[str]) -> Notes | None:
    """Return the notes of a split that stays in the folder and has classes; at best of "train"."""
    names = glob.glob(notes_name("*-labels-idx1-ubyte"), root_dir=folder)
    for name in sorted(set(names) - set(replaced), key=lambda n: (not n.startswith("train-"), n)):
        notes = read_notes(os.path.join(folder, name))
        if notes and notes.classes.number:
            return notes
    return None


def joint_classes(name: str, parts: list[tuple[Array, Classes]]) -> Classes:
    """Return one list of classes for all parts of a source."""
    lists = {classes for _, classes in parts if classes.number} or {parts[0][1]}
    if len(lists) == 1:
        return lists.pop()
    if all(classes.names is None for classes in lists):
        return Classes(max(classes.number for classes in lists))
    names = {each for classes in lists for each in classes.names or ()}
    if any(classes.names is None for classes in lists) and not any(map(as_number, names)):
        raise DatasetError._about(name, "one split has names as labels, and another numbers.")
    return Classes(len(names), tuple(sorted(names, key=sort_key)))


def refuse_other_case(name: str, parts: list[tuple[Array, Classes]]) -> None:
    """Refuse "Cat" beside "cat", unless one split uses both as it would use two classes."""
    tallies = []
    for labels, classes in parts:
        counts = np.bincount(labels[labels >= 0]) if classes.names else []
        tallies.append(Counter(dict(zip(classes.names or (), counts, strict=False))))
    first_spellings: dict[str, str] = {}
    for spelling in sorted(set().union(*tallies)):
        other = first_spellings.setdefault(spelling.casefold(), spelling)
        pairs = [sorted((tally[spelling], tally[other])) for tally in tallies]
        share = 0 if len(other) == 1 else 0.5  # Letters come in both cases, and in any numbers.
        if other != spelling and not any(few > share * many for few, many in pairs):
            cause = f"the classes {other!r} and {spelling!r} differ only in letter case."
            raise DatasetError._about(name, f"{cause} Spell them alike, or rename one.")


def relabelled(name: str, labels: Array, own: Classes, classes: Classes) -> Array:
    """Return labels that stand for `own` as places in `classes`, matched by name if possible."""
    if own == classes or not own.number:
        return labels
    places = {each: label for label, each in enumerate(classes.names or ())}
    by_name = bool(places) and (own.names is not None or any(map(str.isdecimal, places)))
    used, codes = np.unique(labels, return_inverse=True)
    new = []
    for label in used.tolist():
        text = "-1" if label == UNLABELLED else own.name(label)
        if text in places and by_name:
            new.append(places[text])
        elif label == UNLABELLED:
            new.append(label)
        elif not by_name and text.isdecimal() and int(text) < classes.number:
            new.append(int(text))
        else:
            cause = (
                f"has the class {text!r}, but the other splits have only {classes}. Rename or "
                "remove it; or use a new folder, and first import a source that has all classes."
            )
            raise DatasetError._about(name, cause)
    return np.array(new, np.int64)[codes]
