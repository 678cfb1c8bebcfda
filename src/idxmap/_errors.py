"""Exceptions and warnings, and how their messages are put together."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from idxmap._advice import caller

# A description of bytes after the data ends with one of these verdicts. Cache entries store it
# whole, so their words are a part of that format.
SOUND = "The data before them looks sound."
DOUBTFUL = "The values that it declares may be wrong or incomplete."


class IdxError(ValueError):
    """Base of every error about a file, a dataset or the cache."""

    @classmethod
    def _about(cls, name: str, cause: str) -> Self:
        return cls(f"{printable(name)}: {cause}")


class FormatError(IdxError):
    """The file is not IDX, or its header does not describe its data."""


class TruncatedError(IdxError):
    """The file ends before its data does."""


class CorruptError(IdxError):
    """A checksum fails, or the bytes cannot be read or decompressed."""


class LimitError(IdxError):
    """The file is beyond a documented limit: rank, nesting, decoded size or memory."""


class ChangedError(IdxError):
    """The file changed while it was in use."""


class CacheError(IdxError, OSError):
    """The cache folder cannot take an entry."""


class DatasetError(IdxError):
    """Images and labels were not found, or do not belong together."""


class DownloadError(IdxError, RuntimeError):
    """No mirror delivered a sound file. Programs written for torchvision catch a RuntimeError."""


class IdxWarning(UserWarning):
    """The data is usable, but something deserves a look."""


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
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("idxmap."):
        frame, level = frame.f_back, level + 1
    warnings.warn(f"{printable(name)}: {cause}", IdxWarning, stacklevel=level)


def report_surplus(name: str, cause: str, strict: bool) -> None:
    """Refuse, or warn of, bytes after the data."""
    if strict:
        if cause.endswith(SOUND) and (lenient := caller().lenient):
            cause += f" With {lenient} the extra bytes are ignored."
        raise FormatError._about(name, cause)
    warn(name, f"{cause} The extra bytes were ignored.")
