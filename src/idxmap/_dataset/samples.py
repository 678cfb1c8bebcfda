"""The inside of a dataset: segments of rows, the rows chosen from them, and labels."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from idxmap._core.cached_property import cached_property
from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.header import describe_array
from idxmap._core.images_labels import class_column
from idxmap._core.types import Array, DType, Rows
from idxmap._dataset.classes import Classes
from idxmap._dataset.file_list import FileList
from idxmap._dataset.segment import Segment, real_numbers

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

Channels: TypeAlias = Literal["first", "last"] | None

CHANNEL_ORDERS = {True: "first", False: "last", None: "unknown"}
_MAX_CHANNELS = 4  # Red, green, blue and alpha.


def row_array(rows: Rows) -> Array:
    """Return the rows as an array. An array is not copied."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step, dtype=np.int64)
    return rows


def in_file_order(rows: Rows) -> Rows:
    """Return the positions, sorted by their rows."""
    if isinstance(rows, range):
        positions = range(len(rows))
        return positions if rows.step > 0 else positions[::-1]
    return np.argsort(rows, kind="stable").astype(np.int64, copy=False)


def _read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array


def has_channels_first(shape: tuple[int, ...], channels: Channels) -> bool | None:
    """Check `channels` against the shape of an image. None if neither shows their axis."""
    if channels not in (None, "first", "last"):
        raise ValueError(f"channels must be 'first', 'last' or None, not {channels!r}")
    if channels and len(shape) == 2:
        named, other = shape
        if channels == "last":
            other, named = shape
        if named <= _MAX_CHANNELS < other:
            raise ValueError(
                f"items of shape {shape} are taken as height x width, without channels. To make "
                f"the axis of {named} the channels, give them a third axis, of length 1."
            )
    if channels is None and len(shape) > 2 and shape[-1] > _MAX_CHANNELS:
        return True if shape[0] <= _MAX_CHANNELS and shape[0] != shape[1] else None
    return channels == "first" and len(shape) > 2


@dataclass(frozen=True, eq=False)
class Samples:
    """The samples of a dataset. It never changes: a view is a new one over the same segments.

    A *position* counts the samples. A *row* counts the images in the segments.
    """

    segments: tuple[Segment, ...]
    """Images of one shape and type. The row numbers run on from one segment to the next."""
    rows: Rows
    """The row at each position."""
    classes: Classes
    channels_first: bool | None
    """None if it is not known which axis holds the channels, or whether any does."""
    own_labels: Array | None = None
    """A label for each position, in place of the segments'."""
    split_name: str | None = None
    cut_from: str | None = None
    """For a part of `split`, which has no name, the split that it is a part of."""
    file_lists: tuple[FileList, ...] = ()
    """The pictures of each segment, if they are known for all."""

    @classmethod
    def of(
        cls, segment: Segment, classes: Iterable[object] | None = None, channels: Channels = None
    ) -> Samples:
        """Return all samples of a segment."""
        checked = Classes.of(segment.labels, classes, segment.label_name, segment.first_label)
        first = has_channels_first(segment.images.shape[1:], channels)
        return cls((segment,), range(len(segment.images)), checked, first)

    def __reduce__(self) -> tuple[Any, ...]:
        # Leave the cached properties out of the pickle.
        return Samples, tuple(getattr(self, field.name) for field in fields(self))

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def arrays(self) -> list[Array]:
        return [segment.images for segment in self.segments]

    @property
    def dtype(self) -> DType:
        return self.segments[0].images.dtype

    @property
    def item_shape(self) -> tuple[int, ...]:
        return self.segments[0].images.shape[1:]

    @property
    def num_classes(self) -> int:
        return self.classes.number

    @property
    def origin(self) -> str | None:
        """The split that all samples are from."""
        return self.split_name or self.cut_from

    @property
    def is_for_training(self) -> bool | None:
        """None for a part of the training split, which is as likely to be for validation."""
        if self.origin in ("test", "val") or self.labels.max(initial=-1) < 0:
            return False
        return True if self.split_name == "train" else None

    def check_files(self) -> None:
        for segment in self.segments:
            if segment.watch:
                segment.watch.check()

    @cached_property
    def starts(self) -> list[int]:
        """The first row of each segment, and the number of all rows."""
        return [0, *itertools.accumulate(map(len, self.arrays))]

    def _take_rows(self, array: Array) -> Array:
        rows = self.rows
        if isinstance(rows, range):  # Its stop may be -1, which a slice reads differently.
            return _read_only(array[rows.start :: rows.step][: len(rows)])
        return _read_only(array[rows])

    @cached_property
    def labels(self) -> Array:
        if self.own_labels is not None:
            return _read_only(self.own_labels)
        stored = [segment.labels for segment in self.segments]
        if len(stored) == 1:
            return self._take_rows(stored[0])
        return self._take_rows(np.concatenate(stored))

    @cached_property
    def files(self) -> Array | None:
        lists = [each.paths for each in self.file_lists if each.paths is not None]
        if len(lists) < len(self.segments):
            return None
        return self._take_rows(lists[0] if len(lists) == 1 else np.concatenate(lists))

    @cached_property
    def indices(self) -> Array:
        return _read_only(row_array(self.rows))

    @cached_property
    def images(self) -> Array:
        """A copy, unless the rows are a range in one segment."""
        if len(self.segments) == 1:
            return self._take_rows(self.segments[0].images)
        images = np.empty((len(self), *self.item_shape), self.dtype)
        for segment, inside, rows in self._by_segment(row_array(self.rows)):
            images[inside] = segment.images[rows]
        return _read_only(images)

    def _by_segment(self, rows: Array) -> Iterator[tuple[Segment, Array, Array]]:
        """Yield each segment that has some of the rows: with their places, and numbers there."""
        numbers = np.searchsorted(self.starts, rows, "right") - 1
        places = np.argsort(numbers, kind="stable")
        for inside in np.split(places, np.flatnonzero(np.diff(numbers[places])) + 1):
            if len(inside):
                number = numbers[inside[0]]
                yield self.segments[number], inside, rows[inside] - self.starts[number]

    def checked_position(self, position: int) -> int:
        """Return the position counted from the front, or raise if there is no such sample."""
        if not -len(self) <= position < len(self):
            raise IndexError(f"index {position} is outside the {len(self)} samples")
        return position % len(self)

    def sample(self, position: int) -> tuple[Array, int]:
        row = int(self.rows[self.checked_position(position)])
        number = bisect.bisect_right(self.starts, row) - 1
        segment = self.segments[number]
        if segment.watch:
            segment.watch.check_if_due()
        row -= self.starts[number]
        label = segment.labels[row] if self.own_labels is None else self.own_labels[position]
        return segment.images[row], int(label)

    def take(self, positions: slice | Array) -> Samples:
        """Return the view of a slice, a mask or an array of positions."""
        rows: Rows
        if isinstance(positions, slice):
            rows = self.rows[positions]
        else:
            rows = row_array(self.rows)[positions]
        if not isinstance(rows, range):
            rows = np.ascontiguousarray(rows)
        labels = None if self.own_labels is None else self.own_labels[positions]
        return replace(self, rows=rows, own_labels=labels)

    def with_labels(self, labels: ArrayLike, classes: Iterable[object] | None) -> Samples:
        given = real_numbers("labels", labels)
        if given.shape != (len(self),):
            found = describe_array(given.dtype, given.shape)
            cause = f"expected one integer for each of the {len(self)} samples, found {found}."
            raise DatasetError._about("labels", cause)
        own = class_column("labels", given)
        return replace(self, own_labels=own, classes=Classes.of(own, classes, "labels"))

    def describe(self, label: int) -> str:
        return self.classes.describe(label)

    def summary(self) -> str:
        parts = [f"Dataset of {len(self)} images", describe_array(self.dtype, self.item_shape)]
        if len(self.item_shape) > 2:
            parts.append(f"channels {CHANNEL_ORDERS[self.channels_first]}")
        parts.append(f"{self.num_classes} classes" if self.num_classes else "no labels")
        files = [segment.name for segment in self.segments if segment.image_file]
        if files:
            source = f"from {printable(files[0])}"
            if len(self.segments) > 1:
                source += f" and {len(self.segments) - 1} more"
            parts.append(source)
        return ", ".join(parts)

    def prefetch(self, positions: Array) -> None:
        if isinstance(self.rows, range):
            rows = self.rows.start + positions * self.rows.step
        else:
            rows = self.rows[positions]
        for segment, _, rows_in_segment in self._by_segment(rows):
            segment.prefetch(rows_in_segment)
