"""A stand-in's files: where torchvision's attributes say that they come from, and their map."""

import posixpath
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from idxmap._advice import Caller, called_by
from idxmap._catalog.local_files import Origins, mirror_urls
from idxmap._catalog.published import CATALOG, Published, Split
from idxmap._errors import IdxError
from idxmap._format.target import request_for
from idxmap._format.write import save
from idxmap._known_file import KnownFile
from idxmap._load import load
from idxmap._options import DEFAULTS
from idxmap._types import Array, MapMode

STAND_IN = Caller(download="download=True")

# Programs may read these. A download is checked against the catalog unless they are changed.
_MD5 = {
    "mnist": "f68b3c2dcbeaaa9fbdd348bbdeb94873 d53e105ee54ea40749a09fcbcd1e9432 "
    "9fb629c4189551a2d022fa330f9573f3 ec29112dd5afa0611ce80d1b7f02629c",
    "fashion-mnist": "8d4fb7e6c68d591d4c3dfef9ec88bf0d 25c81989df183df01b3e8a0aad5dffbe "
    "bef4ecab320f06d8554ea6380940ec79 bb300cfdad3c16e7a12a480ee83cd310",
    "kmnist": "bdb82020997e1d708af4cf47b453dcf7 e144d726b3acfaa3e44228e80efcd344 "
    "5c965bf0a639b31b8f53240b1b52f4d7 7320c461ea6c1c855c0b718fb2a4b134",
    "emnist": "58c8d27c78d21e728a6bc7b3cc06412e",
}


def published_resources(published: Published) -> list[tuple[str, str]]:
    """Each file's name and MD5."""
    own = [checksum.partition(":")[2] for checksum in published.checksums.values()]
    digests = _MD5[published.folder].split() if published.folder in _MD5 else own
    return list(zip(published.checksums, digests, strict=True))


def origins(published: Published, listed: Iterable[tuple[str, str | None]]) -> Origins:
    """The addresses and checksum of each file, from a class's full addresses with their MD5s.

    Addresses that the program has put in come first. IDXMAP_MIRROR stands for the published ones.
    """
    usual = dict(published_resources(published))
    by_name: dict[str, tuple[list[str], str | None]] = {}
    for url, md5 in listed:
        name = published.archive or posixpath.basename(url)
        checksum = (
            published.checksums[name] if md5 and md5 == usual.get(name) else md5 and f"md5:{md5}"
        )
        by_name.setdefault(name, ([], checksum))[0].append(url)
    for name, (urls, _) in by_name.items():
        public = {mirror + name for mirror in published.mirrors}
        urls[:] = [url for url in urls if url not in public] + (
            mirror_urls(published, name, None) if public & {*urls} else []
        )
    return by_name


def qmnist_resources() -> dict[str, list[tuple[str, str]]]:
    published = CATALOG["qmnist"]
    digests = dict(published_resources(published))
    return {
        what: [(published.mirrors[0] + name, digests[name]) for name in published.splits[what][:2]]
        for what in ("train", "test", "nist")
    }


def fetch_extra(path: Path, urls: list[str], checksum: str | None) -> None:
    """A resource that a subclass has added. Like torchvision, unpack it if it is an archive."""
    from idxmap._catalog.download import download_file

    if not (path.exists() or path.with_suffix("").is_file()):
        path.parent.mkdir(parents=True, exist_ok=True)
        download_file(path, urls, checksum, "Check the class's mirrors and resources.", None)
        if path.suffix in (".gz", ".xz", ".bz2", ".zip", ".tar", ".tgz"):
            from torchvision.datasets.utils import extract_archive

            extract_archive(path)


def unpack(paths: Sequence[Path], split: Split, folder: Path) -> None:
    """Lay a split's files out as torchvision's own code reads them."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, path in zip((split.images, split.labels), paths, strict=True):
        if not (plain := (folder / name).with_suffix("")).exists():
            save(plain, load(path, dtype="native"))


class Mapped(NamedTuple):
    """The file behind a stand-in's `data`."""

    file: KnownFile
    rows: slice

    def array(self, mode: MapMode) -> Array:
        file = self.file._replace(options=DEFAULTS._replace(mmap=mode))
        with called_by(STAND_IN):
            return np.asarray(file.read(request_for("native")))[self.rows]

    def holds(self, data: object) -> bool:
        if isinstance(data, torch.Tensor) and data.dtype == torch.uint8 and data.is_cpu:
            with suppress(IdxError, OSError):
                ours, stored = data.numpy(), self.array(True)
                parts = (slice(start, start + 1024) for start in range(0, len(stored), 1024))
                return ours.shape == stored.shape and all(
                    (ours[p] == stored[p]).all() for p in parts
                )
        return False
