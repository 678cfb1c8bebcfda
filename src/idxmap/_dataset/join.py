"""Lays datasets end to end, without copying a pixel."""

from collections.abc import Sequence

import numpy as np

from idxmap._batch.batchable import row_array
from idxmap._dataset.classes import Classes
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap._errors import DatasetError
from idxmap._types import Array, Rows


def _traits(part: Samples) -> dict[str, object]:
    return {
        "image shapes": part.item_shape,
        "types": part.dtype.name,
        "channel orders": "first" if part.channels_first else "last",
    }


def _differ(what: str, first: object, number: int, other: object, advice: str = "") -> DatasetError:
    return DatasetError(
        f"cannot join datasets whose {what} differ: dataset {number} has {other}, and those "
        f"before it have {first}.{advice}"
    )


def _common_classes(parts: Sequence[Samples]) -> Classes:
    """Also checks that the images are alike."""
    classes, expected = parts[0].classes, _traits(parts[0])
    for number, part in enumerate(parts):
        for what, found in _traits(part).items():
            if found != expected[what]:
                raise _differ(what, expected[what], number, found)
        if (both := classes.joined_with(part.classes)) is None:
            advice = " Give them the same classes first, with with_labels(labels, classes)."
            raise _differ("class names", classes, number, part.classes, advice)
        classes = both
    return classes


def _renumbered(part: Samples, starts: dict[Segment, int]) -> Rows:
    """The rows of a part, where its segments have these first rows."""
    shifts = [starts[s] - old for s, old in zip(part.segments, part.starts, strict=False)]
    rows = part.rows
    if isinstance(rows, range) and len({*shifts}) == 1:
        return range(rows.start + shifts[0], rows.stop + shifts[0], rows.step)
    rows = row_array(rows)
    moved: Array = rows + np.array(shifts)[np.searchsorted(part.starts, rows, "right") - 1]
    return moved


def _end_to_end(pieces: list[Rows]) -> Rows:
    """A range if that is possible, since it takes no memory and no room in a pickle."""
    first = end = pieces[0].start if isinstance(pieces[0], range) else 0
    for piece in pieces:
        if not isinstance(piece, range) or piece != range(end, end + len(piece)):
            return np.concatenate([*map(row_array, pieces)])
        end += len(piece)
    return range(first, end)


def join(parts: Sequence[Samples]) -> Samples:
    classes = _common_classes(parts)
    starts: dict[Segment, int] = {}  # Views of one dataset go on sharing its segments.
    total = 0
    for segment in (segment for part in parts for segment in part.segments):
        if segment not in starts:
            starts[segment], total = total, total + len(segment.images)
    rows = _end_to_end([_renumbered(part, starts) for part in parts])
    relabelled = any(part.own_labels is not None for part in parts)
    labels = np.concatenate([part.labels for part in parts]) if relabelled else None
    return Samples(tuple(starts), rows, classes, parts[0].channels_first, labels)
