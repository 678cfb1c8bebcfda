from idxmap._core.types import Array, DType, Shape
from idxmap._native.words import Words

MAX_SIDE: int
MAX_VALUES: int

def check_shape(shape: Shape) -> None: ...

class Operation:
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...
    @property
    def choice_count(self) -> int: ...
    @property
    def min_words(self) -> int: ...

def choose_all(
    choosers: tuple[Operation, ...], words: Words, count: int, taken: Array | None
) -> Array: ...
