"""Datasets with the arguments, folders and items of torchvision's.

Stored stand-ins name these classes by this module's path. Format 1 held `_origin` and `_rows`, and
`data` only if that had been altered. Format 2 always holds `data`, and names nothing else of ours.
"""

import os
from collections.abc import Iterable
from multiprocessing.context import get_spawning_popen
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._core.cached_property import cached_property
from idxmap._core.errors import DatasetError, DownloadError, warn
from idxmap._core.known_file import Identity, KnownFile
from idxmap._core.load import load
from idxmap._core.options import DEFAULTS
from idxmap._core.types import Array, StrPath
from idxmap._dataset.segment import Segment
from idxmap._open.catalog.published import CATALOG, Published
from idxmap._torch.serving.handover import Batch, GetItems, Sample
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.plan import Plan, Transform
from idxmap._torch.serving.server import SERVED, Served, Server
from idxmap._torch.uncompiled import uncompiled
from idxmap._torch.vision.base import (
    Base,
    TorchvisionEMNIST,
    TorchvisionFashionMNIST,
    TorchvisionKMNIST,
    TorchvisionQMNIST,
)
from idxmap._torch.vision.files import Files
from idxmap._torch.vision.resources import Mapped, published_resources, qmnist_resources

_NUMBERS = "zero one two three four five six seven eight nine"
_NEVER_STORED = "_mapped", "_watch", "_server"


class MNIST(Files):
    """Like `torchvision.datasets.MNIST`, but a `DataLoader` gets whole batches from native code.

    A sample is a Pillow image and an int, each after its transform.

    Args:
        root: The folder above `MNIST/raw`, as in torchvision. The files may be compressed.
        train: True for the training split, False for the test split.
        transform: A function to apply to each image.
        target_transform: A function to apply to each label.
        download: Fetch the files if they are missing.
        fuse: None runs as many steps natively as it can. True runs all of them natively, or raises.
            False runs none natively. The bits and draws are torchvision's in each case, and the
            `repr` says what is native.

    Attributes:
        data (torch.Tensor): The images as uint8. Writing to it never changes a file.
        targets (torch.Tensor): The labels as int64.
        classes: torchvision's name for each class.
        train_data (torch.Tensor): An older name for `data`, as is `test_data`.
        train_labels (torch.Tensor): An older name for `targets`, as is `test_labels`.

    Raises:
        DatasetError: The files are missing and `download` is False, or they do not belong together.
        DownloadError: No mirror delivered a sound file.
        ValueError: `fuse` is True, and the transform cannot run natively.

    Examples:
        The first two lines make small files in place of a download.

        >>> images = np.zeros((3, 28, 28), np.uint8)
        >>> idxmap.Dataset(images, [3, 1, 4]).save("sample/MNIST/raw")
        >>> from torch.utils.data import DataLoader
        >>> from torchvision.transforms import ToTensor
        >>> from idxmap.torch import MNIST
        >>> train = MNIST("sample", transform=ToTensor())
        >>> x, y = next(iter(DataLoader(train, batch_size=2)))
        >>> x.shape, y
        (torch.Size([2, 1, 28, 28]), tensor([3, 1]))
    """

    _catalog_entry = CATALOG["mnist"]
    classes: list[str] = [f"{digit} - {word}" for digit, word in enumerate(_NUMBERS.split())]
    mirrors = list(_catalog_entry.mirrors)
    resources: Any = published_resources(_catalog_entry)
    _layout = Layout()
    _fuse: bool | None = None

    @uncompiled
    def __init__(
        self,
        root: StrPath,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
        *,
        fuse: bool | None = None,
    ) -> None:
        if fuse not in (None, True, False):
            raise ValueError(f"fuse must be None, True or False, not {fuse!r}")
        Base.__init__(self, root, None, transform, target_transform)
        self.train = train
        self._fuse = None if fuse is None else bool(fuse)
        if download:
            type(self).download(self)  # A subclass may keep the argument under this name.
        self.data, self.targets = self._load_data()
        if fuse:
            self._check_fused()

    @cached_property
    def _server(self) -> Server:
        return Server(self, Layout(), is_off=self._fuse is False)

    def __len__(self) -> int:
        return len(self.data)

    @uncompiled
    def __getitem__(self, index: int) -> Sample:
        if self._watch:
            self._watch.check_if_due()
        return self._server.sample(self, self._layout, index) or self._through_pillow(index)

    def _through_pillow(self, index: int) -> Sample:
        image = Image.fromarray(self.data[index].numpy())
        target = self._layout.target(self, index)
        if self.transform is not None:
            image = self.transform(image)
        if self.target_transform is not None:
            target = self.target_transform(target)
        return image, target

    @GetItems
    def __getitems__(self, positions: Array) -> Batch | list[Sample] | None:
        if self._watch:
            self._watch.check()
        if type(self).__getitem__ is not _GET_ITEM:
            return None
        if self._fuse:
            self._check_fused()
        return self._server.batch(self, self._layout, positions, MNIST._through_pillow)

    def _served(self) -> Served:
        if self._fuse:
            self._check_fused()
        check_files = self._watch.check if self._watch else None
        return Served(self._server, self._layout, self, check_files, sends_data=False)

    def _batch_plan(self) -> Plan:
        if type(self).__getitem__ is not _GET_ITEM:
            return Plan(f"{type(self).__name__} makes its samples itself")
        return self._server.plan(self, Layout())

    def _check_fused(self) -> None:
        plan = self._batch_plan()
        if plan.tail:
            raise ValueError(
                f"fuse=True, but {plan.reason}. Change the transform, or leave out fuse."
            )

    def download(self) -> None:
        """Fetch the files if this split's are missing: as in torchvision, the other split's too.

        `download=True` calls this. If only the other split fails, that is a warning.

        Raises:
            DownloadError: No mirror delivered a sound file.

        Examples:
            >>> from idxmap.torch import MNIST
            >>> images = np.zeros((3, 28, 28), np.uint8)
            >>> idxmap.Dataset(images, [3, 1, 4]).save("sample/MNIST/raw")
            >>> MNIST("sample").download()  # The files are there: nothing is fetched.
        """
        self._fetch_missing_files()

    @property
    def raw_folder(self) -> str:
        """Where torchvision keeps the files: `root`, then the name of the class, then `raw`."""
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label for each name in `classes`."""
        return {name: label for label, name in enumerate(self.classes)}

    # torchvision's older names, which many tutorials still use.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    def extra_repr(self) -> str:
        """Describe the split for `repr`. A subclass may override this to say more.

        Returns:
            One line that names the split.

        Examples:
            >>> from idxmap.torch import MNIST
            >>> images = np.zeros((3, 28, 28), np.uint8)
            >>> idxmap.Dataset(images, [3, 1, 4]).save("sample/MNIST/raw")
            >>> MNIST("sample").extra_repr()
            'Split: Train'
        """
        by_flag = "Train" if self.train else "Test"
        return f"Split: {self._named_split() or by_flag}"

    @uncompiled
    def __repr__(self) -> str:
        lines = [f"Number of datapoints: {len(self)}", f"Location: {self.raw_folder}"]
        lines += self.extra_repr().splitlines()
        if self.transform is not None:
            lines += f"Transform: {self.transform!r}".splitlines()
        if self.target_transform is not None:
            lines += f"Target transform: {self.target_transform!r}".splitlines()
        lines.append(f"Batches: {self._describe_batches()}")
        return "\n    ".join([f"Dataset {type(self).__name__}", *lines])

    def _describe_batches(self) -> str:
        plan = self._batch_plan()
        if plan.tail and self._fuse:
            return f"an error with fuse=True, since {plan.reason}"
        return plan.describe(self.target_transform)

    def __getstate__(self) -> dict[str, Any]:
        """With the data, except for a worker that is being spawned and can map the same."""
        state = {name: value for name, value in vars(self).items() if name not in _NEVER_STORED}
        if get_spawning_popen() and self._mapped and self._mapped.equals(state.get("data")):
            del state["data"]
            state["_mapped"] = self._mapped
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        origin = own.pop("_origin", None)
        if origin:  # Format 1.
            file = KnownFile(origin.paths[0], Identity(origin.stamps[0]), DEFAULTS)
            self._mapped = Mapped(file, own.pop("_rows"))
        if "data" not in state and self._mapped:
            self.data = torch.from_numpy(self._mapped.array("c"))


_GET_ITEM = MNIST.__getitem__
SERVED[_GET_ITEM] = MNIST._served


class FashionMNIST(MNIST, TorchvisionFashionMNIST):
    """Like `torchvision.datasets.FashionMNIST`.

    It has the arguments, attributes and errors of `MNIST`. Its files are in `FashionMNIST/raw`.

    Examples:
        >>> from idxmap.torch import FashionMNIST
        >>> images = np.zeros((2, 28, 28), np.uint8)
        >>> idxmap.Dataset(images, [7, 1]).save("sample/FashionMNIST/raw")
        >>> train = FashionMNIST("sample")
        >>> image, label = train[0]
        >>> image.size, train.classes[label]
        ((28, 28), 'Sneaker')
    """

    _catalog_entry = CATALOG["fashion-mnist"]
    classes = list(_catalog_entry.classes)
    mirrors = list(_catalog_entry.mirrors)
    resources = published_resources(_catalog_entry)


class KMNIST(MNIST, TorchvisionKMNIST):
    """Like `torchvision.datasets.KMNIST`.

    It has the arguments, attributes and errors of `MNIST`. Its files are in `KMNIST/raw`.

    Examples:
        >>> from idxmap.torch import KMNIST
        >>> images = np.zeros((2, 28, 28), np.uint8)
        >>> idxmap.Dataset(images, [1, 0]).save("sample/KMNIST/raw", "test")
        >>> test = KMNIST("sample", train=False)
        >>> [test.classes[label] for image, label in test]
        ['ki', 'o']
    """

    _catalog_entry = CATALOG["kmnist"]
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
    mirrors = list(_catalog_entry.mirrors)
    resources = published_resources(_catalog_entry)


class EMNIST(MNIST, TorchvisionEMNIST):
    """Like `torchvision.datasets.EMNIST`: images are transposed, and letters count from 1.

    It has the attributes and errors of `MNIST`. For upright images, use `idxmap.open_dataset`.

    Args:
        root: The folder above `EMNIST/raw`, as in torchvision.
        split: "byclass", "bymerge", "balanced", "letters", "digits" or "mnist".
        **kwargs: The other arguments of `MNIST`, such as `train` and `transform`.

    Raises:
        ValueError: `split` is none of those.

    Examples:
        >>> from idxmap.torch import EMNIST
        >>> ds = idxmap.Dataset(np.zeros((2, 28, 28), np.uint8), [1, 26])
        >>> ds.save("sample/EMNIST/raw", "emnist-letters-train")
        >>> letters = EMNIST("sample", "letters")
        >>> [letters.classes[label] for image, label in letters]
        ['a', 'z']
    """

    classes_split_dict = {
        name.removeprefix("emnist-"): list(published.stored_classes)
        for name, published in CATALOG.items()
        if published.folder == "emnist"
    }
    splits = tuple(classes_split_dict)
    ((url, md5),) = published_resources(CATALOG["emnist-mnist"])
    url = CATALOG["emnist-mnist"].mirrors[0] + url

    @uncompiled
    def __init__(self, root: StrPath, split: str, **kwargs: Any) -> None:
        if split not in self.splits:
            raise ValueError(f"split must be one of {', '.join(self.splits)}, not {split!r}")
        self.split = split
        self.training_file = f"training_{split}.pt"
        self.test_file = f"test_{split}.pt"
        self.classes = list(self.classes_split_dict[split])
        super().__init__(root, **kwargs)

    @property
    def _catalog_entry(self) -> Published:  # type: ignore[override]
        return CATALOG[f"emnist-{self.split}"]

    def _addresses(self) -> Iterable[tuple[str, str | None]]:
        return [(self.url, self.md5)]


class QMNIST(MNIST, TorchvisionQMNIST):
    """Like `torchvision.datasets.QMNIST`: `targets` has all eight columns.

    It has the attributes and errors of `MNIST`.

    Args:
        root: The folder above `QMNIST/raw`, as in torchvision.
        what: "train", "test", "test10k", "test50k" or "nist". None leaves the choice to `train`.
        compat: True gives a sample's class as its label; False gives its whole row of `targets`.
        train: Chooses "train" or "test" if `what` is None.
        **kwargs: The other arguments of `MNIST`, such as `transform` and `download`.

    Raises:
        DatasetError: `compat` is False, and the label file holds only the classes.

    Examples:
        >>> import os
        >>> from idxmap.torch import QMNIST
        >>> os.makedirs("sample/QMNIST/raw")
        >>> stem = "sample/QMNIST/raw/qmnist-train"
        >>> idxmap.save(f"{stem}-images-idx3-ubyte", np.zeros((1, 28, 28), "u1"))
        >>> idxmap.save(f"{stem}-labels-idx2-int", np.full((1, 8), 5, "i4"))
        >>> QMNIST("sample")[0][1]
        5
        >>> QMNIST("sample", compat=False)[0][1].shape
        torch.Size([8])
    """

    _catalog_entry = CATALOG["qmnist"]
    resources = qmnist_resources()

    @uncompiled
    def __init__(
        self,
        root: StrPath,
        what: str | None = None,
        compat: bool = True,
        train: bool = True,
        **kwargs: Any,
    ) -> None:
        self.what = what or ("train" if train else "test")
        self.compat = compat
        self.data_file = self.training_file = self.test_file = f"{self.what}.pt"
        super().__init__(root, train, **kwargs)

    def _named_split(self) -> str:
        return self.what

    def _addresses(self) -> Iterable[tuple[str, str | None]]:
        return [resource for pair in self.resources.values() for resource in pair]

    def download(self) -> None:
        """Fetch this split's files if they are missing, or if the labels are only the classes.

        Raises:
            DownloadError: No mirror delivered a sound file. If only the table of labels is missing
                and `compat` is True, that is a warning instead.

        Examples:
            >>> import os
            >>> from idxmap.torch import QMNIST
            >>> os.makedirs("sample/QMNIST/raw")
            >>> stem = "sample/QMNIST/raw/qmnist-train"
            >>> images = np.zeros((1, 28, 28), np.uint8)
            >>> idxmap.save(f"{stem}-images-idx3-ubyte", images)
            >>> idxmap.save(f"{stem}-labels-idx2-int", np.full((1, 8), 5, "i4"))
            >>> QMNIST("sample").download()  # The files are there: nothing is fetched.
        """
        try:
            if self._check_exists():
                self._locate_files(self._split_files(), download=True)
        except DownloadError as error:
            if not self.compat:
                raise
            warn(self.raw_folder, f"the table of labels could not be downloaded. {error}")
        super().download()

    def _read_targets(self, segment: Segment) -> Array:
        table = load(segment.label_name, False, dtype="native")
        if table.ndim == 1 and not self.compat:
            cause = (
                f"holds only the classes, and compat=False needs {self._split_files().labels}. "
                "Put that beside it, pass download=True, or pass compat=True."
            )
            raise DatasetError._about(segment.label_name, cause)
        return table

    @property
    def _layout(self) -> Layout:  # type: ignore[override]
        has_only_classes = self.compat and np.ndim(self.targets[0]) == 0
        return Layout(has_table=not has_only_classes)
