"""The public `Dataset` and `concat`. The data itself is in `Samples`."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, SupportsIndex, overload

import numpy as np

from idxmap._core.options import ReadOptions
from idxmap._core.types import Array, StrPath
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.batches import Batches
from idxmap._dataset.batch.epochs import Epochs
from idxmap._dataset.batch.samplers import Shuffle, choose_sampler
from idxmap._dataset.batch.seeds import choose_seed
from idxmap._dataset.batch.shard import Shard
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.batch.steps import Step, as_steps, as_views
from idxmap._dataset.batch.views import Views, make_assembler
from idxmap._dataset.join import join
from idxmap._dataset.naming.names import split_of_paths
from idxmap._dataset.samples import Channels, Samples
from idxmap._dataset.scaling import divides_by_255
from idxmap._dataset.segment import open_segment
from idxmap._dataset.split import part_sizes, split_positions
from idxmap._dataset.stats import Stats, compute_stats

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

_INSTEAD_OF_ASSIGNING = {
    "labels": "Use ds = ds.with_labels(labels).",
    "images": "Make another with Dataset(images, ds.labels); for new labels, use with_labels.",
    "indices": "Use ds = ds.subset(indices).",
    "classes": "Use ds = ds.with_labels(ds.labels, classes).",
}


class Dataset:
    """Images and their labels.

    A dataset never changes. `subset`, `select`, `with_labels` and `split` give views: other
    datasets over the same pixels, which they do not copy.

    `len(ds)` counts the samples. `ds[i]` is an image in its stored type with its label as an int,
    and iterating gives those pairs in order. With a slice, a list or a mask, `ds[...]` is a view.

    Args:
        images: The path of an IDX file, or an array, with the images along its first axis.
        labels: A path or an array, with one integer for each image. The label -1 means
            unlabelled, and None makes all samples so.
        classes: Names for the labels 0, 1, ... Without them the highest label sets their number.
        channels: Whether the channel axis comes "first" or "last" in an image. None takes an end
            of at most 4, as in (n, 1, 28, 28). Without one, a call that needs the channels asks.
        cache: Where decoded data is kept, as in `load`.
        strict: Whether bytes after the data are an error, as in `load`.
        progress: Whether to show a bar, as in `load`.

    Raises:
        DatasetError: Images and labels are swapped or differ in number, or a label is outside
            the classes.
        IdxError: A file cannot be loaded, as in `load`.

    Examples:
        >>> images = np.zeros((3, 28, 28), np.uint8)
        >>> ds = idxmap.Dataset(images, [1, 0, 1], classes=["cat", "dog"])
        >>> image, label = ds[0]
        >>> image.shape, ds.classes[label]
        ((28, 28), 'dog')
        >>> len(ds), len(ds[1:])
        (3, 2)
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
        paths = [file.path for file in (segment.image_file, segment.label_file) if file]
        samples = Samples.of(segment, classes, channels)
        self._samples = replace(samples, split_name=split_of_paths(paths))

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
            advice = _INSTEAD_OF_ASSIGNING.get(name)
            # A subclass may have a property of its own under that name.
            if advice and getattr(type(self), name) is getattr(Dataset, name):
                raise AttributeError(f"a Dataset's {name} cannot be replaced. {advice}")
            super().__setattr__(name, value)

    @property
    def images(self) -> Array:
        """The images in their stored type, read-only.

        Unless the view is a slice of one file or array, this is a copy, made when first asked for.
        """
        self._samples.check_files()
        return self._samples.images

    @property
    def labels(self) -> Array:
        """The labels as int64, read-only."""
        return self._samples.labels

    @property
    def indices(self) -> Array:
        """Each sample's row in the files. In joined files, the numbers run on through all."""
        return self._samples.indices

    @property
    def files(self) -> list[str] | None:
        """Each sample's picture, relative to the folder that was imported, with "/".

        It is None unless all samples were imported from pictures. Views, `concat` and `save` keep
        it. Each call gives a new list.

        Raises:
            ChangedError: The list beside the labels has been replaced since they were opened.
        """
        files = self._samples.files
        return None if files is None else files.tolist()

    @property
    def classes(self) -> list[str]:
        """The name of each class: its number, unless names were given.

        Raises:
            LimitError: There are more than `2**24` classes without names.
        """
        return self._samples.classes.all_names()

    @property
    def num_classes(self) -> int:
        """The number of classes: that of their names, or else the highest label plus one.

        A view of some samples keeps the number, even if it lacks a class.
        """
        return self._samples.num_classes

    @property
    def split_name(self) -> str | None:
        """Which split this is: "train", "val", "test", another name, or None if that is not known.

        It comes from the names of the files. Views keep it, but not the parts of `split`, nor a
        `concat` of different splits.
        """
        return self._samples.split_name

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
        self._samples.check_files()
        return (self[position] for position in range(len(self)))

    def subset(self, indices: ArrayLike | slice) -> Self:
        """Choose some samples. `ds[indices]` does the same.

        Args:
            indices: Positions, which may repeat or count from the end; a boolean mask; or a slice.

        Returns:
            A view of those samples in that order, with the same classes.

        Raises:
            IndexError: A position is outside the dataset, or the mask has another length.
            TypeError: `indices` is none of those three kinds.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((4, 28, 28), np.uint8), [5, 6, 7, 8])
            >>> ds.subset([3, 0]).labels.tolist()
            [8, 5]
            >>> ds.subset(ds.labels > 6).indices.tolist()
            [2, 3]
        """
        if isinstance(indices, slice):
            return self._view(self._samples.take(indices))
        chosen = np.asarray(indices)
        if chosen.shape == (0,):  # NumPy makes an empty list a float array.
            return self.subset(slice(0))
        if chosen.ndim != 1 or chosen.dtype.kind not in "biu":
            raise TypeError("indices must be a sequence of integers, a boolean mask or a slice")
        # NumPy would wrap a huge unsigned index round to a negative one.
        if chosen.dtype.kind == "u" and chosen.max() >= len(self):
            raise IndexError(f"index {chosen.max()} is outside the {len(self)} samples")
        return self._view(self._samples.take(chosen))

    def select(self, classes: Iterable[SupportsIndex | str], relabel: bool = True) -> Self:
        """Keep the samples of some classes.

        Args:
            classes: The numbers or names of the classes.
            relabel: Number the classes 0, 1, ... as they are listed. False keeps their numbers.

        Returns:
            A view of those samples, in their present order.

        Raises:
            ValueError: A class is unknown or listed twice, or the list is empty.
            TypeError: `classes` is a single number or name, not a list.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((4, 28, 28), np.uint8), [3, 5, 7, 3])
            >>> pair = ds.select([7, 3])
            >>> pair.labels.tolist(), pair.classes
            ([1, 0, 1], ['7', '3'])
        """
        if isinstance(classes, str) or not isinstance(classes, Iterable):
            raise TypeError(f"expected a list of classes, such as [{classes!r}]")
        known = self._samples.classes
        chosen = np.array([known.label_of(wanted) for wanted in classes], np.int64)
        if not len(chosen) or len(set(chosen)) < len(chosen):
            raise ValueError(f"expected one class or more, each once, not {chosen.tolist()}")
        view = self.subset(np.isin(self.labels, chosen))
        if not relabel:
            return view
        # Each new label is the place of the old one in `chosen`.
        by_label = np.argsort(chosen)
        labels = by_label[np.searchsorted(chosen, view.labels, sorter=by_label)]
        return view.with_labels(labels, [known.name(label) for label in chosen.tolist()])

    def with_labels(self, labels: ArrayLike, classes: Iterable[object] | None = None) -> Self:
        """Give the same images other labels.

        Args:
            labels: One integer for each sample, or -1 for none. They are copied.
            classes: Names for the new labels; the present names are not carried over.

        Returns:
            A view with the new labels and classes.

        Raises:
            DatasetError: There is not one label for each sample, or one is outside the classes.
            IdxError: A label is not a whole number.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((3, 28, 28), np.uint8), [3, 4, 7])
            >>> parity = ds.with_labels(ds.labels % 2, ["even", "odd"])
            >>> parity.labels.tolist()
            [1, 0, 1]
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
        """Shuffle the samples, then cut them into parts that do not overlap.

        Args:
            ratio: The fraction for the first of two views; or a list with a count or a fraction
                for each view, which must add up to all samples.
            seed: Fixes the shuffle. None gives another one each time.
            stratify: Cut each class in the same proportions, to within one sample.

        Returns:
            Two views for a single fraction, or one for each item of a list.

        Raises:
            ValueError: A single fraction is not between 0 and 1, or a list does not add up.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), [0, 1] * 5)
            >>> train, validation = ds.split(0.8, stratify=True)
            >>> len(train), sorted(validation.labels.tolist())
            (8, [0, 1])
            >>> [len(part) for part in ds.split([6, 3, 1])]
            [6, 3, 1]
        """
        sizes = part_sizes(ratio, len(self))
        parts = split_positions(self.labels, sizes, choose_seed(seed), stratify)
        nameless = replace(self._samples, split_name=None, cut_from=self._samples.origin)
        return tuple(self._view(nameless.take(part)) for part in parts)

    def _assembler(self, spec: BatchSpec, normalize: bool | None) -> Assembler | Views:
        self._samples.check_files()
        scale = divides_by_255(self._samples, spec, normalize)
        return make_assembler(self._samples, replace(spec, scale=scale))

    def arrays(
        self,
        normalize: bool | None = None,
        flatten: bool = False,
        one_hot: bool = False,
        *,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        dtype: DTypeLike | None = None,
    ) -> tuple[Array, Array]:
        """Copy all images and labels into memory, prepared as `batches` does.

        Args:
            normalize: Whether to divide by 255, as in `batches`.
            flatten: Give one row of values for each image.
            one_hot: Give labels as rows of floats instead of int64.
            mean: Subtracted after scaling: a number, or one for each channel.
            std: Divided by after that: a number, or one for each channel.
            dtype: "float32", "float64", or "native" for the stored type. None means float32, or
                float64 for a stored type whose values float32 could change.

        Returns:
            The images and the labels as new, writable arrays, in the dataset's order.

        Raises:
            ValueError: `dtype` is another type, or `mean` or `std` does not fit the images.

        Examples:
            >>> ds = idxmap.Dataset(np.full((2, 28, 28), 255, np.uint8), [1, 0])
            >>> x, y = ds.arrays(flatten=True)
            >>> x.shape, float(x.max()), y.tolist()
            ((2, 784), 1.0, [1, 0])
        """
        if dtype is None:
            dtype = np.promote_types(self._samples.dtype, np.float32)
        spec = BatchSpec(dtype=dtype, mean=mean, std=std, flatten=flatten, one_hot=one_hot)
        everything = np.arange(len(self), dtype=np.int64)
        images, labels = self._assembler(spec, normalize).batch(everything)
        return images, labels

    def batches(
        self,
        batch_size: int = 64,
        shuffle: Shuffle = None,
        seed: int | None = None,
        *,
        epoch: int = 0,
        drop_last: bool = False,
        normalize: bool | None = None,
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
        views: Iterable[Iterable[Step]] | None = None,
    ) -> Batches:
        """Go through the samples in batches, epoch after epoch.

        Args:
            batch_size: Samples in a batch, on each rank. The last batch may be short, and with
                several ranks the last two.
            shuffle: True, False, or "blocks" for a file that does not fit in memory. None shuffles
                a training split, and any data with a `seed` or `weights`. It keeps the order of
                test, validation and unlabelled data. For other data it is an error.
            seed: Fixes every epoch's order and draws. None picks one at random. Shuffling on
                several ranks needs a seed.
            epoch: The epoch of the first pass.
            drop_last: Leave out the samples that do not fill a batch on every rank.
            normalize: None divides uint8 by 255, if `dtype` is a float. It is an error for uint8 of
                only 0 and 1 or with a `mean` or `std` above 1, and for wider types that look like
                pixels in 0..255. True divides those too, and False divides nothing.
            mean: Subtracted after scaling: a number, or one for each channel.
            std: Divided by after that: a number, or one for each channel.
            flatten: Give one row of values for each image.
            one_hot: Give labels as rows of floats instead of int64.
            dtype: "float32", "float64", or "native" for the stored type.
            rank: Which of the `world_size` shards to give, counted from 0.
            world_size: The number of ranks. Together they see each sample once, in equally many
                batches.
            start: Batches to skip in the first pass, to resume.
            weights: A number for each sample, or "balanced" to give each class the same chance.
                An epoch is then `len(self)` draws with replacement.
            positions: Add a third array, with each sample's position in this dataset.
            augment: Steps from `idxmap.augment`, which run in this order before any scaling.
            views: In place of `augment`, several lists of steps. The images of a batch are then a
                tuple, with the same samples in each array and other draws.

        Returns:
            An iterable of new `(images, labels)` arrays. Each pass over it is the next epoch.

        Raises:
            ValueError: An option or a step does not fit the data or another option, the ranks
                cannot get equally many batches, or `drop_last` leaves none.
            TypeError: `augment` is not a list of steps, or `views` not a list of such lists.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((10, 28, 28), np.uint8), range(10))
            >>> for x, y in ds.batches(4, seed=0, flatten=True):
            ...     print(x.shape, x.dtype, y.shape)
            (4, 784) float32 (4,)
            (4, 784) float32 (4,)
            (2, 784) float32 (2,)
        """
        spec = BatchSpec(
            dtype=dtype,
            mean=mean,
            std=std,
            flatten=flatten,
            one_hot=one_hot,
            positions=positions,
            augment=as_steps(augment),
            views=as_views(views),
        )
        shard = Shard(len(self), batch_size, rank, world_size, drop_last)
        assembler = self._assembler(spec, normalize)
        sampler = choose_sampler(self._samples, shuffle, seed, weights)
        return Batches(Epochs(assembler, sampler, shard, seed, epoch, start))

    def save(self, folder: StrPath, split: str | None = None, *, force: bool = False) -> None:
        """Write the samples as gzip files under MNIST's names, with the class names beside them.

        A folder has one list of classes. If other splits are there, the labels follow theirs.

        Args:
            folder: Where the files go. It is made if need be. One called "raw" also gets the files
                unpacked, since torchvision reads those from ROOT/MNIST/raw.
            split: "train", "test" (whose files begin with "t10k") or another prefix. None is the
                dataset's `split_name`, or else "train".
            force: Overwrite that split, if the folder has it.

        Raises:
            IdxError: The split exists and `force` is False, its class names would be lost, another
                file is named like it, the folder's other splits lack one of its classes or have
                another scale, or IDX has no type for the images.
            ValueError: The files would not open under the name `split`.

        Examples:
            >>> images = np.zeros((2, 28, 28), np.uint8)
            >>> idxmap.Dataset(images, [1, 0], classes=["cat", "dog"]).save("pets")
            >>> idxmap.open_dataset("pets").classes
            ['cat', 'dog']
        """
        from idxmap._core.io.staging import staged
        from idxmap._dataset.saving import save_split

        if split is None:
            split = self.split_name or "train"
        with staged(folder, force) as stage:
            save_split(stage, split, self._samples)

    def stats(self) -> Stats:
        """Count the classes and measure the pixels, in one pass and bounded memory.

        Returns:
            The statistics. For uint8 they are on a scale of 0 to 1, as `batches` expects them.

        Raises:
            LimitError: There are too many classes to count in memory.

        Examples:
            >>> ds = idxmap.Dataset(np.array([[[0, 255]], [[255, 0]]], np.uint8))
            >>> stats = ds.stats()
            >>> x, y = ds.arrays(mean=stats.mean, std=stats.std)
            >>> x.ravel().tolist()
            [-1.0, 1.0, 1.0, -1.0]
        """
        self._samples.check_files()
        return compute_stats(self._samples)

    def show(
        self, index: SupportsIndex = 0, *, augment: Iterable[Step] = (), seed: int | None = None
    ) -> str:
        """Print one image in shades of text, under its label.

        Args:
            index: The position of the sample.
            augment: Steps from `idxmap.augment`. The image is then as
                `batches(shuffle=False, seed=seed, augment=augment)` would first give it.
            seed: Fixes the draws of the steps. None gives other ones each time.

        Returns:
            The text that was printed.

        Raises:
            IndexError: The position is outside the dataset.
            ValueError: A step does not fit the images.

        Examples:
            >>> ds = idxmap.Dataset(255 * np.eye(3, dtype=np.uint8)[None], [7])
            >>> text = ds.show(0)
            #0: label 7
            ██
              ██
                ██
        """
        from idxmap._dataset.display.text import print_once
        from idxmap._dataset.preview import sample_as_text

        position = operator.index(index)
        text = sample_as_text(self._samples, position, as_steps(augment), choose_seed(seed))
        return print_once(text)

    def sheet(
        self, path: StrPath, columns: int = 8, captions: Iterable[object] | None = None
    ) -> None:
        """Draw the images side by side in a PNG file, each above a caption.

        This needs the `png` extra.

        Args:
            path: The file to write. An earlier PNG there is replaced, and no other kind of file.
            columns: Images in a row.
            captions: A short text for each image, of one or two lines. None gives the names of
                their classes.

        Raises:
            ValueError: There is not one caption for each image, or there are no images.
            LimitError: There are more than 4,096 images.
            IdxError: The path is another kind of file, or the items are not pictures.

        Examples:
            >>> ds = idxmap.Dataset(np.zeros((40, 8, 8), np.uint8), [0, 1] * 20, classes=["a", "b"])
            >>> ds[:16].sheet("samples.png")
            >>> ds[:2].sheet("mistakes.png", captions=["a, not b", "b, not a"])
        """
        from idxmap._dataset.preview import save_samples_as_sheet

        save_samples_as_sheet(self._samples, path, columns, captions)

    def __repr__(self) -> str:
        return f"<{self._samples.summary()}>"

    def _repr_html_(self) -> str:
        from idxmap._dataset.preview import first_samples_as_html

        return first_samples_as_html(self._samples)


def check_is_dataset(
    dataset: object, alternative: str = "idxmap.Dataset(images, labels) for arrays"
) -> None:
    if not isinstance(dataset, Dataset):
        raise TypeError(
            f"expected an idxmap.Dataset, not {type(dataset).__name__}. Use "
            f"idxmap.open_dataset, or {alternative}."
        )


def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Join datasets, one after another, without copying a pixel.

    Args:
        datasets: Datasets whose images have one shape and type, and whose classes have the same
            names. Unnamed classes take the larger count.

    Returns:
        A view of all their samples.

    Raises:
        DatasetError: The datasets differ; the message says in what.
        ValueError: The list is empty.
        TypeError: `datasets` is not a list of datasets.

    Examples:
        >>> first = idxmap.Dataset(np.zeros((2, 28, 28), np.uint8), [0, 1])
        >>> second = idxmap.Dataset(np.ones((1, 28, 28), np.uint8), [2])
        >>> idxmap.concat([first, second]).labels.tolist()
        [0, 1, 2]
    """
    expected = "expected a list of Datasets, as in concat([train, test])"
    if isinstance(datasets, Dataset):
        raise TypeError(expected)
    parts = list(datasets)
    if not all(isinstance(part, Dataset) for part in parts):
        raise TypeError(expected)
    if not parts:
        raise ValueError("expected one dataset or more, not an empty list")
    return Dataset._of(join([part._samples for part in parts]))
