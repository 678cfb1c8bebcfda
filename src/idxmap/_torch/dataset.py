"""Any idxmap dataset as a PyTorch one."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
import torch

from idxmap._batch.seeds import NO_DRAWS
from idxmap._batch.spec import BatchSpec
from idxmap._batch.steps import Step, as_steps
from idxmap._dataset.dataset import Dataset
from idxmap._torch.handover import Batch, GetItems, draws_from_torch
from idxmap._types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class TorchDataset(torch.utils.data.Dataset[tuple[torch.Tensor, Any]]):
    """A dataset for an ordinary `DataLoader`, whose batches are each one native call.

    A sample is a float32 tensor, channels first, and its label as an int.

    Args:
        dataset: Any idxmap dataset or view.
        augment: Steps from `idxmap.augment`. Their draws come from torch's generator, as a
            transform's do, so `torch.manual_seed` fixes them.
        normalize: Whether to divide by 255, as in `Dataset.batches`.
        mean: Subtracted after scaling: a number, or one for each channel.
        std: Divided by after that: a number, or one for each channel.
        flatten: Give each image as one row of values.
        one_hot: Give each label as a row of floats instead of an int.

    Raises:
        TypeError: `dataset` is not an `idxmap.Dataset`, or `augment` is not a list of steps.
        ValueError: `mean`, `std` or a step does not fit the images.

    Examples:
        >>> from torch.utils.data import DataLoader
        >>> from idxmap.torch import TorchDataset
        >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
        >>> x, y = next(iter(DataLoader(TorchDataset(ds), batch_size=4)))
        >>> x.shape, y
        (torch.Size([4, 1, 28, 28]), tensor([0, 1, 2, 3]))
    """

    def __init__(
        self,
        dataset: Dataset,
        *,
        augment: Iterable[Step] = (),
        normalize: bool | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        flatten: bool = False,
        one_hot: bool = False,
    ) -> None:
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"expected an idxmap.Dataset, not {type(dataset).__name__}. Use "
                "idxmap.open_dataset, or idxmap.Dataset(images, labels) for arrays."
            )
        spec = BatchSpec(
            mean=mean,
            std=std,
            flatten=flatten,
            one_hot=one_hot,
            augment=as_steps(augment),
            channels_first=True,
        )
        self._dataset, self._assembler = dataset, dataset._assembler(spec, normalize)

    @property
    def dataset(self) -> Dataset:
        """The idxmap dataset that the samples come from."""
        return self._dataset

    def __len__(self) -> int:
        return len(self._dataset)

    def _native_batch(self, positions: Array) -> Batch:
        self._dataset._samples.check_files()  # A DataLoader does not say when a pass begins.
        draws = draws_from_torch() if self._assembler.spec.augment else NO_DRAWS
        images, labels = self._assembler.batch(positions, draws)
        return Batch(torch.from_numpy(images), torch.from_numpy(labels))

    def __getitem__(self, index: SupportsIndex) -> tuple[torch.Tensor, Any]:
        position = self._dataset._samples.checked_position(operator.index(index))
        return self._native_batch(np.array([position], np.int64)).samples()[0]

    @GetItems
    def __getitems__(self, positions: Array) -> Batch | None:
        return self._native_batch(positions) if type(self).__getitem__ is _GET_ITEM else None

    def __repr__(self) -> str:
        steps = "".join(f", {step!r}" for step in self._assembler.spec.augment)
        return f"<TorchDataset: {self._dataset._samples.summary()}{steps}>"


_GET_ITEM = TorchDataset.__getitem__
