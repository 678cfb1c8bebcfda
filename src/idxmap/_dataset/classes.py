"""The classes that labels stand for."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import NamedTuple, SupportsIndex

import numpy as np

from idxmap._dataset.segment import UNLABELLED
from idxmap._errors import DatasetError, LimitError, printable
from idxmap._types import Array

_MAX_LISTED = 12
_MAX_NUMBERED = 1 << 24  # Their names take a gigabyte.


class Classes(NamedTuple):
    number: int
    names: tuple[str, ...] | None = None

    @classmethod
    def of(
        cls, labels: Array, names: Iterable[object] | None, source: str, first_label: int = 0
    ) -> Classes:
        """Check that each label is one of the classes. Unnamed ones go up to the highest label.

        `source` has the labels counted from `first_label`, and then has no mark for unlabelled.
        """
        named = None if names is None else tuple(map(str, names))
        low, high = int(labels.min(initial=0)), int(labels.max(initial=-1))
        number, lowest = high + 1 if named is None else len(named), 0 if first_label else UNLABELLED
        if low < lowest or high >= number:
            index = int(np.argmax((labels < lowest) | (labels >= number)))
            last = first_label + number - 1
            allowed = "count from 0" if named is None else f"are {first_label} to {last}"
            cause = (
                f"the label at index {index} is {labels[index] + first_label}, outside the "
                f"classes, which {allowed}. Check that these are this dataset's labels."
            )
            raise DatasetError._about(source, cause)
        return cls(number, named)

    def name(self, label: int) -> str:
        return str(label) if self.names is None else self.names[label]

    def all_names(self) -> list[str]:
        if self.names is None and self.number > _MAX_NUMBERED:
            raise self.too_many("name")
        return list(map(self.name, range(self.number)))

    def too_many(self, job: str) -> LimitError:
        cause = (
            f"the highest label, {self.number - 1}, makes {self.number:,} classes: too many to "
            f"{job}. To number just those that occur, use "
            "ds.with_labels(np.unique(ds.labels, return_inverse=True)[1] - (-1 in ds.labels))."
        )
        return LimitError._about("labels", cause)

    def describe(self, label: int) -> str:
        """Such as "7", or "7 (Sneaker)"."""
        if label == UNLABELLED:
            return "none"
        name = self.name(label)
        return name if name == str(label) else f"{label} ({printable(name)})"

    def __str__(self) -> str:
        listed = [repr(self.name(label)) for label in range(min(self.number, _MAX_LISTED))]
        return f"[{', '.join(listed + ['...'] * (self.number > _MAX_LISTED))}]"

    def label_of(self, wanted: SupportsIndex | str) -> int:
        """The label of a class that is given by its number or its name."""
        if not isinstance(wanted, str):
            found = [operator.index(wanted)]
        elif self.names is None:
            found = [int(wanted)] if wanted.isdecimal() else []
        else:
            found = [label for label, name in enumerate(self.names) if name == wanted]
        if len(found) > 1:
            raise ValueError(f"the classes {found} are all named {wanted!r}: give a number")
        if not found or not 0 <= found[0] < self.number:
            expected = f"a number from 0 to {self.number - 1}, or one of {self}"
            raise ValueError(
                f"unknown class {wanted!r}: "
                + (f"expected {expected}" if self.number else "this dataset has no labels")
            )
        return found[0]

    def joined_with(self, other: Classes) -> Classes | None:
        """The classes of both, or None if a label would mean two things."""
        if self.names is None and other.names is None:
            return Classes(max(self.number, other.number))
        if self.names is None:
            return other.joined_with(self)
        if other.names is None:  # Its names are its numbers.
            fits = other.number <= self.number
            fits = fits and all(self.names[label] == str(label) for label in range(other.number))
            return self if fits else None
        return self if self.names == other.names else None
