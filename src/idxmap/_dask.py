"""What idxmap.dask exports."""

from __future__ import annotations

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks, slices_from_chunks
from dask.base import tokenize

from idxmap._format.decode import converter
from idxmap._format.stream import open_stream
from idxmap._format.target import Target, keep_type, request_for
from idxmap._io.source import absolute, require_reopenable, require_stamp
from idxmap._load import fetch
from idxmap._options import ReadOptions
from idxmap._types import Array, MapMode, StrPath

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class _Reading(NamedTuple):
    """All that a worker needs to open the file for itself."""

    path: str
    stamp: bytes
    target: Target
    options: ReadOptions


def _read_block(reading: _Reading, index: tuple[Any, ...]) -> Array:
    # Converting block by block needs no entry for a plain file, and the smallest for others.
    whole = fetch(reading.path, keep_type(), reading.options)
    require_stamp(reading.path, reading.stamp, "the Dask array was made")
    stored = np.asarray(whole[index])
    block = np.empty(stored.shape, reading.target.dtype)
    convert = converter(reading.path, stored.dtype, reading.target)
    convert(stored.ravel().view(np.uint8).data, block.reshape(-1))
    return block


def from_idx(
    path: StrPath,
    chunks: Any = "auto",
    *,
    mmap: MapMode = True,
    dtype: DTypeLike | None = None,
    normalize: bool = False,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> da.Array:
    """A lazy array of what `load` would give, in this machine's byte order.

    `chunks` is a number of rows, "auto" or a size such as "64MB" (all of which keep rows whole),
    or Dask's chunks for every axis. Blocks are plain, writable arrays whatever `mmap` says.
    """
    name = absolute(path)
    stamp = require_reopenable(name)
    options = ReadOptions(True, cache, strict, progress)
    with open_stream(name, options) as stream:
        stream.check_length()
        header = stream.header
    target = request_for(dtype, bool(normalize)).resolve(name, header)
    target = target._replace(dtype=target.dtype.newbyteorder("="))
    if isinstance(chunks, int | np.integer | str):
        rows = chunks if all(header.shape) else -1
        chunks = (rows, *[-1] * len(header.shape))[: len(header.shape)]
    wanted = normalize_chunks(chunks, header.shape, dtype=target.dtype)
    # Without a cache every task would decompress the whole file: let one do it.
    at_once = cache is False and header.compression
    grid = tuple((size,) for size in header.shape) if at_once else wanted

    reading = _Reading(name, stamp, target, options)
    key = "from-idx-" + tokenize(repr(reading), grid)
    places = itertools.product(*(range(len(sizes)) for sizes in grid))
    graph = {
        (key, *place): (partial(_read_block, reading, index),)
        for place, index in zip(places, slices_from_chunks(grid), strict=True)
    }
    array: da.Array = da.Array(graph, key, grid, meta=np.empty((0,) * len(grid), target.dtype))
    return array.rechunk(wanted) if at_once else array
