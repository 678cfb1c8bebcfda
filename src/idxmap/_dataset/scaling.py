"""Decides whether a dataset's values are divided by 255."""

import numpy as np

from idxmap._batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._errors import DatasetError
from idxmap._pixel_scale import doubt_error, sample_of


def _gives_floats(spec: BatchSpec) -> bool:
    if isinstance(spec.dtype, str) and spec.dtype == "native":  # Asks for the stored values.
        return False
    return np.dtype(spec.dtype).kind == "f"


def _is_meant_for_0_to_255(spec: BatchSpec) -> bool:
    given = [moment for moment in (spec.mean, spec.std) if moment is not None]
    return any(np.max(np.abs(moment), initial=0) > 1 for moment in given)


def divides_by_255(samples: Samples, spec: BatchSpec, normalize: bool | None) -> bool:
    """Work out `normalize`. Whole files or arrays count, so that all views of them agree."""
    if (normalize is not None and not normalize) or not _gives_floats(spec):
        return False
    is_bytes = samples.dtype == np.uint8
    if _is_meant_for_0_to_255(spec):
        if is_bytes and normalize is None:
            raise DatasetError(
                "a mean or std above 1 suits pixels in 0..255, but uint8 is first divided by 255. "
                "Pass normalize=False to keep 0..255, or normalize=True to divide all the same."
            )
        return is_bytes
    for segment in samples.segments:
        if segment.scale_doubt:
            if normalize is None:
                raise doubt_error(segment.name, segment.scale_doubt)
            return True
        if normalize and not is_bytes and sample_of(segment.images).max(initial=0) > 127:
            cause = (
                "normalize=True divides only whole numbers in 0..255, and these are not. Leave it "
                "out, and give the number to divide by as std, such as std=255."
            )
            raise DatasetError._about(segment.name, cause)
    return is_bytes
