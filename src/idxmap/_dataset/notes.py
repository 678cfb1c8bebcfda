"""What IDX, CSV and PNG files cannot hold of a dataset: class names, the channel axis and more.

Notes are a JSON object, in a file whose name ends in ".idxmap.json". Version 1 has:

    idxmap      1, the version
    classes     a list of names, or the number of unnamed classes
    channels    "first" or "last"
    shape       of one image
    type        NumPy's name for the images' type
    labels      CRC-32 of the labels as little-endian int64, which ties the notes to their data
    folders     for PNG files, the label of each folder
"""

from __future__ import annotations

import json
import os
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from idxmap._dataset.classes import Classes
from idxmap._dataset.samples import Samples
from idxmap._errors import DatasetError, printable, warn
from idxmap._format.containers import without_container
from idxmap._io.checksum import fast_zlib
from idxmap._types import Array, DType, StrPath

SUFFIX = ".idxmap.json"
_VERSION = 1


def labels_sum(labels: Array) -> int:
    return int(fast_zlib().crc32(np.ascontiguousarray(labels, "<i8")))


class Notes(NamedTuple):
    classes: Classes
    channels_first: bool
    shape: tuple[int, ...]
    dtype: DType
    labels_sum: int
    folders: dict[str, int]
    source: str = ""
    """The file that they were read from."""

    @classmethod
    def of(cls, samples: Samples) -> Notes:
        form = samples.channels_first, samples.item_shape, samples.dtype
        return cls(samples.classes, *form, labels_sum(samples.labels), {})

    def text(self) -> str:
        number, names = self.classes
        fields = {
            "idxmap": _VERSION,
            "classes": number if names is None else names,
            "channels": "first" if self.channels_first else "last",
            "shape": self.shape,
            "type": self.dtype.name,
            "labels": self.labels_sum,
            "folders": self.folders,
        }
        lines = (f'  "{key}": {json.dumps(value)}' for key, value in fields.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def write(self, path: str) -> None:
        with open(path, "wb") as file:
            file.write(self.text().encode())

    def classes_for(self, labels: Array) -> Classes | None:
        """The classes, unless the notes were written for other labels."""
        if labels_sum(labels) != self.labels_sum:
            cause = (
                "was written for other labels than those beside it, so its class names are not "
                "used. Delete it, and give the names to open_dataset."
            )
            warn(self.source, cause)
            return None
        if (high := int(labels.max(initial=-1))) >= self.classes.number:
            cause = f"has {self.classes.number} classes, but there is a label {high}. Add its name."
            raise DatasetError._about(self.source, cause)
        return self.classes


def with_notes(samples: Samples, notes: Notes | None, keep_classes: bool = False) -> Samples:
    """The samples with what their notes add."""
    if notes is None:
        return samples
    if notes.shape == samples.item_shape:
        samples = replace(samples, channels_first=notes.channels_first and len(notes.shape) > 2)
    classes = None if keep_classes else notes.classes_for(samples.labels)
    return samples if classes is None else replace(samples, classes=classes)


def parse_notes(source: str, text: bytes | str) -> Notes:
    try:
        fields = json.loads(text)
        if (version := fields["idxmap"]) == _VERSION:
            return _from_fields(fields)._replace(source=source)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        cause = f"is damaged ({printable(repr(error))}). Mend it, or delete it to do without names."
        raise DatasetError._about(source, cause) from error
    cause = f"is of version {version!r}, and this idxmap reads version {_VERSION}. Upgrade idxmap."
    raise DatasetError._about(source, cause)


def _from_fields(fields: object) -> Notes:
    match fields:
        case {
            "classes": int() | list() as named,
            "channels": "first" | "last" as channels,
            "shape": list(shape),
            "type": str(dtype),
            "labels": int(checksum),
            "folders": dict(folders),
        } if (
            all(isinstance(size, int) and size >= 0 for size in shape)
            and all(isinstance(label, int) for label in folders.values())
            and np.dtype(dtype).kind in "biuf"
        ):
            names = tuple(map(str, named)) if isinstance(named, list) else None
            classes = Classes(len(named) if isinstance(named, list) else named, names)
            form = channels == "first", tuple(shape), np.dtype(dtype)
            return Notes(classes, *form, checksum, folders)
    raise ValueError("a field is missing or of the wrong kind")


def notes_name(name: str) -> str:
    """The name of the notes that go with a labels or CSV file."""
    return without_container(name) + SUFFIX


def read_notes(path: StrPath) -> Notes | None:
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return parse_notes(os.fspath(path), file.read())
