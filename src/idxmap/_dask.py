"""What idxmap.dask exports."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask.array.core import normalize_chunks
from dask.base import tokenize

from idxmap._core.format.decode import converter
from idxmap._core.format.read import open_idx
from idxmap._core.format.target import Target, keep_type, request_for
from idxmap._core.io.source import Source, require_reopenable
from idxmap._core.known_file import KnownFile
from idxmap._core.options import ReadOptions
from idxmap._core.types import Array, StrPath

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class _Blocks:
    """Like an array, to Dask. It pickles as a path, and each worker opens the file once."""

    def __init__(self, file: KnownFile, target: Target, shape: tuple[int, ...]) -> None:
        self._file = file
        self._target = target
        self.shape = shape
        self.dtype = target.dtype
        self.ndim = len(shape)
        self._opened: tuple[bytes, Array] | None = None
        self._opening = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Blocks, (self._file, self._target, self.shape)

    def __dask_tokenize__(self) -> str:
        return repr(self.__reduce__()[1])

    def _whole(self) -> Array:
        with self._opening:
            with Source(self._file.path) as source:
                stamp = source.stamp(quick=True)
            if self._opened and self._opened[0] == stamp:
                return self._opened[1]
            # Converting block by block needs no entry for a plain file, and the smallest otherwise.
            whole = self._file.read(keep_type(), "the Dask array was made")
            # Without a cache one task takes all of it, and Dask frees it.
            if self._file.options.cache is not False:
                self._opened = stamp, whole
            return whole

    def __getitem__(self, index: Any) -> Array:
        stored = np.asarray(self._whole()[index])
        block = np.empty(stored.shape, self.dtype)
        convert = converter(self._file.path, stored.dtype, self._target)
        convert(stored.ravel().view(np.uint8).data, block.reshape(-1))
        return block


def from_idx(
    path: StrPath,
    chunks: Any = "auto",
    *,
    dtype: DTypeLike | None = None,
    normalize: bool = False,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> da.Array:
    """Make a lazy Dask array of what `load` would give, in this machine's byte order.

    The graph holds the path and no data, so every worker must see the file at that path. A task
    that finds other content there raises `ChangedError`.

    Args:
        path: The path of an IDX file.
        chunks: A number of rows, "auto" or a size such as "64MB", all of which keep rows whole;
            or Dask's chunks for every axis.
        dtype: The type of the result, as in `load`.
        normalize: Divide uint8 values by 255.
        cache: As in `load`. With False, a single task unpacks a compressed file into memory.
        strict: Whether bytes after the data are an error, as in `load`.
        progress: Whether to show a bar, as in `load`.

    Returns:
        A Dask array of the file's shape.

    Raises:
        FileNotFoundError: There is no such file.
        IdxError: The header is not sound, or the path is one that workers cannot open again, such
            as a pipe. Damage inside compressed data shows only when the array is computed.

    Examples:
        >>> from idxmap.dask import from_idx
        >>> idxmap.save("images.idx", np.full((10, 28, 28), 255, np.uint8))
        >>> images = from_idx("images.idx", chunks=4, normalize=True)
        >>> images.chunks
        ((4, 4, 2), (28,), (28,))
        >>> float(images.mean().compute())
        1.0
    """
    file = KnownFile.at(path, ReadOptions(True, cache, strict, progress))
    require_reopenable(file.path)
    with open_idx(file.path, file.options) as reader:
        reader.check_length()
        header = reader.header
    target = request_for(dtype, bool(normalize)).resolve(file.path, header)
    target = target._replace(dtype=target.dtype.newbyteorder("="))
    if isinstance(chunks, int | np.integer | str):
        rows = chunks if all(header.shape) else -1
        chunks = (rows, *[-1] * len(header.shape))[: len(header.shape)]
    wanted = normalize_chunks(chunks, header.shape, dtype=target.dtype)
    # Without a cache every task would decompress the whole file: let one do it.
    at_once = cache is False and header.compression
    grid = tuple((size,) for size in header.shape) if at_once else wanted

    blocks = _Blocks(file, target, header.shape)
    meta = np.empty((0,) * len(grid), target.dtype)
    name = "from-idx-" + tokenize(blocks, grid)
    array: da.Array = da.from_array(blocks, grid, name=name, asarray=False, fancy=False, meta=meta)
    return array.rechunk(wanted) if at_once else array
