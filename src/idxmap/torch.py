"""PyTorch adapters: fast stand-ins for torchvision's datasets, `TorchDataset` and `Loader`."""

import typing as _typing

from idxmap._errors import require_extra as _require_extra

with _require_extra("torch"):
    from idxmap._torch.dataset import TorchDataset
    from idxmap._torch.loader import Loader

__all__ = ["EMNIST", "KMNIST", "MNIST", "QMNIST", "FashionMNIST", "Loader", "TorchDataset"]

if _typing.TYPE_CHECKING:
    from idxmap._torch.vision import EMNIST, KMNIST, MNIST, QMNIST, FashionMNIST
else:
    # The stand-ins import torchvision if it is there, which takes a second that the others save.

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'idxmap.torch' has no attribute {name!r}")
        with _require_extra("torch"):
            from idxmap._torch import vision
        return getattr(vision, name)

    def __dir__():
        return sorted({*globals(), *__all__})
