from collections.abc import Sequence

from idxmap._native.operation import Operation
from idxmap._types import Array, DType, Shape

class Filter:
    def __init__(self, given: int, bands: Array, weights: Array) -> None: ...

class Resample(Operation):
    def __init__(self, shape: Shape, dtype: DType, down: Filter, across: Filter) -> None: ...

class AffineWarp(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        ranges: Sequence[tuple[float, float]],
        nearest: bool,
        fill: bytes,
    ) -> None: ...

class ElasticWarp(Operation):
    def __init__(
        self, shape: Shape, dtype: DType, filters: Sequence[Filter], fill: bytes
    ) -> None: ...
