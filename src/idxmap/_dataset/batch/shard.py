"""One rank's part of an epoch, cut into batches."""

from collections.abc import Iterator

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.batch.arguments import at_least


class Shard:
    """Every `world_size`-th sample of an epoch. All ranks get the same number of batches."""

    def __init__(
        self, num_samples: int, batch_size: int, rank: int, world_size: int, drop_last: bool
    ) -> None:
        self.batch_size = at_least("batch_size", batch_size, 1)
        self.world_size = at_least("world_size", world_size, 1)
        self.rank = at_least("rank", rank, 0)
        if rank >= world_size:
            raise ValueError(f"rank must be below world_size ({world_size}), not {rank}")
        self._num_samples = num_samples
        self._drop_last = drop_last
        self.num_batches, left_over = divmod(num_samples, self.batch_size * self.world_size)
        if left_over and not drop_last:
            self.num_batches += 1
        if left_over and self.num_batches == 0:
            raise ValueError(
                f"drop_last=True would leave no batch: {num_samples} samples do not fill one of "
                f"{batch_size} on each of {world_size} rank(s). Use a smaller batch_size, or "
                "drop_last=False."
            )
        if self.num_batches * self.world_size > num_samples:
            raise ValueError(
                f"{num_samples} samples in batches of {batch_size} cannot give each of "
                f"{world_size} ranks the same number of non-empty batches with every sample seen "
                "once. Use drop_last=True, a larger batch_size or fewer ranks."
            )

    def for_rank(self, rank: int, world_size: int) -> "Shard":
        return Shard(self._num_samples, self.batch_size, rank, world_size, self._drop_last)

    def take(self, order: Array) -> Array:
        """Return this rank's positions in the order of a whole epoch."""
        return np.ascontiguousarray(order[self.rank :: self.world_size])

    def bounds(self, shard_size: int, first_batch: int) -> Iterator[int]:
        """Yield where `first_batch` starts in the shard, and then where each batch ends."""
        size = self.batch_size
        count = self.num_batches
        # A rank that is one sample short may have to keep one back for its last batch.
        for batch in range(first_batch, count + 1):
            yield min(batch * size, shard_size - count + batch)
