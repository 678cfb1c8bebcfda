"""Datasets with the arguments, folders and items of torchvision's."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from idxmap._advice import Caller, called_by
from idxmap._catalog.local_files import Download, data_folders, find_or_download, get_split
from idxmap._catalog.published import CATALOG
from idxmap._dataset.segment import Segment, StampedFile, open_segment
from idxmap._errors import IdxError
from idxmap._format.target import request_for
from idxmap._load import load
from idxmap._options import DEFAULTS
from idxmap._types import Array, MapMode, StrPath

Transform = Callable[[Any], Any] | None
_CALLER = Caller(download="download=True")
_NUMBERS = "zero one two three four five six seven eight nine"


class MNIST(torch.utils.data.Dataset[tuple[Any, Any]]):
    """Like `torchvision.datasets.MNIST`, with `data` mapped copy-on-write."""

    _name = "mnist"
    _split: str | None = None
    classes: list[str] = [f"{digit} - {word}" for digit, word in enumerate(_NUMBERS.split())]

    def __init__(
        self,
        root: StrPath,
        train: bool = True,
        transform: Transform = None,
        target_transform: Transform = None,
        download: bool = False,
    ) -> None:
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.train, self.transform, self.target_transform = train, transform, target_transform
        published = CATALOG[self._name]
        split = get_split(published, self._split or ("train" if train else "test"))
        folders = [Path(self.raw_folder)]
        # In torchvision, a subclass with sources of its own is another dataset.
        if any(hasattr(self, source) for source in ("resources", "mirrors", "url")):
            download = False
        else:
            folders += data_folders(published, self.root)
        with called_by(_CALLER):
            wanted = Download() if download else None
            paths = find_or_download(published, split, self.root, wanted, folders)
            segment = open_segment(*paths, DEFAULTS)
        assert segment.image_file
        self._file, self._rows = segment.image_file, split.rows
        self.data = torch.from_numpy(self._map("c"))
        self.targets = torch.from_numpy(self._read_targets(segment)[split.rows].astype("i8"))

    def _read_targets(self, segment: Segment) -> Array:
        return segment.labels

    def _map(self, mode: MapMode) -> Array:
        file = self._file._replace(options=DEFAULTS._replace(mmap=mode))
        with called_by(_CALLER):
            return np.asarray(file.read(request_for("native")))[self._rows]

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, type(self).__name__, "raw")

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    # torchvision's older names, which many tutorials still use.
    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    def __len__(self) -> int:
        return len(self.data)

    def _target(self, index: int) -> Any:
        return int(self.targets[index])

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        image, target = Image.fromarray(self.data[index].numpy()), self._target(index)
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} images in {self.raw_folder}>"

    def __getstate__(self) -> dict[str, Any]:
        """Spawned workers map the file themselves, unless the program has altered `data`."""
        state, data = dict(vars(self)), self.data
        if isinstance(data, torch.Tensor) and data.dtype == torch.uint8 and data.is_cpu:
            with suppress(IdxError, OSError):
                ours, stored = data.numpy(), self._map(True)
                parts = (slice(start, start + 1024) for start in range(0, len(stored), 1024))
                if ours.shape == stored.shape and all((ours[p] == stored[p]).all() for p in parts):
                    del state["data"]
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if origin := vars(self).pop("_origin", None):  # Format 1.
            self._file = StampedFile(origin.paths[0], origin.stamps[0], DEFAULTS)
        if "data" not in state:
            self.data = torch.from_numpy(self._map("c"))


class FashionMNIST(MNIST):
    """Like `torchvision.datasets.FashionMNIST`."""

    _name = "fashion-mnist"
    classes = list(CATALOG[_name].classes)


class KMNIST(MNIST):
    """Like `torchvision.datasets.KMNIST`."""

    _name = "kmnist"
    classes = ["o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"]


class EMNIST(MNIST):
    """Like `torchvision.datasets.EMNIST`: images are transposed, and letters count from 1."""

    splits = tuple(name.removeprefix("emnist-") for name in CATALOG if name.startswith("emnist-"))

    def __init__(self, root: StrPath, split: str, **kwargs: Any) -> None:
        if split not in self.splits:
            raise ValueError(f"split must be one of {', '.join(self.splits)}, not {split!r}")
        self.split, self._name = split, f"emnist-{split}"
        self.classes = list(CATALOG[self._name].stored_classes)
        super().__init__(root, **kwargs)


class QMNIST(MNIST):
    """Like `torchvision.datasets.QMNIST`: `targets` has all eight columns."""

    _name = "qmnist"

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
        super().__init__(root, train, **kwargs)

    def _read_targets(self, segment: Segment) -> Array:
        return load(segment.label_name, False)

    def _target(self, index: int) -> Any:
        return int(self.targets[index, 0]) if self.compat else self.targets[index]
