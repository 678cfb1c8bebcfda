"""Imports and exports folders of pictures."""

import heapq
import itertools
import os
import re
from collections.abc import Iterator

import numpy as np

from idxmap._advice import spelled
from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import Notes, read_notes
from idxmap._dataset.saving import SplitFiles, rows_at_once
from idxmap._dataset.segment import UNLABELLED
from idxmap._errors import DatasetError, printable, warn
from idxmap._exchange.names import name_in, sort_key
from idxmap._exchange.options import ImportOptions
from idxmap._exchange.picture import read_picture
from idxmap._exchange.picture_folders import NOTES_NAME, Finder, Group
from idxmap._io.progress import progress_bar
from idxmap._io.staging import Stage
from idxmap._types import Array

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # By the number of channels.
_UNLABELLED_FOLDER = "_unlabelled"  # No class's folder begins so.
_EXPORTED = re.compile(r"\d+\.png")


class _FoundColor(Exception):
    """A picture in colour, after grey ones."""


def _channels(notes: Notes) -> int:
    return notes.shape[0 if notes.channels_first else -1] if len(notes.shape) == 3 else 1


class _Decoder:
    """Gives all pictures of an import one size and one number of channels."""

    def __init__(self, options: ImportOptions, notes: Notes | None) -> None:
        self._size, self._first = options.size, ""
        self._wanted = options.size
        as_exported = notes if options.color is None else None
        self._watch_color = options.color is None
        self.channels = _channels(as_exported) if as_exported else 3 if options.color else 1
        self.channels_first = bool(as_exported and as_exported.channels_first)
        self._has_axis = bool(as_exported and len(as_exported.shape) == 3)
        self._told: set[str] = set()

    def _tell_once(self, path: str, doubt: str) -> None:
        if doubt not in self._told:
            self._told.add(doubt)
            warn(path, f"{doubt} Others like it are not named.")

    def _pixels(self, path: str) -> bytes:
        mode = None if self._watch_color and self.channels == 1 else _MODES[self.channels]
        pixels, size = read_picture(path, path, self._wanted, mode)
        if mode is None and pixels.ndim == 3:
            raise _FoundColor
        if not self._wanted and size != self._size:
            if self._size:
                sizes = ["{} high and {} wide".format(*each) for each in (size, self._size)]
                cause = f"is {sizes[0]}, but {printable(self._first)} is {sizes[1]}."
                advice = f"To resize them all, use {spelled('size', self._size)}."
                raise DatasetError._about(path, f"{cause} {advice}")
            self._size, self._first = size, path
        return pixels.tobytes()

    def pieces(self, paths: Iterator[str], count: int, title: str) -> Iterator[Array]:
        done = 0
        with progress_bar(title, None, " images") as report:
            for path in paths:
                rows = [self._pixels(path)]
                more = rows_at_once((len(rows[0]),), np.dtype("u1")) - 1
                for other in itertools.islice(paths, more):
                    rows.append(self._pixels(other))
                    report(done + len(rows), count)
                report(done := done + len(rows), count)
                assert self._size
                axis = [self.channels] * (self.channels > 1 or self._has_axis)
                piece = np.frombuffer(b"".join(rows), "u1").reshape(-1, *self._size, *axis)
                yield np.moveaxis(piece, 3, 1) if self.channels_first else piece


def _in_order(groups: list[Group], by_name: bool) -> Iterator[tuple[bytes, int]]:
    """Each picture's key and group. An export has kept its order in the files' names."""
    each = (zip(group.keys, itertools.repeat(number)) for number, group in enumerate(groups))
    return heapq.merge(*each) if by_name else itertools.chain(*each)


def _classes(groups: list[Group], notes: Notes | None) -> tuple[Classes, dict[str, int]]:
    """The classes, and the label of each folder."""
    names = sorted({group.name for group in groups if group.name is not None}, key=sort_key)
    if notes:
        if not (unknown := [name for name in names if name not in notes.folders]):
            return notes.classes, notes.folders
        cause = f"does not know the folder {unknown[0]!r}. Delete it to name classes by folder."
        raise DatasetError._about(notes.source, cause)
    for name in names:
        if not any(group.keys for group in groups if group.name == name):
            folder = next(group.folder for group in groups if group.name == name)
            warn(folder, "holds no picture, but counts as a class. Remove it if it is none.")
    labels = {name: label for label, name in enumerate(names)}
    return Classes(len(names), tuple(names) or None), labels


def _warn_of_untrained(splits: dict[str | None, list[Group]]) -> None:
    """Such as "test/unknown", or "test/cat" beside "train/Cat", which shift the other labels."""
    if trained := {group.name for group in splits.get("train", [])} - {None}:
        for group in itertools.chain(*splits.values()):
            if group.keys and group.name is not None and group.name not in trained:
                cause = "counts as a class, though the training split has none of that name."
                warn(group.folder, f"{cause} If it is none, rename it or move its pictures up.")
                return


def import_pictures(top: str, stage: Stage, options: ImportOptions) -> list[SplitFiles]:
    options.allow_only(top, "a folder of pictures", "size", "color")
    notes = read_notes(os.path.join(top, NOTES_NAME))
    splits = Finder(stage.folder).splits(top, only_classes=notes is not None)
    outputs = [SplitFiles(stage, name) for name in options.split_names(top, [*splits])]
    classes, label_of = _classes([group for part in splits.values() for group in part], notes)
    _warn_of_untrained(splits)
    decoder = _Decoder(options, notes)

    def write(groups: list[Group], output: SplitFiles) -> None:
        count = sum(len(group.keys) for group in groups)
        folders = [os.path.join(group.folder, "") for group in groups]
        paths = (folders[at] + name_in(key) for key, at in _in_order(groups, bool(notes)))
        output.write_images(decoder.pieces(paths, count, str(output.paths[0])))
        own = [UNLABELLED if group.name is None else label_of[group.name] for group in groups]
        labels = np.fromiter((own[at] for _, at in _in_order(groups, bool(notes))), "i8", count)
        output.write_labels(labels, classes, decoder.channels_first)

    while True:
        try:
            for groups, output in zip(splits.values(), outputs, strict=True):
                write(groups, output)
            return outputs
        except _FoundColor:
            decoder.channels += 2
