"""The images that a native iterator reads: where the program has them, or as workers would."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from idxmap._core.types import Array
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap._torch.serving.copies import WORKER_BYTES, WorkerCopies
from idxmap._torch.serving.server import Served


class Pixels:
    """`samples` show the program's `values`, but only for as long as `is_current()`."""

    def __init__(
        self, values: Any, samples: Samples, is_current: Callable[[], bool] | None, owner: Served
    ) -> None:
        self.samples = samples
        self.size = len(samples)
        self.is_current = is_current
        self.usage = owner.server.usage
        self.check_files = owner.check_files
        self._values = values
        self._is_sent = owner.sends_data

    def become_copy(self, copies: WorkerCopies, is_reached: Array | None) -> None:
        """`is_reached` marks the samples that a batch can have, if that is known."""
        samples = self.samples
        kept = [self._shared(segment, copies) for segment in samples.segments]
        unshared = [each for each, keep in zip(samples.arrays, kept, strict=True) if keep is None]
        if unshared and is_reached is not None:
            reached = np.flatnonzero(is_reached)
            reached_bytes = len(reached) * unshared[0][:1].nbytes
            whole_bytes = sum(array.nbytes for array in unshared)
            is_small = reached_bytes <= WORKER_BYTES or whole_bytes > copies.affordable_bytes
            if is_small and len(unshared) == len(kept) and len(reached) < self.size:
                self._become(self._copy_of_rows(reached, copies))
                return
        segments = []
        for segment, keep in zip(samples.segments, kept, strict=True):
            segments.append(keep or Segment(copies.copy(segment.images), None))
        self._become(replace(samples, segments=tuple(segments), own_labels=samples.labels))

    def _shared(self, segment: Segment, copies: WorkerCopies) -> Segment | None:
        if segment.image_file:  # Nobody can write to its map.
            return segment
        values = segment.images if isinstance(self._values, Samples) else self._values
        if not (copies.are_forked or self._is_sent):
            return None
        shared = copies.shared(values)
        return None if shared is None else Segment(np.asarray(shared), None)

    def _copy_of_rows(self, reached: Array, copies: WorkerCopies) -> Samples:
        copies.spend(len(reached) * self.samples.arrays[0][:1].nbytes)
        images = self.samples.take(reached).images
        rows = np.full(self.size, -1, np.int64)
        rows[reached] = np.arange(len(reached))
        labels = np.broadcast_to(np.int64(0), self.size)  # A batch's come from a table.
        segments = (Segment(images, None),)
        return replace(self.samples, segments=segments, rows=rows, own_labels=labels)

    def _become(self, samples: Samples) -> None:
        self.samples = samples
        self.is_current = None
        self._values = None
