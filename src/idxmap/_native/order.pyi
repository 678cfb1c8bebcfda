import numpy as np
from numpy.typing import NDArray

def shuffle(items: NDArray[np.int64], draws: NDArray[np.uint64], start: int) -> None: ...
def make_guide(cumulative: NDArray[np.float64], guide: NDArray[np.uint32]) -> None: ...
def draw_weighted(
    cumulative: NDArray[np.float64],
    guide: NDArray[np.uint32],
    draws: NDArray[np.uint64],
    chosen: NDArray[np.int64],
) -> None: ...
