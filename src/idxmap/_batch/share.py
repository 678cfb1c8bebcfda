"""One rank's share of an epoch, cut into batches."""

from collections.abc import Iterator

import numpy as np

from idxmap._batch.arguments import at_least
from idxmap._types import Array


class Share:
    """The ranks together take each place of the order once, in equally many batches."""

    def __init__(
        self, samples: int, batch_size: int, rank: int, world_size: int, drop_last: bool
    ) -> None:
        self.batch_size = at_least("batch_size", batch_size, 1)
        self.world_size = at_least("world_size", world_size, 1)
        self.rank = at_least("rank", rank, 0)
        if rank >= world_size:
            raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
        self.steps, rest = divmod(samples, self.batch_size * self.world_size)
        if rest and not drop_last:
            self.steps += 1
        if self.steps * self.world_size > samples:
            raise ValueError(
                f"{samples} samples in batches of {batch_size} cannot give each of {world_size} "
                "ranks the same number of non-empty batches with every sample seen once. "
                "Use drop_last=True, a larger batch_size or fewer ranks."
            )

    def take(self, order: Array) -> Array:
        return np.ascontiguousarray(order[self.rank :: self.world_size])

    def bounds(self, taken: int, skip: int) -> Iterator[int]:
        """Where batch `skip` starts among the `taken` samples, then where each batch ends."""
        size, steps = self.batch_size, self.steps
        # A rank that is one sample short may have to keep one back for its last batch.
        return (min(step * size, taken - steps + step) for step in range(skip, steps + 1))
