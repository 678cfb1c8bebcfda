"""Seeded splits into disjoint parts."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.batch.seeds import SPLIT, permutation, random_stream


def _two_sizes(fraction: Any, num_samples: int) -> list[int]:
    if fraction is None or isinstance(fraction, str) or not 0 < fraction < 1:
        raise ValueError(
            f"ratio must lie between 0 and 1, or be a list of counts or fractions, not {fraction}"
        )
    first: int = round(fraction * num_samples)
    return [first, num_samples - first]


def part_sizes(ratio: float | Sequence[float], num_samples: int) -> list[int]:
    """Return how many samples each part gets, from one fraction, several fractions, or counts."""
    given = np.asarray(ratio)
    if given.ndim == 0:
        return _two_sizes(ratio, num_samples)
    if given.ndim > 1 or not given.size or given.dtype.kind not in "iuf" or not (given >= 0).all():
        raise ValueError(f"expected counts or fractions, none of them negative, not {ratio}")
    parts = given.tolist()
    total = sum(parts)
    if given.dtype.kind != "f":
        if total != num_samples:
            raise ValueError(f"counts must add up to the {num_samples} samples, not to {total}")
        return list(parts)
    if not math.isclose(total, 1, abs_tol=1e-6):
        raise ValueError(f"fractions must add up to 1, not to {total:g}. Counts must be integers.")
    # Rounding the cuts, not the sizes, keeps the sum right.
    cuts = [min(round(end * num_samples), num_samples) for end in itertools.accumulate(parts[:-1])]
    return [stop - start for start, stop in itertools.pairwise([0, *cuts, num_samples])]


def _quotas(class_counts: Array, sizes: list[int]) -> Array:
    """Return how many of each class (rows) each part (columns) gets: its share, or one more."""
    quotas, remainders = np.divmod(np.outer(class_counts, sizes), class_counts.sum())
    for part, size in enumerate(sizes):
        # Serving first the classes with the most left over always works out (Gale and Ryser).
        left_over = class_counts - quotas.sum(axis=1)
        by_priority = np.lexsort((-remainders[:, part], -left_over))
        missing = size - quotas[:, part].sum()
        quotas[by_priority[:missing], part] += 1
    return quotas


def _stratified(order: Array, labels: Array, sizes: list[int]) -> Array:
    """Regroup shuffled positions part by part, so that each part has its quota of each class."""
    _, classes, class_counts = np.unique(labels[order], return_inverse=True, return_counts=True)
    quotas = _quotas(class_counts, sizes)
    # Class after class, the first samples go to part 0, the next to part 1, and so on.
    part_numbers = np.tile(np.arange(len(sizes)), len(class_counts))
    part_of_sample = np.empty(len(order), np.int64)
    part_of_sample[np.argsort(classes, kind="stable")] = np.repeat(part_numbers, quotas.ravel())
    return order[np.argsort(part_of_sample, kind="stable")]


def split_positions(labels: Array, sizes: list[int], seed: int, stratify: bool) -> list[Array]:
    """Shuffle the positions of `labels` and cut them into parts of these sizes."""
    order = permutation(len(labels), random_stream(seed, SPLIT))
    if stratify and len(order):
        order = _stratified(order, labels, sizes)
    return np.split(order, list(itertools.accumulate(sizes[:-1])))
