"""The public face of a dataset."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

import numpy as np

from idxmap._batch.assembler import Assembler
from idxmap._batch.batches import Batches
from idxmap._batch.samplers import Shuffle, choose_sampler
from idxmap._batch.seeds import choose_seed
from idxmap._batch.share import Share
from idxmap._batch.spec import BatchSpec
from idxmap._batch.steps import Step, as_steps
from idxmap._dataset.join import join
from idxmap._dataset.samples import Channels, Samples
from idxmap._dataset.segment import open_segment
from idxmap._dataset.split import part_sizes, split_positions
from idxmap._dataset.stats import Stats, compute_stats
from idxmap._dataset.unscaled import warn_if_unscaled
from idxmap._options import ReadOptions
from idxmap._types import Array, StrPath

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_READ_ONLY = {
    "labels": "Use ds = ds.with_labels(labels).",
    "images": "Make another with Dataset(images, ds.labels); for new labels, use with_labels.",
    "indices": "Use ds = ds.subset(indices).",
    "classes": "Use ds = ds.with_labels(ds.labels, classes).",
}


class Dataset:
    """Images and their labels. It never changes: its methods give views, which copy no pixel.

    Args:
        images: The path of an IDX file, or an array, with one image on each row.
        labels: Likewise, one integer for each image. -1, or None for all, means unlabelled.
        classes: Names for the labels 0, 1, ... Without them the highest label sets their number.
        channels: Whether the channel axis comes "first" or "last" in an image. None means last,
            unless the shape allows only first, as (n, 1, 28, 28) does.
        cache: As in `load`, like `strict` and `progress`.
    """

    def __init__(
        self,
        images: StrPath | ArrayLike,
        labels: StrPath | ArrayLike | None = None,
        *,
        classes: Iterable[object] | None = None,
        channels: Channels = None,
        cache: bool | StrPath = True,
        strict: bool = True,
        progress: bool | None = None,
    ) -> None:
        segment = open_segment(images, labels, ReadOptions(True, cache, strict, progress))
        self._samples = Samples.of(segment, classes, channels)

    @classmethod
    def _of(cls, samples: Samples) -> Self:
        dataset = cls.__new__(cls)
        dataset._samples = samples
        return dataset

    def _view(self, samples: Samples) -> Self:
        view = object.__new__(type(self))
        vars(view).update(vars(self), _samples=samples)  # With the attributes of a subclass.
        return view

    if not TYPE_CHECKING:  # A type checker would take this to allow every attribute.

        def __setattr__(self, name, value):
            if name in _READ_ONLY and getattr(type(self), name) is getattr(Dataset, name):
                raise AttributeError(f"a Dataset's {name} cannot be replaced. {_READ_ONLY[name]}")
            super().__setattr__(name, value)

    @property
    def images(self) -> Array:
        """The images in their stored type, read-only.

        Unless the view is a slice of one file or array, this is a copy, made when first asked for.
        """
        return self._samples.images

    @property
    def labels(self) -> Array:
        """The labels as int64, read-only."""
        return self._samples.labels

    @property
    def indices(self) -> Array:
        """Each sample's row in the files; the rows of joined files are numbered on."""
        return self._samples.indices

    @property
    def classes(self) -> list[str]:
        """The name of each class: its number, unless names were given."""
        return self._samples.classes.all_names()

    @property
    def num_classes(self) -> int:
        return self._samples.num_classes

    def __len__(self) -> int:
        return len(self._samples)

    @overload
    def __getitem__(self, index: slice | list[int] | list[bool] | range | Array) -> Self: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: SupportsIndex) -> tuple[Array, int]: ...
    def __getitem__(self, index: Any) -> Self | tuple[Array, int]:
        """One image in its stored type with its label; for a slice, a list or a mask, a view."""
        try:
            position = operator.index(index)
        except TypeError:
            if isinstance(index, tuple):
                raise TypeError(
                    "a Dataset has one axis: for several samples, give a list"
                ) from None
            return self.subset(index)
        return self._samples.sample(position)

    def __iter__(self) -> Iterator[tuple[Array, int]]:
        return (self[position] for position in range(len(self)))

    def subset(self, indices: ArrayLike | slice) -> Self:
        """A view of some samples, chosen by positions, a boolean mask or a slice."""
        if isinstance(indices, slice):
            return self._view(self._samples.take(indices))
        chosen = np.asarray(indices)
        if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "biu"):
            raise TypeError("indices must be a sequence of integers, a boolean mask or a slice")
        if chosen.size and chosen.dtype.kind == "u" and chosen.max() >= len(self):
            raise IndexError(f"index {chosen.max()} is outside the {len(self)} samples")
        return self._view(self._samples.take(chosen if chosen.size else slice(0)))

    def select(self, classes: Iterable[SupportsIndex | str], relabel: bool = True) -> Self:
        """A view of the samples of some classes, in their present order.

        Args:
            classes: Numbers or names.
            relabel: Number the classes 0, 1, ... as they are listed. False keeps their numbers.
        """
        if isinstance(classes, str) or not isinstance(classes, Iterable):
            raise TypeError(f"expected a list of classes, such as [{classes!r}]")
        known = self._samples.classes
        chosen = np.array([known.label_of(wanted) for wanted in classes], np.int64)
        if not len(chosen) or len({*chosen}) < len(chosen):
            raise ValueError(f"expected one class or more, each once, not {chosen.tolist()}")
        view = self.subset(np.isin(self.labels, chosen))
        if not relabel:
            return view
        by_label = np.argsort(chosen)
        labels = by_label[np.searchsorted(chosen, view.labels, sorter=by_label)]
        return view.with_labels(labels, map(known.name, chosen.tolist()))

    def with_labels(self, labels: ArrayLike, classes: Iterable[object] | None = None) -> Self:
        """A view of the same images with other labels.

        Args:
            labels: One integer for each sample, or -1 for none. They are copied.
            classes: Names for the new labels; the present names are not carried over.
        """
        return self._view(self._samples.with_labels(labels, classes))

    @overload
    def split(
        self, ratio: float = 0.9, seed: int | None = 0, stratify: bool = False
    ) -> tuple[Self, Self]: ...
    @overload
    def split(
        self, ratio: Sequence[float], seed: int | None = 0, stratify: bool = False
    ) -> tuple[Self, ...]: ...
    def split(
        self, ratio: float | Sequence[float] = 0.9, seed: int | None = 0, stratify: bool = False
    ) -> tuple[Self, ...]:
        """Shuffle, then cut into disjoint views.

        Args:
            ratio: The fraction for the first of two views; or a list with a count or a fraction
                for each view, which must add up to all samples.
            seed: Fixes the shuffle. None is another one each time.
            stratify: Cut each class in the same proportions, to within one sample.
        """
        sizes = part_sizes(ratio, len(self))
        parts = split_positions(self.labels, sizes, choose_seed(seed), stratify)
        return tuple(map(self.subset, parts))

    def _assembler(self, spec: BatchSpec) -> Assembler:
        assembler = Assembler(self._samples, spec)
        warn_if_unscaled(self._samples, assembler)
        return assembler

    def arrays(
        self,
        normalize: bool = True,
        flatten: bool = False,
        one_hot: bool = False,
        *,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> tuple[Array, Array]:
        """All images and labels in memory, prepared as `batches` does.

        By default the images are float32, or float64 where float32 could change them.
        """
        if dtype is None:
            dtype = np.promote_types(self._samples.dtype, np.float32)
        spec = BatchSpec(
            dtype=dtype, normalize=normalize, mean=mean, std=std, flatten=flatten, one_hot=one_hot
        )
        images, labels = self._assembler(spec).batch(np.arange(len(self), dtype=np.int64))
        return images, labels

    def batches(
        self,
        batch_size: int = 64,
        shuffle: Shuffle = True,
        seed: int | None = None,
        *,
        epoch: int = 0,
        drop_last: bool = False,
        normalize: bool = True,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        flatten: bool = False,
        one_hot: bool = False,
        dtype: DTypeLike = "float32",
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        weights: ArrayLike | None = None,
        positions: bool = False,
        augment: Iterable[Step] = (),
    ) -> Batches:
        """Fresh `(images, labels)` arrays, batch by batch. Each pass is the next epoch.

        Args:
            batch_size: Samples in a batch, on each rank. The last batch may be short.
            shuffle: True, False, or "blocks" for a file that does not fit in memory.
            seed: Fixes every epoch's order and draws. Required for shuffling on several ranks.
            epoch: The epoch of the first pass.
            drop_last: Leave out the samples that do not fill a batch on every rank.
            normalize: Divide uint8 by 255, if `dtype` is a float.
            mean: Subtracted after that: a number, or one for each channel.
            std: Then divided by, likewise.
            flatten: One row of values for each image.
            one_hot: Labels as rows of floats instead of int64.
            dtype: "float32", "float64", or "native" for the stored type.
            rank: Which of the `world_size` shares to give.
            world_size: The ranks together see each sample once, in equally many batches.
            start: Batches to skip in the first pass, to resume.
            weights: A number for each sample, or "balanced" to give each class the same chance.
                An epoch is then `len(self)` draws with replacement.
            positions: Add a third array, with each sample's position in this dataset.
            augment: Steps from `idxmap.augment`, which run in this order before any scaling.
        """
        spec = BatchSpec(
            dtype=dtype,
            normalize=normalize,
            mean=mean,
            std=std,
            flatten=flatten,
            one_hot=one_hot,
            positions=positions,
            augment=as_steps(augment),
        )
        sampler = choose_sampler(self._samples, shuffle, weights)
        share = Share(len(self), batch_size, rank, world_size, drop_last)
        return Batches(self._assembler(spec), sampler, share, seed, epoch, start)

    def save(self, folder: StrPath, split: str = "train", *, force: bool = False) -> None:
        """Write the samples as gzip files under MNIST's names, with the class names beside them.

        Args:
            folder: It is made if need be. One called "raw" also gets the files unpacked, since
                torchvision reads those from ROOT/MNIST/raw.
            split: "train", "test" or another prefix.
            force: Overwrite that split, if the folder has it.
        """
        from idxmap._dataset.saving import SplitFiles
        from idxmap._io.staging import staged

        with staged(folder, force) as stage:
            SplitFiles(stage, split).write(self._samples)

    def stats(self) -> Stats:
        """Class counts and pixel statistics, from one pass in bounded memory."""
        return compute_stats(self._samples)

    def show(
        self, index: SupportsIndex = 0, *, augment: Iterable[Step] = (), seed: int | None = None
    ) -> str:
        """Print one image in shades of text under its label, and return that text.

        With `augment`, the image is as `batches(shuffle=False, seed=seed)` would first give it.
        """
        from idxmap._dataset.preview import Variant, text_of
        from idxmap._display.text import print_once

        variant = Variant(as_steps(augment), choose_seed(seed))
        return print_once(text_of(self._samples, operator.index(index), variant))

    def __repr__(self) -> str:
        return f"<{self._samples.summary()}>"

    def _repr_html_(self) -> str:
        from idxmap._dataset.preview import html_of

        return html_of(self._samples)


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """A view of several datasets, one after another.

    Their images must have one shape and type, and their classes the same names. Unnamed classes
    take the larger count.

    Raises:
        DatasetError: The datasets differ; the message says in what.
    """
    parts = [] if isinstance(datasets, Dataset) else list(datasets)
    if isinstance(datasets, Dataset) or not all(isinstance(part, Dataset) for part in parts):
        raise TypeError("expected a list of Datasets, as in concat([train, test])")
    if not parts:
        raise ValueError("expected one dataset or more, not an empty list")
    return Dataset._of(join([part._samples for part in parts]))
