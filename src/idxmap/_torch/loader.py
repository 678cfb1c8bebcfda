"""Native batches as tensors."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import distributed

from idxmap._dataset.dataset import Dataset


class Loader:
    """Yields `(images, labels)` tensors, channels first, that share the batches' memory.

    The options are those of `Dataset.batches`. Unless they name a rank or a world size, both
    come from `torch.distributed` if that is initialised; shuffling then needs a seed.
    """

    def __init__(self, dataset: Dataset, batch_size: int = 64, **batch_options: Any) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"expected an idxmap.Dataset, not {type(dataset).__name__}. Use "
                "idxmap.open_dataset, or a DataLoader for a dataset with transforms."
            )
        placed = batch_options.keys() & {"rank", "world_size"}
        if not placed and distributed.is_available() and distributed.is_initialized():
            batch_options.update(
                rank=distributed.get_rank(), world_size=distributed.get_world_size()
            )
        self.dataset = dataset
        self._batches = dataset.batches(batch_size, **batch_options)._with_channels_first()

    def __len__(self) -> int:
        return len(self._batches)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass."""
        self._batches.set_epoch(epoch)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, ...]]:
        share = torch.from_numpy
        return ((*map(share, batch),) for batch in self._batches)

    def __repr__(self) -> str:
        return f"<Loader: {self._batches._summary()}>"

    def _repr_html_(self) -> str:
        return self._batches._repr_html_()
