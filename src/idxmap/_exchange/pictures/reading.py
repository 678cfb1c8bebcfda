"""Reads the pictures of a source, giving them one size and one number of channels."""

import heapq
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from idxmap._core.advice import spelled
from idxmap._core.errors import DatasetError, printable
from idxmap._core.io.progress import progress_bar
from idxmap._core.types import Array
from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import Notes, Rendering
from idxmap._dataset.saving import rows_at_once
from idxmap._dataset.segment import UNLABELLED
from idxmap._exchange.name_order import name_in, sort_key
from idxmap._exchange.pictures.folders import Finder, Group
from idxmap._exchange.pictures.picture_file import PictureFile, decide_rendering, read_picture
from idxmap._exchange.records import Job, Labels, LazyArray, Part

_Files: TypeAlias = tuple[str, int, Callable[[], Iterable[tuple[PictureFile, str]]]]
"""A name, a count, and a function that gives each picture with its own name."""

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # By the number of channels.
_MAX_QUIET_STRETCH = 1.25
_NUMBER = re.compile(r"[0-9]{1,9}")  # A longer one cannot be a label.


def _pictures(job: Job, groups: Sequence[_Files], mode: str | None) -> Iterator[Array]:
    @cache
    def rendering() -> Rendering:
        found = decide_rendering(itertools.chain.from_iterable(files() for _, _, files in groups))
        job.remarks.append(f"bits in use: {found.bits or 8}; background: {found.background}")
        job.rendering = found
        return found

    size = job.options.size
    first = None
    stretched = 0
    for file, name in itertools.chain.from_iterable(files() for _, _, files in groups):
        pixels, (height, width) = read_picture(file, name, size, mode, rendering)
        first = first or (name, pixels.shape[:2])
        if pixels.shape[:2] != first[1]:
            other = "{} is {} high and {} wide".format(printable(first[0]), *first[1])
            advice = f"To resize them all, use {spelled('size', first[1])}."
            raise DatasetError._about(
                name, f"is {height} high and {width} wide, but {other}. {advice}"
            )
        change = (height / width) / (pixels.shape[0] / pixels.shape[1])
        stretched += max(change, 1 / change) > _MAX_QUIET_STRETCH
        yield np.atleast_3d(pixels)
    if stretched:
        job.remarks.append(f"resizing changed the proportions of {stretched} pictures by over 25%")


def decode(job: Job, groups: Sequence[_Files], notes: Notes | None = None) -> list[LazyArray]:
    """Return the images of each group. If one picture has colour, all get it."""
    job.options.allow_only(groups[0][0], "made of pictures", "size", "color", "label_column")
    mode = {None: None, True: "RGB", False: "L"}[job.options.color]
    if notes and len(notes.shape) == 3 and mode is None:
        mode = _MODES.get(notes.shape[0 if notes.channels_first else -1])
    else:
        notes = None
    pictures = _pictures(job, groups, mode)
    places: list[list[int]] = []
    item = (0, 0, 0)
    for name, count, _ in groups:
        places.append([])
        done = 0
        with progress_bar(name, None, " images") as report:
            while done < count:
                rows = [next(pictures)]
                step = min(rows_at_once(rows[0].shape, rows[0].dtype), count - done)
                rows += itertools.islice(pictures, step - 1)
                piece = np.stack(np.broadcast_arrays(*rows))
                places[-1].append(job.spool_array(piece))
                item = max(item, piece.shape[1:])
                done += len(rows)
                report(done, count)
    next(pictures, None)  # Run the generator to its end, where it adds a remark.
    channels_first = notes and notes.channels_first
    shape = item if notes or item[2] > 1 else item[:2]
    if channels_first:
        shape = (item[2], *item[:2])

    def pieces(own: list[int]) -> Iterator[Array]:
        for piece in job.read_spooled(own):
            piece = np.broadcast_to(piece, (len(piece), *item))
            yield np.moveaxis(piece, 3, 1) if channels_first else piece

    return [
        LazyArray(name, np.dtype("u1"), (count, *shape), partial(pieces, own))
        for (name, count, _), own in zip(groups, places, strict=True)
    ]


def _classes(groups: list[Group], notes: Notes | None) -> tuple[Classes, dict[str, int]]:
    """Return the classes, and the label of each folder."""
    names = sorted({group.name for group in groups if group.name is not None}, key=sort_key)
    if notes is None:
        numbers = {name: int(name) for name in filter(_NUMBER.fullmatch, names)}
        if len(numbers) == len(names) and list(numbers.values()) != list(range(len(names))):
            return Classes(max(numbers.values()) + 1), numbers
        return Classes(len(names), tuple(names) or None), {n: at for at, n in enumerate(names)}
    for name in names:
        if name not in notes.folders:
            cause = f"does not know the folder {name!r}. Delete it to name classes by folder."
            raise DatasetError._about(notes.source, cause)
    return notes.classes, notes.folders


def read_folder(job: Job, top: str) -> dict[str | None, Part]:
    if job.reads_labels:
        cause = "expected labels, found a folder. Give the table or array by its own path."
        raise DatasetError._about(top, cause)
    if not job.has_second_file:
        job.options.allow_only(top, "a folder of pictures", "size", "color")
    finder = Finder(job)
    splits = finder.splits(top)
    # A split without notes goes by another's.
    any_notes = next(iter(finder.exports.values()), None)
    every_group = list(itertools.chain(*splits.values()))
    files = []
    labels = []
    notes = []
    for folder, groups in splits.items():
        own_notes = finder.exports.get(folder.path, any_notes)
        classes, label_of = _classes(groups if own_notes else every_group, own_notes)
        each = [zip(group.keys, itertools.repeat(group)) for group in groups]
        # An export has kept its order in the files' names.
        found = list(heapq.merge(*each) if own_notes else itertools.chain(*each))
        files.append([os.path.join(group.folder, name_in(key)) for key, group in found])
        numbers = np.array([label_of.get(group.name or "", UNLABELLED) for _, group in found])
        labels.append(Labels(top, "the names of the folders", numbers, classes))
        notes.append(own_notes)
    decoded = decode(job, [(top, len(own), partial(zip, own, own)) for own in files], any_notes)
    start = len(os.path.join(top, ""))
    inside = [[path[start:].replace(os.sep, "/") for path in own] for own in files]
    names = [folder.split for folder in splits]
    return {part.split: part for part in map(Part, names, decoded, labels, notes, inside)}
