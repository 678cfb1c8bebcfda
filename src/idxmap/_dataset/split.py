"""Seeded splits into disjoint parts."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from idxmap._batch.seeds import SPLIT, permutation, random_stream
from idxmap._types import Array


def part_sizes(ratio: float | Sequence[float], samples: int) -> list[int]:
    """How many samples each part gets, from one fraction, several fractions, or counts."""
    given = np.asarray(ratio)
    if given.ndim == 0:
        fraction: Any = ratio
        if fraction is None or isinstance(fraction, str) or not 0 < fraction < 1:
            raise ValueError(
                f"ratio must lie between 0 and 1, or be a list of counts or fractions, not {ratio}"
            )
        first: int = round(fraction * samples)
        return [first, samples - first]
    if given.ndim > 1 or not given.size or given.dtype.kind not in "iuf" or not (given >= 0).all():
        raise ValueError(f"expected counts or fractions, none of them negative, not {ratio}")
    parts = given.tolist()
    if given.dtype.kind != "f":
        if sum(parts) != samples:
            raise ValueError(f"counts must add up to the {samples} samples, not to {sum(parts)}")
        return list(parts)
    if not math.isclose(sum(parts), 1, abs_tol=1e-6):
        raise ValueError(
            f"fractions must add up to 1, not to {sum(parts):g}. Counts must be integers."
        )
    ends = [min(round(end * samples), samples) for end in itertools.accumulate(parts[:-1])]
    return [stop - start for start, stop in itertools.pairwise([0, *ends, samples])]


def _quotas(counts: Array, sizes: list[int]) -> Array:
    """How many of each class (rows) each part (columns) gets: its share, or one more."""
    quotas, lost = np.divmod(np.outer(counts, sizes), counts.sum())
    for part, size in enumerate(sizes):
        # Serving first the classes with the most left over always works out (Gale and Ryser).
        left_over = counts - quotas.sum(axis=1)
        quotas[np.lexsort((-lost[:, part], -left_over))[: size - quotas[:, part].sum()], part] += 1
    return quotas


def split_positions(labels: Array, sizes: list[int], seed: int, stratify: bool) -> list[Array]:
    """Shuffle the positions of `labels` and cut them into parts of these sizes."""
    order = permutation(len(labels), random_stream(seed, SPLIT))
    if stratify and len(order):
        _, classes, counts = np.unique(labels[order], return_inverse=True, return_counts=True)
        parts = np.empty(len(order), np.int64)
        dealt = np.repeat(np.tile(range(len(sizes)), len(counts)), _quotas(counts, sizes).ravel())
        parts[np.argsort(classes, kind="stable")] = dealt
        order = order[np.argsort(parts, kind="stable")]
    return np.split(order, list(itertools.accumulate(sizes[:-1])))
