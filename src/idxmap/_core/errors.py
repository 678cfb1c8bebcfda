"""Exceptions and warnings, and how their messages are put together."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

COPY_AGAIN = "Download or copy it again."


class IdxError(ValueError):
    """The base of every error about a file, a dataset or the cache. It is a `ValueError`.

    It is raised itself where no subclass applies, as when a value does not fit a type.

    Examples:
        >>> idxmap.save("numbers.idx", [300])
        >>> try:
        ...     idxmap.load("numbers.idx", dtype="uint8")
        ... except idxmap.IdxError as error:
        ...     print("300" in str(error))
        True
    """

    @classmethod
    def _about(cls, name: str, cause: str) -> Self:
        return cls(f"{printable(name)}: {cause}")


class FormatError(IdxError):
    """The file is not IDX, or its header does not describe its data.

    Examples:
        >>> import io
        >>> try:
        ...     idxmap.load(io.BytesIO(b"<!DOCTYPE html><title>404</title>"))
        ... except idxmap.FormatError as error:
        ...     print("web page" in str(error))
        True
    """


class TruncatedError(IdxError):
    """The file ends before its data does.

    Examples:
        >>> import os
        >>> idxmap.save("numbers.idx", np.arange(100))
        >>> os.truncate("numbers.idx", 45)
        >>> try:
        ...     idxmap.load("numbers.idx")
        ... except idxmap.TruncatedError:
        ...     print("Copy the file again.")
        Copy the file again.
    """


class CorruptError(IdxError):
    """A checksum fails, or the bytes cannot be read or decompressed.

    Examples:
        >>> import io, pathlib
        >>> idxmap.save("numbers.idx.gz", np.arange(100))
        >>> packed = bytearray(pathlib.Path("numbers.idx.gz").read_bytes())
        >>> packed[-8] ^= 1  # One bit of gzip's checksum.
        >>> try:
        ...     idxmap.load(io.BytesIO(packed))
        ... except idxmap.CorruptError:
        ...     print("Copy the file again.")
        Copy the file again.
    """


class LimitError(IdxError):
    """The data is beyond a documented limit, such as rank, nesting, decoded size or memory.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((1, 28, 28), np.uint8), [2**30])
        >>> try:
        ...     ds.classes
        ... except idxmap.LimitError as error:
        ...     print("too many to name" in str(error))
        True
    """


class ChangedError(IdxError):
    """The file changed while it was being read, or since a dataset was opened from it.

    Examples:
        >>> import pickle
        >>> idxmap.save("images.idx", np.zeros((2, 28, 28), np.uint8))
        >>> for_a_worker = pickle.dumps(idxmap.Dataset("images.idx"))
        >>> idxmap.save("images.idx", np.ones((3, 28, 28), np.uint8))
        >>> try:
        ...     pickle.loads(for_a_worker)
        ... except idxmap.ChangedError:
        ...     print("Open the dataset again.")
        Open the dataset again.
    """


class CacheError(IdxError, OSError):
    """The cache folder cannot take an entry. It is also an `OSError`.

    Examples:
        >>> idxmap.save("numbers.idx.gz", np.array([3, 1, 4], np.uint8))
        >>> open("not-a-folder", "w").close()
        >>> try:
        ...     idxmap.load("numbers.idx.gz", cache="not-a-folder")
        ... except idxmap.CacheError:
        ...     print(idxmap.load("numbers.idx.gz", cache=False))
        [3. 1. 4.]
    """


class DatasetError(IdxError):
    """Images and labels were not found, or do not belong together.

    Examples:
        >>> try:
        ...     idxmap.Dataset(np.zeros((3, 28, 28), np.uint8), [0, 1])
        ... except idxmap.DatasetError:
        ...     print("Three images need three labels.")
        Three images need three labels.
    """


class DownloadError(IdxError, RuntimeError):
    """No mirror delivered a sound file.

    It is also a `RuntimeError`, which is what programs written for torchvision catch.

    Examples:
        >>> try:
        ...     idxmap.open_dataset(
        ...         "mnist", root="sample", download=True, mirror="unusable://"
        ...     )
        ... except idxmap.DownloadError:
        ...     print("Name another mirror.")
        Name another mirror.
    """


class IdxWarning(UserWarning):
    """The call went on, but something deserves a look. It is a `UserWarning`.

    Examples:
        >>> import warnings
        >>> idxmap.save("numbers.idx", [3, 1, 4])
        >>> with open("numbers.idx", "ab") as file:
        ...     _ = file.write(bytes(5))
        >>> with warnings.catch_warnings(record=True, action="always") as seen:
        ...     x = idxmap.load("numbers.idx", strict=False)
        >>> seen[0].category is idxmap.IdxWarning
        True
    """


def printable(text: str) -> str:
    """Escape what could drive a terminal or break a line."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional dependency into advice."""
    try:
        yield
    except ImportError as error:
        advice = f'Install idxmap[{extra}]: in a clone of idxmap, run pip install ".[{extra}]".'
        raise type(error)(f"{error}. {advice}", name=error.name) from error


def warn(name: str, cause: str) -> None:
    """Warn about a file, from the line of the user's code that led here."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("idxmap."):
        frame = frame.f_back
        level += 1
    warnings.warn(f"{printable(name)}: {cause}", IdxWarning, stacklevel=level)
