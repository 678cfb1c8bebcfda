"""Lays datasets end to end, without copying a pixel."""

from collections.abc import Iterable, Sequence

import numpy as np

from idxmap._core.errors import DatasetError
from idxmap._core.types import Array, Rows
from idxmap._dataset.classes import Classes
from idxmap._dataset.samples import CHANNEL_ORDERS, Samples, row_array
from idxmap._dataset.segment import Segment


def _image_format(part: Samples) -> dict[str, object]:
    return {
        "image shapes": part.item_shape,
        "types": part.dtype.name,
        "channel orders": CHANNEL_ORDERS[part.channels_first],
    }


def _mismatch(what: str, number: int, found: object, expected: object) -> str:
    return (
        f"cannot join datasets whose {what} differ: dataset {number} has {found}, and those "
        f"before it have {expected}."
    )


def _check_images_alike(parts: Sequence[Samples]) -> None:
    expected = _image_format(parts[0])
    for number, part in enumerate(parts):
        for what, found in _image_format(part).items():
            if found != expected[what]:
                raise DatasetError(_mismatch(what, number, found, expected[what]))


def _common_classes(parts: Sequence[Samples]) -> Classes:
    classes = parts[0].classes
    for number, part in enumerate(parts):
        joined = classes.joined_with(part.classes)
        if joined is None:
            raise DatasetError(
                _mismatch("class names", number, part.classes, classes)
                + " Give them the same classes first, with with_labels(labels, classes)."
            )
        classes = joined
    return classes


def _renumber_rows(part: Samples, new_starts: dict[Segment, int]) -> Rows:
    """Return a part's rows as they are numbered once its segments begin at `new_starts`."""
    shifts = [
        new_starts[segment] - old_start
        for segment, old_start in zip(part.segments, part.starts, strict=False)
    ]
    rows = part.rows
    if isinstance(rows, range) and len(set(shifts)) == 1:
        return range(rows.start + shifts[0], rows.stop + shifts[0], rows.step)
    rows = row_array(rows)
    segment_of_row = np.searchsorted(part.starts, rows, "right") - 1
    renumbered: Array = rows + np.array(shifts)[segment_of_row]
    return renumbered


def _concatenate_rows(pieces: list[Rows]) -> Rows:
    """Return a range if possible, since that takes no memory and no room in a pickle."""
    start = pieces[0].start if isinstance(pieces[0], range) else 0
    stop = start
    for piece in pieces:
        if not isinstance(piece, range) or piece != range(stop, stop + len(piece)):
            return np.concatenate([row_array(rows) for rows in pieces])
        stop += len(piece)
    return range(start, stop)


def _common_value(names: Iterable[str | None]) -> str | None:
    first, *others = set(names)
    return None if others else first


def join(parts: Sequence[Samples]) -> Samples:
    _check_images_alike(parts)
    classes = _common_classes(parts)
    starts: dict[Segment, int] = {}
    num_rows = 0
    for part in parts:
        for segment in part.segments:
            if segment not in starts:  # Views of one dataset go on sharing its segments.
                starts[segment] = num_rows
                num_rows += len(segment.images)
    rows = _concatenate_rows([_renumber_rows(part, starts) for part in parts])
    labels = None
    if any(part.own_labels is not None for part in parts):
        labels = np.concatenate([part.labels for part in parts])
    name = _common_value(part.split_name for part in parts)
    origin = _common_value(part.origin for part in parts)
    known = {s: each for p in parts for s, each in zip(p.segments, p.file_lists, strict=False)}
    lists = tuple(known[segment] for segment in starts) if len(known) == len(starts) else ()
    first = parts[0].channels_first
    return Samples(tuple(starts), rows, classes, first, labels, name, origin, lists)
