from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from idxmap._native.convert import Converter
from idxmap._native.operation import Operation

class Gather:
    def __init__(
        self,
        segments: Sequence[NDArray[Any]],
        rows: range | NDArray[np.int64],
        labels: NDArray[np.int64],
        operations: tuple[Operation, ...],
        converter: Converter,
        mean: NDArray[np.uint8],
        std: NDArray[np.uint8],
        most_threads: Callable[[], int],
    ) -> None: ...
    @property
    def nanoseconds(self) -> float: ...
    def fill(
        self,
        order: NDArray[np.int64],
        start: int,
        stop: int,
        pixels: NDArray[Any],
        labels: NDArray[np.int64] | None,
        key: int = 0,
        first_place: int = 0,
        place_step: int = 1,
        choices: NDArray[np.float64] | None = None,
    ) -> None: ...
