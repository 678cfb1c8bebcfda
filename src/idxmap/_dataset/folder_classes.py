"""A folder has one list of classes, whichever call writes a split into it."""

import glob
import os
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.containers import without_container
from idxmap._core.types import Array
from idxmap._dataset.classes import Classes, as_number
from idxmap._dataset.naming.names import parse_name
from idxmap._dataset.notes import Notes
from idxmap._dataset.segment import UNLABELLED

_PLUS_AND_MINUS_ONE = Classes(2, ("-1", "1"))


class NumberedLabels(NamedTuple):
    """A number for each image."""

    values: Array
    classes: Classes | None
    """The values are places in this list. None if the source gives bare numbers."""


def classes_of_numbers(values: Array) -> Classes:
    if np.unique(values).tolist() == [-1, 1]:  # Two classes, and not one that is half labelled.
        return _PLUS_AND_MINUS_ONE
    return Classes.of(values, None, "labels")


def _dataset_of(file_name: str) -> tuple[str, ...]:
    """A name such as "emnist-letters-test" is another dataset's, but "extra" is one more split."""
    name = parse_name(file_name)
    return name.other_words if name.split else ()


def labels_of_other_splits(folder: str, own: Collection[str]) -> list[str]:
    """Return the labels files of the same dataset as `own`, which are names without a container."""
    datasets = set(map(_dataset_of, own))
    paths = []
    for name in sorted(glob.glob("*-labels-idx1-ubyte*", root_dir=folder)):
        plain = without_container(name)
        if plain not in own and plain.endswith("-ubyte") and _dataset_of(plain) in datasets:
            paths.append(os.path.join(folder, name))
    return paths


def classes_in_notes(others: Sequence[Notes]) -> tuple[Classes | None, str]:
    """Return the classes in the notes of the other splits, and advice on adding one."""
    noted = {notes.source: notes.classes for notes in others if notes.classes.number}
    if not noted:
        return None, ""
    classes = max(noted.values(), key=lambda each: (bool(each.names), each.number))
    change = 'append it to "classes"' if classes.names else 'raise the number "classes"'
    return classes, f"use another folder, or {change} in {printable(', '.join(noted))}"


def relabelled(name: str, labels: NumberedLabels, classes: Classes, advice: str) -> Array:
    """Return the labels as places in `classes`. `advice` says how to get a class that it lacks."""
    own = labels.classes
    if own == classes:
        return labels.values
    by_name = {each: label for label, each in enumerate(classes.names or ())}
    by_number = {as_number(each): label for each, label in by_name.items()}
    by_number.pop(None, None)
    has_signs = own is None and classes_of_numbers(labels.values) == _PLUS_AND_MINUS_ONE
    used, codes = np.unique(labels.values, return_inverse=True)
    new = []
    for label in used.tolist():
        if label == UNLABELLED and not has_signs:  # But a bare -1 may be a class's name.
            new.append(label if own else by_number.get(label, label))
            continue
        text = own.name(label) if own else str(label)
        if own and own.names and by_name:
            place = by_name.get(text)
        elif by_number:  # 8 is the class "08", wherever that stands.
            place = by_number.get(label)
        else:
            place = int(text) if text.isdecimal() else None
        if place is None or place >= classes.number:
            cause = f"has the class {text!r}, but the other splits have only {classes}."
            raise DatasetError._about(name, f"{cause} Rename or remove it, {advice}.")
        new.append(place)
    return np.array(new, np.int64)[codes]
