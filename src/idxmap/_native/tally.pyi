import numpy as np
from numpy.typing import NDArray

def tally(images: NDArray[np.uint8], totals: NDArray[np.uint64]) -> int: ...
