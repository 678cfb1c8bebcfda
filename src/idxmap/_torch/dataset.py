"""Any idxmap dataset as a PyTorch one."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsIndex

import numpy as np
import torch

from idxmap._core.cached_property import cached_property
from idxmap._core.format.header import describe_array
from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import NO_DRAWS
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.batch.steps import Step, as_steps, as_views
from idxmap._dataset.batch.views import Views
from idxmap._dataset.dataset import Dataset, check_is_dataset
from idxmap._dataset.samples import Samples
from idxmap._torch.serving.handover import Batch, GetItems, Sample, draws_from_torch, each_target
from idxmap._torch.serving.head import planes_shape
from idxmap._torch.serving.layout import Layout
from idxmap._torch.serving.plan import Transform
from idxmap._torch.serving.planner import ANY_TENSOR
from idxmap._torch.serving.server import SERVED, Served, Server
from idxmap._torch.serving.usage import Way
from idxmap._torch.transforms.forms import TensorForm, as_pillow
from idxmap._torch.uncompiled import uncompiled

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _FormOfViews(TensorForm):
    """For batches whose images are a tuple of arrays."""

    def samples(self, batch: Any) -> list[Any]:
        return list(zip(*map(super().samples, batch), strict=True))

    def stacked(self, batch: Any) -> Any:
        return list(map(super().stacked, batch))


_LAYOUT = Layout(data=Samples)
_FLOATS = TensorForm([ANY_TENSOR])
_VIEWS = _FormOfViews([ANY_TENSOR])


class _Parts(NamedTuple):
    """A dataset under torchvision's names, as a Server reads it."""

    data: Samples
    transform: Transform
    target_transform: Transform

    @property
    def targets(self) -> Array:
        return self.data.labels


def _require_pictures(samples: Samples) -> None:
    has_planes = len(samples.item_shape) in (2, 3) and planes_shape(samples)[0] in (1, 3)
    if samples.dtype != np.uint8 or not has_planes:
        raise ValueError(
            "a transform gets Pillow images, which need uint8 with one or three channels, not "
            f"{describe_array(samples.dtype, samples.item_shape)}. Use augment, mean and std."
        )


def _through_pillow(parts: _Parts, position: int) -> Sample:
    samples, transform, target_transform = parts
    pixels, label = samples.sample(position)
    if pixels.ndim == 2:
        pixels = pixels[None]
    elif not samples.channels_first:
        pixels = pixels.transpose(2, 0, 1)
    assert transform is not None
    image = transform(as_pillow(pixels))
    return image, label if target_transform is None else target_transform(label)


class TorchDataset(torch.utils.data.Dataset[Sample]):
    """A dataset for an ordinary `DataLoader`, whose batches are each one native call.

    A sample is a float32 tensor, channels first, and its label as an int.

    Args:
        dataset: Any idxmap dataset or view.
        transform: A function to apply to each image, which it gets as a Pillow image, as in
            torchvision. Its known steps run natively, with torchvision's bits and draws. It takes
            the place of `augment` and of all the options after it.
        target_transform: A function to apply to each label.
        augment: Steps from `idxmap.augment`. Their draws come from torch's generator, as a
            transform's do, so `torch.manual_seed` fixes them.
        views: In place of `augment`, several lists of steps. A sample's image is then a tuple, with
            a tensor for each.
        normalize: Whether to divide by 255, as in `Dataset.batches`.
        mean: Subtracted after scaling: a number, or one for each channel.
        std: Divided by after that: a number, or one for each channel.
        flatten: Give each image as one row of values.
        one_hot: Give each label as a row of floats instead of an int.

    Raises:
        TypeError: `dataset` is not an `idxmap.Dataset`, or `augment` is not a list of steps.
        ValueError: `mean`, `std` or a step does not fit the images, or `transform` comes with
            an option that it replaces, or with images that are not grey or RGB uint8.

    Examples:
        >>> from torch.utils.data import DataLoader
        >>> from idxmap.torch import TorchDataset
        >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
        >>> x, y = next(iter(DataLoader(TorchDataset(ds), batch_size=4)))
        >>> x.shape, y
        (torch.Size([4, 1, 28, 28]), tensor([0, 1, 2, 3]))
    """

    _assembler: Assembler | Views | None = None

    @uncompiled
    def __init__(
        self,
        dataset: Dataset,
        *,
        transform: Transform = None,
        target_transform: Transform = None,
        augment: Iterable[Step] = (),
        views: Iterable[Iterable[Step]] | None = None,
        normalize: bool | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        flatten: bool = False,
        one_hot: bool = False,
    ) -> None:
        check_is_dataset(dataset)
        spec = BatchSpec(
            mean=mean,
            std=std,
            flatten=flatten,
            one_hot=one_hot,
            augment=as_steps(augment),
            views=as_views(views),
            channels_first=True,
            thread_limit=torch.get_num_threads,
        )
        self._dataset = dataset
        self._parts = _Parts(dataset._samples, transform, target_transform)
        if transform is None:
            self._assembler = dataset._assembler(spec, normalize)
            return
        scales = normalize is not None or mean is not None or std is not None
        if scales or spec.has_steps or flatten or one_hot:
            raise ValueError(
                "transform cannot be combined with augment, views, normalize, mean, std, flatten "
                "or one_hot. Make them steps of transform or target_transform."
            )
        _require_pictures(dataset._samples)

    @property
    def dataset(self) -> Dataset:
        """The idxmap dataset that the samples come from."""
        return self._dataset

    def __len__(self) -> int:
        return len(self._dataset)

    @cached_property
    def _server(self) -> Server:
        return Server(self, _LAYOUT)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_server"}

    def _served(self) -> Served:
        samples = self._dataset._samples
        is_watched = any(segment.watch for segment in samples.segments)
        check_files = samples.check_files if is_watched else None
        served = Served(self._server, _LAYOUT, self._parts, check_files)
        if isinstance(self._assembler, Views):
            return served._replace(assemblers=tuple(self._assembler.assemblers), has_views=True)
        return served._replace(assemblers=(self._assembler,)) if self._assembler else served

    def _assembled(self, assembler: Assembler | Views, positions: Array, way: Way) -> Batch:
        draws = draws_from_torch() if assembler.spec.has_steps else NO_DRAWS
        images, labels = assembler.batch(positions, draws)
        if self._server.usage:
            self._server.usage.count(way, len(positions))
        form = _VIEWS if isinstance(images, tuple) else _FLOATS
        return Batch(images, form, labels, self._parts.target_transform)

    @uncompiled
    def __getitem__(self, index: SupportsIndex) -> Sample:
        samples = self._dataset._samples
        samples.check_files()
        position = samples.checked_position(operator.index(index))
        if not self._assembler:
            sample = self._server.sample(self._parts, _LAYOUT, position)
            return sample or _through_pillow(self._parts, position)
        batch = self._assembled(self._assembler, np.array([position], np.int64), "single")
        (target,) = each_target(batch.targets)
        if isinstance(batch.images, tuple):
            return tuple(torch.from_numpy(view[0]) for view in batch.images), target
        return torch.from_numpy(batch.images[0]), target

    @GetItems
    def __getitems__(self, positions: Array) -> Batch | list[Sample] | None:
        if type(self).__getitem__ is not _GET_ITEM:
            return None
        self._dataset._samples.check_files()  # A DataLoader does not say when a pass begins.
        if not self._assembler:
            return self._server.batch(self._parts, _LAYOUT, positions, _through_pillow)
        if positions.view(np.uint64).max() >= len(self):
            return None
        return self._assembled(self._assembler, positions, "batch")

    @uncompiled
    def __repr__(self) -> str:
        parts = [self._dataset._samples.summary()]
        if self._assembler:
            parts += self._assembler.spec.describe_steps()
        else:
            plan = self._server.plan(self._parts, _LAYOUT)
            parts.append(f"batches: {plan.describe(self._parts.target_transform)}")
        return f"<TorchDataset: {', '.join(parts)}>"


_GET_ITEM = TorchDataset.__getitem__
SERVED[_GET_ITEM] = TorchDataset._served
