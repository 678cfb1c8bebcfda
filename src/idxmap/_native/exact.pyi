from collections.abc import Callable, Sequence

from idxmap._core.types import DType, Shape
from idxmap._native.operation import Operation

class Sometimes(Operation):
    def __init__(
        self, shape: Shape, dtype: DType, chance: float, operations: tuple[Operation, ...]
    ) -> None: ...

class PaddedWindow(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        size: tuple[int, int],
        rows: tuple[int, ...],
        columns: tuple[int, ...],
        drawn: tuple[bool, bool],
        fill: bytes = b"",
    ) -> None: ...

class Resize(Operation):
    def __init__(
        self, shape: Shape, dtype: DType, size: tuple[int, int], either_order: bool
    ) -> None: ...

class TorchByteResize(Resize): ...

class Rectangles:
    def __init__(
        self,
        shares: Sequence[float],
        log_ratios: Sequence[float],
        torch_exp: Callable[[float], float],
    ) -> None: ...

class Erase(Operation):
    def __init__(self, shape: Shape, dtype: DType, rectangles: Rectangles, fill: bytes) -> None: ...

class ResizedCrop(Resize):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        size: tuple[int, int],
        either_order: bool,
        rectangles: Rectangles,
        fallback: tuple[int, int, int, int],
    ) -> None: ...

class Rotation(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        nearest: bool,
        centre: tuple[float, float],
        fill: bytes,
        degrees: tuple[float, float],
    ) -> None: ...

class Affine(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        nearest: bool,
        centre: tuple[float, float],
        fill: bytes,
        ranges: tuple[tuple[float, float] | None, ...],
        is_v2: bool,
    ) -> None: ...

class TensorRotation(Operation):
    def __init__(
        self,
        shape: Shape,
        dtype: DType,
        nearest: bool,
        centre: tuple[float, float],
        fill: bytes,
        ranges: tuple[tuple[float, float] | None, ...],
        is_v2: bool,
        plain_turn: int,
    ) -> None: ...
