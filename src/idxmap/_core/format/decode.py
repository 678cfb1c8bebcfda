"""Converts a file's values to a target type, into an array or piece by piece."""

from collections.abc import Callable, Iterator

import numpy as np

from idxmap._core.errors import IdxError, LimitError
from idxmap._core.format.read import CHUNK, IdxReader
from idxmap._core.format.target import Target
from idxmap._core.io.progress import progress_bar
from idxmap._core.io.threads import consume_on_a_thread
from idxmap._core.types import Array, DType
from idxmap._native.convert import Converter, supports

_PIECE_BYTES = 1 << 18  # Converted, summed and written while still in the L2 cache.


def cast(name: str, values: Array, dtype: DType, advice: str = "Choose a wider dtype.") -> Array:
    """Like astype, but an integer type that would change a value is an error."""
    with np.errstate(invalid="ignore", over="ignore"):
        result = values.astype(dtype)
        if dtype.kind == "f" or np.can_cast(values.dtype, dtype):
            return result
        changed = result != values
        if values.dtype.kind == "f" and dtype.kind != "b":
            # A saturated 64-bit integer compares equal to the float just past its range.
            changed |= values.astype(np.float64) >= float(np.iinfo(dtype).max + 1)
    if changed.any():
        cause = f"the value {values[changed].flat[0]} cannot be held exactly by {dtype.name}."
        raise IdxError._about(name, f"{cause} {advice}")
    return result


def converter(name: str, stored: DType, target: Target) -> Callable[[memoryview, Array], None]:
    """Give a function that fills a flat array of the target's type from stored bytes."""
    if supports(stored, target.dtype):
        kernel = Converter(stored, target.dtype, target.scaled)
        return lambda data, out: kernel(data, out.view(np.uint8))

    def by_numpy(data: memoryview, out: Array) -> None:
        values = np.frombuffer(data, stored)
        if target.scaled:
            values = values / np.promote_types(target.dtype, np.float32).type(255)
        out[:] = cast(name, values, target.dtype)

    return by_numpy


def read_through(reader: IdxReader, consume: Callable[[bytes], object], slow: bool = False) -> None:
    """Pass all stored bytes to `consume`: on a second thread, if unpacking or that is `slow`."""
    total = reader.header.nbytes
    with progress_bar(reader.name, reader.options.progress) as report:

        def reported_chunks() -> Iterator[bytes]:
            done = 0
            for chunk in reader.chunks():
                yield chunk
                done += len(chunk)
                report(done, total)

        if (slow or reader.header.compression) and total > CHUNK:
            consume_on_a_thread(reported_chunks(), consume)
        else:
            for chunk in reported_chunks():
                consume(chunk)


def decode_to_array(reader: IdxReader, target: Target) -> Array:
    """Decode a whole file into a new array."""
    stored = reader.header.dtype
    size = reader.check_size(target.dtype.itemsize)
    try:
        array = np.empty(reader.header.shape, target.dtype)
    except MemoryError:
        cause = (
            f"too large for memory: it decodes to {size:,} bytes. "
            "Give it as the path of a file, with mapping and the cache on."
        )
        raise LimitError._about(reader.name, cause) from None
    unfilled = array.reshape(-1)
    if reader.is_plain and target.dtype == stored:
        reader.read_into(unfilled.view(np.uint8).data)
        return array
    convert = converter(reader.name, stored, target)

    def consume(chunk: bytes) -> None:
        nonlocal unfilled
        count = len(chunk) // stored.itemsize
        convert(memoryview(chunk), unfilled[:count])
        unfilled = unfilled[count:]

    read_through(reader, consume)
    return array


def decode_to_sink(reader: IdxReader, target: Target, sink: Callable[[memoryview], object]) -> None:
    """Pass the decoded bytes to `sink`, in pieces that are valid during the call only."""
    stored = reader.header.dtype
    convert = converter(reader.name, stored, target)
    scratch = np.empty(_PIECE_BYTES // target.dtype.itemsize, target.dtype)
    step = len(scratch) * stored.itemsize

    def consume(chunk: bytes) -> None:
        for start in range(0, len(chunk), step):
            piece = memoryview(chunk)[start : start + step]
            out = scratch[: len(piece) // stored.itemsize]
            convert(piece, out)
            sink(out.view(np.uint8).data)

    read_through(reader, consume, slow=True)
