from idxmap._core.types import DType, Shape

MAX_SIDE: int
MAX_VALUES: int

def check_shape(shape: Shape) -> None: ...

class Operation:
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def min_words(self) -> int: ...
