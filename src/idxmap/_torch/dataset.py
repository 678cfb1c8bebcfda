"""Any idxmap dataset as a PyTorch one."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
import torch

from idxmap._batch.assembler import Assembler
from idxmap._batch.seeds import NO_DRAWS
from idxmap._batch.spec import BatchSpec
from idxmap._batch.steps import Step, as_steps, as_views
from idxmap._batch.views import Views
from idxmap._cached_property import cached_property
from idxmap._dataset.dataset import Dataset, check_is_dataset
from idxmap._dataset.samples import Samples
from idxmap._format.header import describe_array
from idxmap._torch.forms import TensorForm, as_pillow
from idxmap._torch.handover import Batch, GetItems, Sample, draws_from_torch, each_target
from idxmap._torch.head import planes_shape
from idxmap._torch.plan import Planner, Transform
from idxmap._torch.usage import Usage, usage_of
from idxmap._types import Array

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


class _FormOfViews(TensorForm):
    """For batches whose images are a tuple of arrays."""

    def samples(self, batch: Any) -> list[Any]:
        return list(zip(*map(super().samples, batch), strict=True))

    def stacked(self, batch: Any) -> Any:
        return list(map(super().stacked, batch))


_NEVER_STORED = "_planner", "_usage"
_EXAMPLES = [torch.from_numpy(np.empty(0, np.float32))]
_FLOATS = TensorForm(_EXAMPLES)
_VIEWS = _FormOfViews(_EXAMPLES)


def _require_pictures(samples: Samples) -> None:
    has_planes = len(samples.item_shape) in (2, 3) and planes_shape(samples)[0] in (1, 3)
    if samples.dtype != np.uint8 or not has_planes:
        raise ValueError(
            "a transform gets Pillow images, which need uint8 with one or three channels, not "
            f"{describe_array(samples.dtype, samples.item_shape)}. Use augment, mean and std."
        )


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
    _transform: Transform = None
    _target_transform: Transform = None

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
        )
        self._dataset = dataset
        self._transform = transform
        self._target_transform = target_transform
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
    def _planner(self) -> Planner:
        return Planner()

    @cached_property
    def _usage(self) -> Usage | None:
        return usage_of(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _NEVER_STORED}

    def _assembled(self, assembler: Assembler | Views, positions: Array) -> tuple[Any, ...]:
        draws = draws_from_torch() if assembler.spec.has_steps else NO_DRAWS
        return assembler.batch(positions, draws)

    def _transformed(self, position: int) -> Any:
        samples = self._dataset._samples
        plan = self._planner.plan(samples, self._transform, for_one_sample=True)
        if self._usage:
            plan.count(self._usage, 1, False, self._target_transform)
        if plan.head:
            return plan.sample(position)
        pixels, _ = samples.sample(position)
        if pixels.ndim == 2:
            pixels = pixels[None]
        elif not samples.channels_first:
            pixels = pixels.transpose(2, 0, 1)
        assert self._transform is not None
        return self._transform(as_pillow(pixels))

    def __getitem__(self, index: SupportsIndex) -> Sample:
        samples = self._dataset._samples
        samples.check_files()
        position = samples.checked_position(operator.index(index))
        if self._assembler:
            images, labels = self._assembled(self._assembler, np.array([position], np.int64))
            image: Any
            if isinstance(images, tuple):
                image = tuple(torch.from_numpy(view[0]) for view in images)
            else:
                image = torch.from_numpy(images[0])
            (target,) = each_target(labels)
            if self._usage:
                self._usage.count("single", 1)
        else:
            image = self._transformed(position)
            target = int(samples.labels[position])
        if self._target_transform is not None:
            target = self._target_transform(target)
        return image, target

    def _assembled_batch(self, assembler: Assembler | Views, positions: Array) -> Batch | None:
        try:
            images, labels = self._assembled(assembler, positions)
        except IndexError:
            return None
        if self._usage:
            self._usage.count("batch", len(positions))
        form = _VIEWS if isinstance(images, tuple) else _FLOATS
        return Batch(images, form, labels, self._target_transform)

    def _transformed_batch(self, positions: Array) -> Batch | list[Sample] | None:
        samples = self._dataset._samples
        try:
            labels = samples.labels[positions]
        except IndexError:
            return None
        plan = self._planner.plan(samples, self._transform)
        made = plan.batch(positions, labels, self._target_transform)
        if self._usage and made is not None:
            plan.count(self._usage, len(positions), True, self._target_transform)
        return made

    @GetItems
    def __getitems__(self, positions: Array) -> Batch | list[Sample] | None:
        if type(self).__getitem__ is not _GET_ITEM:
            return None
        self._dataset._samples.check_files()  # A DataLoader does not say when a pass begins.
        if self._assembler:
            return self._assembled_batch(self._assembler, positions)
        return self._transformed_batch(positions)

    def __repr__(self) -> str:
        samples = self._dataset._samples
        parts = [samples.summary()]
        if self._assembler:
            parts += self._assembler.spec.describe_steps()
        else:
            plan = self._planner.plan(samples, self._transform)
            parts.append(f"batches: {plan.describe(self._target_transform)}")
        return f"<TorchDataset: {', '.join(parts)}>"


_GET_ITEM = TorchDataset.__getitem__
