"""Reads arrays, and IDX, .npy and .npz files. Nothing is unpickled."""

import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from idxmap._core.advice import either, in_python
from idxmap._core.errors import DatasetError, FormatError, IdxError
from idxmap._core.format.containers import cut_short, damaged
from idxmap._core.format.diagnose import foreign_format
from idxmap._core.format.npy import map_npy
from idxmap._core.load import load
from idxmap._core.types import Array, DType
from idxmap._dataset.naming.names import parse_name
from idxmap._dataset.notes import parse_notes
from idxmap._dataset.saving import rows_at_once
from idxmap._exchange.export.notes import NOTES_MEMBER
from idxmap._exchange.options import is_square
from idxmap._exchange.records import Job, Labels, LazyArray, Part, listed
from idxmap._exchange.tables.columns import Columns
from idxmap._exchange.tables.table import Table
from idxmap._open.open_dataset import is_transposed

_KEYS_ADVICE = "Save them as x_train, y_train, x_test and y_test, or as x and y."


def lazy_array(name: str, array: Array) -> LazyArray:
    def pieces() -> Iterator[Array]:
        rows = np.atleast_1d(array)
        step = rows_at_once(rows.shape[1:], rows.dtype)
        return (rows[start : start + step] for start in range(0, max(len(rows), 1), step))

    return LazyArray(name, array.dtype, array.shape, pieces)


def array_labels(array: LazyArray) -> Labels:
    if len(array.shape) not in (1, 2):
        raise DatasetError._about(array.name, f"expected labels, found {array}.")
    return Labels(array.name, array.name, array.whole())


def array_part(
    job: Job, split: str | None, images: LazyArray, labels: LazyArray | None = None
) -> Part:
    """Return the images and labels. Without labels, rows that are too long may hold them."""
    if images.dtype.hasobject:
        cause = f"expected images, found {images}. Python objects are never unpickled or converted."
        raise DatasetError._about(images.name, cause)
    if len(images.shape) < 2 or not math.prod(images.shape[1:]):
        raise DatasetError._about(images.name, f"expected images, found {images}.")
    if labels:
        return Part(split, images, array_labels(labels))
    width = images.shape[1]
    shape = job.options.shape
    wanted = job.options.label_column
    is_too_long = width > math.prod(shape) if shape else is_square(width - 1)
    is_table = len(images.shape) == 2 and images.dtype.kind in "biuf" and not job.has_second_file
    if not is_table or wanted == "none" or (wanted is None and not is_too_long):
        return Part(split, images)
    table = Table(job, images.name, [], width)
    table.dtype = images.dtype
    for piece in images.pieces():
        table.add(piece, {})
    return Columns(job, table, wanted).part(split)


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


def _member(archive: zipfile.ZipFile, key: str) -> LazyArray:
    name = f"{archive.filename}, array {key}"
    with _reading(name), archive.open(f"{key}.npy") as file:
        shape, is_fortran, dtype = _read_form(file)
    declared_bytes = math.prod(shape) * dtype.itemsize
    if declared_bytes > archive.getinfo(f"{key}.npy").file_size and not dtype.hasobject:
        raise cut_short(name, ".npy")

    def pieces() -> Iterator[Array]:
        if dtype.hasobject:
            cause = "holds pickled Python objects, which are not read. Save numbers or strings."
            raise FormatError._about(name, cause)
        count = shape[0] if shape else 1
        item = shape[1:]
        step = max(count, 1) if is_fortran else rows_at_once(item, dtype)  # Its rows are scattered.
        with _reading(name), archive.open(f"{key}.npy") as file:
            _read_form(file)
            for start in range(0, max(count, 1), step):
                rows = min(step, count - start)
                size = rows * math.prod(item) * dtype.itemsize
                data = file.read(size)
                if len(data) < size:
                    raise cut_short(name, ".npy")
                yield np.ndarray((rows, *item), dtype, data, order="F" if is_fortran else "C")
            if file.read(1):
                raise FormatError._about(name, "holds more than its shape says. Save it again.")

    return LazyArray(name, dtype, shape, pieces)


def read_idx(job: Job, path: str) -> dict[str, LazyArray]:
    if not job.has_second_file:
        advice = either("use `idxmap convert` to pack it", in_python("open it with Dataset"))
        raise FormatError._about(path, f"is an IDX file already. {advice}")
    array = load(path, dtype="native", cache=False)
    if array.ndim > 2 and is_transposed(Path(path)):
        array = array.swapaxes(1, 2)
    return {"": lazy_array(path, array)}


def read_numpy(job: Job, path: str) -> dict[str, LazyArray]:
    """Return the arrays of an .npy or .npz file, and none for a file of another kind."""
    array = map_npy(path)
    if array is not None:
        return {"": lazy_array(path, array)}
    if not (path.lower().endswith(".npz") or zipfile.is_zipfile(path)):
        return {}
    with open(path, "rb") as file:
        if foreign_format(file.read(512)):
            return {}
    with _reading(path):
        archive = job.cleanup.enter_context(zipfile.ZipFile(path))
    keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return {key: _member(archive, key) for key in keys}


def _rank(array: LazyArray) -> int:
    """A single column counts as one dimension."""
    return 1 if array.shape[1:] == (1,) else len(array.shape)


def _exported_parts(job: Job, members: dict[str, LazyArray]) -> list[Part]:
    """Return the splits of an export that has several, each with notes of its own."""
    parts = []
    for key, noted in members.items():
        start, _, split = key.partition("_")
        if start == NOTES_MEMBER and f"x_{split}" in members:
            parts.append(array_part(job, split, members[f"x_{split}"], members.get(f"y_{split}")))
            parts[-1].notes = parse_notes(noted.name, str(noted.whole()))
    return parts


def _by_split(name: str, members: dict[str, LazyArray]) -> dict[str | None, dict[str, LazyArray]]:
    """Sort the arrays by the splits and the roles in their keys."""
    found: dict[str | None, dict[str, LazyArray]] = {}
    others: dict[str | None, dict[str, LazyArray]] = {}  # Such as "x_extra", or "x_mean".
    for key, member in members.items():
        parsed = parse_name(key)
        is_plain = not parsed.other_words if parsed.split else not (parsed.splits or parsed.prefix)
        split = parsed.split if is_plain else "-".join([*parsed.prefix, *sorted(parsed.splits)])
        roles = (found if is_plain else others).setdefault(split, {})
        if parsed.role and roles.setdefault(parsed.role, member) is not member:
            cause = f"has two arrays that would be {parsed.role}, one is {key}."
            raise DatasetError._about(name, cause)
    shapes = {roles["images"].shape[1:] for roles in found.values() if "images" in roles}
    for split, roles in others.items():
        images = roles.get("images")
        if images and (images.shape[1:] in shapes or (_rank(images) > 2 and "labels" in roles)):
            found[split] = roles
    return {split: roles for split, roles in found.items() if roles}


def leave_out_arrays(
    job: Job, name: str, others: dict[str, LazyArray], used: list[LazyArray]
) -> None:
    """Note the arrays that are not used. One that may hold samples or a split is an error."""
    counts = {array.shape[:1] for array in used}
    counts.add((sum(array.shape[0] for array in used if _rank(array) > 1),))  # Of all splits.
    items = {array.shape[1:] for array in used if _rank(array) > 1}
    sizes = set(map(math.prod, items))
    for key, array in others.items():
        parsed = parse_name(key)
        has_count = array.shape[:1] in counts or array.shape[1:] in counts  # MATLAB keeps rows.
        fits = has_count or math.prod(array.shape[1:]) in sizes
        is_one_image = array.shape in items  # Such as their mean.
        lists_rows = parsed.split and not parsed.other_words and len(array.shape) == 1
        is_read_already = job.reads_labels and parsed.role == "images"
        if (lists_rows or (fits and not is_one_image)) and not is_read_already:
            cause = f"the array {key!r} ({array}) may hold images, labels or a split."
            raise DatasetError._about(name, f"{cause} {_KEYS_ADVICE} Leave out all others.")
    job.leave_out("arrays", list(others))


def npz_parts(job: Job, name: str, members: dict[str, LazyArray]) -> list[Part]:
    """Pair the arrays by their names; or one or two whose names say nothing, by their ranks."""
    noted = members.pop(NOTES_MEMBER, None)
    exported = _exported_parts(job, members)
    if 3 * len(exported) == len(members) > 0:
        return exported
    found = _by_split(name, members)
    by_rank = sorted(members.values(), key=_rank, reverse=True)
    ranks = [_rank(member) for member in by_rank]
    has_images = bool(found) and all("images" in roles for roles in found.values())
    if not has_images and ranks[1:] in ([], [1]) and ranks and ranks[0] > 1:
        found = {None: dict(zip(("images", "labels"), by_rank, strict=False))}
        has_images = True
    used = [member for roles in found.values() for member in roles.values()]
    if not has_images or (None in found and len(found) > 1):
        cause = f"expected arrays such as x_train, found {listed(list(members)) or 'none'}."
        raise DatasetError._about(name, f"{cause} {_KEYS_ADVICE}")
    others = {key: member for key, member in members.items() if member not in used}
    leave_out_arrays(job, name, others, used)
    parts = [array_part(job, s, roles["images"], roles.get("labels")) for s, roles in found.items()]
    if noted and len(parts) == 1:
        parts[0].notes = parse_notes(noted.name, str(noted.whole()))
        if parts[0].notes.split is None:  # Then "x_train" is just what an export is called.
            parts[0].split = None
    return parts
