"""A user's program, which mypy checks against the installed wheel."""

from typing import assert_type

import numpy as np

import idxmap

dataset = idxmap.open_dataset("data")
assert_type(dataset.split(), tuple[idxmap.Dataset, idxmap.Dataset])
assert_type(dataset.stats().mean, float)
assert_type(idxmap.read_header("a.gz").shape, tuple[int, ...])
assert_type(idxmap.cache.entries(), list[idxmap.cache.CacheEntry])
images: np.ndarray = idxmap.load("a.gz", dtype=np.float32)

# Strict mypy reports an ignore that is not needed, so these fail if the types decay to Any.
text: str = idxmap.load_labels("a.gz")  # type: ignore[assignment]
idxmap.load("a.gz", mmap="r+")  # type: ignore[arg-type]
idxmap.no_such_name()  # type: ignore[attr-defined]
