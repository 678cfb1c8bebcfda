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
from idxmap._dataset.classes import Classes
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.notes import notes_name, read_notes, with_notes
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import open_segment
from idxmap._discover import Folder, Pair, pick_files
from idxmap._errors import DatasetError
from idxmap._options import ReadOptions
from idxmap._types import StrPath


def _published(source: StrPath, root: StrPath | None) -> Published | None:
    """The catalog's dataset, if `source` means one."""
    if not isinstance(source, str) or not (published := look_up(source)):
        return None
    local = Path(source)
    if root is None and local.is_dir() and Folder(local).has_idx_files():
        places = filter(Path.is_dir, data_folders(published, root))
        if not any(local.samefile(place) for place in places):
            cause = (
                f"is both a folder here and a name in the catalog. Write './{source}' for the "
                "folder, or give a root for the catalog's dataset."
            )
            raise DatasetError._about(source, cause)
    return published


def _folder(source: StrPath) -> Path:
    folder = Path(os.path.expanduser(source))
    if not folder.exists():
        problem = f"No such folder, and not a name in the catalog ({', '.join(CATALOG)})"
        raise FileNotFoundError(errno.ENOENT, problem, os.fspath(source))
    if not folder.is_dir():
        cause = "is a file, not a folder. Name its folder, or unpack it if it is an archive."
        cause += in_python(" For one IDX file, use load or Dataset.")
        raise DatasetError._about(str(folder), cause)
    return folder


def _open_pair(pair: Pair, classes: Iterable[object] | None, options: ReadOptions) -> Samples:
    images, labels = pick_files(pair)
    samples = Samples.of(open_segment(images, labels, options), classes)
    return with_notes(
        samples, read_notes(notes_name(str(labels))), keep_classes=classes is not None
    )


def _common_classes(source: StrPath, train: Classes, test: Classes) -> Classes:
    """One-hot rows must be equally wide even if the last class is absent from one file."""
    if (common := train.joined_with(test)) is None:
        cause = f"the classes are {train} for training, but {test} for testing."
        raise DatasetError._about(os.fspath(source), f"{cause} Import both splits at once.")
    return common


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
    published = _published(source, root)
    if published is None:
        pair = Folder(_folder(source)).choose(split)
        return Dataset._of(_open_pair(pair, classes, options))
    files = get_split(published, split or "train")
    wanted = Download(mirror, progress) if download else None
    paths = find_or_download(published, files, root, wanted)
    warn_if_mislaid(published, paths)
    if as_stored:
        segment, names = open_segment(*paths, options), published.stored_classes
    else:
        segment = open_segment(*paths, options, published.transposed, published.first_label)
        names = published.classes
    return Dataset._of(Samples.of(segment, names if classes is None else classes).take(files.rows))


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
    classes = None if classes is None else tuple(classes)
    if published := _published(source, root):
        if get_split(published, split).images == published.splits["test"].images:
            raise ValueError(f"split names the data to train on, which cannot be {split!r}")
        train, test = (
            open_dataset(
                source,
                part,
                root=root,
                download=download,
                as_stored=as_stored,
                mirror=mirror,
                classes=classes,
                cache=cache,
                strict=strict,
                progress=progress,
            )
            for part in (split, "test")
        )
    else:
        options = ReadOptions(True, cache, strict, progress)
        folder = Folder(_folder(source))
        pair = folder.choose(split)
        both = [_open_pair(pair, classes, options)]
        both.append(_open_pair(folder.test_pair(pair), classes, options))
        common = _common_classes(source, both[0].classes, both[1].classes)
        train, test = (Dataset._of(replace(part, classes=common)) for part in both)
    if train.images.shape[1:] != test.images.shape[1:]:
        shapes = f"{train.images.shape[1:]} for training, but {test.images.shape[1:]} for testing"
        raise DatasetError._about(os.fspath(source), f"the images are {shapes}. Check the files.")
    first, second = train.split(ratio, seed, stratify)
    return first, second, test
