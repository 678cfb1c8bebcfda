"""How a stand-in finds, downloads and maps its files."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from idxmap._core.advice import called_by
from idxmap._core.errors import DatasetError, DownloadError, warn
from idxmap._core.format.read import peek_header
from idxmap._core.known_file import RewriteWatch
from idxmap._core.options import DEFAULTS
from idxmap._core.types import Array
from idxmap._dataset.segment import Segment, open_segment
from idxmap._open.catalog.addresses import add_to_path
from idxmap._open.catalog.local_files import (
    Download,
    NotDownloadedError,
    data_folders,
    find_or_download,
    get_split,
)
from idxmap._open.catalog.published import Published, Split
from idxmap._open.catalog.recognition import refuse_files_of_other_datasets
from idxmap._torch.vision.base import Base
from idxmap._torch.vision.resources import STAND_IN, Mapped, fetch_extra, origins, unpack


class Files(Base):
    # A subclass keeps its attributes beside ours, so none has a name as likely as `_split`.
    _catalog_entry: Published
    _mapped: Mapped | None = None
    _watch: RewriteWatch | None = None
    train: bool
    mirrors: list[str]
    resources: Any
    raw_folder: Any

    def _named_split(self) -> str | None:
        """The split, if it is not `train` that chooses it."""
        return None

    def _split_files(self) -> Split:
        by_flag = "train" if self.train else "test"
        return get_split(self._catalog_entry, self._named_split() or by_flag)

    def _addresses(self) -> Iterable[tuple[str, str | None]]:
        return [
            (add_to_path(mirror, name), md5)
            for name, md5 in self.resources
            for mirror in self.mirrors
        ]

    def _is_subclass(self) -> bool:
        """In torchvision, a subclass is another dataset, with files of its own."""
        return not type(self).__module__.startswith("idxmap.")

    def _locate_files(self, split: Split, download: bool = False) -> tuple[Path, Path]:
        published = self._catalog_entry
        folders = [Path(self.raw_folder)]
        if not self._is_subclass():
            folders += data_folders(published, self.root)
        wanted = None
        if download:
            wanted = Download(origins=origins(published, self._addresses()), table=True)
        with called_by(STAND_IN):
            return find_or_download(
                published, split, self.root, wanted, folders, as_torchvision=True
            )

    def _own_file(self, attribute: str, published_name: str) -> Path | None:
        """The `images_file` or `labels_file` of a subclass that has changed it."""
        if not self._is_subclass():
            return None
        usual = Path(self.raw_folder, published_name).with_suffix("")
        own = Path(getattr(self, attribute, usual))
        return None if own == usual else own

    def _paths(self) -> tuple[Path, Path]:
        split = self._split_files()
        images = self._own_file("images_file", split.images)
        labels = self._own_file("labels_file", split.labels)
        if images and labels:
            return images, labels
        found_images, found_labels = self._locate_files(split)
        return images or found_images, labels or found_labels

    def _check_exists(self) -> bool:
        with suppress(NotDownloadedError):
            return all(map(peek_header, self._paths()))
        return False

    def _fetch_missing_files(self) -> None:
        published = self._catalog_entry
        listed = origins(published, self._addresses())
        for name in listed.keys() - published.files.keys():
            fetch_extra(Path(self.raw_folder, name), *listed[name])

        own_split = self._split_files()
        splits = [own_split]
        if len(published.splits) == 2:
            splits = list(published.splits.values())
        lists_published_files = not listed.keys().isdisjoint(published.files)
        if lists_published_files and not self._check_exists():
            self._locate_files(own_split, download=True)
            for split in splits:
                try:
                    self._locate_files(split, download=True)
                except (DownloadError, NotDownloadedError) as error:
                    warn(self.raw_folder, f"the other split could not be downloaded. {error}")
        if self._is_subclass():  # It may read the files as torchvision leaves them.
            for split in splits:
                with suppress(NotDownloadedError):
                    unpack(self._locate_files(split), split, Path(self.raw_folder))

    def _load_data(self) -> tuple[Any, Any]:
        split = self._split_files()
        paths = self._paths()
        if not self._is_subclass():
            try:
                refuse_files_of_other_datasets(self._catalog_entry, paths)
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
