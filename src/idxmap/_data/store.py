"""The whole images and labels behind a dataset and all views of it."""

import mmap
from typing import Any, NamedTuple

import numpy as np

from idxmap._errors import DatasetError, printable
from idxmap._format.header import describe_array
from idxmap._format.target import keep_type, request_for
from idxmap._images_labels import class_column, could_be_labels, require_labels
from idxmap._io.source import absolute, current_stamp, require_stamp
from idxmap._load import fetch
from idxmap._options import DEFAULTS
from idxmap._types import Array, StrPath

_READ_AHEAD_BYTES = 1 << 17  # By default, the most that Linux reads for one request.


class Origin(NamedTuple):
    """The files of a store, and how they are read."""

    paths: tuple[str, str]
    stamps: tuple[bytes | None, ...]
    transposed: bool
    first_label: int


class Store:
    """Read-only images in their stored type, and one int64 label for each."""

    def __init__(
        self, images: Array, labels: Array, names: tuple[str, str], origin: Origin | None = None
    ) -> None:
        _check_pair(images, labels, names)
        self.names, self.origin = names, origin
        self._mapped = images if origin and isinstance(images, np.memmap) else None
        # A plain view, since indexing an np.memmap is several times slower.
        self.images = np.asarray(images).view()
        self.labels = class_column(names[1], labels)
        self.first_label = origin.first_label if origin else 0
        self.labels -= self.first_label
        if origin and origin.transposed and images.ndim > 2:
            self.images = self.images.swapaxes(1, 2)
        self.images.flags.writeable = self.labels.flags.writeable = False

    def count_classes(self, named: int | None) -> int:
        """The number of classes, after checking that every label is one of them."""
        low, high = int(self.labels.min(initial=0)), int(self.labels.max(initial=-1))
        count = high + 1 if named is None else named
        if low < 0 or high >= count:
            index = int(np.argmax((self.labels < 0) | (self.labels >= count)))
            first = self.first_label
            allowed = "count from 0" if named is None else f"are {first} to {first + count - 1}"
            cause = (
                f"the label at index {index} is {self.labels[index] + first}, outside the classes, "
                f"which {allowed}. Check that these are this dataset's labels."
            )
            raise DatasetError._about(self.names[1], cause)
        return count

    def will_need(self, rows: Array) -> None:
        """Have the system read these rows in the background, in the order of the file."""
        memory = getattr(self._mapped, "_mmap", None)
        if self._mapped is not None and memory and hasattr(mmap, "MADV_WILLNEED"):
            pieces = (self._mapped.offset + rows * self._mapped[:1].nbytes) // _READ_AHEAD_BYTES
            for piece in np.unique(pieces).tolist():
                memory.madvise(mmap.MADV_WILLNEED, piece * _READ_AHEAD_BYTES, _READ_AHEAD_BYTES)

    def __reduce__(self) -> tuple[Any, ...]:
        if self.origin and all(self.origin.stamps):
            return _reopen, (self.origin,)
        return Store, (self.images, self.labels, self.names)


def _check_pair(images: Array, labels: Array, names: tuple[str, str]) -> None:
    found = describe_array(images.dtype, images.shape)
    fit = [could_be_labels(array.dtype, array.shape) for array in (images, labels)]
    if fit[0] and labels.ndim > 1 and (images.ndim == 1 or not fit[1]):
        cause = (
            f"expected images, found {found}, while {printable(names[1])} holds "
            f"{describe_array(labels.dtype, labels.shape)}. The two are swapped: images go first."
        )
        raise DatasetError._about(names[0], cause)
    if images.ndim < 2:
        cause = f"expected images (two dimensions or more), found {found}. Check the pair."
        raise DatasetError._about(names[0], cause)
    require_labels(names[1], labels)
    if len(images) != len(labels):
        cause = (
            f"the counts differ: {len(images)} images, but {len(labels)} labels in "
            f"{printable(names[1])}. Check that both are of the same dataset and split."
        )
        raise DatasetError._about(names[0], cause)


def from_arrays(images: Array, labels: Array) -> Store:
    for name, array in ("images", images), ("labels", labels):
        if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
            raise DatasetError._about(name, f"expected real numbers, found {array.dtype}.")
    if images.dtype.char == "e":  # The kernels do not read float16.
        images = images.astype(np.float32)
    return Store(images, labels, ("images", "labels"))


def from_files(
    images: StrPath, labels: StrPath, transposed: bool = False, first_label: int = 0
) -> Store:
    first, second = absolute(images), absolute(labels)
    if first == second:
        raise DatasetError._about(first, "is given as both images and labels. Name two files.")
    stamps = current_stamp(first), current_stamp(second)
    return _reopen(Origin((first, second), stamps, transposed, first_label))


def _reopen(origin: Origin) -> Store:
    arrays = []
    for path, stamp, request in zip(
        origin.paths, origin.stamps, (request_for("native"), keep_type()), strict=True
    ):
        arrays.append(fetch(path, request, DEFAULTS))
        require_stamp(path, stamp, "the dataset was opened")
    return Store(arrays[0], arrays[1], origin.paths, origin)
