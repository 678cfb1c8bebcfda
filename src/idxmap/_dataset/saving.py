"""Writes a split under MNIST's file names."""

import math
import os
from collections.abc import Collection, Generator, Iterable
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from idxmap._core.advice import in_python
from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.header import DTYPES
from idxmap._core.format.read import open_idx, peek_header
from idxmap._core.format.write import save, stored_type
from idxmap._core.format.writer import Writer
from idxmap._core.io.atomic import copy_access
from idxmap._core.io.files import SUFFIXES
from idxmap._core.io.progress import progress_bar
from idxmap._core.io.staging import Stage
from idxmap._core.pixel_scale import reach_of
from idxmap._core.types import Array, DType
from idxmap._dataset.file_list import FILES_SUFFIX, write_file_list
from idxmap._dataset.folder_classes import (
    NumberedLabels,
    classes_in_notes,
    labels_of_other_splits,
    relabelled,
)
from idxmap._dataset.naming.clashes import check_will_open
from idxmap._dataset.notes import (
    SPLIT_NAME,
    Notes,
    labels_checksum,
    notes_beside,
    notes_name,
    read_notes,
)
from idxmap._dataset.samples import Samples

_PIECE_BYTES = 1 << 20


def rows_at_once(shape: tuple[int, ...], dtype: DType) -> int:
    """Return how many images of this shape and type make one piece."""
    row_bytes = max(math.prod(shape) * dtype.itemsize, 1)
    return max(_PIECE_BYTES // row_bytes, 1)


def image_pieces(samples: Samples, title: str) -> Generator[Array]:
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
        for name in *replaced, labels_name + FILES_SUFFIX:
            stage.displace(name)
        # In this order, the notes refuse the old labels for as long as the split is half replaced.
        self._notes = stage.claim(notes_name(labels_name))
        self._images = [stage.claim(images_name + suffix) for suffix in suffixes]
        self._labels = [stage.claim(labels_name + suffix) for suffix in suffixes]
        self._stage = stage
        self.labels_name = labels_name
        self.new_images = self._images[0]
        staged = [*self._images, *self._labels, self._notes]
        self.paths = [Path(stage.folder, os.path.basename(path)) for path in staged]
        """Where the files will be. The first holds the images."""

    def write(
        self, pieces: Generator[Array], labels: Array, notes: Notes, files: Iterable[str] | None
    ) -> None:
        """Write images of the notes' shape and type, and all that goes with them."""
        if notes.classes.number and not notes.classes.names:
            self._refuse_to_erase_names()
        with closing(pieces), ExitStack() as cleanup:  # They may hold a file and a progress bar.
            writers = [cleanup.enter_context(Writer(path)) for path in self._images]
            for piece in pieces:
                rows = piece.astype(notes.dtype, copy=False).reshape(len(piece), *notes.shape)
                for writer in writers:
                    writer.append(rows)
        for path in self._labels:
            save(path, labels.astype(stored_type("labels", labels)))
        if files is not None:
            name = self.labels_name + FILES_SUFFIX
            notes = notes._replace(files_checksum=write_file_list(self._stage.claim(name), files))
            self.paths.append(Path(self._stage.folder, name))
        notes.write(self._notes)
        self._keep_access()

    def _refuse_to_erase_names(self) -> None:
        """Whether they fit the new labels cannot be known."""
        old = read_notes(os.path.join(self._stage.folder, notes_name(self.labels_name)))
        if old and any(name != str(label) for label, name in enumerate(old.classes.names or ())):
            cause = f"has the classes {old.classes}, but the new labels have no names."
            names = in_python(", as in with_labels(labels, ds.classes)")
            advice = f"Give them names{names}, or delete this file to do without."
            raise DatasetError._about(old.source, f"{cause} {advice}")

    def _keep_access(self) -> None:
        """A private file stays so, even if the one that replaces it has another suffix."""
        for new in *self._images, *self._labels:
            name = os.path.basename(new).removesuffix(".gz")
            for suffix in "", *SUFFIXES:
                old = self.paths[0].with_name(name + suffix)
                if old.exists():
                    copy_access(str(old), new)


def _first_values(path: str) -> Array:
    with open_idx(path) as reader:
        return np.frombuffer(next(reader.chunks(), b""), reader.header.dtype)


def require_folders_scale(outputs: Collection[SplitFiles], other_labels: Iterable[str]) -> None:
    """Refuse uint8, which batches divide, beside a split whose values they leave beyond 0..1."""
    files = {str(output.paths[0]): output.new_images for output in outputs}
    for labels in other_labels:
        images = labels.rpartition("labels-idx1")[0] + "images-idx3-ubyte"
        files |= {images + suffix: images + suffix for suffix in ("", *SUFFIXES)}
    types = {name: found.dtype for name, path in files.items() if (found := peek_header(path))}
    divided = [name for name in types if types[name] == np.uint8]
    for name in types:
        if divided and name not in divided and reach_of(_first_values(files[name])) == "beyond":
            other = f"the uint8 of {printable(divided[0])} are divided by 255"
            cause = f"its {types[name].name} values stay beyond 0..1 in batches, but {other}."
            advice = "Give all splits one type and scale, or use another folder."
            raise DatasetError._about(name, f"{cause} {advice}")


def save_split(stage: Stage, split: str, samples: Samples) -> None:
    output = SplitFiles(stage, split)
    name = str(output.paths[0])
    others = labels_of_other_splits(stage.folder, [output.labels_name])
    existing, advice = classes_in_notes(notes_beside(others))
    classes = existing or samples.classes
    labels = relabelled(name, NumberedLabels(samples.labels, samples.classes), classes, advice)
    dtype = idx_type(name, samples.dtype, image_pieces(samples, name))
    form = samples.channels_first, samples.item_shape, dtype
    notes = Notes(classes, *form, labels_checksum(labels), folders={})
    output.write(image_pieces(samples, name), labels, notes, samples.files)
    require_folders_scale([output], others)
