"""A segment: the whole of one images file or array, with its labels."""

from __future__ import annotations

import mmap
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from idxmap._core.cached_property import cached_property
from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.header import describe_array
from idxmap._core.format.target import keep_type, request_for
from idxmap._core.format.write import has_masked_values
from idxmap._core.images_labels import class_column, could_be_labels, require_labels
from idxmap._core.known_file import KnownFile, RewriteWatch
from idxmap._core.options import ReadOptions
from idxmap._core.pixel_scale import Reach, Scale, reach_of, scale_of
from idxmap._core.types import Array, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

UNLABELLED = -1
_READ_AHEAD_BYTES = 1 << 17  # By default, the most that Linux reads for one request.


def _are_swapped(images: Array, labels: Array) -> bool:
    if labels.ndim <= 1 or not could_be_labels(images.dtype, images.shape):
        return False
    return images.ndim == 1 or not could_be_labels(labels.dtype, labels.shape)


class Segment:
    """Read-only images in their stored type, and one int64 label for each.

    `transposed` turns the images upright, and `first_label` is subtracted from the labels; EMNIST
    needs both. `boolean` reads bytes of 0 and 1 as the booleans that were saved.

    Data that came from a file is pickled as its path. A pickle may name any table of labels, so
    column 0 is taken unless `checks_columns` is set.
    """

    def __init__(
        self,
        images: KnownFile | Array,
        labels: KnownFile | Array | None,
        transposed: bool = False,
        first_label: int = 0,
        boolean: bool = False,
        checks_columns: bool = False,
    ) -> None:
        self.image_file = images if isinstance(images, KnownFile) else None
        self.label_file = labels if isinstance(labels, KnownFile) else None
        self.name = self.image_file.path if self.image_file else "images"
        self.label_name = self.label_file.path if self.label_file else "labels"
        self.first_label = first_label
        self._transposed = transposed
        self._boolean = boolean
        self.watch: RewriteWatch | None = None
        if isinstance(images, KnownFile):
            watch = RewriteWatch(images)
            images = images.read(request_for("native"))
            if getattr(images, "filename", None) == self.name:  # An entry or a copy cannot change.
                self.watch = watch
        if isinstance(labels, KnownFile):
            labels = labels.read(keep_type())
        self._stored = images
        self._check_pair(images, labels)
        # A plain view, since indexing an np.memmap is several times slower. Going through a
        # buffer hides a caller's own map from joblib, which would send workers its file instead.
        self.images = np.asarray(images.data)
        if boolean and images.dtype == np.uint8 and images.max(initial=0) <= 1:
            self.images = self.images.view(bool)
        if transposed and images.ndim > 2:
            self.images = self.images.swapaxes(1, 2)
        if labels is None:
            self.labels = np.full(len(images), UNLABELLED, np.int64)
        else:
            if labels.ndim == 2 and not checks_columns:
                labels = labels[:, 0]
            self.labels = class_column(self.label_name, labels)
            self.labels -= first_label
        self._unlabelled = labels is None
        self.images.flags.writeable = False
        self.labels.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        # A file without an identity, such as a pipe, cannot be opened again.
        images: KnownFile | Array = np.asarray(self._stored)
        if self.image_file and self.image_file.identity:
            images = self.image_file
        labels: KnownFile | Array | None = None
        if self.label_file and self.label_file.identity:
            labels = self.label_file
        elif not self._unlabelled:
            labels = self.labels + self.first_label
        return Segment, (images, labels, self._transposed, self.first_label, self._boolean)

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.images)

    @cached_property
    def reach(self) -> Reach:
        return reach_of(self.images)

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
        advice = "Check the pair. For one-hot labels, use argmax(axis=1)."
        require_labels(self.label_name, labels, advice)
        if len(images) != len(labels):
            cause = (
                f"the counts differ: {len(images)} images, but {len(labels)} labels in "
                f"{printable(self.label_name)}. Check that both are of the same dataset and split."
            )
            raise DatasetError._about(self.name, cause)

    def prefetch(self, rows: Array) -> None:
        """Have the system read these rows in the background, in the order of the file."""
        stored = self._stored
        if not (self.image_file and isinstance(stored, np.memmap)):
            return
        if hasattr(mmap, "MADV_WILLNEED"):
            mapping: Any = stored._mmap  # type: ignore[attr-defined]
            offsets = stored.offset + rows * stored[:1].nbytes
            for piece in np.unique(offsets // _READ_AHEAD_BYTES).tolist():
                mapping.madvise(mmap.MADV_WILLNEED, piece * _READ_AHEAD_BYTES, _READ_AHEAD_BYTES)


def real_numbers(name: str, values: ArrayLike) -> Array:
    """Return the values as an array of a type that the kernels can read."""
    if has_masked_values(values):
        cause = "has masked values. Fill them in first; for labels, with labels.filled(-1)."
        raise DatasetError._about(name, cause)
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise DatasetError._about(name, f"expected real numbers, found {array.dtype}.")
    if array.dtype.type is np.float16:
        return array.astype(np.float32)
    return array


def _file_or_array(
    name: str, source: StrPath | ArrayLike, options: ReadOptions
) -> KnownFile | Array:
    if isinstance(source, str | os.PathLike):
        return KnownFile.at(source, options)
    return real_numbers(name, source)


def open_segment(
    images: StrPath | ArrayLike,
    labels: StrPath | ArrayLike | None,
    options: ReadOptions,
    transposed: bool = False,
    first_label: int = 0,
    boolean: bool = False,
) -> Segment:
    first = _file_or_array("images", images, options)
    second = None
    if labels is not None:
        second = _file_or_array("labels", labels, options)
    if isinstance(first, KnownFile) and isinstance(second, KnownFile) and first.path == second.path:
        raise DatasetError._about(first.path, "is given as both images and labels. Name two files.")
    return Segment(first, second, transposed, first_label, boolean, checks_columns=True)
