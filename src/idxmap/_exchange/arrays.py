"""Imports arrays, .npy and .npz files, and exports .npz. Nothing is unpickled."""

from __future__ import annotations

import math
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.lib import format as npy_format

from idxmap._dataset.classes import Classes
from idxmap._dataset.notes import Notes, parse_notes
from idxmap._dataset.samples import has_channels_first
from idxmap._dataset.saving import SplitFiles, idx_type, rows_at_once
from idxmap._dataset.segment import UNLABELLED
from idxmap._discover import parse_name
from idxmap._errors import DatasetError, FormatError, IdxError, printable, warn
from idxmap._exchange.labels import as_number, doubt_about, number_names, warn_of_signs
from idxmap._exchange.options import ImportOptions, require_fit
from idxmap._format.containers import cut_short, damaged
from idxmap._format.header import describe_array
from idxmap._format.npy import map_npy
from idxmap._format.write import checked_array
from idxmap._images_labels import class_column
from idxmap._io.progress import progress_bar
from idxmap._io.staging import Stage
from idxmap._types import Array, DType, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

_NOTES_MEMBER = "idxmap"


class _Stored(NamedTuple):
    """An array that can be read in pieces, of which there is at least one."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    pieces: Callable[[], Iterator[Array]]

    def whole(self) -> Array:
        return np.concatenate([*self.pieces()]).reshape(self.shape)

    def __str__(self) -> str:
        return describe_array(self.dtype, self.shape)


def _in_pieces(array: Array) -> Iterator[Array]:
    step = rows_at_once(array.shape[1:], array.dtype)
    return (array[start : start + step] for start in range(0, max(len(array), 1), step))


def _given(name: str, source: StrPath | ArrayLike) -> _Stored:
    if isinstance(source, str | os.PathLike):
        os.stat(name := os.path.expanduser(source))
        if (array := map_npy(name)) is None:
            raise FormatError._about(name, "expected a .npy file, as one of a pair of arrays.")
    else:
        array = checked_array(name, source)
    return _Stored(name, array.dtype, array.shape, lambda: _in_pieces(np.atleast_1d(array)))


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except IdxError:
        raise
    except Exception as error:  # Each codec has errors of its own.
        raise damaged(name, ".npz", error) from error


def _read_form(file: IO[bytes]) -> tuple[tuple[int, ...], bool, DType]:
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    return npy_format.read_array_header_2_0(file)


def _member(archive: zipfile.ZipFile, key: str) -> _Stored:
    name = f"{archive.filename}, array {key}"
    with _reading(name), archive.open(f"{key}.npy") as file:
        shape, is_fortran, dtype = _read_form(file)

    def pieces() -> Iterator[Array]:
        if dtype.hasobject:
            cause = "holds pickled Python objects, which are not read. Save numbers or strings."
            raise FormatError._about(name, cause)
        count, item = (shape or (1,))[0], shape[1:]
        step = max(count, 1) if is_fortran else rows_at_once(item, dtype)  # Its rows are scattered.
        with _reading(name), archive.open(f"{key}.npy") as file:
            _read_form(file)
            for start in range(0, max(count, 1), step):
                rows = min(step, count - start)
                data = file.read(size := rows * math.prod(item) * dtype.itemsize)
                if len(data) < size:
                    raise cut_short(name, ".npy")
                yield np.ndarray((rows, *item), dtype, data, order="F" if is_fortran else "C")
            if file.read(1):
                raise FormatError._about(name, "holds more than its shape says. Save it again.")

    return _Stored(name, dtype, shape, pieces)


def _label_values(labels: _Stored | None, images: _Stored) -> Array:
    """One integer or one name for each image."""
    if labels is None:
        return np.full(images.shape[0], UNLABELLED)
    if labels.shape[:1] != images.shape[:1] or len(labels.shape) > 2:
        cause = f"expected a label for each of {images.shape[0]} images, found {labels}."
        raise DatasetError._about(labels.name, cause)
    values = labels.whole()
    if values.ndim == 2 and values.shape[1] != 1:
        if not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
            cause = f"expected one label or a one-hot row for each image, found {labels}."
            raise DatasetError._about(labels.name, cause)
        values = values.argmax(axis=1)
    values = values.reshape(-1)
    if values.dtype.kind in "OT" and len({*map(type, values)}) == 1:  # As pandas gives them.
        values = np.array(values.tolist())
    if values.dtype.kind == "S":
        try:
            values = np.char.decode(values, "utf-8")
        except UnicodeDecodeError as error:
            cause = f"the label {error.object!r} is not UTF-8. Decode the labels first."
            raise DatasetError._about(labels.name, cause) from None
    if values.dtype.kind == "U":
        if any(as_number(text) is None for text in np.unique(values)):
            return values
        values = values.astype(float)  # As OpenML gives them.
    if values.dtype.kind not in "biuf" or values.ndim > 1:
        raise DatasetError._about(labels.name, f"expected integers or names, found {labels}.")
    return class_column(labels.name, values)


def _numbered(name: str, parts: list[Array]) -> tuple[list[Array], Classes]:
    """The labels of each split, and the classes of them all."""
    is_text = [part.dtype.kind == "U" for part in parts]
    if not any(is_text):
        return parts, Classes.of(np.concatenate(parts), None, name)
    if any(not text and (p != UNLABELLED).any() for p, text in zip(parts, is_text, strict=True)):
        raise DatasetError._about(name, "one split has names as labels, and another numbers.")
    texts = np.unique(np.concatenate([part for part in parts if part.dtype.kind == "U"]))
    names, numbers = number_names(texts.tolist())
    if doubt := doubt_about(names):
        warn(name, doubt[1])
    labels = [
        np.array(numbers)[np.searchsorted(texts, part)] if text else part
        for part, text in zip(parts, is_text, strict=True)
    ]
    return labels, Classes(len(names), names)


def _write_images(images: _Stored, output: SplitFiles, item: tuple[int, ...]) -> None:
    dtype = idx_type(images.name, images.dtype, images.pieces())

    def pieces() -> Iterator[Array]:
        done = 0
        with progress_bar(str(output.paths[0]), None, " images") as report:
            for piece in images.pieces():
                yield piece.astype(dtype, copy=False).reshape(len(piece), *item)
                report(done := done + len(piece), images.shape[0])

    output.write_images(pieces())


def _require_reshape(images: _Stored, shape: tuple[int, ...]) -> None:
    require_fit(images.name, shape, math.prod(images.shape[1:]))
    old, new = ([size for size in each if size != 1] for each in (images.shape[1:], shape))
    if old != new and sorted(old) == sorted(new):
        cause = f"the shape {shape} would scramble images of {images.shape[1:]}."
        raise DatasetError._about(images.name, f"{cause} Move their axes with np.transpose first.")


def _import(
    name: str,
    pairs: dict[str | None, tuple[_Stored, _Stored | None]],
    stage: Stage,
    options: ImportOptions,
    notes: Notes | None = None,
) -> list[SplitFiles]:
    options.allow_only(name, "an array", "shape")
    outputs = [SplitFiles(stage, split) for split in options.split_names(name, [*pairs])]
    for images, _ in pairs.values():
        if images.dtype.hasobject or len(images.shape) < 2:
            advice = " Python objects are never unpickled or converted." * images.dtype.hasobject
            raise DatasetError._about(images.name, f"expected images, found {images}.{advice}")
        if options.shape:
            _require_reshape(images, options.shape)
    parts, classes = _numbered(name, [_label_values(y, x) for x, y in pairs.values()])
    if not notes:
        warn_of_signs(name, np.concatenate(parts))
    for (images, _), labels, output in zip(pairs.values(), parts, outputs, strict=True):
        _write_images(images, output, item := options.shape or images.shape[1:])
        is_noted = notes and notes.shape == item
        first = notes.channels_first if notes and is_noted else has_channels_first(item, None)
        output.write_labels(labels, (notes and notes.classes_for(labels)) or classes, first)
    return outputs


def import_pair(
    images: StrPath | ArrayLike,
    labels: StrPath | ArrayLike | None,
    stage: Stage,
    options: ImportOptions,
) -> list[SplitFiles]:
    pair = _given("images", images), None if labels is None else _given("labels", labels)
    return _import(pair[0].name, {None: pair}, stage, options)


def _rank(array: _Stored) -> int:
    """A single column counts as one dimension."""
    return 1 if array.shape[1:] == (1,) else len(array.shape)


def _sort_members(
    name: str, members: dict[str, _Stored]
) -> dict[str | None, tuple[_Stored, _Stored | None]]:
    """By their names; or, for one or two arrays whose names say nothing, by their dimensions."""
    found: dict[str | None, dict[str, _Stored]] = {}
    others = []
    for key, member in members.items():
        role, splits, prefix = parse_name(key)
        if role is None or prefix or len(splits) > 1:
            others.append(key)
        elif found.setdefault(next(iter(splits), None), {}).setdefault(role, member) is not member:
            raise DatasetError._about(name, f"has two arrays that would be {role}, one is {key}.")
    by_rank = sorted(members.values(), key=_rank, reverse=True)
    ranks = [*map(_rank, by_rank)]
    has_images = bool(found) and all("images" in roles for roles in found.values())
    if not has_images and ranks[1:] in ([], [1]) and ranks and ranks[0] > 1:
        return {None: (by_rank[0], by_rank[1] if by_rank[1:] else None)}
    if not has_images or (None in found and len(found) > 1):
        cause = (
            f"expected arrays such as x_train, y_train, x_test and y_test, or x and y; found "
            f"{printable(', '.join(members)) or 'none'}. Save them under those names."
        )
        raise DatasetError._about(name, cause)
    if others:
        warn(name, f"these arrays are left out: {printable(', '.join(others))}.")
    return {split: (roles["images"], roles.get("labels")) for split, roles in found.items()}


def is_npz(path: str) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(".npy") for name in archive.namelist())
    except (zipfile.BadZipFile, OSError, ValueError):
        return path.lower().endswith(".npz")


def import_npz(path: str, stage: Stage, options: ImportOptions) -> list[SplitFiles]:
    with _reading(path):
        archive = zipfile.ZipFile(path)
    with archive:
        keys = [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
        members = {key: _member(archive, key) for key in keys}
        noted = members.pop(_NOTES_MEMBER, None)
        notes = noted and parse_notes(noted.name, str(noted.whole()))
        return _import(path, _sort_members(path, members), stage, options, notes)
