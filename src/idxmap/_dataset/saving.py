"""Writes a split under MNIST's file names."""

import math
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from idxmap._core.format.header import DTYPES
from idxmap._core.format.write import save, stored_type
from idxmap._core.format.writer import Writer
from idxmap._core.io.atomic import copy_access
from idxmap._core.io.files import SUFFIXES
from idxmap._core.io.progress import progress_bar
from idxmap._core.io.staging import Stage
from idxmap._core.types import Array, DType
from idxmap._dataset.classes import Classes
from idxmap._dataset.folder_classes import (
    NumberedLabels,
    classes_in_notes,
    labels_of_other_splits,
    relabelled,
)
from idxmap._dataset.naming.clashes import check_will_open
from idxmap._dataset.notes import (
    NO_RENDERING,
    SPLIT_NAME,
    Notes,
    Rendering,
    labels_checksum,
    notes_beside,
    notes_name,
)
from idxmap._dataset.samples import Samples

_PIECE_BYTES = 1 << 20


def rows_at_once(shape: tuple[int, ...], dtype: DType) -> int:
    """Return how many images of this shape and type make one piece."""
    row_bytes = max(math.prod(shape) * dtype.itemsize, 1)
    return max(_PIECE_BYTES // row_bytes, 1)


def image_pieces(samples: Samples, title: str) -> Iterator[Array]:
    """Yield the images, a few at a time and under a progress bar. There is at least one piece."""
    samples.check_files()
    step = rows_at_once(samples.item_shape, samples.dtype)
    with progress_bar(title, None, " images") as report:
        for start in range(0, max(len(samples), 1), step):
            yield samples.take(slice(start, start + step)).images
            report(min(start + step, len(samples)), len(samples))


def idx_type(name: str, dtype: DType, pieces: Iterable[Array]) -> DType:
    """Return the type to write the images in. The pieces are read only if their values decide."""
    if dtype.kind == "b":  # It is stored as uint8, and the notes say what it was.
        return dtype
    extremes = []
    if dtype.kind in "iu" and dtype.newbyteorder(">") not in DTYPES.values():
        for piece in pieces:
            if piece.size:
                extremes += [piece.min(), piece.max()]
    return stored_type(name, np.array(extremes, dtype))


class SplitFiles:
    """Writes the images, labels and notes of one split into a stage."""

    def __init__(self, stage: Stage, split: str) -> None:
        if not isinstance(split, str) or not SPLIT_NAME.fullmatch(split):
            raise ValueError(f"split must be a word such as 'train' or 'test', not {split!r}")
        prefix = "t10k" if split == "test" else split
        images_name = f"{prefix}-images-idx3-ubyte"
        labels_name = f"{prefix}-labels-idx1-ubyte"
        suffixes = [".gz"]
        # torchvision looks in ROOT/MNIST/raw and its like, and reads only unpacked files.
        if os.path.basename(os.path.abspath(stage.folder)) == "raw":
            suffixes.append("")
        replaced = []  # An older copy in another container would make the folder ambiguous.
        for name in images_name, labels_name:
            replaced += [name + suffix for suffix in ("", *SUFFIXES)]
        check_will_open(stage.folder, prefix, replaced)
        for name in replaced:
            stage.displace(name)
        # In this order, the notes refuse the old labels for as long as the split is half replaced.
        self._notes = stage.claim(notes_name(labels_name))
        self._images = [stage.claim(images_name + suffix) for suffix in suffixes]
        self._labels = [stage.claim(labels_name + suffix) for suffix in suffixes]
        self.labels_name = labels_name
        staged = [*self._images, *self._labels, self._notes]
        self.paths = [Path(stage.folder, os.path.basename(path)) for path in staged]
        """Where the files will be. The first holds the images."""

    def write_images(self, pieces: Iterable[Array]) -> None:
        """Write images of the first piece's shape and type. After an error, this can be retried."""
        with ExitStack() as cleanup:
            if isinstance(pieces, Generator):  # It may hold a file and a progress bar open.
                cleanup.callback(pieces.close)
            writers = [cleanup.enter_context(Writer(path)) for path in self._images]
            for piece in pieces:
                self._shape = piece.shape[1:]
                self._dtype = piece.dtype
                for writer in writers:
                    writer.append(piece)

    def write_labels(
        self,
        labels: Array,
        classes: Classes,
        channels_first: bool,
        rendering: Rendering = NO_RENDERING,
    ) -> None:
        """Write the labels and the notes. The images must have been written."""
        for path in self._labels:
            save(path, labels.astype(stored_type("labels", labels)))
        checksum = labels_checksum(labels)
        notes = Notes(classes, channels_first, self._shape, self._dtype, checksum, folders={})
        notes._replace(rendering=rendering).write(self._notes)
        self._keep_access()

    def _keep_access(self) -> None:
        """A private file stays so, even if the one that replaces it has another suffix."""
        for new in *self._images, *self._labels:
            name = os.path.basename(new).removesuffix(".gz")
            for suffix in "", *SUFFIXES:
                old = self.paths[0].with_name(name + suffix)
                if old.exists():
                    copy_access(str(old), new)

    def write(self, samples: Samples) -> None:
        name = str(self.paths[0])
        others = labels_of_other_splits(str(self.paths[0].parent), [self.labels_name])
        existing, advice = classes_in_notes(notes_beside(others))
        classes = existing or samples.classes
        labels = relabelled(name, NumberedLabels(samples.labels, samples.classes), classes, advice)
        dtype = idx_type(name, samples.dtype, image_pieces(samples, name))
        self.write_images(piece.astype(dtype, copy=False) for piece in image_pieces(samples, name))
        self.write_labels(labels, classes, samples.channels_first)
