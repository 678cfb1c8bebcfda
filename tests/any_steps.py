"""Any steps with any arguments on any images, for the property test and the fuzz target."""

import numpy as np

from idxmap import Dataset
from idxmap._native.convert import use_vector
from idxmap.augment import Affine, Crop, Elastic, Erase, Flip, Pad, Resize, ResizedCrop

_EXTREMES = [0, 1, -1, 0.5, 90, 270, 1e-300, 1e-30, 1e9, 1e300, -1.7e308, 1.7e308, 2**18, 2**31]
_KINDS = ["u1"] * 6 + ["i1", ">i2", "u4", "i8", "f4", ">f8", "?"]
_OUTSIDE = 100  # No image or fill holds this much, but the memory around the images does.


def check_steps(data):
    """The steps that these bytes spell are refused by name, or give values from the image."""
    numbers = iter(data)

    def pick(options):
        return options[next(numbers, 0) % len(options)]

    def real(most):
        if pick(range(8)) == 7:
            return pick([*_EXTREMES, np.nan, np.inf])
        return pick(range(256)) / 255 * most

    def span(most, count=2):
        return sorted(real(most) for _ in range(count))

    def whole(least):
        return [pick([*range(least, 45), 2**18, -(2**31)]) for _ in range(pick([1, 2, 2, 4]))]

    makers = [
        lambda: Pad(whole(-6), 1),
        lambda: Crop(whole(1)[:2], whole(-3), 1, pick([False, True])),
        lambda: Flip(real(1), pick([False, True])),
        lambda: Resize([min(side, 300) for side in whole(1)[:2]]),
        lambda: ResizedCrop([min(side, 300) for side in whole(1)[:2]], span(1.5), span(4)),
        lambda: Affine(
            span(400),
            span(1),
            [x or 1 for x in span(4)],
            span(99, 4),
            pick(["bilinear", "nearest"]),
            1,
        ),
        lambda: Elastic(span(200), span(9), 1),
        lambda: Erase(real(1), span(1), [x or 1 for x in span(9)], 1),
    ]
    shape, kind = (pick(range(1, 41)), pick(range(1, 41)), pick([1, 1, 2, 3])), pick(_KINDS)
    steps = [pick(makers)() for _ in range(pick([1, 1, 2, 3]))]
    if any(np.max(getattr(step, "padding", 0)) > 99 for step in steps if type(step) is Pad):
        return  # That may be sound, and take gigabytes.
    # One image between guards, and one in an allocation of its own for a sanitizer to guard.
    around = np.full((3, *shape), 127, kind)
    around[1] = np.random.default_rng(len(data)).integers(1, _OUTSIDE, shape)
    results = []
    for images, vector in (around[1:2], False), (around[1:2].copy(), True):
        try:
            batches = Dataset(images, channels="last")[[0, 0, 0]].batches(
                seed=0, dtype="native", augment=steps
            )
        except ValueError as error:
            assert any(str(error).startswith(repr(step)) for step in steps)
            return
        use_vector(vector)
        ((found, _),) = batches
        use_vector(True)
        results.append(found.tobytes())
        assert 0.999 <= found.min() <= found.max() < _OUTSIDE
    assert results[0] == results[1]
