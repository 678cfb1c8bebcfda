"""Makes an IDX dataset from pictures, CSV or arrays."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from idxmap._advice import either, in_python
from idxmap._dataset.saving import SplitFiles
from idxmap._errors import FormatError
from idxmap._exchange.arrays import import_npz, import_pair, is_npz
from idxmap._exchange.csv_file import import_csv
from idxmap._exchange.options import ImportOptions
from idxmap._format.npy import NPY_MAGIC
from idxmap._format.read import peek_header
from idxmap._io.staging import Stage, staged
from idxmap._types import StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    Pair: TypeAlias = tuple[StrPath | ArrayLike, StrPath | ArrayLike | None]


def _import(source: StrPath | Pair, stage: Stage, options: ImportOptions) -> list[SplitFiles]:
    if not isinstance(source, str | os.PathLike):
        if not isinstance(source, tuple | list) or len(source) != 2:
            raise TypeError("expected a path, or a pair such as (images, labels) or (images, None)")
        return import_pair(source[0], source[1], stage, options)
    mode = os.stat(path := os.path.expanduser(source)).st_mode
    if stat.S_ISDIR(mode):
        from idxmap._exchange.pictures import import_pictures

        return import_pictures(path, stage, options)
    if not stat.S_ISREG(mode):
        cause = "is a pipe or a device, but may have to be read twice. Save it as a file first."
        raise FormatError._about(path, cause)
    with open(path, "rb") as file:
        is_npy = file.read(len(NPY_MAGIC)) == NPY_MAGIC
    if is_npy:
        return import_pair(path, None, stage, options)
    if is_npz(path):
        return import_npz(path, stage, options)
    if peek_header(path):
        advice = either("use `idxmap convert` to pack it", in_python("open it with Dataset"))
        raise FormatError._about(path, f"is an IDX file already. {advice}")
    return import_csv(path, stage, options)


def import_dataset(
    source: StrPath | Pair,
    folder: StrPath,
    split: str = "train",
    *,
    size: int | Sequence[int] | None = None,
    color: bool | None = None,
    label_column: int | str | None = None,
    shape: int | Sequence[int] | None = None,
    force: bool = False,
) -> list[Path]:
    """Make IDX files under MNIST's names, which `open_dataset(folder)` then opens.

    Args:
        source: A folder of pictures; a CSV, .npz or .npy file; or a pair `(images, labels)`, each
            an array or the path of a .npy file.
        folder: Where the files go. It is made if need be.
        split: The name of the split, unless the source has several of its own.
        size: For pictures: resize each to this height and width, or to a square.
        color: For pictures: True for RGB, False for grey. None is RGB if any has colour.
        label_column: For CSV: a name, a number from 0, "first", "last" or "none".
        shape: For CSV and arrays: the shape of one image. CSV is square by default.
        force: Overwrite the splits that the folder has.

    Returns:
        The files that were written.

    Raises:
        IdxError: The source is broken or ambiguous, or a file exists. Nothing is left behind.
        ImportError: The source is a folder of pictures, and Pillow is not installed.

    Examples:
        >>> source = np.zeros((3, 784), np.uint8), ["dog", "cat", "dog"]
        >>> files = idxmap.import_dataset(source, "pets", shape=(28, 28))
        >>> files[0].name
        'train-images-idx3-ubyte.gz'
        >>> pets = idxmap.open_dataset("pets")
        >>> pets.classes, pets.labels.tolist()
        (['cat', 'dog'], [1, 0, 1])
    """
    options = ImportOptions.checked(split, size, color, label_column, shape)
    with staged(folder, force) as stage:
        return [path for files in _import(source, stage, options) for path in files.paths]
