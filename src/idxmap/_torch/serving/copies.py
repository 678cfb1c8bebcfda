"""What a loader's workers would hold of a program's data: a copy, or memory that they share."""

import re
import weakref
from pathlib import Path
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
_MAX_BORROWED = 256

# Large copies that some loader still uses. A callback to remove one could swallow Ctrl-C.
_large_copies: list[weakref.ref[Array]] = []
# What the system has said of some arrays and tensors, by address. Asking takes milliseconds.
_borrowed: dict[int, tuple[weakref.ref[Any], bool]] = {}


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


def _is_mapped_shared(address: int) -> bool:
    try:
        maps = Path("/proc/self/maps").read_bytes()
    except OSError:
        raise NotNative("this system does not tell which memory they would share") from None
    for start, end in re.findall(rb"(?m)^(\w+)-(\w+) ...s", maps):
        if int(start, 16) <= address < int(end, 16):
            return True
    return False


def _is_shared_by_fork(values: Any) -> bool:
    """An array or a tensor may lie in anyone's memory, and then only the system knows."""
    if isinstance(values, torch.Tensor):
        if values.is_shared() or values.untyped_storage().resizable():
            return bool(values.is_shared())
        address = values.data_ptr()
    elif values.flags.owndata:
        return False
    else:
        address = values.ctypes.data
    reference, is_shared = _borrowed.get(address, (None, False))
    if reference is None or reference() is not values:
        if len(_borrowed) >= _MAX_BORROWED:
            _borrowed.clear()
        is_shared = _is_mapped_shared(address)
        _borrowed[address] = weakref.ref(values), is_shared
    return is_shared


class WorkerCopies:
    """For the workers of one loader, if they started now for a pass over so many samples."""

    def __init__(self, are_forked: bool, samples: int) -> None:
        self.are_forked = are_forked
        self.affordable_bytes = _COPY_BYTES_PER_WORKER_START + _COPY_BYTES_PER_SAMPLE * samples
        self.has_shared = False

    def shared(self, values: Any) -> Any:
        """Return an array or a tensor over the same memory if workers would share that, or None.

        As in a worker, it shows later edits of the values, and keeps its shape.
        """
        is_tensor = isinstance(values, torch.Tensor)
        if is_tensor and not self.are_forked:
            values.share_memory_()  # As torch would, to send it. From then on, it stays in place.
        elif not (self.are_forked and _is_shared_by_fork(values)):
            return None
        self.has_shared = True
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
