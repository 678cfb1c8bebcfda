"""Writes a dataset as CSV, .npz or PNG files."""

import math
import os
import re
import shutil
import zipfile
from collections.abc import Mapping
from typing import IO

import numpy as np

from idxmap._core.advice import in_python
from idxmap._core.errors import DatasetError, IdxError
from idxmap._core.format.npy import npy_header
from idxmap._core.format.write import open_output
from idxmap._core.io.files import SUFFIXES
from idxmap._core.io.paths import local_path
from idxmap._core.io.staging import Stage, staged
from idxmap._core.types import StrPath
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.notes import NOTES_SUFFIX, Notes
from idxmap._dataset.samples import Samples
from idxmap._dataset.saving import image_pieces
from idxmap._exchange.export.notes import NOTES_MEMBER, tables_sharing_notes

_CSV_SUFFIXES = tuple(f".csv{suffix}" for suffix in ("", *SUFFIXES))
_FLOAT_FORMATS = {"float32": "%.9g", "float64": "%r"}  # Enough digits to give the same value.


def _export_csv(samples: Samples, stage: Stage, name: str) -> None:
    """Labels are written as numbers, so that no spreadsheet takes a name for a formula."""
    target = os.path.join(stage.folder, name)
    width = math.prod(samples.item_shape)
    if not width:
        raise DatasetError._about(target, "the images have no pixels.")
    stage.displace(name)
    Notes.of(samples).write(stage.claim(name + NOTES_SUFFIX))
    for other in tables_sharing_notes(target):
        shutil.copy(target + NOTES_SUFFIX, stage.claim(os.path.basename(other) + NOTES_SUFFIX))
    cell = _FLOAT_FORMATS.get(samples.dtype.name, "%d")
    line = "%d" + f",{cell}" * width + "\n"
    header = ["label", *(f"pixel{at}" for at in range(width))]
    labels = iter(samples.labels)
    with open_output(stage.claim(name)) as file:
        file.write(",".join(header).encode() + b"\n")
        for piece in image_pieces(samples, name):
            rows = piece.reshape(len(piece), width)
            text = "".join(line % (next(labels), *row.tolist()) for row in rows)
            file.write(text.encode())


def _new_member(archive: zipfile.ZipFile, key: str) -> IO[bytes]:
    info = zipfile.ZipInfo(f"{key}.npy")  # Without a time, so that equal data gives equal bytes.
    info.compress_type = zipfile.ZIP_DEFLATED
    return archive.open(info, "w", force_zip64=True)


def is_npz(target: str) -> bool:
    return target.lower().endswith(".npz")


def export_npz(splits: Mapping[str, Samples], path: str, force: bool) -> None:
    folder, name = os.path.split(local_path(path))
    with staged(folder, force) as stage, zipfile.ZipFile(stage.claim(name), "w") as archive:
        for split, samples in splits.items():
            with _new_member(archive, f"x_{split}") as file:
                file.write(npy_header(samples.dtype, (len(samples), *samples.item_shape)))
                for piece in image_pieces(samples, name):
                    file.write(piece.tobytes())
            with _new_member(archive, f"y_{split}") as file:
                np.save(file, samples.labels)
            notes_key = NOTES_MEMBER if len(splits) == 1 else f"{NOTES_MEMBER}_{split}"
            with _new_member(archive, notes_key) as file:
                np.save(file, Notes.of(samples).text())


def export_dataset(dataset: Dataset, target: StrPath, *, force: bool = False) -> None:
    """Write a dataset for other programs. Importing the result gives the same dataset.

    Args:
        dataset: Any dataset or view.
        target: A name that ends in .csv (also .csv.gz and its like) or in .npz; or a folder, for
            PNG files in a folder for each class.
        force: Overwrite the file, or an earlier export in the folder. Nothing else is removed.

    Raises:
        IdxError: The target exists or has an unknown suffix, or PNG cannot hold the images.
            Nothing is left behind.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((3, 28, 28), np.uint8), [3, 1, 4])
        >>> idxmap.export_dataset(ds, "digits.npz")
        >>> with np.load("digits.npz") as arrays:
        ...     print(arrays["x_train"].shape, arrays["y_train"])
        (3, 28, 28) [3 1 4]
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a Dataset first, not {type(dataset).__name__}")
    path = local_path(target)
    folder, name = os.path.split(path)
    if name.lower().endswith(_CSV_SUFFIXES):
        with staged(folder, force) as stage:
            _export_csv(dataset._samples, stage, name)
    elif is_npz(name):
        export_npz({dataset.split_name or "train": dataset._samples}, path, force)
    elif re.search(r".\.[a-zA-Z]\w{0,7}$", name) and not os.path.isdir(path):
        cause = f"expected .csv, .npz or a folder. If it is to be a folder, end it with {os.sep}."
        raise IdxError._about(path, cause + in_python(" For IDX files, use the dataset's save."))
    else:
        from idxmap._exchange.export.png_files import export_pictures

        with staged(path, force) as stage:
            export_pictures(dataset._samples, stage)
