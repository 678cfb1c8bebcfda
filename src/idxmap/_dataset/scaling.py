"""Decides whether a dataset's values are divided by 255."""

from collections.abc import Iterable

import numpy as np

from idxmap._core.errors import DatasetError, printable
from idxmap._core.pixel_scale import should_divide
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment

_CLASHING_SCALES = ("binary", "bytes"), ("unit", "wide"), ("unit", "large"), ("within", "beyond")


def require_one_scale(segments: Iterable[Segment], advice: str) -> None:
    names = {kind: each.name for each in segments for kind in (each.scale, each.reach)}
    for low, high in _CLASHING_SCALES:
        if low in names and high in names:
            cause = f"its batches end at 1, but {printable(names[high])} has another scale."
            raise DatasetError._about(names[low], f"{cause} Bring them to one scale, or {advice}.")


def _gives_floats(spec: BatchSpec) -> bool:
    if isinstance(spec.dtype, str) and spec.dtype == "native":  # Asks for the stored values.
        return False
    return np.dtype(spec.dtype).kind == "f"


def _has_mean_or_std_above_1(spec: BatchSpec) -> bool:
    given = [moment for moment in (spec.mean, spec.std) if moment is not None]
    return any(np.max(np.abs(moment), initial=0) > 1 for moment in given)


def divides_by_255(samples: Samples, spec: BatchSpec, normalize: bool | None) -> bool:
    """Work out `normalize`. Whole files or arrays count, so that all views of them agree."""
    if (normalize is not None and not normalize) or not _gives_floats(spec):
        return False
    if len(samples.segments) > 1:
        require_one_scale(samples.segments, "pass normalize=False to keep them as they are")
    if _has_mean_or_std_above_1(spec):
        is_bytes = samples.dtype == np.uint8
        reason = "a mean or std above 1 suits pixels in 0..255, but"
        if is_bytes and normalize is None:
            raise DatasetError(
                f"{reason} uint8 is first divided by 255. Pass normalize=False to keep 0..255, "
                "or normalize=True to divide all the same."
            )
        if normalize and not is_bytes:
            raise DatasetError(f"{reason} normalize=True would divide them first. Leave it out.")
        return is_bytes
    answers = [should_divide(each.name, each.scale, normalize) for each in samples.segments]
    return all(answers)
