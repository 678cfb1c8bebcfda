"""Writes a split under MNIST's file names."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import Notes, labels_sum, notes_name
from idxmap._dataset.samples import Samples
from idxmap._format.containers import SUFFIXES
from idxmap._format.header import DTYPES
from idxmap._format.write import save, stored_type
from idxmap._format.writer import Writer
from idxmap._io.progress import progress_bar
from idxmap._io.staging import Stage
from idxmap._types import Array, DType

_PIECE_BYTES = 1 << 20


def rows_at_once(shape: tuple[int, ...], dtype: DType) -> int:
    return max(_PIECE_BYTES // max(math.prod(shape) * dtype.itemsize, 1), 1)


def image_pieces(samples: Samples, title: str) -> Iterator[Array]:
    """The images, a few at a time and under a progress bar. There is at least one piece."""
    step = rows_at_once(samples.item_shape, samples.dtype)
    with progress_bar(title, None, " images") as report:
        for start in range(0, max(len(samples), 1), step):
            yield samples.take(slice(start, start + step)).images
            report(min(start + step, len(samples)), len(samples))


def idx_type(name: str, dtype: DType, pieces: Iterable[Array]) -> DType:
    """As `save` would choose. The pieces are read only if the type depends on their values."""
    ends = []
    if dtype.kind in "iu" and dtype.newbyteorder(">") not in DTYPES.values():
        ends = [end for piece in pieces if piece.size for end in (piece.min(), piece.max())]
    return stored_type(name, np.array(ends, dtype))


class SplitFiles:
    """The files of one split, on their way into a folder."""

    def __init__(self, stage: Stage, split: str) -> None:
        if not isinstance(split, str) or not re.fullmatch(r"\w+([-.]\w+)*", split):
            raise ValueError(f"split must be a word such as 'train' or 'test', not {split!r}")
        prefix = "t10k" if split == "test" else split
        stems = f"{prefix}-images-idx3-ubyte", f"{prefix}-labels-idx1-ubyte"
        # torchvision looks in ROOT/MNIST/raw and its like, and reads only unpacked files.
        is_raw = os.path.basename(os.path.abspath(stage.folder)) == "raw"
        suffixes = (".gz", "") if is_raw else (".gz",)
        self._images, self._labels = ([stage.claim(stem + s) for s in suffixes] for stem in stems)
        self._notes = stage.claim(notes_name(stems[1]))
        for stem in stems:  # An older copy in another container would be a rival.
            for suffix in "", *SUFFIXES:
                stage.displace(stem + suffix)
        names = map(os.path.basename, [*self._images, *self._labels, self._notes])
        self.paths = [Path(stage.folder, name) for name in names]
        """Where the files will be. The first holds the images."""

    def write_images(self, pieces: Iterable[Array]) -> None:
        """The first piece sets their shape and type. After an error, this can be called again."""
        with ExitStack() as cleanup:
            cleanup.callback(getattr(pieces, "close", bool))  # Its file and its progress bar.
            writers = [cleanup.enter_context(Writer(path)) for path in self._images]
            for piece in pieces:
                self._form = piece.shape[1:], piece.dtype
                for writer in writers:
                    writer.append(piece)

    def write_labels(self, labels: Array, classes: Classes, channels_first: bool) -> None:
        for path in self._labels:
            save(path, labels.astype(stored_type("labels", labels)))
        Notes(classes, channels_first, *self._form, labels_sum(labels), {}).write(self._notes)

    def write(self, samples: Samples) -> None:
        name = str(self.paths[0])
        dtype = idx_type(name, samples.dtype, image_pieces(samples, name))
        self.write_images(piece.astype(dtype, copy=False) for piece in image_pieces(samples, name))
        self.write_labels(samples.labels, samples.classes, samples.channels_first)
