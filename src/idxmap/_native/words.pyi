from collections.abc import Callable

from idxmap._core.types import Array

class Words:
    def __init__(
        self,
        take_pairs: Callable[[int], Array],
        take_one: Callable[[int], int],
        fused: bool,
        wraps: bool,
        forced_coin: float | None,
    ) -> None: ...
