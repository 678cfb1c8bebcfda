"""Where one of torchvision's classes keeps its samples, and how it reads a label."""

from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._dataset.samples import Channels

_INT64 = np.dtype(np.int64)


def _as_int64_array(labels: Any) -> Array | None:
    """Return plain int64 labels as an array over their own memory, and None for any others."""
    if type(labels) is torch.Tensor and labels.dtype is torch.int64 and labels.is_cpu:
        return labels.numpy()
    return labels if type(labels) is np.ndarray and labels.dtype == _INT64 else None


class Layout(NamedTuple):
    """The defaults are MNIST's."""

    data: type = torch.Tensor
    """The class of the attribute `data`."""
    channels: Channels = None
    """Where an RGB image has them. None is for grey images."""
    labels: str = "targets"
    """The attribute that has them."""
    is_int: bool = True
    """Whether a label is made an int, or handed on as it is."""
    has_table: bool = False
    """Each sample has a row of labels. With `compat`, its target is the first of them."""

    def target(self, dataset: Any, index: Any) -> Any:
        label = getattr(dataset, self.labels)[index]
        if self.has_table:
            return int(label[0]) if dataset.compat else label
        return int(label) if self.is_int else label

    def targets(self, dataset: Any, positions: Array) -> Array | list[Any]:
        """Return an int64 array if the targets are ints, and else a list."""
        labels = getattr(dataset, self.labels)
        array = _as_int64_array(labels)
        if self.is_int and array is not None:
            if not self.has_table and array.ndim == 1:
                return array.take(positions)
            if self.has_table and array.ndim == 2 and dataset.compat:
                return np.asarray(array[positions, 0])
        if type(labels) is list and not self.has_table:
            targets = [labels[position] for position in positions.tolist()]
            if self.is_int:
                targets = list(map(int, targets))
        else:
            targets = [self.target(dataset, position) for position in positions.tolist()]
        return np.array(targets, np.int64) if set(map(type, targets)) == {int} else targets
