"""Put the stand-ins where torchvision keeps its own classes, and take them out again.

pickle finds a class by its `__module__` and name, and refuses one that is not there. So while
torchvision's classes are replaced they live here, and stored objects name this module's path.
"""

from torchvision import datasets

from idxmap._torch import vision

MNIST = datasets.MNIST
FashionMNIST = datasets.FashionMNIST
KMNIST = datasets.KMNIST
EMNIST = datasets.EMNIST
QMNIST = datasets.QMNIST

_ORIGINALS = [MNIST, FashionMNIST, KMNIST, EMNIST, QMNIST]
_STAND_INS = [getattr(vision, original.__name__) for original in _ORIGINALS]


def patch() -> None:
    # Asking for this function imports a table of classes, which must hold torchvision's own.
    getattr(datasets, "wrap_dataset_for_transforms_v2", None)
    _publish(_STAND_INS)
    _set_module(_ORIGINALS, __name__)


def patch_for_run() -> None:
    """Also let pickles name the stand-ins as torchvision's classes, so that they open anywhere.

    `patch` alone must not: its spawned workers may be unpatched, and would get the wrong class.
    """
    patch()
    _set_module(_STAND_INS, datasets.mnist.__name__)


def unpatch() -> None:
    _publish(_ORIGINALS)
    _set_module(_ORIGINALS, datasets.mnist.__name__)
    _set_module(_STAND_INS, vision.__name__)


def _publish(classes: list[type]) -> None:
    for cls in classes:
        setattr(datasets, cls.__name__, cls)
        setattr(datasets.mnist, cls.__name__, cls)


def _set_module(classes: list[type], module: str) -> None:
    for cls in classes:
        cls.__module__ = module
