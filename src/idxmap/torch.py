"""PyTorch adapters: fast stand-ins for torchvision's datasets, `TorchDataset` and `Loader`."""

import sys as _sys
import typing as _typing

from idxmap._core.errors import require_extra as _require_extra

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
    """Let idxmap make the samples of torchvision's datasets, as `idxmap run` does.

    The classes stay torchvision's, and read their files themselves. So this also reaches names,
    subclasses, datasets and loaders from before it. A `DataLoader` of which every part is known
    gets a native iterator, and starts no workers.

    Calling it again changes nothing. If the patch fails, it prints one line, and the program goes
    on at torchvision's speed.

    Raises:
        ImportError: torchvision is not installed.

    Examples:
        >>> import idxmap.torch
        >>> from torchvision.datasets import MNIST
        >>> idxmap.torch.patch()
        >>> hasattr(MNIST, "__getitems__")  # By which a DataLoader asks for whole batches.
        True
        >>> idxmap.torch.unpatch()
    """
    import torchvision  # noqa: F401

    try:
        from idxmap._torch.patching import classes

        classes.patch()
    except Exception as error:
        print(f"idxmap: torchvision stays unpatched: {error!r}", file=_sys.stderr)


def unpatch() -> None:
    """Undo `patch`, also for the datasets that were made meanwhile.

    Raises:
        ImportError: torchvision is not installed.

    Examples:
        >>> import idxmap.torch
        >>> from torchvision.datasets import MNIST
        >>> idxmap.torch.patch()
        >>> idxmap.torch.unpatch()
        >>> hasattr(MNIST, "__getitems__")
        False
    """
    from idxmap._torch.patching import classes

    classes.unpatch()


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
