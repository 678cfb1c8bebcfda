"""Loads a file as images or as labels, and tells which of the two it can be."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from idxmap._core.cache.names import ENTRY_SUFFIXES
from idxmap._core.errors import DatasetError
from idxmap._core.format.decode import cast
from idxmap._core.format.header import Header, describe_array
from idxmap._core.format.read import name_of
from idxmap._core.format.target import FLOAT32, keep_type, request_for
from idxmap._core.load import fetch
from idxmap._core.options import ReadOptions
from idxmap._core.pixel_scale import Scale, is_binary, scale_of, should_divide
from idxmap._core.types import Array, DType, MapMode, Readable, StrPath

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_MAX_COLUMNS = 32  # A wider table is taken for flattened images.
_QMNIST_COLUMNS = 8

_scales_of_entries: dict[str, Scale] = {}  # An entry's name fixes its values.


def could_be_labels(dtype: DType, shape: tuple[int, ...]) -> bool:
    if len(shape) != 2:
        return len(shape) == 1
    return dtype.kind in "iu" and 0 < shape[1] <= _MAX_COLUMNS


def could_be_images(dtype: DType, shape: tuple[int, ...]) -> bool:
    if len(shape) != 2 or dtype.kind == "f":
        return len(shape) >= 2
    if dtype.itemsize == 4:  # As QMNIST's table of labels is.
        return shape[1] > _MAX_COLUMNS
    return shape[1] > 1


def require_labels(
    name: str, found: Header | Array, advice: str = "If these are images, use load_images."
) -> None:
    if not could_be_labels(found.dtype, found.shape):
        cause = (
            "expected labels (one dimension, or a narrow table of integers), found "
            f"{describe_array(found.dtype, found.shape)}. {advice}"
        )
        raise DatasetError._about(name, cause)


def _require_images(name: str, found: Header) -> None:
    if not could_be_images(found.dtype, found.shape):
        cause = (
            f"expected images, found {describe_array(found.dtype, found.shape)}, which looks like "
            "labels. Use load_labels, or load for any array."
        )
        raise DatasetError._about(name, cause)


def _is_qmnists(table: Array) -> bool:
    """Whether a table has the form of QMNIST's, and is no table of yes and no."""
    if table.shape[1] != _QMNIST_COLUMNS or table.dtype.name != "int32":
        return False
    ends = {table.min(), table.max()} if table.size else set()
    return len(ends) < 2 or not np.isin(table, list(ends)).all()


def class_column(name: str, table: Array, dtype: DTypeLike | None = None) -> Array:
    """A copy of the labels, or of column 0 of QMNIST's table; by default as int64."""
    table = np.asarray(table)
    if table.ndim == 2:
        if table.shape[1] > 1 and not _is_qmnists(table):
            cause = (
                f"these labels have {table.shape[1]} columns, and nothing shows which is the "
                "class. Give one, as in labels[:, 0]; if they are one-hot, use argmax(axis=1)."
            )
            raise DatasetError._about(name, cause)
        table = table[:, 0]
    if dtype is None:
        return cast(name, table, np.dtype(np.int64), "Labels must be whole numbers.")
    return cast(name, table, np.dtype(dtype))


def _scale_of_floats(images: Array) -> Scale:
    """Values that were uint8 have been divided by 255 already."""
    entry = getattr(images, "filename", "")
    if entry in _scales_of_entries:
        return _scales_of_entries[entry]
    values = np.asarray(images)
    scale = "binary" if is_binary(values, values.dtype.type(1 / 255)) else scale_of(values)
    if entry.endswith(ENTRY_SUFFIXES):
        _scales_of_entries[entry] = scale
    return scale


def load_images(
    path: StrPath | Readable,
    *,
    mmap: MapMode = True,
    dtype: DTypeLike | None = None,
    normalize: bool | None = None,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> Array:
    """Load images as float32, with uint8 scaled to 0..1, whether or not the file is compressed.

    Args:
        path: A path, or an open binary file or pipe, which is decoded into memory.
        mmap: True or "c" maps copy-on-write, "r" read-only; False gives a plain array.
        dtype: The type to return in place of float32; "native" is the stored type.
        normalize: None divides uint8 by 255, if the result is a float type. It is an error for
            uint8 of only 0 and 1, and for wider types that look like pixels in 0..255. True
            divides those too, the latter in memory; False divides nothing.
        cache: Where decoded data is kept, as in `load`.
        strict: Whether bytes after the data are an error, as in `load`.
        progress: Whether to show a bar, as in `load`.

    Returns:
        An array of the file's shape, with the images along its first axis.

    Raises:
        DatasetError: The file looks like labels, or its scale is in doubt.
        IdxError: The file cannot be loaded, as in `load`.

    Examples:
        >>> idxmap.save("images.idx", np.full((10, 28, 28), 255, np.uint8))
        >>> x = idxmap.load_images("images.idx")
        >>> x.shape, x.dtype, float(x.max())
        ((10, 28, 28), dtype('float32'), 1.0)
    """
    options = ReadOptions(mmap, cache, strict, progress)
    wanted = FLOAT32 if dtype is None else dtype
    scaling_bytes = request_for(wanted, None, _require_images)
    gives_floats = scaling_bytes.dtype is not None and scaling_bytes.dtype.kind == "f"
    if not gives_floats or (normalize is not None and not normalize):
        return fetch(path, request_for(wanted, bool(normalize), _require_images), options)
    images = fetch(path, scaling_bytes, options)
    scale = _scale_of_floats(images)
    if should_divide(name_of(path), scale, normalize) and scale == "wide":
        divided: Array = (np.asarray(images) / images.dtype.type(255)).astype(images.dtype)
        return divided
    return images


def load_labels(
    path: StrPath | Readable,
    *,
    mmap: MapMode = True,
    dtype: DTypeLike | None = None,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> Array:
    """Load labels into memory as int64. Of QMNIST's table, this takes column 0.

    Args:
        path: A path, or an open binary file or pipe.
        mmap: How the file is read, as in `load`. The result is always a copy.
        dtype: The type to return in place of int64; "native" is the stored type.
        cache: Where decoded data is kept, as in `load`.
        strict: Whether bytes after the data are an error, as in `load`.
        progress: Whether to show a bar, as in `load`.

    Returns:
        A plain, writable array of one dimension.

    Raises:
        DatasetError: The file looks like images, or has several columns and is not QMNIST's.
        IdxError: A label does not fit the type, or the file cannot be loaded, as in `load`.

    Examples:
        >>> idxmap.save("labels.idx.gz", [3, 1, 4])
        >>> y = idxmap.load_labels("labels.idx.gz")
        >>> y.tolist(), y.dtype
        ([3, 1, 4], dtype('int64'))
    """
    options = ReadOptions(mmap, cache, strict, progress)
    table = fetch(path, keep_type(accept=require_labels), options)
    if isinstance(dtype, str) and dtype == "native":
        dtype = table.dtype.newbyteorder("=")
    return class_column(name_of(path), table, dtype)
