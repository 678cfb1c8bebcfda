from typing import Any

import numpy as np
from numpy.typing import NDArray

from idxmap._native.convert import Converter

def shuffle(items: NDArray[np.int64], draws: NDArray[np.uint64], start: int) -> None: ...

class Gather:
    def __init__(
        self,
        images: NDArray[Any],
        labels: NDArray[np.int64],
        rows: NDArray[np.int64],
        converter: Converter,
        mean: NDArray[np.uint8],
        std: NDArray[np.uint8],
    ) -> None: ...
    def fill(
        self, start: int, stop: int, pixels: NDArray[Any], labels: NDArray[np.int64]
    ) -> None: ...
