"""Finds a published dataset's files under a root folder, and fetches those that are missing."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from idxmap._core.advice import caller, either, passing
from idxmap._core.errors import DatasetError, printable
from idxmap._core.io.files import remove
from idxmap._core.io.lock import run_locked
from idxmap._core.io.paths import local_path
from idxmap._core.types import StrPath
from idxmap._dataset.naming.names import parse_name
from idxmap._open.catalog.addresses import mirror_urls
from idxmap._open.catalog.archive import extract
from idxmap._open.catalog.published import Published, Split
from idxmap._open.catalog.recognition import is_published_by
from idxmap._open.discover import File, Pair, note_on_archives, pair_named, pick_files

Origins = Mapping[str, tuple[list[str], str | None]]  # Each file's addresses and checksum.


class NotDownloadedError(DatasetError, FileNotFoundError, RuntimeError):
    """Also a RuntimeError, since that is what programs written for torchvision catch."""


class Download(NamedTuple):
    """How to download, for a caller who has asked for that."""

    mirror: str | None = None
    progress: bool | None = None
    origins: Origins | None = None
    """In place of the catalog's."""
    table: bool = False
    """Whether to fetch QMNIST's table of labels even if a file with only the classes is there."""


def data_folders(published: Published, root: StrPath | None) -> list[Path]:
    """Where the files may be: idxmap's own folder first, torchvision's last."""
    if root is None:
        root = os.environ.get("IDXMAP_DATA_DIR") or _user_data_folder()
    names = [published.folder, published.name, f"{published.torchvision_folder}/raw"]
    return [Path(local_path(root), name) for name in dict.fromkeys(names)]


def _user_data_folder() -> str:
    import platformdirs

    return platformdirs.user_data_dir("idxmap", appauthor=False)


def get_split(published: Published, split: str) -> Split:
    """The split of this name, in any spelling that a folder's split may have."""
    name = parse_name(split)
    key = "-".join([*name.prefix, *name.splits])
    if key not in published.splits:
        cause = f"has no split {split!r}. Choose from {', '.join(published.splits)}."
        raise DatasetError._about(published.name, cause)
    return published.splits[key]


def find_or_download(
    published: Published,
    split: Split,
    root: StrPath | None,
    download: Download | None,
    folders: Sequence[Path] = (),
    as_torchvision: bool = False,
) -> tuple[Path, Path]:
    """The paths of a split's images and labels, in `folders` or else the usual ones under `root`.

    New files go in the first folder. `as_torchvision` takes an unpacked file under its published
    name, whatever its copies hold.
    """
    trusted = [Path(name).stem for name in split.names] if as_torchvision else []
    search = _Search(published, split, folders or data_folders(published, root), trusted)
    paths = search.find(need_table=bool(download and download.table))
    if not paths and (download or search.archive()):
        search.download_folder.mkdir(parents=True, exist_ok=True)
        lock = str(search.download_folder / ".idxmap.lock")
        run_locked(lock, lambda: _download_or_unpack(search, download))
        paths = search.find()
    if paths:
        return paths
    for pair in search.pairs():
        if pair.is_whole:
            return pick_files(pair, trusted)  # One is broken, and opening it will say how.
    raise _not_found(search, root, download)


def splits_present(published: Published, root: StrPath | None) -> dict[str, bool]:
    """Return whether each split's files are there. A part of another split is not listed."""
    folders = data_folders(published, root)
    searches = {
        name: _Search(published, split, folders, [])
        for name, split in published.splits.items()
        if split.rows == slice(None)
    }
    return {name: bool(search.find() or search.archive()) for name, search in searches.items()}


class _Search(NamedTuple):
    """The search for a split's files. Each method looks at the folders anew."""

    published: Published
    split: Split
    folders: Sequence[Path]
    trusted: list[str]
    """As in `pick_files`."""

    @property
    def download_folder(self) -> Path:
        """Where new files go."""
        return self.folders[0]

    def pair_in(self, folder: Path) -> Pair:
        # Where case does not count, torchvision's MNIST/raw lies inside mnist: skip it here.
        return pair_named(folder, self.split.images, skip=self.folders)

    def pairs(self) -> list[Pair]:
        return [self.pair_in(folder) for folder in self.folders]

    def archive(self) -> Path | None:
        """The zip that holds the files, if the dataset has one and it is there."""
        if self.published.archive:
            for folder in self.folders:
                if (folder / self.published.archive).is_file():
                    return folder / self.published.archive
        return None

    def missing(self, pair: Pair, need_table: bool = False) -> list[str]:
        """The published names of the files that a pair lacks."""
        if pair.images and pair.labels and not pair.is_whole:
            return list(self.split.names)
        labels_rank = 2 if need_table and "idx2" in self.split.labels else 1
        names = []
        if not _has_idx(pair.images, min_rank=1):
            names.append(self.split.images)
        if not _has_idx(pair.labels, min_rank=labels_rank):
            names.append(self.split.labels)
        return names

    def find(self, need_table: bool = False) -> tuple[Path, Path] | None:
        """The files from the first folder that has both; with a table of labels, if any has one."""
        pairs = []
        for folder in self.folders:
            pair = self.pair_in(folder)
            if not self.missing(pair, need_table=True):
                return pick_files(pair, self.trusted)
            pairs.append(pair)
        if need_table:
            return None
        for pair in pairs:
            if not self.missing(pair):
                return pick_files(pair, self.trusted)
        return _from_two_folders(self.published, pairs)


def _has_idx(copies: list[File], min_rank: int) -> bool:
    """A file that is not IDX at all, such as a saved error page, is as good as missing."""
    originals = [file for file in copies if not file.mark] or copies
    return any(file.header and len(file.header.shape) >= min_rank for file in originals)


def _from_two_folders(published: Published, pairs: list[Pair]) -> tuple[Path, Path] | None:
    """Files from two folders belong together only if both are known to be the published ones."""
    images: list[Path] = []
    labels: list[Path] = []
    for pair in pairs:
        images += [file.path for file in pair.images if file.header]
        labels += [file.path for file in pair.labels if file.header]
    if not images or not labels:  # Spares the checksums.
        return None
    images = [path for path in images if is_published_by(published, path)]
    labels = [path for path in labels if is_published_by(published, path)]
    if not images or not labels:
        return None
    return images[0], labels[0]


def _download_or_unpack(search: _Search, download: Download | None) -> None:
    """Download or unpack what the first folder lacks. The caller holds its lock."""
    published = search.published
    need_table = bool(download and download.table)
    if search.find(need_table):  # Another process has done the work.
        return
    archive = search.archive()
    if archive:
        extract(archive, published, search.download_folder)
    elif download and published.archive:
        archive = search.download_folder / published.archive
        _fetch(published, archive, download)
        extract(archive, published, search.download_folder)
        remove(str(archive))
    elif download:
        for name in search.missing(search.pair_in(search.download_folder), need_table):
            _fetch(published, search.download_folder / name, download)


def _fetch(published: Published, path: Path, download: Download) -> None:
    from idxmap._open.catalog.download import download_file  # requests is slow to import.

    checksum: str | None
    if download.origins is None:
        urls = mirror_urls(published, path.name, download.mirror)
        checksum = published.files[path.name].checksum
    else:
        urls, checksum = download.origins.get(path.name, ([], None))
    folder = printable(str(path.parent))
    advice = f"Get it another way and put it in {folder}, or name another mirror."
    download_file(path, urls, checksum, advice, download.progress)


def _not_found(search: _Search, root: StrPath | None, download: Download | None) -> DatasetError:
    remedies = []
    if not download:
        remedies.append(passing(caller().download))
    if data_folders(search.published, root)[0] in search.folders:
        remedies.append(f"run `{_download_command(search.published, search.split, root)}`")
    remedies.append(f"put the files in {printable(str(search.download_folder))} by hand")

    pairs = search.pairs()
    cause = f"{' and '.join(search.missing(pairs[0]))} not found. {either(*remedies)}"
    lone_files = []
    for pair in pairs:
        lone_files += [printable(str(file.path)) for file in pair.files]
    if lone_files:
        cause += f"\nWithout a partner in the same folder: {', '.join(lone_files)}"
    for folder in dict.fromkeys(search.folders):
        if folder.is_dir():
            cause += note_on_archives(folder)
    return NotDownloadedError._about(search.published.name, cause)


def _download_command(published: Published, split: Split, root: StrPath | None) -> str:
    words = ["idxmap", "download", published.name]
    for name, files in published.splits.items():
        if files == split and name not in ("train", "test"):
            words += ["--split", name]
    if root is not None:
        words += ["--root", os.fspath(root)]
    if os.name == "nt":
        return printable(subprocess.list2cmdline(words))
    return printable(shlex.join(words))
