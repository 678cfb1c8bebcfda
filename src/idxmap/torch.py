"""PyTorch adapters: fast stand-ins for torchvision's datasets, `TorchDataset` and `Loader`."""

import typing as _typing

from idxmap._errors import require_extra as _require_extra

with _require_extra("torch"):
    from idxmap._torch.dataset import TorchDataset
    from idxmap._torch.loader import Loader

__all__ = [
    "EMNIST",
    "KMNIST",
    "MNIST",
    "QMNIST",
    "FashionMNIST",
    "Loader",
    "TorchDataset",
    "patch",
    "unpatch",
]


def patch() -> None:
    """Replace torchvision's five MNIST classes with the stand-ins, as `idxmap run` does.

    It works before or after torchvision was imported, and calling it again changes nothing. It
    cannot reach a class that was already imported by name, or its subclasses, so call it first.

    Raises:
        ImportError: torchvision is not installed.

    Examples:
        >>> import idxmap.torch
        >>> idxmap.torch.patch()
        >>> from torchvision.datasets import MNIST
        >>> MNIST is idxmap.torch.MNIST
        True
        >>> idxmap.torch.unpatch()
    """
    from idxmap._torch import patching

    patching.patch()


def unpatch() -> None:
    """Give torchvision its own classes back. Datasets that were made meanwhile stay stand-ins.

    Raises:
        ImportError: torchvision is not installed.

    Examples:
        >>> import idxmap.torch
        >>> from torchvision import datasets
        >>> idxmap.torch.patch()
        >>> idxmap.torch.unpatch()
        >>> datasets.MNIST is idxmap.torch.MNIST
        False
    """
    from idxmap._torch import patching

    patching.unpatch()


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
