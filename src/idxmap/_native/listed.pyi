from typing import Any

from numpy.typing import NDArray

def ints_at(values: list[Any], keys: NDArray[Any]) -> NDArray[Any] | None: ...
