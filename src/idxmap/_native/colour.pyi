from typing import TypeAlias

from idxmap._core.types import DType, Shape
from idxmap._native.operation import Operation

_Ranges: TypeAlias = tuple[tuple[float, float] | None, ...]

class Recolour(Operation):
    def __init__(self, shape: Shape, dtype: DType, channels: int, grey: bool) -> None: ...

class TensorGrey(Operation):
    def __init__(self, shape: Shape, dtype: DType, whole: bool, fused: bool) -> None: ...

class PillowJitter(Operation):
    def __init__(self, shape: Shape, dtype: DType, ranges: _Ranges, fused: bool) -> None: ...

class TensorJitter(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        ranges: _Ranges,
        fused: bool,
        whole: bool,
        is_v2: bool,
        lanes: int,
    ) -> None: ...
