"""Several augmentations of the same samples."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import tee
from typing import Any

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS, Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.samples import Samples


class Views:
    """Like an Assembler, but a batch's images are a tuple, with one array for each view."""

    def __init__(self, dataset: Samples, spec: BatchSpec) -> None:
        self.dataset = dataset
        self.spec = spec
        self.assemblers = []
        for steps in spec.views:
            self.assemblers.append(Assembler(dataset, replace(spec, augment=steps, views=())))

    def batches(
        self, order: Array, bounds: Iterable[int], draws: Draws = NO_DRAWS
    ) -> Iterator[tuple[Any, ...]]:
        streams = []
        for view, own_bounds in enumerate(tee(bounds, len(self.assemblers))):
            streams.append(self.assemblers[view].batches(order, own_bounds, draws.for_view(view)))
        for batches in zip(*streams, strict=True):
            images = tuple([batch[0] for batch in batches])
            yield images, *batches[0][1:]

    def batch(self, positions: Array, draws: Draws = NO_DRAWS) -> tuple[Any, ...]:
        return next(self.batches(positions, (0, len(positions)), draws))

    def describe(self, batch_size: int) -> str:
        return " and ".join(assembler.describe(batch_size) for assembler in self.assemblers)


def make_assembler(dataset: Samples, spec: BatchSpec) -> Assembler | Views:
    if dataset.channels_first is None and spec.needs_channels:
        raise ValueError(
            f"items of shape {dataset.item_shape} do not show which axis holds the channels. Use "
            "Dataset(ds.images, ds.labels, classes=ds.classes, channels='first'), or 'last'."
        )
    if spec.views:
        return Views(dataset, spec)
    return Assembler(dataset, spec)
