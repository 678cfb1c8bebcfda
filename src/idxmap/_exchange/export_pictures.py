"""Exports a dataset as PNG files, in a folder for each class."""

import io
import os
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from idxmap._dataset.notes import Notes
from idxmap._dataset.samples import Samples
from idxmap._dataset.saving import image_pieces
from idxmap._dataset.segment import UNLABELLED
from idxmap._errors import DatasetError, printable, require_extra
from idxmap._exchange.export_notes import NOTES_NAME, notes_for_export
from idxmap._exchange.names import sort_key
from idxmap._exchange.picture_folders import is_by_system
from idxmap._format.header import describe_array
from idxmap._io.staging import Stage, overwrite_advice
from idxmap._types import Array

with require_extra("png"):
    from PIL import Image

_UNLABELLED_FOLDER = "_unlabelled"  # No class's folder begins so.
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # By Windows.
_MAX_FOLDER_LETTERS = 40


def _folder_names(names: list[str]) -> list[str]:
    """Return a folder for each class: safe on every system, and sorting as the labels do."""
    safe = [re.sub(r"[^\w ]+", "_", name.replace("-", "_")) for name in names]
    safe = [name[:_MAX_FOLDER_LETTERS].strip(" _") for name in safe]
    keys = [sort_key(name).partition(b"\0")[0] for name in safe]
    if all(safe) and sorted(set(keys)) == keys and not any(map(_RESERVED.fullmatch, safe)):
        return safe
    return [f"{label}_{name}".rstrip("_") for label, name in enumerate(safe)]


def _files_under(folder: str, prefix: str = "") -> Iterator[str]:
    """Yield the files and links, apart from the notes and what a system puts everywhere."""
    for entry in list(os.scandir(folder)):
        name = prefix + entry.name
        if entry.name.startswith(".") or is_by_system(entry.name) or name == NOTES_NAME:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files_under(entry.path, name + "/")
        else:
            yield name


def _written_by_labels(top: str, names: list[str], notes: Notes) -> set[str]:
    """Return the pictures of an export whose notes do not list them.

    They are numbered from 0 with equally many digits, and their folders give the labels' checksum.
    """
    numbered = [name for name in names if re.fullmatch(r"([^/]+/)?[0-9]+\.png", name)]
    lengths = Counter(len(Path(name).stem) for name in numbered)
    digits = max(lengths, key=lengths.__getitem__, default=0)
    by_position: dict[int, str] = {}
    for name in numbered:
        if len(Path(name).stem) == digits:
            twin = by_position.setdefault(int(Path(name).stem), name)
            if twin != name:
                cause = f"either this or {printable(twin)} is not from the export. Move it away."
                raise DatasetError._about(os.path.join(top, name), cause)
    label_of = {"": UNLABELLED, **notes.folders}
    written: set[str] = set()
    checksum = 0
    while len(written) in by_position:
        name = by_position[len(written)]
        folder = os.path.dirname(name)
        if folder not in label_of:
            break
        written.add(name)
        checksum = zlib.crc32(label_of[folder].to_bytes(8, "little", signed=True), checksum)
        if checksum == notes.labels_checksum:
            return written
    cause = "has been changed since it was exported. Remove it yourself, or name another folder."
    raise DatasetError._about(top, cause)


def _displace_earlier_export(stage: Stage) -> None:
    """Its pictures would mix with the new ones. So would others, which are never removed."""
    if not os.path.isdir(stage.folder):
        return
    notes = notes_for_export(stage.folder)
    if notes and not stage.force:
        raise DatasetError._about(stage.folder, f"already holds an export. {overwrite_advice()}")
    names = sorted(_files_under(stage.folder))
    checksums = {}
    unlisted = set()
    if notes and notes.pictures is not None:
        checksums = notes.pictures
    elif notes and names:
        unlisted = _written_by_labels(stage.folder, names, notes)
    for name in names:
        path = Path(stage.folder, name)
        is_listed = name in checksums and zlib.crc32(path.read_bytes()) == checksums[name]
        if path.is_symlink() or not (is_listed or name in unlisted):
            cause = "is not from an export, or has changed. Move it away, or name another folder."
            raise DatasetError._about(str(path), cause)
        stage.displace(name)


def _png(pixels: Array, channels_first: bool) -> bytes:
    if channels_first:
        pixels = np.moveaxis(pixels, 0, 2)
    if pixels.shape[2:] == (1,):
        pixels = pixels[..., 0]
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "PNG")
    return content.getvalue()


def export_pictures(samples: Samples, stage: Stage) -> None:
    shape = (len(samples), *samples.item_shape)
    channels = shape[1] if samples.channels_first else shape[-1]
    is_picture = len(shape) == 3 or (len(shape) == 4 and channels <= 4)
    if samples.dtype not in (np.uint8, bool) or not is_picture or 0 in shape:
        found = describe_array(samples.dtype, shape)
        cause = f"PNGs hold uint8 pictures of one to four channels, not {found}. Export to .npz."
        raise DatasetError._about(stage.folder, cause)
    _displace_earlier_export(stage)
    folders = dict(enumerate(_folder_names(samples.classes.all_names())))
    if samples.labels.max() > UNLABELLED:
        folders[UNLABELLED] = _UNLABELLED_FOLDER
    for label in np.unique(samples.labels).tolist():
        os.makedirs(os.path.join(stage.new, folders.get(label, "")), exist_ok=True)
    digits = len(str(len(samples) - 1))
    checksums: dict[str, int] = {}
    for piece in image_pieces(samples, stage.folder):
        for pixels in piece:
            position = len(checksums)
            folder = folders.get(int(samples.labels[position]), "")
            name = f"{folder}/{position:0{digits}}.png".lstrip("/")
            content = _png(pixels, samples.channels_first)
            Path(stage.new, name).write_bytes(content)
            checksums[name] = zlib.crc32(content)
    label_of = {folder: label for label, folder in folders.items()}
    notes = Notes.of(samples)._replace(folders=label_of, pictures=checksums)
    notes.write(stage.claim(NOTES_NAME))
