"""Chooses how to answer a load: map the file, map a cache entry, or decode into memory.

Whatever a map does not need is imported when it is first used.
"""

from __future__ import annotations

import errno
import os
from typing import TYPE_CHECKING

import numpy as np

from idxmap._cache.lookup import Slot, UnmappableError, cache_folder
from idxmap._errors import ChangedError, IdxError, report_surplus
from idxmap._format.header import Header, parse_header
from idxmap._format.target import Request, request_for
from idxmap._io.files import map_array, no_descriptors
from idxmap._io.source import Source, absolute
from idxmap._native.header import HeaderFault
from idxmap._options import DEFAULTS, ReadOptions
from idxmap._types import Array, MapMode, Readable, StrPath

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

_ATTEMPTS = 3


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
        mmap: True maps read-only, "c" copy-on-write; False gives a plain, writable array.
        dtype: The type to return; "native" is the stored type in this machine's byte order.
        normalize: Divide uint8 values by 255. The result is float32 unless `dtype` is given.
        cache: True for the default folder, a folder, or False to decode into memory.
        strict: False turns bytes after the data from an error into a warning, unless they show
            that the values are wrong.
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
    usual = mmap is cache is strict is True and progress is None  # Saves 4% of a map's time.
    options = DEFAULTS if usual else ReadOptions(mmap, cache, strict, progress)
    return fetch(path, request_for(dtype, bool(normalize)), options)


def fetch(path: StrPath | Readable, request: Request, options: ReadOptions) -> Array:
    """`load`, with the choice of type left to a Request."""
    mmap, cache = options.mmap, options.cache
    if mmap not in (True, False, "r", "c"):
        raise ValueError(f"mmap must be True, False or 'c', not {mmap!r}: maps never write back")
    if not cache and cache is not False:
        raise ValueError(f"cache must be True, False or a folder, not {cache!r}")
    if not isinstance(path, (str, bytes)) and not isinstance(path, os.PathLike):
        if not hasattr(path, "read"):
            raise TypeError(f"expected a path or an open binary file, not {type(path).__name__}")
        return _decode(path, request, options)
    attempts = _ATTEMPTS
    while True:
        try:
            source = Source(path)
            try:
                return _fetch_source(source, request, options)
            finally:
                os.close(source.fd)
        except ChangedError:
            if not (attempts := attempts - 1):
                raise
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                raise no_descriptors(os.fsdecode(path), error) from error
            raise


def _fetch_source(source: Source, request: Request, options: ReadOptions) -> Array:
    if source.size is None:
        return _decode(source, request, options)
    mmap, cache = options.mmap, options.cache
    private, target = mmap == "c", None
    if source.head.startswith(b"\0\0"):  # Uncompressed, if it is IDX at all.
        try:
            header, surplus = parse_header(source.head, None, source.size), ""
        except HeaderFault:
            header, surplus = _examine(source, options)
        target = request.resolve(source.name, header)
        if not mmap:
            cache = False
        elif target.dtype == header.dtype:
            if surplus:
                report_surplus(source.name, surplus, options.strict)
            path, shape = absolute(source.name), header.shape
            return map_array(source.fd, path, header.dtype, shape, header.offset, private, path)

    if cache is not False:
        slot = Slot(cache_folder(None if cache is True else cache), source)
        try:
            found = slot.open(target, private) if target else slot.find(request, private)
        except UnmappableError:
            found = None  # The build meets it too, before it writes, and reports it.
        if found is None:
            from idxmap._cache.build import build

            found = build(slot, source, request, options)
        if found is not None:
            array, record = found
            request.resolve(source.name, record.header)
            if record.surplus:
                report_surplus(source.name, record.surplus, options.strict)
            return array if mmap else _copy(source.name, array)

    with source.unchanged(source.stamp()):
        return _decode(source, request, options)


def _copy(name: str, array: Array) -> Array:
    try:
        return np.array(array, array.dtype.newbyteorder("="))
    except MemoryError:
        from idxmap._format.reader import out_of_memory

        raise out_of_memory(name) from None


def _examine(source: Source, options: ReadOptions) -> tuple[Header, str]:
    """Say what is wrong with an uncompressed file, or give its header and what follows its data."""
    from idxmap._format.stream import open_stream

    try:
        with open_stream(source, options) as stream:
            stream.check_length()
            return stream.header, stream.surplus
    except IdxError as error:
        raise error from None  # Hide the HeaderFault that led here.


def _decode(origin: Source | Readable, request: Request, options: ReadOptions) -> Array:
    from idxmap._format.decode import decode_to_array
    from idxmap._format.stream import open_stream

    with open_stream(origin, options) as stream:
        target = request.resolve(stream.name, stream.header)
        # With nothing to map, the stored byte order saves no copy.
        if not options.mmap or request.dtype is None:
            target = target._replace(dtype=target.dtype.newbyteorder("="))
        array = decode_to_array(stream, target)
    stream.warn_of_surplus()
    return array
