"""The classes that labels stand for."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import NamedTuple, SupportsIndex

import numpy as np

from idxmap._core.errors import DatasetError, LimitError, printable
from idxmap._core.types import Array
from idxmap._dataset.segment import UNLABELLED

_MAX_LISTED = 12
_MAX_NUMBERED = 1 << 24  # Their names take a gigabyte.


def as_number(text: str) -> float | None:
    """Return the number that a class's name or a table's cell spells, if it is one."""
    try:
        return None if "_" in text else float(text)
    except ValueError:
        return None


class Classes(NamedTuple):
    """How many classes there are, and their names. Without names, they go by their numbers."""

    number: int
    names: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls, labels: Array, names: Iterable[object] | None, source: str, first_label: int = 0
    ) -> Classes:
        """Make the classes of these labels, and check that each label is one of them.

        Unnamed classes go up to the highest label. `first_label` is what was subtracted from the
        labels in the file `source`; such a file has no unlabelled samples.
        """
        highest = int(labels.max(initial=-1))
        if names is None:
            classes = cls(highest + 1)
            allowed = "count from 0"
        else:
            texts = tuple(str(name) for name in names)
            classes = cls(len(texts), texts)
            allowed = f"are {first_label} to {first_label + len(texts) - 1}"
        lowest_allowed = 0 if first_label else UNLABELLED
        if labels.min(initial=0) < lowest_allowed or highest >= classes.number:
            index = int(np.argmax((labels < lowest_allowed) | (labels >= classes.number)))
            cause = (
                f"the label at index {index} is {labels[index] + first_label}, outside the "
                f"classes, which {allowed}. Check that these are this dataset's labels."
            )
            raise DatasetError._about(source, cause)
        return classes

    def name(self, label: int) -> str:
        return str(label) if self.names is None else self.names[label]

    def all_names(self) -> list[str]:
        if self.names is None and self.number > _MAX_NUMBERED:
            raise self.too_many_error("name")
        return [self.name(label) for label in range(self.number)]

    def too_many_error(self, verb: str) -> LimitError:
        cause = (
            f"the highest label, {self.number - 1}, makes {self.number:,} classes: too many to "
            f"{verb}. To number just those that occur, use "
            "ds.with_labels(np.unique(ds.labels, return_inverse=True)[1] - (-1 in ds.labels))."
        )
        return LimitError._about("labels", cause)

    def describe(self, label: int) -> str:
        """Return a caption such as "7" or "7 (Sneaker)"."""
        if label == UNLABELLED:
            return "none"
        name = self.name(label)
        if name == str(label):
            return name
        return f"{label} ({printable(name)})"

    def __str__(self) -> str:
        listed = [repr(self.name(label)) for label in range(min(self.number, _MAX_LISTED))]
        if self.number > _MAX_LISTED:
            listed.append("...")
        return f"[{', '.join(listed)}]"

    def label_of(self, wanted: SupportsIndex | str) -> int:
        """Return the label of a class that is given by its number or its name."""
        matches = []
        if not isinstance(wanted, str):
            matches = [operator.index(wanted)]
        elif self.names is not None:
            matches = [label for label, name in enumerate(self.names) if name == wanted]
        elif wanted.isdecimal():
            matches = [int(wanted)]
        if len(matches) > 1:
            raise ValueError(f"the classes {matches} are all named {wanted!r}: give a number")
        if matches and 0 <= matches[0] < self.number:
            return matches[0]
        if not self.number:
            raise ValueError(f"unknown class {wanted!r}: this dataset has no labels")
        raise ValueError(
            f"unknown class {wanted!r}: expected a number from 0 to {self.number - 1}, "
            f"or one of {self}"
        )

    def require_order_of(self, stored: tuple[str, ...] | None, source: str) -> None:
        """Refuse to give a label the stored name of another."""
        others = set(stored or ())
        for label, name in enumerate(self.names or ()):
            if stored and name in others and stored[label : label + 1] != (name,):
                cause = f"has the classes in another order: {name!r} is {stored.index(name)}."
                advice = "Leave out classes. To number them in your order, use ds.select(classes)."
                raise DatasetError._about(source, f"{cause} {advice}")

    def joined_with(self, other: Classes) -> Classes | None:
        """Return the classes of both, or None if a label would mean two things."""
        if self.names is None and other.names is None:
            return Classes(max(self.number, other.number))
        if self.names is None:
            return other.joined_with(self)
        if other.names is not None:
            return self if self.names == other.names else None
        # The other's classes go by their numbers, so ours must be named the same.
        if other.number > self.number:
            return None
        if any(self.names[label] != str(label) for label in range(other.number)):
            return None
        return self
