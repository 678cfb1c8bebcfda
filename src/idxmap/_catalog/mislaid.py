"""Recognises a published file, also where it lies under the name of another dataset.

MNIST, Fashion-MNIST and KMNIST have the same file names and headers.
"""

import hashlib
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from idxmap._catalog.published import CATALOG, Published
from idxmap._discover.glance import first_unpacked_bytes
from idxmap._errors import warn

_LABELS_BYTES, _IMAGES_BYTES = 24, 4096

# The CRC-32 of a file's first bytes once unpacked, which knows it in any container.
_BY_BEGINNING = {
    0xE7A72220: ("mnist", "qmnist"),  # train-labels: QMNIST has the same digits in the same order.
    0xBB57D16E: ("mnist",),  # t10k-images
    0xC7902AC8: ("mnist",),  # t10k-labels
    0xEAD75EC1: ("fashion-mnist",),  # train-images
    0x492F64C8: ("fashion-mnist",),  # train-labels
    0xB5E2CE10: ("fashion-mnist",),  # t10k-images
    0x1D8BEE05: ("fashion-mnist",),  # t10k-labels
    0x44F9D877: ("qmnist",),  # qmnist-test-labels-idx2-int
    0x5CC26AB5: ("qmnist",),  # xnist-labels-idx2-int
}
# The sizes of the others as published, which say when a checksum is worth its time.
_BY_SIZE = {
    9_912_422: "mnist",
    **dict.fromkeys([18_165_135, 29_497, 3_041_136, 5_120], "kmnist"),
}


def _by_beginning(path: Path) -> tuple[str, ...]:
    start = first_unpacked_bytes(path, _IMAGES_BYTES)
    is_1d = start[3:4] == b"\1"
    return _BY_BEGINNING.get(zlib.crc32(start[:_LABELS_BYTES] if is_1d else start), ())


def _has_a_checksum_of(published: Published, path: Path) -> bool:
    algorithm = next(iter(published.checksums.values())).partition(":")[0]
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    return f"{algorithm}:{digest.hexdigest()}" in published.checksums.values()


def _by_checksum(path: Path, expected: Published) -> tuple[str, ...]:
    """An unpacked file is known by the archive beside it, with which it has been compared."""
    for packed in path, path.with_name(f"{path.name}.gz"):
        with suppress(OSError):
            owner = _BY_SIZE.get(packed.stat().st_size, expected.name)
            if owner != expected.name and _has_a_checksum_of(CATALOG[owner], packed):
                return (owner,)
    return ()


def is_published_by(published: Published, path: Path) -> bool:
    return published.name in _by_beginning(path) or _has_a_checksum_of(published, path)


def warn_if_mislaid(published: Published, paths: Iterable[Path]) -> None:
    for path in paths:
        owners = _by_beginning(path) or _by_checksum(path, published)
        if owners and published.name not in owners:
            cause = (
                f"matches a published file of {owners[0]}, but is opened as {published.name}. "
                f"Move {owners[0]}'s files out of this folder, and get {published.name}'s."
            )
            warn(str(path), cause)
            return
