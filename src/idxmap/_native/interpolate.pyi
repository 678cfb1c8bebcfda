from collections.abc import Sequence

from idxmap._core.types import Array, DType, Shape
from idxmap._native.operation import Operation

class Filter:
    def __init__(self, given: int, spans: Array, weights: Array) -> None: ...

class Resample(Operation):
    def __init__(self, shape: Shape, dtype: DType, size: tuple[int, int]) -> None: ...

class ResamplePart(Resample):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        size: tuple[int, int],
        shares: tuple[float, float],
        ratios: tuple[float, float],
        fallback: tuple[int, int],
    ) -> None: ...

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
