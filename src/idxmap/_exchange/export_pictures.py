"""Exports a dataset as PNG files, in a folder for each class."""

import io
import itertools
import os
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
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
_NUMBERED = re.compile(r"[0-9]+\.png")
_PNG_HEADER_BYTES = 26  # They hold the size and the kind of pixels.


def _folder_names(names: list[str]) -> list[str]:
    """Return a folder for each class: safe on every system, and sorting as the labels do."""
    safe = [re.sub(r"[^\w ]+", "_", name.replace("-", "_")) for name in names]
    safe = [name[:_MAX_FOLDER_LETTERS].strip(" _") for name in safe]
    keys = [sort_key(name).partition(b"\0")[0] for name in safe]
    if all(safe) and sorted(set(keys)) == keys and not any(map(_RESERVED.fullmatch, safe)):
        return safe
    return [f"{label}_{name}".rstrip("_") for label, name in enumerate(safe)]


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
    label_of = {"": UNLABELLED, **notes.folders}
    by_number = defaultdict(list)
    for name in names:
        if name.rpartition("/")[0] in label_of:
            by_number[Path(name).stem].append(name)
    missing = "0"
    for digits in sorted({len(number) for number in by_number}):
        written = set()
        checksum = 0
        for position in itertools.count():
            number = f"{position:0{digits}}"
            if number not in by_number:
                missing = number
                break
            name, *twins = by_number[number]
            if twins:
                cause = f"either this or {printable(twins[0])} is not from an export. Move it away."
                raise DatasetError._about(os.path.join(top, name), cause)
            written.add(name)
            label = label_of[name.rpartition("/")[0]]
            checksum = zlib.crc32(label.to_bytes(8, "little", signed=True), checksum)
            if checksum == notes.labels_checksum:
                return written
    cause = (
        f"its export has changed, at {missing}.png or before. Remove the folder yourself, or name "
        "another."
    )
    raise DatasetError._about(top, cause)


def _written(top: str, names: list[str], notes: Notes) -> set[str]:
    """Return those of the files that the export wrote, and that are as it wrote them."""
    numbered = [name for name in names if _NUMBERED.fullmatch(name.rpartition("/")[2])]
    contents = (
        (name, Path(top, name).read_bytes())
        for name in numbered
        if not Path(top, name).is_symlink()
    )
    if notes.pictures is not None:
        return {name for name, data in contents if zlib.crc32(data) == notes.pictures.get(name)}
    header = _png(np.zeros(notes.shape, np.uint8), notes.channels_first)[:_PNG_HEADER_BYTES]
    alike = [name for name, data in contents if data.startswith(header)]
    return _written_by_labels(top, alike, notes)


def _displace_earlier_export(stage: Stage, new_folders: Iterable[str]) -> None:
    """Its pictures would mix with the new ones. Other files stay, but not among the pictures."""
    if not os.path.isdir(stage.folder):
        return
    names = sorted(_files_under(stage.folder))
    notes = notes_for_export(stage.folder)
    advice = "Move it away, or name another folder."
    if notes is None:
        if names:
            path = os.path.join(stage.folder, names[0])
            raise DatasetError._about(path, f"is not from an export. {advice}")
        return
    if not stage.force:
        raise DatasetError._about(stage.folder, f"already holds an export. {overwrite_advice()}")
    written = _written(stage.folder, names, notes)
    classes = {folder.casefold() for folder in (*notes.folders, *new_folders)}
    for name in names:
        if name in written:
            stage.displace(name)
        elif name.partition("/")[0].casefold() in classes or _NUMBERED.fullmatch(name):
            path = os.path.join(stage.folder, name)
            raise DatasetError._about(path, f"is not from an export, or has changed. {advice}")


def export_pictures(samples: Samples, stage: Stage) -> None:
    shape = (len(samples), *samples.item_shape)
    channels = shape[1] if samples.channels_first else shape[-1]
    is_picture = len(shape) == 3 or (len(shape) == 4 and channels <= 4)
    if samples.dtype not in (np.uint8, bool) or not is_picture or 0 in shape:
        found = describe_array(samples.dtype, shape)
        cause = f"PNGs hold uint8 pictures of one to four channels, not {found}. Export to .npz."
        raise DatasetError._about(stage.folder, cause)
    folders = dict(enumerate(_folder_names(samples.classes.all_names())))
    if samples.labels.max() > UNLABELLED:
        folders[UNLABELLED] = _UNLABELLED_FOLDER
    _displace_earlier_export(stage, folders.values())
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
