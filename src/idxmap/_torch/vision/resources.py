"""A stand-in's files: where torchvision's attributes say that they come from, and their map."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from idxmap._core.advice import Caller, called_by
from idxmap._core.errors import IdxError
from idxmap._core.format.target import request_for
from idxmap._core.format.write import save
from idxmap._core.known_file import KnownFile
from idxmap._core.load import load
from idxmap._core.options import DEFAULTS
from idxmap._core.types import Array, MapMode
from idxmap._open.catalog.addresses import mirror_urls
from idxmap._open.catalog.local_files import Origins
from idxmap._open.catalog.published import CATALOG, Published, Split

STAND_IN = Caller(download="download=True")
_ROWS_COMPARED_AT_ONCE = 1024


def published_resources(published: Published) -> list[tuple[str, str]]:
    """Each file's name and MD5."""
    return [(name, facts.md5) for name, facts in published.files.items()]


def qmnist_resources() -> dict[str, list[tuple[str, str]]]:
    """The address and MD5 of each split's files."""
    published = CATALOG["qmnist"]
    resources = {}
    for what in "train", "test", "nist":
        resources[what] = [
            (published.mirrors[0] + name, published.files[name].md5)
            for name in published.splits[what].names
        ]
    return resources


def _checksum(published: Published, name: str, md5: str | None) -> str | None:
    """The catalog's stronger checksum, unless the program has changed the MD5."""
    if not md5:
        return None
    if name in published.files and published.files[name].md5 == md5:
        return published.files[name].checksum
    return f"md5:{md5}"


def origins(published: Published, listed: Iterable[tuple[str, str | None]]) -> Origins:
    """The addresses and checksum of each file, from a class's full addresses with their MD5s.

    Addresses that the program has put in come first. IDXMAP_MIRROR stands for the published ones.
    """
    listed_urls = defaultdict(list)
    checksums: dict[str, str | None] = {}
    for url, md5 in listed:
        name = published.archive or posixpath.basename(url.partition("?")[0])
        listed_urls[name].append(url)
        checksums.setdefault(name, _checksum(published, name, md5))
    by_name = {}
    for name, urls in listed_urls.items():
        public = {mirror + name for mirror in published.mirrors}
        ordered = [url for url in urls if url not in public]
        if not public.isdisjoint(urls):
            ordered += mirror_urls(published, name, None)
        by_name[name] = ordered, checksums[name]
    return by_name


def fetch_extra(path: Path, urls: list[str], checksum: str | None) -> None:
    """A resource that a subclass has added. Like torchvision, unpack it if it is an archive."""
    from idxmap._open.catalog.download import download_file

    if path.exists() or path.with_suffix("").is_file():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    download_file(path, urls, checksum, "Check the class's mirrors and resources.", None)
    if path.suffix in (".gz", ".xz", ".bz2", ".zip", ".tar", ".tgz"):
        from torchvision.datasets.utils import extract_archive

        extract_archive(path)


def unpack(paths: Sequence[Path], split: Split, folder: Path) -> None:
    """Lay a split's files out as torchvision's own code reads them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in zip(split.names, paths, strict=True):
        plain = (folder / name).with_suffix("")
        if not plain.exists():
            save(plain, load(path, dtype="native"))


class Mapped(NamedTuple):
    """The file behind a stand-in's `data`."""

    file: KnownFile
    rows: slice

    def array(self, mode: MapMode) -> Array:
        file = self.file._replace(options=DEFAULTS._replace(mmap=mode))
        with called_by(STAND_IN):
            return np.asarray(file.read(request_for("native")))[self.rows]

    def equals(self, data: object) -> bool:
        """Whether `data` still equals what the file has."""
        if not (isinstance(data, torch.Tensor) and data.dtype == torch.uint8 and data.is_cpu):
            return False
        try:
            stored = self.array(True)
        except (IdxError, OSError):
            return False
        ours = data.numpy()
        if ours.shape != stored.shape:
            return False
        for start in range(0, len(stored), _ROWS_COMPARED_AT_ONCE):
            part = slice(start, start + _ROWS_COMPARED_AT_ONCE)
            if not np.array_equal(ours[part], stored[part]):
                return False
        return True
