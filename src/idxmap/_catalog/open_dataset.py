"""Opens a dataset from a folder or by its name."""

import errno
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from idxmap._advice import in_python
from idxmap._catalog.local_files import Download, data_folders, find_or_download, get_split
from idxmap._catalog.mislaid import warn_if_mislaid
from idxmap._catalog.published import CATALOG, Published, look_up
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.notes import notes_name, read_notes, with_notes
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import open_segment
from idxmap._discover import Folder, Pair, pick_files
from idxmap._errors import DatasetError
from idxmap._options import ReadOptions
from idxmap._types import StrPath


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
    folder = Path(os.path.expanduser(source))
    if not folder.exists():
        problem = f"No such folder, and not a name in the catalog ({', '.join(CATALOG)})"
        raise FileNotFoundError(errno.ENOENT, problem, os.fspath(source))
    if not folder.is_dir():
        cause = "is a file, not a folder. Name its folder, or unpack it if it is an archive."
        cause += in_python(" For one IDX file, use load or Dataset.")
        raise DatasetError._about(str(folder), cause)
    return Folder(folder)


def _open_pair(pair: Pair, classes: Iterable[object] | None, options: ReadOptions) -> Samples:
    images, labels = pick_files(pair)
    samples = Samples.of(open_segment(images, labels, options), classes)
    notes = read_notes(notes_name(str(labels)))
    return with_notes(samples, notes, keep_classes=classes is not None)


def _open_published(
    published: Published,
    split: str,
    root: StrPath | None,
    download: Download | None,
    as_stored: bool,
    classes: Iterable[object] | None,
    options: ReadOptions,
) -> Samples:
    files = get_split(published, split)
    paths = find_or_download(published, files, root, download)
    warn_if_mislaid(published, paths)
    if as_stored:
        segment = open_segment(*paths, options)
        names = published.stored_classes
    else:
        segment = open_segment(*paths, options, published.transposed, published.first_label)
        names = published.classes
    return Samples.of(segment, names if classes is None else classes).take(files.rows)


def _with_common_classes(source: StrPath, train: Samples, test: Samples) -> tuple[Samples, Samples]:
    """One-hot rows must be equally wide even if the last class is absent from one file."""
    common = train.classes.joined_with(test.classes)
    if common is None:
        cause = f"the classes are {train.classes} for training, but {test.classes} for testing."
        raise DatasetError._about(os.fspath(source), f"{cause} Import both splits at once.")
    return replace(train, classes=common), replace(test, classes=common)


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
    options = ReadOptions(True, cache, strict, progress)
    published = _in_catalog(source, root)
    if published:
        fetch = Download(mirror, progress) if download else None
        split = split or "train"
        samples = _open_published(published, split, root, fetch, as_stored, classes, options)
    else:
        samples = _open_pair(_folder(source).choose(split), classes, options)
    return Dataset._of(samples)


def load_splits(
    source: StrPath,
    ratio: float | Sequence[float] = 0.9,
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
            two counts or fractions.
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
        `(train, validation, test)`. The first two are cut from the training split, and the test
            split is untouched.

    Raises:
        ValueError: `ratio` does not give two parts.
        DatasetError: A split is missing, or the two differ in their classes or their images' shape.
        IdxError: A split cannot be opened, as in `open_dataset`.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((13, 28, 28), np.uint8), range(13))
        >>> ds[:10].save("sample", "train")
        >>> ds[10:].save("sample", "test")
        >>> train, validation, test = idxmap.load_splits("sample", ratio=0.8)
        >>> len(train), len(validation), len(test)
        (8, 2, 3)
    """
    if np.ndim(ratio) and np.size(ratio) != 2:
        raise ValueError(f"ratio must be a fraction, or two counts or fractions, not {ratio}")
    if classes is not None:
        classes = tuple(classes)  # An iterator would serve only the first split.
    options = ReadOptions(True, cache, strict, progress)
    published = _in_catalog(source, root)
    if published:
        if get_split(published, split).images == published.splits["test"].images:
            raise ValueError(f"split names the data to train on, which cannot be {split!r}")
        fetch = Download(mirror, progress) if download else None
        train = _open_published(published, split, root, fetch, as_stored, classes, options)
        test = _open_published(published, "test", root, fetch, as_stored, classes, options)
    else:
        folder = _folder(source)
        train_pair = folder.choose(split)
        train = _open_pair(train_pair, classes, options)
        test = _open_pair(folder.test_pair(train_pair), classes, options)
        train, test = _with_common_classes(source, train, test)

    train_set = Dataset._of(train)
    test_set = Dataset._of(test)
    train_shape = train_set.images.shape[1:]
    test_shape = test_set.images.shape[1:]
    if train_shape != test_shape:
        cause = f"the images are {train_shape} for training, but {test_shape} for testing."
        raise DatasetError._about(os.fspath(source), f"{cause} Check the files.")
    training, validation = train_set.split(ratio, seed, stratify)
    return training, validation, test_set
