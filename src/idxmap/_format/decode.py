"""Converts a stream's values to a target type, into an array or piece by piece."""

import math
from collections.abc import Callable

import numpy as np

from idxmap._errors import IdxError
from idxmap._format.pump import pump
from idxmap._format.stream import Stream
from idxmap._format.target import Target
from idxmap._native.convert import Converter, supports
from idxmap._types import Array, DType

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
        kernel = Converter(stored, *target)
        return lambda data, out: kernel(data, out.view(np.uint8))

    def by_numpy(data: memoryview, out: Array) -> None:
        values = np.frombuffer(data, stored)
        if target.scaled:
            values = values / np.promote_types(target.dtype, np.float32).type(255)
        out[:] = cast(name, values, target.dtype)

    return by_numpy


def checked_size(stream: Stream, target: Target) -> int:
    """The decoded size in bytes, once it has been held against the file's size and the limit."""
    size = math.prod(stream.header.shape) * target.dtype.itemsize
    stream.check_length()
    stream.check_limit(size)
    return size


def decode_to_array(stream: Stream, target: Target) -> Array:
    """Decode a whole stream into a new array."""
    header, size = stream.header, checked_size(stream, target)
    try:
        array = np.empty(header.shape, target.dtype)
    except MemoryError:
        advice = "Give it as the path of a file, with mapping and the cache on."
        cause = f"too large for memory: it decodes to {size:,} bytes. {advice}"
        raise stream.too_large(cause) from None
    rest = array.reshape(-1)
    if target.dtype == header.dtype and stream.read_straight_into(rest.view(np.uint8).data):
        return array
    convert = converter(stream.name, header.dtype, target)

    def consume(chunk: bytes) -> None:
        nonlocal rest
        count = len(chunk) // header.dtype.itemsize
        convert(memoryview(chunk), rest[:count])
        rest = rest[count:]

    pump(stream, consume)
    return array


def decode_to_sink(stream: Stream, target: Target, sink: Callable[[memoryview], object]) -> None:
    """Pass a stream's decoded bytes to `sink`, in pieces that are valid during the call only."""
    item = stream.header.dtype.itemsize
    convert = converter(stream.name, stream.header.dtype, target)
    scratch = np.empty(_PIECE_BYTES // target.dtype.itemsize, target.dtype)
    step = len(scratch) * item

    def consume(chunk: bytes) -> None:
        for start in range(0, len(chunk), step):
            piece = memoryview(chunk)[start : start + step]
            out = scratch[: len(piece) // item]
            convert(piece, out)
            sink(out.view(np.uint8).data)

    pump(stream, consume)
