"""Chooses how to answer a load: map the file, map a cache entry, or decode into memory."""

from __future__ import annotations

import errno
import os
from typing import TYPE_CHECKING

import numpy as np

from idxmap._core.cache.build import find_or_build
from idxmap._core.errors import ChangedError, IdxError, LimitError
from idxmap._core.format.decode import decode_to_array
from idxmap._core.format.header import Header, parse_header
from idxmap._core.format.read import open_idx
from idxmap._core.format.surplus import Surplus
from idxmap._core.format.target import Request, request_for
from idxmap._core.io.files import EXHAUSTED
from idxmap._core.io.maps import map_array
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import Source, absolute
from idxmap._core.options import DEFAULTS, ReadOptions
from idxmap._core.types import Array, MapMode, Readable, StrPath
from idxmap._native.header import HeaderFault

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_ATTEMPTS = 3  # On a file that changes while it is read.


class ExhaustedError(LimitError, OSError):
    """No descriptor or no address space is left. It has the `errno` of the call that failed."""


def load(
    path: StrPath | Readable,
    mmap: MapMode = True,
    *,
    dtype: DTypeLike | None = None,
    normalize: bool = False,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> Array:
    """Load an IDX file as an array.

    An uncompressed file is mapped as it is, in its stored type. A compressed one is decoded once
    into a float32 cache entry (int32 and float64 keep their type), and that is mapped. Pass `dtype`
    to get the same type from both.

    Args:
        path: A path, or an open binary file or pipe, which is decoded into memory.
        mmap: True or "c" maps copy-on-write: a write changes this array alone. "r" maps read-only.
            False gives a plain array in memory.
        dtype: The type to return; "native" is the stored type in this machine's byte order.
        normalize: Divide uint8 values by 255. The result is float32 unless `dtype` is given.
        cache: True for the default folder, a folder, or False to decode into memory.
        strict: False turns bytes after the data from an error into a warning, unless the
            file's length shows that the values lie elsewhere.
        progress: Show a bar. None does so for long work, on a terminal or in a notebook.

    Returns:
        An array of the file's shape: an `np.memmap` if it is mapped, else a plain array.

    Raises:
        FileNotFoundError: There is no such file.
        IdxError: The file is not sound IDX, its values do not fit `dtype`, or the cache cannot
            take its entry. The subclass and the message say which.

    Examples:
        >>> idxmap.save("numbers.idx.gz", np.array([0, 51, 255], np.uint8))
        >>> idxmap.load("numbers.idx.gz")
        memmap([  0.,  51., 255.], dtype=float32)
        >>> idxmap.load("numbers.idx.gz", normalize=True)
        memmap([0. , 0.2, 1. ], dtype=float32)
        >>> idxmap.load("numbers.idx.gz", mmap=False, dtype="native")
        array([  0,  51, 255], dtype=uint8)
    """
    if mmap is True and cache is True and strict is True and progress is None:
        options = DEFAULTS  # Saves 4% of a map's time.
    else:
        options = ReadOptions(mmap, cache, strict, progress)
    return fetch(path, request_for(dtype, bool(normalize)), options)


def fetch(path: StrPath | Readable, request: Request, options: ReadOptions) -> Array:
    """`load`, with the choice of type left to a Request."""
    mmap, cache, _, _ = options
    if mmap not in (True, False, "r", "c"):
        raise ValueError(f"mmap must be True, False, 'r' or 'c', not {mmap!r}: no map writes back")
    if not cache and cache is not False:
        raise ValueError(f"cache must be True, False or a folder, not {cache!r}")
    if not isinstance(path, (str, bytes)) and not isinstance(path, os.PathLike):
        if not hasattr(path, "read"):
            raise TypeError(f"expected a path or an open binary file, not {type(path).__name__}")
        return _decode(path, request, options)
    path = local_path(path)
    attempt = 1
    while True:
        try:
            source = Source(path)
            try:
                return _fetch_source(source, request, options)
            finally:
                os.close(source.fd)
        except ChangedError:
            if attempt == _ATTEMPTS:
                raise
            attempt += 1
        except OSError as error:
            if error.errno in EXHAUSTED:
                raise _exhausted(path, error) from error
            raise


def _fetch_source(source: Source, request: Request, options: ReadOptions) -> Array:
    if source.size is None:  # A pipe.
        return _decode(source, request, options)
    mmap, cache, strict, _ = options
    target = None
    if source.is_plain:
        header, surplus = _plain_header(source, source.size, options)
        target = request.resolve(source.name, header)
        if not mmap:
            cache = False
        elif target.dtype == header.dtype:
            if surplus:
                surplus.report(source.name, header, strict)
            path = absolute(source.name)
            return map_array(source.fd, path, target.dtype, header.shape, header.offset, mmap)

    found = find_or_build(source, request, target, options) if cache else None
    if found is not None:
        array, entry, _ = found
        request.resolve(source.name, entry.header)  # An entry must not hide a wrong request.
        if entry.surplus:
            entry.surplus.report(source.name, entry.header, strict)
        return array if mmap else np.array(array, array.dtype.newbyteorder("="))

    with source.raising_if_changed():
        return _decode(source, request, options)


def _plain_header(source: Source, size: int, options: ReadOptions) -> tuple[Header, Surplus | None]:
    """The header of an uncompressed file, and any bytes after its data."""
    try:
        return parse_header(source.head, None, size), None
    except HeaderFault:
        pass  # The reader says what is wrong.
    with open_idx(source, options) as reader:
        reader.check_length()
        return reader.header, reader.surplus


def _decode(origin: Source | Readable, request: Request, options: ReadOptions) -> Array:
    with open_idx(origin, options) as reader:
        target = request.resolve(reader.name, reader.header)
        # With nothing to map, the stored byte order saves no copy.
        if not options.mmap or request.dtype is None:
            target = target._replace(dtype=target.dtype.newbyteorder("="))
        array = decode_to_array(reader, target)
    reader.warn_of_surplus()
    return array


def _exhausted(name: str, error: OSError) -> IdxError:
    if error.errno == errno.ENOMEM:
        cause = (
            "no address space is left to map it. Let go of arrays that are no longer needed, or "
            "raise `ulimit -v`. On some systems, a map with mmap='c' must also fit in memory."
        )
    else:
        cause = (
            "too many open files. Each mapped array holds one: let go of those that are no "
            "longer needed, or raise `ulimit -n`."
        )
    explained = ExhaustedError._about(name, cause)
    explained.errno = error.errno
    return explained
