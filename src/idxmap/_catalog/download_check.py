"""Decides whether the bytes that came are the file."""

import gzip
import hashlib
import os
import re
import shutil
import tempfile
import zlib

from idxmap._catalog.download_failures import BadRange, Failure, Transient
from idxmap._catalog.transfer import Transfer

_GZIP_FAULTS = (gzip.BadGzipFile, EOFError, zlib.error)
_IDX = re.compile(rb"\0\0[\x08-\x0e]")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<")


def _mismatch(path: str, checksum: str) -> str:
    algorithm, expected = checksum.split(":")
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.new(algorithm, usedforsecurity=False))
    found = digest.hexdigest()
    return "" if found == expected else f" ({algorithm}: expected {expected}, found {found})"


def _has_added_gzip(path: str, name: str) -> bool:
    """Whether `Content-Encoding: gzip` means a layer around the file, not the file's own."""
    try:
        with gzip.open(path) as inside:
            start = inside.read(4)
    except _GZIP_FAULTS:
        return False
    return not (name.endswith(".gz") and _IDX.match(start))


def _remove_gzip(transfer: Transfer) -> None:
    file = transfer.file
    transfer.resume = False  # Positions in the file are about to stop being the server's.
    with tempfile.TemporaryFile(dir=os.path.dirname(file.name)) as packed:
        with open(file.name, "rb") as received:
            shutil.copyfileobj(received, packed)
        packed.seek(0)
        file.seek(0)
        file.truncate()
        with gzip.open(packed) as inside:
            while data := inside.read(1 << 16):
                file.write(data)
                transfer.check_size(file.tell())
    file.flush()


def _fault(transfer: Transfer, name: str, checksum: str | None) -> Failure | None:
    path = transfer.file.name
    mismatch = _mismatch(path, checksum) if checksum else ""
    if checksum and not mismatch:
        return None
    if "gzip" in transfer.encoding and _has_added_gzip(path, name):
        try:
            _remove_gzip(transfer)
        except _GZIP_FAULTS:
            return Transient("the gzip encoding that it added is cut or damaged")
        mismatch = _mismatch(path, checksum) if checksum else ""
    with open(path, "rb") as file:
        start = file.read(1024)
    if _WEB_PAGE.match(start):
        return Failure("it sent a web page")
    if not mismatch:
        return None
    if name.endswith(".gz") and _IDX.match(start):
        return Failure(f"it sent unpacked data, so the checksum is wrong{mismatch}")
    if not transfer.end_is_marked:
        return Transient(f"wrong checksum{mismatch}; it gives no length, so it may have been cut")
    return Failure(f"wrong checksum{mismatch}")


def check_download(transfer: Transfer, name: str, checksum: str | None) -> None:
    """Leave the file as it was published, or raise."""
    transfer.file.flush()
    if failure := _fault(transfer, name, checksum):
        # The file may have changed between its parts, or a part may not be the one it claimed.
        raise BadRange() if transfer.asked_for_range else failure
