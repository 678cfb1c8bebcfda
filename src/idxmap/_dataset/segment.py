"""A segment: the whole of one images file or array, with its labels."""

from __future__ import annotations

import mmap
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from idxmap._errors import DatasetError, printable
from idxmap._format.header import describe_array
from idxmap._format.target import keep_type, request_for
from idxmap._images_labels import class_column, could_be_labels, require_labels
from idxmap._known_file import KnownFile
from idxmap._options import ReadOptions
from idxmap._types import Array, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

UNLABELLED = -1
_READ_AHEAD_BYTES = 1 << 17  # By default, the most that Linux reads for one request.


def _are_swapped(images: Array, labels: Array) -> bool:
    fit = [could_be_labels(array.dtype, array.shape) for array in (images, labels)]
    return fit[0] and labels.ndim > 1 and (images.ndim == 1 or not fit[1])


class Segment:
    """Read-only images in their stored type, and one int64 label for each.

    `transposed` and `first_label` undo EMNIST's ways. What came from a file pickles as its path.
    """

    def __init__(
        self,
        images: KnownFile | Array,
        labels: KnownFile | Array | None,
        transposed: bool = False,
        first_label: int = 0,
    ) -> None:
        self.image_file = images if isinstance(images, KnownFile) else None
        self.label_file = labels if isinstance(labels, KnownFile) else None
        self.name = self.image_file.path if self.image_file else "images"
        self.label_name = self.label_file.path if self.label_file else "labels"
        self.first_label, self._transposed = first_label, transposed
        if isinstance(images, KnownFile):
            images = images.read(request_for("native"))
        if isinstance(labels, KnownFile):
            labels = labels.read(keep_type())
        self._stored = images
        self._check_pair(images, labels)
        # A plain view, since indexing an np.memmap is several times slower.
        self.images = np.asarray(images).view()
        if transposed and images.ndim > 2:
            self.images = self.images.swapaxes(1, 2)
        if labels is None:
            self.labels = np.full(len(images), UNLABELLED, np.int64)
        else:
            self.labels = class_column(self.label_name, labels)
            self.labels -= first_label
        self._unlabelled = labels is None
        self.images.flags.writeable = self.labels.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        def reopened(file: KnownFile | None) -> KnownFile | None:
            return file if file and file.identity else None

        images = reopened(self.image_file) or np.asarray(self._stored)
        labels = None
        if not self._unlabelled:
            labels = reopened(self.label_file) or self.labels + self.first_label
        return Segment, (images, labels, self._transposed, self.first_label)

    def _check_pair(self, images: Array, labels: Array | None) -> None:
        found = describe_array(images.dtype, images.shape)
        if labels is not None and _are_swapped(images, labels):
            cause = (
                f"expected images, found {found}, while {printable(self.label_name)} holds "
                f"{describe_array(labels.dtype, labels.shape)}. The two are swapped: "
                "images go first."
            )
            raise DatasetError._about(self.name, cause)
        if images.ndim < 2:
            cause = f"expected images (two dimensions or more), found {found}. Check the pair."
            raise DatasetError._about(self.name, cause)
        if labels is None:
            return
        require_labels(self.label_name, labels, "Check the pair.")
        if len(images) != len(labels):
            cause = (
                f"the counts differ: {len(images)} images, but {len(labels)} labels in "
                f"{printable(self.label_name)}. Check that both are of the same dataset and split."
            )
            raise DatasetError._about(self.name, cause)

    def prefetch(self, rows: Array) -> None:
        """Have the system read these rows in the background, in the order of the file."""
        stored = self._stored
        if self.image_file and isinstance(stored, np.memmap) and hasattr(mmap, "MADV_WILLNEED"):
            memory: Any = stored.base
            pieces = (stored.offset + rows * stored[:1].nbytes) // _READ_AHEAD_BYTES
            for piece in np.unique(pieces).tolist():
                memory.madvise(mmap.MADV_WILLNEED, piece * _READ_AHEAD_BYTES, _READ_AHEAD_BYTES)


def real_numbers(name: str, values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DatasetError._about(name, f"expected real numbers, found {array.dtype}.")
    return array.astype(np.float32) if array.dtype.char == "e" else array  # No kernel reads it.


def open_segment(
    images: StrPath | ArrayLike,
    labels: StrPath | ArrayLike | None,
    options: ReadOptions,
    transposed: bool = False,
    first_label: int = 0,
) -> Segment:
    def given(name: str, source: StrPath | ArrayLike) -> KnownFile | Array:
        if isinstance(source, str | os.PathLike):
            return KnownFile.at(source, options)
        return real_numbers(name, source)

    first, second = given("images", images), None if labels is None else given("labels", labels)
    if isinstance(first, KnownFile) and isinstance(second, KnownFile) and first.path == second.path:
        raise DatasetError._about(first.path, "is given as both images and labels. Name two files.")
    return Segment(first, second, transposed, first_label)
