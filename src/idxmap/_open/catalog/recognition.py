"""Recognises a published file, also where it lies under the name of another dataset.

MNIST, Fashion-MNIST and KMNIST have the same file names and headers.
"""

import hashlib
import zlib
from collections.abc import Iterable
from pathlib import Path

from idxmap._core.errors import DatasetError, IdxError
from idxmap._core.format.containers import Unpacked
from idxmap._core.io.files import read_fully
from idxmap._open.catalog.published import CATALOG, Published

_LABELS_START_BYTES = 24
_IMAGES_START_BYTES = 4096


def _start_crc(path: Path) -> int:
    """The CRC-32 of a file's first bytes once unpacked, as in `FileFacts.start_crc`."""
    try:
        with open(path, "rb") as file, Unpacked(file, str(path)) as contents:
            start = read_fully(contents, _IMAGES_START_BYTES)
    except (IdxError, OSError):  # Loading it will say what is wrong.
        start = b""
    has_rank_1 = start[3:4] == b"\1"
    if has_rank_1:
        start = start[:_LABELS_START_BYTES]
    return zlib.crc32(start)


def _has_start_crc(published: Published, start_crc: int) -> bool:
    return any(facts.start_crc == start_crc for facts in published.files.values())


def _checksum(path: Path, algorithm: str) -> str:
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return f"{algorithm}:{digest.hexdigest()}"


def _has_checksum(published: Published, path: Path) -> bool:
    """Whether the file is, byte for byte, one of the dataset's."""
    checksums = {facts.checksum for facts in published.files.values()}
    algorithms = {checksum.partition(":")[0] for checksum in checksums}
    return any(_checksum(path, algorithm) in checksums for algorithm in algorithms)


def _has_size(published: Published, size: int) -> bool:
    return any(facts.size == size for facts in published.files.values())


def is_published_by(published: Published, path: Path) -> bool:
    return _has_start_crc(published, _start_crc(path)) or _has_checksum(published, path)


def dataset_of_file(path: Path, other_than: Published | None = None) -> Published | None:
    """The dataset that a file is known to be from, unless it is known to be from `other_than`."""
    start_crc = _start_crc(path)
    if other_than and _has_start_crc(other_than, start_crc):
        return None
    candidates = [published for published in CATALOG.values() if published is not other_than]
    for published in candidates:
        if _has_start_crc(published, start_crc):
            return published
    # An unpacked file is known by the .gz beside it, with which it has been compared.
    for packed in filter(Path.is_file, [path, path.with_name(f"{path.name}.gz")]):
        size = packed.stat().st_size
        for published in candidates:
            if _has_size(published, size) and _has_checksum(published, packed):
                return published
    return None


def refuse_files_of_other_datasets(published: Published, paths: Iterable[Path]) -> None:
    for path in paths:
        owner = dataset_of_file(path, other_than=published)
        if owner:
            cause = (
                f"matches a published file of {owner.name}, but is opened as {published.name}. "
                f"Move {owner.name}'s files out of this folder, and get {published.name}'s."
            )
            raise DatasetError._about(str(path), cause)
