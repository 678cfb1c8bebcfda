"""Datasets with the arguments, folders and items of torchvision's.

Stored stand-ins name these classes by this module's path. Format 1 held `_origin` and `_rows`, and
`data` only if that had been altered. Format 2 always holds `data`, and names nothing else of ours.
"""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.context import get_spawning_popen
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image

from idxmap._advice import called_by
from idxmap._cached_property import cached_property
from idxmap._catalog.addresses import add_to_path
from idxmap._catalog.local_files import (
    Download,
    NotDownloadedError,
    data_folders,
    find_or_download,
    get_split,
)
from idxmap._catalog.mislaid import check_not_mislaid
from idxmap._catalog.published import CATALOG, Split
from idxmap._dataset.segment import Segment, open_segment
from idxmap._errors import DatasetError, DownloadError, warn
from idxmap._format.read import peek_header
from idxmap._known_file import Identity, KnownFile, RewriteWatch
from idxmap._load import load
from idxmap._options import DEFAULTS
from idxmap._torch.fuse import Fused, Planner
from idxmap._torch.handover import Batch, GetItems
from idxmap._torch.sources import (
    STAND_IN,
    Mapped,
    fetch_extra,
    origins,
    published_resources,
    qmnist_resources,
    unpack,
)
from idxmap._torch.transforms import Unfusable
from idxmap._types import Array, StrPath

Transform = Callable[[Any], Any] | None
_NUMBERS = "zero one two three four five six seven eight nine"

try:
    from torchvision import datasets as _theirs
except Exception:  # It is optional, and beside the wrong torch it raises RuntimeError.
    _theirs = None


def _counterpart(name: str) -> Any:
    """A base class by which `isinstance` and torchvision's own functions know a stand-in."""
    return getattr(_theirs, name) if _theirs else type(name, (torch.utils.data.Dataset,), {})


if TYPE_CHECKING:
    _MNIST = torch.utils.data.Dataset[tuple[Any, Any]]
    _FashionMNIST = _MNIST
    _KMNIST = _MNIST
    _EMNIST = _MNIST
    _QMNIST = _MNIST
else:
    _MNIST, _FashionMNIST, _KMNIST, _EMNIST, _QMNIST = map(
        _counterpart, ["MNIST", "FashionMNIST", "KMNIST", "EMNIST", "QMNIST"]
    )


class _Base(_MNIST):
    """Stands where VisionDataset does, for a subclass that calls `super(MNIST, self).__init__`."""

    transforms: Any = None

    def __init__(
        self,
        root: Any = None,
        transforms: Any = None,
        transform: Transform = None,
        target_transform: Transform = None,
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        if _theirs and (transform is not None or target_transform is not None):
            transforms = _theirs.vision.StandardTransform(transform, target_transform)
        if self.transforms is None:
            self.transforms = transforms


class MNIST(_Base):
    """Like `torchvision.datasets.MNIST`, but a `DataLoader` gets whole batches from native code.

    A sample is a Pillow image and an int, each after its transform.

    Args:
        root: The folder above `MNIST/raw`, as in torchvision. The files may be compressed.
        train: True for the training split, False for the test split.
        transform: A function to apply to each image.
        target_transform: A function to apply to each label.
        download: Fetch the files if they are missing.
        fuse: None makes batches natively where that gives torchvision's bits. True does so with its
            random geometric steps and `Resize` too, with other draws; any other step is then an
            error. False never does. The `repr` says which is the case.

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

    _name = "mnist"
    _split: str | None = None
    _fuse: bool | None = None
    _mapped: Mapped | None = None
    _watch: RewriteWatch | None = None
    classes: list[str] = [f"{digit} - {word}" for digit, word in enumerate(_NUMBERS.split())]
    mirrors = list(CATALOG[_name].mirrors)
    resources: Any = published_resources(CATALOG[_name])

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
        _Base.__init__(self, root, None, transform, target_transform)
        self.train, self._fuse = train, None if fuse is None else bool(fuse)
        if download:
            type(self).download(self)  # A subclass may keep the argument under this name.
        self.data, self.targets = self._load_data()
        if fuse and transform is not None:
            self._plan_or_raise()

    # The files.

    def _split_files(self) -> Split:
        return get_split(CATALOG[self._name], self._split or ("train" if self.train else "test"))

    def _addresses(self) -> Iterable[tuple[str, str | None]]:
        return [
            (add_to_path(mirror, name), md5)
            for name, md5 in self.resources
            for mirror in self.mirrors
        ]

    def _is_published(self) -> bool:
        """In torchvision, a subclass with sources of its own is another dataset."""
        own = [cls for cls in type(self).__mro__ if not cls.__module__.startswith(_LIBRARIES)]
        return all(vars(owner).keys().isdisjoint(_SOURCES) for owner in (self, *own))

    def _locate_files(self, split: Split, download: bool = False) -> tuple[Path, Path]:
        published, folders = CATALOG[self._name], [Path(self.raw_folder)]
        if self._is_published():
            folders += data_folders(published, self.root)
        wanted = None
        if download:
            wanted = Download(origins=origins(published, self._addresses()), table=True)
        with called_by(STAND_IN):
            return find_or_download(
                published, split, self.root, wanted, folders, as_torchvision=True
            )

    def _check_exists(self) -> bool:
        with suppress(NotDownloadedError):
            return all(map(peek_header, self._locate_files(self._split_files())))
        return False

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
        splits, files = CATALOG[self._name].splits, self._split_files()
        listed = origins(CATALOG[self._name], self._addresses())
        for name in listed.keys() - CATALOG[self._name].files.keys():
            fetch_extra(Path(self.raw_folder, name), *listed[name])
        known = not listed.keys().isdisjoint(CATALOG[self._name].files)
        if known and not self._check_exists():
            self._locate_files(files, download=True)
            for other in splits.values() if len(splits) == 2 else ():
                try:
                    self._locate_files(other, download=True)
                except (DownloadError, NotDownloadedError) as error:
                    warn(self.raw_folder, f"the other split could not be downloaded. {error}")
        if type(self)._load_data is not MNIST._load_data:  # It may read them as torchvision does.
            for split in splits.values() if len(splits) == 2 else [files]:
                with suppress(NotDownloadedError):
                    unpack(self._locate_files(split), split, Path(self.raw_folder))

    def _load_data(self) -> tuple[Any, Any]:
        split = self._split_files()
        paths = self._locate_files(split)
        if self._is_published():
            try:
                check_not_mislaid(CATALOG[self._name], paths)
            except DatasetError as error:
                if paths[0].parent != Path(self.raw_folder):
                    raise
                warn(self.raw_folder, f"opened as torchvision would open it, although {error}")
        with called_by(STAND_IN):
            segment = open_segment(*paths, DEFAULTS)
        assert segment.image_file
        self._watch = segment.watch
        self._mapped = Mapped(segment.image_file, split.rows)
        targets = self._read_targets(segment)[split.rows].astype("i8")
        return torch.from_numpy(self._mapped.array("c")), torch.from_numpy(targets)

    def _read_targets(self, segment: Segment) -> Array:
        return segment.labels

    @property
    def raw_folder(self) -> str:
        """Where torchvision keeps the files: `root`, then the name of the class, then `raw`."""
        return os.path.join(self.root, type(self).__name__, "raw")

    # The samples.

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label for each name in `classes`."""
        return {name: label for label, name in enumerate(self.classes)}

    # torchvision's older names, which many tutorials still use.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    def __len__(self) -> int:
        return len(self.data)

    def _class_column(self, targets: Array) -> Array | None:
        """The int that `_target` gives for each sample, if it gives one."""
        return targets if targets.ndim == 1 else None

    def _target(self, index: int) -> Any:
        return int(self.targets[index])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, target = Image.fromarray(self.data[index].numpy()), self._target(index)
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def _native_plan(self) -> Fused | Unfusable | str:
        """How batches are made as things stand now; a str or Unfusable says why not natively."""
        cls = type(self)
        if self._fuse is False:
            return "fuse=False"
        if cls.__getitem__ is not _GET_ITEM or hasattr(cls, "data") or hasattr(cls, "transform"):
            return f"{cls.__name__} makes its samples itself"
        return self._planner.plan(self.data, self.transform, bool(self._fuse))

    @cached_property
    def _planner(self) -> Planner:
        return Planner()

    def _plan_or_raise(self) -> Fused | None:
        plan = self._native_plan()
        if self._fuse and isinstance(plan, Unfusable):
            raise ValueError(f"fuse=True, but {plan}. Change the transform, or leave out fuse.")
        return plan if isinstance(plan, Fused) else None

    @GetItems
    def __getitems__(self, positions: Array) -> Batch | None:
        if self._watch:
            self._watch.check()
        if (fused := self._plan_or_raise()) is None:
            return None
        return Batch(fused(positions), self._targets_at(positions), type(fused.sample))

    def _targets_at(self, positions: Array) -> torch.Tensor | list[Any]:
        stored, transform = vars(self).get("targets"), self.target_transform
        plain = type(stored) is torch.Tensor and stored.dtype == torch.int64 and stored.is_cpu
        column = self._class_column(stored.numpy()) if stored is not None and plain else None
        if column is not None and transform is None:
            return torch.from_numpy(column[positions])
        targets = (
            map(self._target, positions.tolist()) if column is None else column[positions].tolist()
        )
        return list(targets if transform is None else map(transform, targets))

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
        return f"Split: {self._split or ('Train' if self.train else 'Test')}"

    def __repr__(self) -> str:
        plan = self._native_plan()
        lines = [f"Number of datapoints: {len(self)}", f"Location: {self.raw_folder}"]
        lines += self.extra_repr().splitlines()
        for title, transform in (
            ("Transform", self.transform),
            ("Target transform", self.target_transform),
        ):
            lines += f"{title}: {transform!r}".splitlines() if transform is not None else []
        lines.append(
            f"Batches: {'native' if isinstance(plan, Fused) else f'image by image, since {plan}'}"
        )
        return "\n    ".join([f"Dataset {type(self).__name__}", *lines])

    def __getstate__(self) -> dict[str, Any]:
        """With the data, except for a worker that is being spawned and can map the same."""
        state = {name: value for name, value in vars(self).items() if name not in _PASSING}
        if get_spawning_popen() and self._mapped and self._mapped.holds(state.get("data")):
            del state["data"]
            state["_mapped"] = self._mapped
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = vars(self)
        own.update(state)
        if origin := own.pop("_origin", None):  # Format 1.
            file = KnownFile(origin.paths[0], Identity(origin.stamps[0]), DEFAULTS)
            self._mapped = Mapped(file, own.pop("_rows"))
        if "data" not in state and self._mapped:
            self.data = torch.from_numpy(self._mapped.array("c"))


_GET_ITEM = MNIST.__getitem__
_PASSING = "_mapped", "_watch", "_planner"  # What is never stored.
_SOURCES = "resources", "mirrors", "url"
_LIBRARIES = "idxmap.", "torchvision."


class FashionMNIST(MNIST, _FashionMNIST):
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

    _name = "fashion-mnist"
    classes = list(CATALOG[_name].classes)
    mirrors, resources = list(CATALOG[_name].mirrors), published_resources(CATALOG[_name])


class KMNIST(MNIST, _KMNIST):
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

    _name = "kmnist"
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]
    mirrors, resources = list(CATALOG[_name].mirrors), published_resources(CATALOG[_name])


class EMNIST(MNIST, _EMNIST):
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

    def __init__(self, root: StrPath, split: str, **kwargs: Any) -> None:
        if split not in self.splits:
            raise ValueError(f"split must be one of {', '.join(self.splits)}, not {split!r}")
        self.split, self._name = split, f"emnist-{split}"
        self.training_file, self.test_file = f"training_{split}.pt", f"test_{split}.pt"
        self.classes = list(self.classes_split_dict[split])
        super().__init__(root, **kwargs)

    def _addresses(self) -> Iterable[tuple[str, str | None]]:
        return [(self.url, self.md5)]


class QMNIST(MNIST, _QMNIST):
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

    _name = "qmnist"
    resources = qmnist_resources()

    def __init__(
        self,
        root: StrPath,
        what: str | None = None,
        compat: bool = True,
        train: bool = True,
        **kwargs: Any,
    ) -> None:
        self.what = self._split = what or ("train" if train else "test")
        self.compat = compat
        self.data_file = self.training_file = self.test_file = f"{self.what}.pt"
        super().__init__(root, train, **kwargs)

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

    def _class_column(self, targets: Array) -> Array | None:
        if not self.compat or targets.ndim > 2:
            return None
        return targets[:, 0] if targets.ndim == 2 else targets

    def _target(self, index: int) -> Any:
        target = self.targets[index]
        return int(target[0] if np.ndim(target) else target) if self.compat else target
