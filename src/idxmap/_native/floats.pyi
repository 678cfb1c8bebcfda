from idxmap._core.types import Array, DType, Shape
from idxmap._native.operation import Operation

class Normalize(Operation):
    def __init__(self, shape: Shape, dtype: DType, mean: Array, std: Array) -> None: ...

class RoundToBytes(Operation):
    def __init__(self, shape: Shape, dtype: DType) -> None: ...

class ColumnsToRows(Operation):
    def __init__(
        self, shape: Shape, dtype: DType, weights: bytes, firsts: Array, taps: Array, unfused: Array
    ) -> None: ...

class Warp(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        chooser: Operation,
        nearest: bool,
        fill: bytes,
        is_v2: bool,
        fusing: tuple[bool, bool],
    ) -> None: ...
