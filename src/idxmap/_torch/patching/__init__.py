"""What `patch()` and `idxmap run` change in a process, and what the latter says at its end."""

from typing import Any

# Stored datasets name torchvision's classes by this package's path.
_STORED_NAMES = "MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"


def __getattr__(name: str) -> Any:
    if name not in _STORED_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from torchvision import datasets

    return getattr(datasets, name)
