"""What IDX, CSV and PNG files cannot hold of a dataset: class names, the channel axis and more.

Notes are a JSON object, in a file whose name ends in ".idxmap.json". Version 1 has:

    idxmap      1, the version
    classes     a list of names, or the number of unnamed classes
    channels    "first" or "last"; null if that is not known
    shape       of one image
    type        NumPy's name for the images' type
    labels      CRC-32 of the labels as little-endian int64, which ties the notes to their data
    folders     for PNG files, the label of each folder

A split that was imported from pictures may also have:

    bits        how many were in use, if pictures had more than 8
    background  "white" or "black", if transparent pictures were laid on it
    files       CRC-32 of its list of pictures, whose name ends in ".files.json"

An export may also have:

    split       the name of the split
    pictures    for PNG files, the CRC-32 of each, by its path with "/"
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.containers import without_container
from idxmap._core.io.files import fast_zlib
from idxmap._core.types import Array, DType, StrPath
from idxmap._dataset.classes import Classes
from idxmap._dataset.file_list import FILES_SUFFIX, FileList
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import UNLABELLED

NOTES_SUFFIX = ".idxmap.json"
SPLIT_NAME = re.compile(r"\w+([-.]\w+)*")
_VERSION = 1


def labels_checksum(labels: Array) -> int:
    return int(fast_zlib.crc32(np.ascontiguousarray(labels, "<i8")))


class Rendering(NamedTuple):
    """How pictures became bytes. A field is None if no picture had a use for it."""

    bits: int | None = None
    background: str | None = None


NO_RENDERING = Rendering()


class Notes(NamedTuple):
    """The content of a notes file."""

    classes: Classes
    channels_first: bool | None
    shape: tuple[int, ...]
    dtype: DType
    labels_checksum: int
    folders: dict[str, int]
    source: str = ""
    """The file that they were read from."""
    split: str | None = None
    pictures: dict[str, int] | None = None
    rendering: Rendering = NO_RENDERING
    files_checksum: int | None = None

    @classmethod
    def of(cls, samples: Samples) -> Notes:
        return cls(
            samples.classes,
            samples.channels_first,
            samples.item_shape,
            samples.dtype,
            labels_checksum(samples.labels),
            folders={},
            split=samples.split_name,
        )

    def text(self) -> str:
        """Return the JSON, with one line for each field."""
        number, names = self.classes
        fields = {
            "idxmap": _VERSION,
            "classes": number if names is None else names,
            "channels": {True: "first", False: "last", None: None}[self.channels_first],
            "shape": self.shape,
            "type": self.dtype.name,
            "labels": self.labels_checksum,
            "folders": self.folders,
        }
        optional = {"split": self.split, "pictures": self.pictures, "files": self.files_checksum}
        optional |= self.rendering._asdict()
        fields |= {key: value for key, value in optional.items() if value is not None}
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def write(self, path: str) -> None:
        with open(path, "wb") as file:
            file.write(self.text().encode())

    def classes_for(self, labels: Array) -> Classes:
        """Return the classes, unless the notes were written for other labels."""
        if labels_checksum(labels) != self.labels_checksum:
            cause = (
                "was written for other labels than those beside it, so its class names may be "
                "wrong. Delete it to do without them, or give open_dataset the classes."
            )
            raise DatasetError._about(self.source, cause)
        number = self.classes.number
        if (labels >= number).any():
            cause = f"has {number} classes, but there is a label {labels.max():.0f}. Add its name."
            raise DatasetError._about(self.source, cause)
        return self.classes


def with_notes(samples: Samples, notes: Notes | None, keep_classes: bool = False) -> Samples:
    """Return the samples with the channel axis, the classes and the files that their notes give."""
    if notes is None:
        return samples
    if notes.shape == samples.item_shape:
        samples = replace(samples, channels_first=notes.channels_first)
    if not keep_classes:
        samples = replace(samples, classes=notes.classes_for(samples.labels))
    elif labels_checksum(samples.labels) == notes.labels_checksum:
        samples.classes.require_order_of(notes.classes.names, notes.source)
    else:
        return samples
    if notes.files_checksum is None:
        return samples
    path = notes.source.removesuffix(NOTES_SUFFIX) + FILES_SUFFIX
    return replace(samples, file_lists=(FileList(path, notes.files_checksum),))


def parse_notes(source: str, text: bytes | str) -> Notes:
    try:
        fields = json.loads(text)
        version = fields["idxmap"]
        if version == _VERSION:
            return _from_fields(source, fields)
    except Exception as error:  # An edit by hand can make json or NumPy raise nearly anything.
        cause = f"is damaged ({printable(repr(error))}). Mend it, or delete it to do without names."
        raise DatasetError._about(source, cause) from error
    cause = f"is of version {version!r}, and this idxmap reads version {_VERSION}. Upgrade idxmap."
    raise DatasetError._about(source, cause)


def _from_fields(source: str, fields: dict[str, Any]) -> Notes:
    wrong = ValueError("a field is missing or of the wrong kind")
    match fields:
        case {
            "classes": int() | list() as number_or_names,
            "channels": "first" | "last" | None as channels,
            "shape": list(shape),
            "type": str(type_name),
            "labels": int(checksum),
            "folders": dict(folders),
        }:
            dtype = np.dtype(type_name)
            split = fields.get("split")
            pictures = fields.get("pictures")
        case _:
            raise wrong
    if isinstance(number_or_names, list):
        names = tuple(str(name) for name in number_or_names)
        classes = Classes(len(names), names)
    else:
        classes = Classes(number_or_names)
    counts = [classes.number, *shape]
    has_counts = all(type(count) is int and 0 <= count <= 2**31 for count in counts)
    labels = range(UNLABELLED, classes.number)
    has_labels = all(type(label) is int and label in labels for label in folders.values())
    if not (has_counts and shape and has_labels and dtype.kind in "biuf"):
        raise wrong
    if not (split is None or SPLIT_NAME.fullmatch(split)) or not isinstance(pictures, dict | None):
        raise wrong
    first = None if channels is None else channels == "first"
    rendering = Rendering(fields.get("bits"), fields.get("background"))
    form = first if len(shape) > 2 else False, tuple(shape), dtype
    return Notes(
        classes, *form, checksum, folders, source, split, pictures, rendering, fields.get("files")
    )


def notes_name(name: str) -> str:
    """Return the name of the notes that go with a labels file, however it is compressed."""
    return without_container(name) + NOTES_SUFFIX


def read_notes(path: StrPath) -> Notes | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return parse_notes(os.fspath(path), file.read())


def notes_beside(labels_files: Iterable[str]) -> list[Notes]:
    """Return the notes of those files that have any."""
    return list(filter(None, map(read_notes, map(notes_name, labels_files))))
