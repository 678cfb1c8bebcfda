"""Images with their labels."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from idxmap._batch.batches import Batches, Shuffle, choose_seed
from idxmap._batch.order import Rows, row_array, split_positions
from idxmap._batch.prepare import Preparation
from idxmap._data.store import Store, from_arrays, from_files
from idxmap._dataset.stats import Stats, compute_stats
from idxmap._errors import printable
from idxmap._format.header import describe_array
from idxmap._types import Array, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


class _Printed(str):
    """Text that is already on the screen, so that a prompt does not echo it again."""

    def __repr__(self) -> str:
        return ""


class Dataset:
    """Images and their labels, from two paths or two arrays.

    `classes` names the labels 0, 1, ...; without it there are as many as the highest label needs.
    """

    def __init__(
        self,
        images: StrPath | ArrayLike,
        labels: StrPath | ArrayLike,
        *,
        classes: Iterable[object] | None = None,
    ) -> None:
        if isinstance(images, str | os.PathLike) and isinstance(labels, str | os.PathLike):
            store = from_files(images, labels)
        elif isinstance(images, str | os.PathLike) or isinstance(labels, str | os.PathLike):
            raise TypeError("images and labels must be two paths or two arrays")
        else:
            store = from_arrays(np.asarray(images), np.asarray(labels))
        self._adopt(store, classes)

    def _adopt(self, store: Store, classes: Iterable[object] | None) -> None:
        self._store = store
        self._rows: Rows = range(len(store.labels))
        self._names = None if classes is None else tuple(map(str, classes))
        self._num_classes = store.count_classes(None if self._names is None else len(self._names))

    @classmethod
    def _of(cls, store: Store, classes: Iterable[object] | None) -> Dataset:
        dataset = cls.__new__(cls)
        dataset._adopt(store, classes)
        return dataset

    def __getstate__(self) -> dict[str, Any]:
        gathered = ("images", "labels", "indices")
        return {name: value for name, value in vars(self).items() if name not in gathered}

    def _view(self, rows: Rows) -> Dataset:
        view = object.__new__(type(self))
        vars(view).update(self.__getstate__(), _rows=rows)
        return view

    def _select(self, array: Array) -> Array:
        rows = self._rows
        if isinstance(rows, range):
            return array[rows.start :: rows.step][: len(rows)]
        selected: Array = array[rows]
        selected.flags.writeable = False
        return selected

    @cached_property
    def images(self) -> Array:
        """The images in their stored type, read-only.

        Of a split or a subset by indices, this is a copy, which is made when first asked for.
        """
        return self._select(self._store.images)

    @cached_property
    def labels(self) -> Array:
        """The labels as int64, read-only."""
        return self._select(self._store.labels)

    @cached_property
    def indices(self) -> Array:
        """Each sample's row in the files."""
        rows = row_array(self._rows)
        rows.flags.writeable = False
        return rows

    @property
    def classes(self) -> list[str]:
        """The name of each class: its number, unless names were given."""
        return list(self._names or map(str, range(self._num_classes)))

    @property
    def num_classes(self) -> int:
        return self._num_classes

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: SupportsIndex) -> tuple[Array, int]:
        """One image in its stored type, and its label."""
        if not -len(self) <= (position := operator.index(index)) < len(self):
            raise IndexError(f"index {position} is outside the {len(self)} samples")
        row = self._rows[position]
        return self._store.images[row], int(self._store.labels[row])

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        return map(self.__getitem__, range(len(self)))

    def subset(self, indices: ArrayLike | slice) -> Dataset:
        """A view of some samples, chosen by positions, a boolean mask or a slice."""
        if isinstance(indices, slice):
            return self._view(self._rows[indices])
        chosen = np.asarray(indices)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
            raise TypeError("indices must be a sequence of integers, a boolean mask or a slice")
        if chosen.size and chosen.dtype.kind == "u" and chosen.max() >= len(self):
            raise IndexError(f"index {chosen.max()} is outside the {len(self)} samples")
        return self._view(row_array(self._rows)[chosen if chosen.size else []])

    def split(
        self, ratio: float = 0.9, seed: int | None = 0, stratify: bool = False
    ) -> tuple[Dataset, Dataset]:
        """Shuffle, then cut into two disjoint views, the first with `ratio` of the samples.

        With `stratify`, each class is cut in that ratio, to within one sample.
        """
        if not 0 < ratio < 1:
            raise ValueError(f"ratio must lie between 0 and 1, not {ratio}")
        first, second = split_positions(self.labels, ratio, choose_seed(seed), stratify)
        return self.subset(first), self.subset(second)

    def arrays(
        self,
        normalize: bool = True,
        flatten: bool = False,
        one_hot: bool = False,
        *,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> tuple[Array, Array]:
        """All images and labels in memory, prepared as `batches` does.

        By default the images are float32, or float64 where float32 could change them.
        """
        if dtype is None:
            dtype = np.promote_types(self._store.images.dtype, np.float32)
        width = self._num_classes if one_hot else None
        preparation = Preparation(self._store, dtype, normalize, mean, std, flatten, width)
        return next(preparation.gather(row_array(self._rows), [len(self)]))

    def batches(
        self,
        batch_size: int = 64,
        shuffle: Shuffle = True,
        seed: int | None = None,
        *,
        epoch: int = 0,
        drop_last: bool = False,
        normalize: bool = True,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        flatten: bool = False,
        one_hot: bool = False,
        dtype: DTypeLike = "float32",
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
    ) -> Batches:
        """Fresh `(images, labels)` arrays, batch by batch. Each pass is the next epoch.

        Args:
            batch_size: Samples in a batch, on each rank. The last batch may be short.
            shuffle: True, False, or "blocks" for a file that does not fit in memory.
            seed: Fixes the order of every epoch. Required for shuffling on several ranks.
            epoch: The epoch of the first pass.
            drop_last: Leave out the samples that do not fill a batch on every rank.
            normalize: Divide uint8 by 255, if `dtype` is a float.
            mean: Subtracted after that: a number, or one for each channel.
            std: Then divided by, likewise.
            flatten: One row of values for each image.
            one_hot: Labels as rows of floats instead of int64.
            dtype: "float32", "float64", or "native" for the stored type.
            rank: Which of the `world_size` shares to give.
            world_size: The ranks together see each sample once, in equally many batches.
            start: Batches to skip in the first pass, to resume.
        """
        width = self._num_classes if one_hot else None
        return Batches(
            Preparation(self._store, dtype, normalize, mean, std, flatten, width),
            self._rows,
            batch_size,
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
            drop_last=drop_last,
            rank=rank,
            world_size=world_size,
            start=start,
        )

    def stats(self) -> Stats:
        """Class counts and pixel statistics, from one pass in bounded memory."""
        return compute_stats(self._store, row_array(self._rows), self._num_classes)

    def _describe_label(self, label: int) -> str:
        name = self._names[label] if self._names else str(label)
        return str(label) if name == str(label) else f"{label} ({printable(name)})"

    def show(self, index: SupportsIndex = 0) -> str:
        """Print one image in shades of text under its label, and return that text."""
        from idxmap._display.pictures import can_print, text_picture

        image, label = self[index]
        caption = self._describe_label(label)
        caption = caption if can_print(caption) else str(label)
        text = _Printed(f"#{index}: label {caption}\n{text_picture(image)}")
        print(text)
        return text

    def _summary(self) -> str:
        images = self._store.images
        each = describe_array(images.dtype, images.shape[1:])
        origin = f", from {printable(self._store.names[0])}" if self._store.origin else ""
        return f"Dataset of {len(self)} images, {each}, {self._num_classes} classes{origin}"

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def _repr_html_(self) -> str:
        from idxmap._display.pictures import html_gallery

        items = [(image, self._describe_label(label)) for image, label in self.subset(slice(8))]
        return html_gallery(self._summary(), items)
