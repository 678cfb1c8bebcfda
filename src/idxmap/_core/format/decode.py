"""Converts a file's values to a target type, into an array or piece by piece."""

from _queue import SimpleQueue
from _thread import start_new_thread
from collections.abc import Callable, Iterator

import numpy as np

from idxmap._core.errors import IdxError, LimitError
from idxmap._core.format.read import CHUNK, IdxReader
from idxmap._core.format.target import Target
from idxmap._core.io.files import keep_freed_memory
from idxmap._core.io.progress import progress_bar
from idxmap._core.types import Array, DType
from idxmap._native.convert import Converter, supports

_PIECE_BYTES = 1 << 18  # Converted, summed and written while still in the L2 cache.
_QUEUED_CHUNKS = 8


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


def _consume_on_a_thread(chunks: Iterator[bytes], consume: Callable[[bytes], object]) -> None:
    """Consume each chunk while the next ones are unpacked. Takes none if no thread can start.

    This uses the C parts of `threading` and `queue`. A ThreadPoolExecutor takes 7 ms to import,
    and Ctrl-C can leave its locks held.
    """
    waiting: SimpleQueue[bytes | None] = SimpleQueue()
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()  # One for each chunk.
    finished: SimpleQueue[None] = SimpleQueue()

    def work() -> None:
        for chunk in iter(waiting.get, None):
            try:
                consume(chunk)
                outcomes.put(None)
            except BaseException as error:
                outcomes.put(error)
        finished.put(None)

    def await_one() -> None:
        error = outcomes.get()
        if error is not None:
            raise error

    keep_freed_memory()
    try:
        start_new_thread(work, ())
    except RuntimeError:  # Under a limit, or as the interpreter ends.
        return
    pending = 0
    try:
        for chunk in chunks:
            waiting.put(chunk)
            pending += 1
            if pending == _QUEUED_CHUNKS:
                await_one()
                pending -= 1
        for _ in range(pending):
            await_one()
    finally:
        waiting.put(None)
        finished.get()


def read_through(reader: IdxReader, consume: Callable[[bytes], object]) -> None:
    """Pass all stored bytes to `consume`, on a second thread if much is to be unpacked."""
    total = reader.header.nbytes
    with progress_bar(reader.name, reader.options.progress) as report:

        def reported_chunks() -> Iterator[bytes]:
            done = 0
            for chunk in reader.chunks():
                yield chunk
                done += len(chunk)
                report(done, total)

        chunks = reported_chunks()
        if reader.header.compression and total > CHUNK:
            _consume_on_a_thread(chunks, consume)
        for chunk in chunks:  # Whatever is left.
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

    read_through(reader, consume)
