"""Opens what `show`, `stats` and `export` are given: an images file, a folder or a name."""

import os
from argparse import Namespace
from pathlib import Path

import numpy as np

from idxmap._cli.output import explain
from idxmap._core.errors import IdxError, warn
from idxmap._core.format.read import peek_header
from idxmap._core.images_labels import could_be_images
from idxmap._core.io.source import absolute
from idxmap._core.load import load
from idxmap._core.options import ReadOptions
from idxmap._core.types import Array
from idxmap._dataset.dataset import Dataset
from idxmap._open.catalog.published import look_up
from idxmap._open.discover import labels_beside
from idxmap._open.open_dataset import OpenArguments, Splits, open_pair, open_without_labels


def is_file(source: str) -> bool:
    if look_up(source) and os.path.isfile(source):  # A program may be called "mnist" too.
        return peek_header(source) is not None
    return os.path.exists(source) and not os.path.isdir(source)


def open_arguments(options: Namespace) -> OpenArguments:
    return OpenArguments(options.as_stored, None, ReadOptions(True, options.cache, options.strict))


def _with_labels(options: Namespace, required: bool) -> Dataset | None:
    images = Path(absolute(options.source))
    try:
        labels = labels_beside(images)
        if labels:
            return Dataset._of(open_pair((images, labels), open_arguments(options)))
    except (IdxError, OSError) as error:
        if required:
            cause = f"the labels beside it cannot be used: mend or move them. {explain(error)}"
            raise IdxError._about(options.source, cause) from error
        warn(options.source, f"the labels beside it are left out. {explain(error)}")
    return None


def open_source(options: Namespace, only_to_show: bool = True) -> tuple[Array, Dataset | None]:
    """Return the items and their dataset, which is None for a file without labels beside it."""
    if is_file(options.source):
        items = load(options.source, dtype="native", cache=options.cache, strict=options.strict)
        return np.atleast_1d(items), _with_labels(options, required=not only_to_show)
    samples = Splits(options.source, options.root).open(options.split, open_arguments(options))
    dataset = Dataset._of(samples)
    return dataset.images, dataset


def without_labels(options: Namespace, items: Array, reopen: bool = False) -> Dataset:
    """A file that is opened again is named in errors, and watched for changes."""
    path = Path(options.source)
    if not path.is_file():  # A pipe has been read already.
        return Dataset(items)
    images = path if reopen else items
    return Dataset._of(open_without_labels(path, images, open_arguments(options)))


def open_images(options: Namespace) -> Dataset:
    """Return the source as a dataset, with or without labels."""
    items, dataset = open_source(options, only_to_show=False)
    if dataset is not None:
        return dataset
    if not could_be_images(items.dtype, items.shape):
        cause = "holds labels, not images. Name the images file, or its folder."
        raise IdxError._about(options.source, cause)
    return without_labels(options, items, reopen=True)
