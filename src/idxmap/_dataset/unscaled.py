"""Warns of pixels in 0..255 that `normalize` leaves as they are, since they are not uint8."""

from weakref import WeakSet

import numpy as np

from idxmap._batch.assembler import Assembler
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap._errors import warn
from idxmap._types import Array

_SAMPLED_VALUES = 1 << 18
_examined: WeakSet[Segment] = WeakSet()


def _look_like_pixels(images: Array) -> bool:
    """Whole numbers in 0..255 that reach its upper half, in rows from all over the array."""
    sample = images[:: max(images.size // _SAMPLED_VALUES, 1)]
    if not sample.size or not (sample.min() >= 0 and 127 < sample.max().item() <= 255):
        return False
    return bool((sample % 1 == 0).all())


def warn_if_unscaled(samples: Samples, assembler: Assembler) -> None:
    """Each segment is examined once, for all views of it."""
    spec = assembler.spec
    if not spec.normalize or samples.dtype == np.uint8 or assembler.dtype.kind != "f":
        return
    if isinstance(spec.dtype, str) and spec.dtype == "native":  # Asks for the stored values.
        return
    moments = [moment for moment in (spec.mean, spec.std) if moment is not None]
    if any(np.max(np.abs(moment)) > 1 for moment in moments):  # Meant for such values.
        return
    new = [segment for segment in samples.segments if segment not in _examined]
    _examined.update(new)
    if found := next((segment for segment in new if _look_like_pixels(segment.images)), None):
        scale = "multiply mean and std by 255" if moments else "pass std=255"
        if spec.mean is not None and spec.std is None:
            scale = "multiply mean by 255 and pass std=255"
        as_bytes = "" if found.image_file else ", or give Dataset images.astype('uint8')"
        warn(
            found.name,
            f"these {samples.dtype.name} values look like pixels in 0..255, but normalize scales "
            f"only uint8, so they stay in 0..255. To scale them, {scale}{as_bytes}. To keep them "
            "as they are, pass normalize=False.",
        )
