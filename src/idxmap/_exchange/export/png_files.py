"""Exports a dataset as PNG files, in a folder for each class."""

import io
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from idxmap._core.errors import DatasetError, require_extra
from idxmap._core.format.header import describe_array
from idxmap._core.io.clutter import is_clutter
from idxmap._core.io.staging import Stage, overwrite_advice
from idxmap._core.types import Array
from idxmap._dataset.notes import Notes
from idxmap._dataset.samples import Samples
from idxmap._dataset.saving import image_pieces
from idxmap._dataset.segment import UNLABELLED
from idxmap._exchange.export.notes import NOTES_NAME, folder_notes
from idxmap._exchange.name_order import sort_key

with require_extra("png"):
    from PIL import Image

_UNLABELLED_FOLDER = "_unlabelled"  # No class's folder begins so.
_RESERVED = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)  # By Windows.
_MAX_FOLDER_LETTERS = 40
_NUMBERED = re.compile(r"[0-9]+\.png")


def _folder_names(names: list[str]) -> list[str]:
    """Return a folder for each class: safe on every system, and sorting as the labels do."""
    safe = [re.sub(r"[^\w ]+", "_", name.replace("-", "_")) for name in names]
    safe = [name[:_MAX_FOLDER_LETTERS].strip(" _") for name in safe]
    keys = [sort_key(name).partition(b"\0")[0] for name in safe]
    if all(safe) and sorted(set(keys)) == keys and not any(map(_RESERVED.fullmatch, safe)):
        return safe
    return [f"{label}_{name}".rstrip("_") for label, name in enumerate(safe)]


def _png(pixels: Array, channels_first: bool | None) -> bytes:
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
        if is_clutter(entry.name) or name == NOTES_NAME:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files_under(entry.path, name + "/")
        else:
            yield name


def _is_as_written(path: str, checksum: int | None) -> bool:
    if checksum is None or os.path.islink(path):
        return False
    return zlib.crc32(Path(path).read_bytes()) == checksum


def _displace_earlier_export(stage: Stage, new_folders: Iterable[str]) -> None:
    """Its pictures would mix with the new ones. Other files stay, but not among the pictures."""
    if not os.path.isdir(stage.folder):
        return
    names = sorted(_files_under(stage.folder))
    notes = folder_notes(stage.folder)
    advice = "Move it away, or name another folder."
    if notes is None:
        if names:
            path = os.path.join(stage.folder, names[0])
            raise DatasetError._about(path, f"is not from an export. {advice}")
        return
    if notes.pictures is None:
        cause = "holds an export whose notes do not list its pictures, so they cannot be replaced."
        raise DatasetError._about(stage.folder, f"{cause} Remove the folder, or name another.")
    if not stage.force:
        raise DatasetError._about(stage.folder, f"already holds an export. {overwrite_advice()}")
    classes = {folder.casefold() for folder in (*notes.folders, *new_folders)}
    for name in names:
        path = os.path.join(stage.folder, name)
        if _is_as_written(path, notes.pictures.get(name)):
            stage.displace(name)
        elif name.partition("/")[0].casefold() in classes or _NUMBERED.fullmatch(name):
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
