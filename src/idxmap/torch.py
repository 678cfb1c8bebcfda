"""PyTorch adapters: a fast `Loader`, and stand-ins for torchvision's MNIST-like datasets."""

from idxmap._errors import require_extra as _require_extra

with _require_extra("torch"):
    from idxmap._torch.loader import Loader
    from idxmap._torch.vision import EMNIST, KMNIST, MNIST, QMNIST, FashionMNIST

__all__ = ["EMNIST", "KMNIST", "MNIST", "QMNIST", "FashionMNIST", "Loader"]
