"""Opens a dataset from a folder or by its name."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from idxmap._core.advice import in_python
from idxmap._core.errors import DatasetError
from idxmap._core.format.target import keep_type
from idxmap._core.io.files import not_found
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import absolute
from idxmap._core.load import fetch
from idxmap._core.options import ReadOptions
from idxmap._core.types import Array, StrPath
from idxmap._dataset.classes import Classes
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.naming.names import parse_name, split_of_paths
from idxmap._dataset.notes import notes_name, read_notes, with_notes
from idxmap._dataset.samples import Samples
from idxmap._dataset.scaling import require_one_scale
from idxmap._dataset.segment import open_segment
from idxmap._open.catalog.local_files import (
    Download,
    data_folders,
    find_or_download,
    get_split,
    splits_present,
)
from idxmap._open.catalog.published import CATALOG, Published, look_up
from idxmap._open.catalog.recognition import dataset_of_file, refuse_files_of_other_datasets
from idxmap._open.discover import Folder, Pair, pick_files


def _in_catalog(source: StrPath, root: StrPath | None) -> Published | None:
    """The catalog's dataset, if `source` means one."""
    if not isinstance(source, str):
        return None
    published = look_up(source)
    if published and root is None and _is_other_data(Path(source), published):
        cause = (
            f"is both a folder here and a name in the catalog. Write './{source}' for the "
            "folder, or give a root for the catalog's dataset."
        )
        raise DatasetError._about(source, cause)
    return published


def _is_other_data(path: Path, published: Published) -> bool:
    """Whether `path` is a folder of IDX files, and not one where the dataset is kept."""
    if not path.is_dir() or not Folder(path).has_idx_files():
        return False
    own_folders = data_folders(published, None)
    return not any(folder.is_dir() and folder.samefile(path) for folder in own_folders)


def _folder(source: StrPath) -> Folder:
    folder = Path(local_path(source))
    if not folder.exists():
        problem = f"No such folder, and not a name in the catalog ({', '.join(CATALOG)})"
        raise not_found(os.fspath(source), problem)
    if not folder.is_dir():
        cause = "is a file, not a folder. Name its folder, or unpack it if it is an archive."
        cause += in_python(" For one IDX file, use load or Dataset.")
        raise DatasetError._about(str(folder), cause)
    return Folder(folder)


class OpenArguments(NamedTuple):
    """The caller's arguments on how a pair of files is read."""

    as_stored: bool
    classes: Iterable[object] | None
    options: ReadOptions


def _open_files(
    paths: tuple[Path, Path], published: Published | None, how: OpenArguments
) -> Samples:
    """Open a pair with what its notes say of it, or else with what the catalog says."""
    images, labels = map(absolute, paths)
    notes = read_notes(notes_name(labels))
    if notes:  # idxmap saved it, and so it needs no correction.
        segment = open_segment(images, labels, how.options, boolean=notes.dtype.kind == "b")
        classes = how.classes
        if classes is None and published and not notes.classes.names and not published.first_label:
            classes = published.classes
        return with_notes(Samples.of(segment, classes), notes, keep_classes=classes is not None)
    if published is None:
        return Samples.of(open_segment(images, labels, how.options), how.classes)
    if how.as_stored:
        segment = open_segment(images, labels, how.options)
        names = published.stored_classes
    else:
        corrections = published.transposed, published.first_label
        segment = open_segment(images, labels, how.options, *corrections)
        names = published.classes
    samples = Samples.of(segment, names if how.classes is None else how.classes)
    samples.classes.require_order_of(names, labels)
    return samples


def _emnist_variant(images: Path) -> Published | None:
    published = CATALOG.get("-".join(parse_name(images.name).prefix))
    return published if published and published.transposed else None


def _published_dataset_of(images: Path, labels: Path, options: ReadOptions) -> Published | None:
    """The published dataset that files in a folder are: EMNIST by name, the others by content."""
    published = _emnist_variant(images)
    if published is None:
        published = dataset_of_file(labels)
        if published is None or published.classes[0].isdecimal():  # Digits need no names.
            return None
    stored = fetch(absolute(labels), keep_type(), options)
    numbers = stored.astype(np.int64) - published.first_label
    if ((numbers < 0) | (numbers >= len(published.classes))).any():  # Someone has changed them.
        return None
    return published


def open_pair(paths: tuple[Path, Path], how: OpenArguments) -> Samples:
    """Open two files as the dataset that they are, however they were found."""
    samples = _open_files(paths, _published_dataset_of(*paths, how.options), how)
    return replace(samples, split_name=split_of_paths(map(str, paths)))


def is_transposed(images: Path) -> bool:
    """Whether a file is one of EMNIST's by its name, and was not saved upright by idxmap."""
    labels = images.with_name(images.name.replace("images-idx3", "labels-idx1"))
    return _emnist_variant(images) is not None and not os.path.isfile(notes_name(str(labels)))


def open_without_labels(path: Path, images: Path | Array, how: OpenArguments) -> Samples:
    """`images` is the file again, or the values that were read from it."""
    transposed = is_transposed(path) and not how.as_stored
    samples = Samples.of(open_segment(images, None, how.options, transposed))
    return replace(samples, split_name=split_of_paths([str(path)]))


def _open_found(pair: Pair, asked: str | None, how: OpenArguments) -> Samples:
    samples = open_pair(pick_files(pair), how)
    return replace(samples, split_name=samples.split_name or pair.split_name(asked))


def _open_published(
    published: Published,
    split: str,
    root: StrPath | None,
    download: Download | None,
    how: OpenArguments,
) -> Samples:
    files = get_split(published, split)
    paths = find_or_download(published, files, root, download)
    refuse_files_of_other_datasets(published, paths)
    samples = _open_files(paths, published, how).take(files.rows)
    # QMNIST's test10k and test50k are parts of its test split.
    name = next(name for name, other in published.splits.items() if other.images == files.images)
    return replace(samples, split_name=name)


def _published_classes_among(first: Classes, second: Classes) -> Classes | None:
    """Those of the two that are a published dataset's, if the others are numbers that fit them."""
    for named, other in (first, second), (second, first):
        is_published = any(named.names == published.classes for published in CATALOG.values())
        if is_published and other.names is None and other.number <= named.number:
            return named
    return None


def _with_common_classes(source: StrPath, parts: list[Samples]) -> list[Samples]:
    """Give all parts the same classes: one-hot rows must be equally wide if one lacks the last."""
    train, *others = parts
    classes = train.classes
    for part in others:
        common = classes.joined_with(part.classes)
        if common is None:  # A split without names may lie beside a published one.
            common = _published_classes_among(classes, part.classes)
        if common is None:
            cause = f"the classes are {train.classes} for training, but {part.classes} for"
            raise DatasetError._about(os.fspath(source), f"{cause} {part.split_name!r}.")
        if part.item_shape != train.item_shape:
            cause = f"the images are {train.item_shape} for training, but {part.item_shape} for"
            raise DatasetError._about(os.fspath(source), f"{cause} {part.split_name!r}.")
        classes = common
    require_one_scale([part.segments[0] for part in parts], "open each with open_dataset")
    return [replace(part, classes=classes) for part in parts]


class Splits:
    """The splits of a folder, which is searched once, or of a name in the catalog."""

    def __init__(self, source: StrPath, root: StrPath | None) -> None:
        self._root = root
        self._source = _in_catalog(source, root) or _folder(source)

    def present(self) -> dict[str, bool]:
        """Return each split's name, and whether it has both of its files."""
        if isinstance(self._source, Published):
            return splits_present(self._source, self._root)
        return {pair.name: pair.is_whole for pair in self._source.distinct_pairs()}

    def default_name(self) -> str:
        return "train" if isinstance(self._source, Published) else self._source.choose(None).name

    def open(
        self, split: str | None, how: OpenArguments, download: Download | None = None
    ) -> Samples:
        if isinstance(self._source, Published):
            return _open_published(self._source, split or "train", self._root, download, how)
        return _open_found(self._source.choose(split), split, how)


def open_dataset(
    source: StrPath,
    split: str | None = "train",
    *,
    root: StrPath | None = None,
    download: bool = False,
    as_stored: bool = False,
    mirror: str | None = None,
    classes: Iterable[object] | None = None,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> Dataset:
    """Open one split of a folder of IDX files, or of a published dataset by its name.

    Args:
        source: A folder, or a name: "mnist", "fashion-mnist", "kmnist", "qmnist", or one of
            EMNIST's, such as "emnist-letters". A `Path` is always a folder.
        split: "train", "test" or a pair's prefix. None is "train", or a folder's only pair.
        root: Where named datasets are kept: by default `IDXMAP_DATA_DIR`, else the user's data
            folder.
        download: Fetch a named dataset's files if they are missing.
        as_stored: Leave EMNIST's images transposed and its letters labelled from 1.
        mirror: The address to download from: by default `IDXMAP_MIRROR`, else the public mirrors.
        classes: Names for the labels 0, 1, ..., in place of the published or the saved ones.
            One of those at another number is an error; `Dataset.select` renumbers.
        cache: Where decoded data is kept, as in `load`.
        strict: Whether bytes after the data are an error, as in `load`.
        progress: Whether to show a bar, as in `load`. It covers downloads too.

    Returns:
        The images and labels of that split.

    Raises:
        FileNotFoundError: `source` is neither a folder nor a known name, or a named dataset's
            files are missing and `download` is False.
        DatasetError: No pair of files fits, several do, or the two do not belong together.
        DownloadError: No mirror delivered a sound file.
        IdxError: A file cannot be loaded, as in `load`.

    Examples:
        >>> images = np.zeros((3, 28, 28), np.uint8)
        >>> idxmap.Dataset(images, [3, 1, 4]).save("sample", "test")
        >>> idxmap.open_dataset("sample", "test").labels.tolist()
        [3, 1, 4]
    """
    how = OpenArguments(as_stored, classes, ReadOptions(True, cache, strict, progress))
    downloading = Download(mirror, progress) if download else None
    return Dataset._of(Splits(source, root).open(split, how, downloading))


def load_splits(
    source: StrPath,
    ratio: float | Sequence[float] | None = None,
    seed: int | None = 0,
    *,
    stratify: bool = False,
    split: str = "train",
    root: StrPath | None = None,
    download: bool = False,
    as_stored: bool = False,
    mirror: str | None = None,
    classes: Iterable[object] | None = None,
    cache: bool | StrPath = True,
    strict: bool = True,
    progress: bool | None = None,
) -> tuple[Dataset, Dataset, Dataset]:
    """Open a dataset as three parts: for training, for validation and for testing.

    Args:
        source: A folder or a name, as in `open_dataset`.
        ratio: The fraction of the training split to train on, with the rest for validation; or
            two counts or fractions. None takes the folder's validation split, if it has one, and
            is 0.9 otherwise.
        seed: Fixes the shuffle before the cut. None gives another one each time.
        stratify: Cut each class in the same proportions, to within one sample.
        split: The split to cut: "train" or a pair's prefix.
        root: Where named datasets are kept: by default `IDXMAP_DATA_DIR`, else the user's data
            folder.
        download: Fetch a named dataset's files if they are missing.
        as_stored: Leave EMNIST's images transposed and its letters labelled from 1.
        mirror: The address to download from: by default `IDXMAP_MIRROR`, else the public mirrors.
        classes: Names for the labels 0, 1, ..., in place of the published or the saved ones.
        cache: Where decoded data is kept, as in `load`.
        strict: Whether bytes after the data are an error, as in `load`.
        progress: Whether to show a bar, as in `load`. It covers downloads too.

    Returns:
        `(train, validation, test)`. The test split is never cut.

    Raises:
        ValueError: `ratio` does not give two parts.
        DatasetError: A split is missing, or they differ in their classes or their images' shape.
        IdxError: A split cannot be opened, as in `open_dataset`.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((13, 28, 28), np.uint8), range(13))
        >>> ds[:10].save("sample", "train")
        >>> ds[10:].save("sample", "test")
        >>> train, validation, test = idxmap.load_splits("sample", ratio=0.8)
        >>> len(train), len(validation), len(test)
        (8, 2, 3)
    """
    if ratio is not None and np.ndim(ratio) and np.size(ratio) != 2:
        raise ValueError(f"ratio must be a fraction, or two counts or fractions, not {ratio}")
    if classes is not None:
        classes = tuple(classes)  # An iterator would serve only the first split.
    how = OpenArguments(as_stored, classes, ReadOptions(True, cache, strict, progress))
    published = _in_catalog(source, root)
    if published:
        if get_split(published, split).images == published.splits["test"].images:
            raise ValueError(f"split names the data to train on, which cannot be {split!r}")
        downloading = Download(mirror, progress) if download else None
        parts = [
            _open_published(published, name, root, downloading, how) for name in (split, "test")
        ]
    else:
        folder = _folder(source)
        train_pair = folder.choose(split)
        pairs = [train_pair, folder.test_pair(train_pair)]
        validation_pair = folder.validation_pair(train_pair) if ratio is None else None
        if validation_pair:
            pairs.append(validation_pair)
        parts = [_open_found(pair, "train", how) for pair in pairs]

    train, test, *rest = _with_common_classes(source, parts)
    if rest:
        validation = rest[0]
    else:
        first, second = Dataset._of(train).split(0.9 if ratio is None else ratio, seed, stratify)
        train = first._samples
        validation = second._samples
    train = replace(train, split_name="train")
    validation = replace(validation, split_name="val")
    return Dataset._of(train), Dataset._of(validation), Dataset._of(test)
