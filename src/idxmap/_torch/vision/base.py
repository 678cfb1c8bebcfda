"""The classes above the stand-ins: torchvision's, if it is there."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from idxmap._core.io.paths import local_path
from idxmap._torch.serving.plan import Transform

try:
    from torchvision import datasets as _torchvision_datasets
except Exception:  # It is optional, and beside the wrong torch it raises RuntimeError.
    _torchvision_datasets = None


def _counterpart(name: str) -> Any:
    """A base class by which `isinstance` and torchvision's own functions know a stand-in."""
    if _torchvision_datasets:
        return getattr(_torchvision_datasets, name)
    return type(name, (torch.utils.data.Dataset,), {})


if TYPE_CHECKING:
    TorchvisionMNIST = torch.utils.data.Dataset[tuple[Any, Any]]
    TorchvisionFashionMNIST = TorchvisionMNIST
    TorchvisionKMNIST = TorchvisionMNIST
    TorchvisionEMNIST = TorchvisionMNIST
    TorchvisionQMNIST = TorchvisionMNIST
else:
    TorchvisionMNIST = _counterpart("MNIST")
    TorchvisionFashionMNIST = _counterpart("FashionMNIST")
    TorchvisionKMNIST = _counterpart("KMNIST")
    TorchvisionEMNIST = _counterpart("EMNIST")
    TorchvisionQMNIST = _counterpart("QMNIST")


class Base(TorchvisionMNIST):
    """Stands where VisionDataset does, for a subclass that calls `super(MNIST, self).__init__`."""

    transforms: Any = None

    def __init__(
        self,
        root: Any = None,
        transforms: Any = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        if isinstance(root, str | os.PathLike) and local_path(root) != os.fspath(root):
            root = local_path(root) if isinstance(root, str) else Path(local_path(root))
        self.root = root
        self.transform = transform
        self.target_transform = target_transform
        if _torchvision_datasets and (transform is not None or target_transform is not None):
            transforms = _torchvision_datasets.vision.StandardTransform(transform, target_transform)
        if self.transforms is None:
            self.transforms = transforms
