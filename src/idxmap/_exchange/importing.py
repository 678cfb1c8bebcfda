"""Makes an IDX dataset: reads all of a source, decides on splits and classes, and writes."""

from __future__ import annotations

import math
import os
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.read import peek_header
from idxmap._core.images_labels import load_labels
from idxmap._core.io.paths import local_path
from idxmap._core.io.progress import progress_bar
from idxmap._core.io.staging import Stage, overwrite_advice, staged
from idxmap._core.options import ReadOptions
from idxmap._core.types import Array, StrPath
from idxmap._dataset.classes import Classes
from idxmap._dataset.folder_classes import (
    NumberedLabels,
    classes_in_notes,
    labels_of_other_splits,
    relabelled,
)
from idxmap._dataset.naming.names import split_in, split_of_paths, splits_among
from idxmap._dataset.notes import Notes, Rendering, labels_checksum, notes_beside
from idxmap._dataset.samples import has_channels_first
from idxmap._dataset.saving import SplitFiles, idx_type, require_folders_scale
from idxmap._dataset.segment import UNLABELLED
from idxmap._exchange.arrays import lazy_array
from idxmap._exchange.labels import joint_classes, numbered, refuse_case_variants
from idxmap._exchange.options import ImportOptions, shape_example
from idxmap._exchange.records import Job, Labels, LazyArray, Part, listed
from idxmap._exchange.sources import add_labels, read_images
from idxmap._open.open_dataset import OpenArguments, open_pair

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    Pair: TypeAlias = tuple[StrPath | ArrayLike, StrPath | ArrayLike | None]


class _Split(NamedTuple):
    name: str | None
    images: LazyArray
    labels: NumberedLabels
    channels_first: bool | None
    files: list[str]


def _shaped(images: LazyArray, shape: tuple[int, ...] | None) -> LazyArray:
    if shape is None:
        return images
    count = math.prod(images.shape[1:])
    if math.prod(shape) != count:
        cause = f"an image of shape {shape} has {math.prod(shape)} values, but these have {count}."
        raise DatasetError._about(images.name, f"{cause} Try {shape_example(count)}.")
    old = [size for size in images.shape[1:] if size != 1]
    new = [size for size in shape if size != 1]
    if old != new and sorted(old) == sorted(new):
        cause = f"the shape {shape} would scramble images of {images.shape[1:]}."
        raise DatasetError._about(images.name, f"{cause} Move their axes with np.transpose first.")
    return images._replace(shape=(images.shape[0], *shape))


def _labels_of(job: Job, part: Part) -> NumberedLabels:
    count = part.images.shape[0]
    labels = part.labels
    if labels is None:
        return NumberedLabels(np.full(count, UNLABELLED), Classes(0))
    if len(labels.values) != count:
        cause = f"expected a label for each of {count} images, found {len(labels.values)}."
        raise DatasetError._about(labels.name, cause)
    if part.notes and labels.classes is None:
        values = numbered(labels).values
        # Without names, the notes of other labels have nothing that could be lost.
        if part.notes.classes.names or labels_checksum(values) == part.notes.labels_checksum:
            labels = labels._replace(classes=part.notes.classes_for(values))
    found = numbered(labels)
    if found.classes != Classes(0):
        job.remarks.append(f"labels from {printable(labels.origin)}")
    return found


def _refuse_inner_splits(job: Job, part: Part) -> None:
    """Folders inside a class belong to it, unless they name another split than its own."""
    outer = 2 if part.split else 1
    inner = {name: path for path in part.files for name in path.split("/")[outer:-1]}
    splits = splits_among(inner)
    is_one_split = set(splits.values()) == {split_in(job.options.split or "")}
    for name, split in splits.items():
        if split not in ("train", part.split) and not is_one_split:
            cause = f"{inner[name]!r} lies in {name!r}, which looks like a split inside a class."
            advice = f"Put the splits outermost, as in {split}/cat/1.png, or rename that folder."
            raise DatasetError._about(part.images.name, f"{cause} {advice}")


def _splits_of(job: Job, part: Part) -> Iterator[_Split]:
    images = _shaped(part.images, job.options.shape)
    labels = _labels_of(job, part)
    channels_first = has_channels_first(images.shape[1:], None)
    if part.notes and (part.notes.shape == images.shape[1:] or part.files):
        channels_first = part.notes.channels_first if len(images.shape) > 3 else False
        if part.notes.dtype.kind == "b" and part.files:
            pieces = images.pieces
            images = images._replace(dtype=np.dtype(bool), pieces=lambda: (p > 0 for p in pieces()))
    if part.row_splits is None:
        _refuse_inner_splits(job, part)
        yield _Split(part.split, images, labels, channels_first, part.files)
        return
    for name in dict.fromkeys(part.row_splits.tolist()):
        rows = part.row_splits == name
        own = labels._replace(values=labels.values[rows])
        yield _Split(name, images.rows(rows), own, channels_first, [*compress(part.files, rows)])


def _named_split(stage: Stage, sources: Sequence[object], notes: Notes | None) -> str:
    """Return the split of a source whose content tells none."""
    paths = [source for source in sources if isinstance(source, str)]
    by_names = [split_in(Path(path).name) for path in paths]
    split = next(filter(None, [*by_names, notes and notes.split]), split_of_paths(paths))
    taken = Path(stage.folder, "train-images-idx3-ubyte.gz")
    if split is None and taken.exists() and not stage.force:
        advice = f"To add a split, name it, as in {spelled('split', 'test')}. {overwrite_advice()}"
        raise DatasetError._about(str(taken), f"already exists. {advice}")
    return split or "train"


def _chosen(job: Job, name: str, splits: list[_Split]) -> dict[str, _Split]:
    """Return those of several splits to write, by their names."""
    given = job.options.split
    found = {split.name: split for split in splits if split.name}
    if len(found) < len(splits):
        cause = "has parts whose names do not tell their splits apart. Import each by itself."
        raise DatasetError._about(name, cause)
    if given is None:
        return found
    own = given if given in found else split_in(given)
    if own not in found:
        cause = f"has splits of its own ({listed(list(found))})."
        raise DatasetError._about(
            name, f"{cause} Name one, or leave out {spelled('split', given)}."
        )
    job.leave_out("splits", [other for other in found if other != own])
    return {given: found[own]}


def _write(job: Job, split: _Split, labels: Array, classes: Classes, output: SplitFiles) -> str:
    """Write a split, and return its line of the summary."""
    images = split.images
    dtype = idx_type(images.name, images.dtype, images.pieces())

    def pieces() -> Generator[Array]:
        yield np.empty((0, *images.shape[1:]), dtype)
        done = 0
        with progress_bar(str(output.paths[0]), None, " images") as report:
            for piece in images.pieces():
                yield piece
                done += len(piece)
                report(done, images.shape[0])

    form = split.channels_first, images.shape[1:], dtype
    notes = Notes(classes, *form, labels_checksum(labels), folders={}, rendering=job.rendering)
    output.write(pieces(), labels, notes, split.files or None)
    line = f"{printable(str(output.paths[0]))}: {images._replace(dtype=dtype)}"
    unlabelled = np.count_nonzero(labels == UNLABELLED)
    if unlabelled == len(labels):
        return f"{line}, no labels"
    line += f", {len(np.unique(labels[labels != UNLABELLED]))} of {classes.number} classes"
    return f"{line}, {unlabelled} without a label (-1)" if unlabelled else line


def _idx_rank(source: object) -> int:
    header = peek_header(source) if isinstance(source, str) and os.path.isfile(source) else None
    return len(header.shape) if header else 0


def _read(job: Job, images: object, labels: object) -> list[Part]:
    if _idx_rank(images) > 1 and _idx_rank(labels) == 1:
        job.options.allow_only(str(images), "an array", "shape")
        how = OpenArguments(as_stored=False, classes=None, options=ReadOptions(cache=False))
        samples = open_pair((Path(str(images)), Path(str(labels))), how)
        own = Labels(str(labels), str(labels), samples.labels)
        return [Part(None, lazy_array(str(images), samples.images), own, Notes.of(samples))]
    parts = read_images(job, images)
    if labels is not None:
        add_labels(job, parts, labels)
    return parts


def _classes_of(labels_files: list[str], notes: list[Notes]) -> tuple[Classes | None, str]:
    """Return the classes of a folder's other splits, and advice on adding one."""
    classes, advice = classes_in_notes(notes)
    if classes:
        return classes, advice
    each = [load_labels(path, cache=False).max(initial=-1) for path in labels_files]
    number = int(max(each, default=-1)) + 1
    return Classes(number) if number else None, "or import it into a folder of its own"


def _require_same_rendering(name: str, own: Rendering, others: list[Notes]) -> None:
    for notes in others:
        for field, ours, theirs in zip(own._fields, own, notes.rendering, strict=True):
            if None not in (ours, theirs) and ours != theirs:
                other = f"those of {printable(notes.source)} have {theirs}"
                cause = f"its pictures would get {field} {ours}, but {other}."
                advice = "Import all splits at once, from folders such as train and test."
                raise DatasetError._about(name, f"{cause} {advice}")


def _import(job: Job, stage: Stage, images: object, labels: object) -> tuple[list[Path], list[str]]:
    parts = _read(job, images, labels)
    name = images if isinstance(images, str) else "images"
    splits = [split for part in parts for split in _splits_of(job, part)]
    notes = parts[0].notes
    if len(splits) > 1:
        chosen = _chosen(job, name, splits)
    else:
        key = job.options.split or splits[0].name or _named_split(stage, (images, labels), notes)
        chosen = {key: splits[0]}
    outputs = {key: SplitFiles(stage, key) for key in chosen}

    own = [split.labels for split in splits]
    if notes is None:
        refuse_case_variants(name, own)
    others = labels_of_other_splits(stage.folder, [out.labels_name for out in outputs.values()])
    other_notes = notes_beside(others)
    _require_same_rendering(name, job.rendering, other_notes)
    existing, advice = _classes_of(others, other_notes)
    classes = existing or joint_classes(name, own)
    summary = []
    for key, split in chosen.items():
        numbers = relabelled(name, split.labels, classes, advice)
        summary.append(f"{key}: {_write(job, split, numbers, classes, outputs[key])}")
    require_folders_scale(outputs.values(), others)
    if classes.number:
        summary.append(
            f"classes, as the folder has them: {classes}" if existing else f"classes: {classes}"
        )
    paths = [path for output in outputs.values() for path in output.paths]
    return paths, [*summary, *dict.fromkeys(job.remarks)]


def run_import(
    source: StrPath | Pair, folder: StrPath, options: ImportOptions, force: bool
) -> tuple[list[Path], list[str]]:
    """Return the files that were written, and a summary of what was decided."""
    if isinstance(source, str | os.PathLike):
        source = (source, None)
    if not isinstance(source, tuple | list) or len(source) != 2:
        raise TypeError("expected a path, or a pair such as (images, labels) or (images, None)")
    images, labels = (local_path(x) if isinstance(x, str | os.PathLike) else x for x in source)
    with staged(folder, force) as stage, ExitStack() as cleanup:
        if options.split is not None:
            SplitFiles(stage, options.split)  # It may refuse, so ask before the long read.
        spool = cleanup.enter_context(tempfile.TemporaryFile(dir=stage.new))
        job = Job(options, spool, cleanup, has_second_file=labels is not None)
        return _import(job, stage, images, labels)


def import_dataset(
    source: StrPath | Pair,
    folder: StrPath,
    split: str | None = None,
    *,
    size: int | Sequence[int] | None = None,
    color: bool | None = None,
    label_column: int | str | None = None,
    shape: int | Sequence[int] | None = None,
    force: bool = False,
    encoding: str | None = None,
    skip_unmatched: bool = False,
) -> list[Path]:
    """Make IDX files under MNIST's names, which `open_dataset(folder)` then opens.

    Args:
        source: A folder of pictures or of Parquet shards; a CSV, Excel, Parquet, .npz or .npy
            file; or a pair `(images, labels)`, each an array, an IDX file or such a source.
        folder: Where the files go. It is made if need be. If it has classes, they are used.
        split: The only split to write. None takes the source's splits, or the one in its name,
            or else "train".
        size: For pictures: stretch each to this height and width, or to a square.
        color: For pictures: True for RGB, False for grey. None is RGB if any has colour.
        label_column: For tables: a name, a number from 0, "first", "last" or "none".
        shape: For tables and arrays: the shape of one image. In a table it is square by default.
        force: Overwrite the splits that the folder has.
        encoding: For CSV files: such as "cp1252". None is UTF-8, or UTF-16 by its byte order mark.
        skip_unmatched: For pictures with a table of labels: leave out the rows that name no
            picture, and the pictures that have no row; a split that it never names gets no
            labels. Otherwise each is an error.

    Returns:
        The files that were written.

    Raises:
        IdxError: The source is broken or ambiguous, or a file exists. Nothing is left behind.
        ImportError: The extra `png` is missing for pictures, or `tables` for a table.

    Examples:
        >>> source = np.zeros((3, 784), np.uint8), ["dog", "cat", "dog"]
        >>> files = idxmap.import_dataset(source, "pets", shape=(28, 28))
        >>> files[0].name
        'train-images-idx3-ubyte.gz'
        >>> pets = idxmap.open_dataset("pets")
        >>> pets.classes, pets.labels.tolist()
        (['cat', 'dog'], [1, 0, 1])
    """
    options = ImportOptions.checked(
        split, size, color, label_column, shape, encoding, skip_unmatched
    )
    paths, _ = run_import(source, folder, options, force)
    return paths
