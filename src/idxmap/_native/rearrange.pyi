from idxmap._core.types import DType, Shape
from idxmap._native.operation import Operation

class Window(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        size: tuple[int, int],
        tops: range,
        lefts: range,
        fill: bytes,
    ) -> None: ...

class Mirror(Operation):
    def __init__(self, shape: Shape, dtype: DType, chance: float, vertical: bool) -> None: ...

class EraseRectangle(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        chance: float,
        shares: tuple[float, float],
        ratios: tuple[float, float],
        fill: bytes,
    ) -> None: ...

class Lookup(Operation):
    def __init__(self, shape: Shape, dtype: DType, table: bytes, made_dtype: DType) -> None: ...

class Pick(Operation):
    def __init__(self, shape: Shape, dtype: DType, made_shape: Shape, places: bytes) -> None: ...

class Interleave(Operation):
    def __init__(self, shape: Shape, dtype: DType) -> None: ...
