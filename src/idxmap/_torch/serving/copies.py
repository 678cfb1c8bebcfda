"""What a loader's workers would hold of a program's data: a copy, or memory that they share."""

import mmap
import weakref
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._torch.transforms.reading import NotNative

WORKER_BYTES = 8 << 20
"""A little less than the memory that a forked worker comes to have for itself."""
# Copying so many bytes takes about as long as starting workers, or as torchvision making a sample.
_COPY_BYTES_PER_WORKER_START = 64 << 20
_COPY_BYTES_PER_SAMPLE = 50_000
_BYTES_COMPARED_AT_ONCE = 1 << 18

# Large copies that some loader still uses. A callback to remove one could swallow Ctrl-C.
_large_copies: list[weakref.ref[Array]] = []


def _have_same_bits(first: Array, second: Array) -> bool:
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    bits = f"u{first.itemsize}"
    step = max(_BYTES_COMPARED_AT_ONCE // first[:1].nbytes, 1)
    for start in range(0, len(first), step):
        rows = slice(start, start + step)
        if (first[rows].view(bits) != second[rows].view(bits)).any():
            return False
    return True


def _is_shared_by_fork(values: Any) -> bool:
    owner = values
    while isinstance(owner, np.ndarray | memoryview):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    if isinstance(owner, torch.Tensor):
        return bool(owner.is_shared())
    if isinstance(owner, mmap.mmap):
        return "ACCESS_COPY" not in repr(owner)  # Nothing else tells.
    if owner is None or isinstance(owner, bytes | bytearray):
        return False
    raise NotNative(f"an array lies in the memory of a {type(owner).__name__}")


class WorkerCopies:
    """For the workers of one loader, if they started now for a pass over so many samples."""

    def __init__(self, are_forked: bool, samples: int) -> None:
        self.are_forked = are_forked
        self.affordable_bytes = _COPY_BYTES_PER_WORKER_START + _COPY_BYTES_PER_SAMPLE * samples
        self.shared_count = 0

    def shared(self, values: Any) -> Any:
        """Return an array or a tensor over the same memory if workers would share that, or None.

        As in a worker, it shows later edits of the values, and keeps its shape.
        """
        is_tensor = isinstance(values, torch.Tensor)
        if is_tensor and not self.are_forked:
            values.share_memory_()  # As torch would, to send it. From then on, it stays in place.
        elif not (self.are_forked and _is_shared_by_fork(values)):
            return None
        self.shared_count += 1
        return values.detach() if is_tensor else values.view()

    def spend(self, copied_bytes: int) -> None:
        self.affordable_bytes -= copied_bytes
        if self.affordable_bytes < 0:
            raise NotNative("a copy of the data would take longer than the pass")

    def copy(self, array: Array) -> Array:
        """Return a copy that nobody will write to. Loaders share a large one while it is equal."""
        self.spend(array.nbytes)
        if array.nbytes <= WORKER_BYTES:
            return np.copy(array)
        living = [copy for reference in _large_copies if (copy := reference()) is not None]
        for copy in living:
            if _have_same_bits(copy, array):
                return copy
        copy = np.copy(array)
        _large_copies[:] = map(weakref.ref, [*living, copy])
        return copy
