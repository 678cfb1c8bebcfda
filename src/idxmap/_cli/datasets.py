"""idxmap stats and idxmap download."""

import math
from argparse import Namespace
from dataclasses import asdict, replace

import numpy as np

from idxmap._cli.files import check_file
from idxmap._cli.output import print_json, print_table
from idxmap._cli.source import open_images
from idxmap._core.errors import DatasetError, IdxError, printable
from idxmap._core.options import DEFAULTS
from idxmap._dataset.classes import Classes
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.display.text import can_print
from idxmap._dataset.stats import Stats
from idxmap._open.catalog.local_files import Download, find_or_download, get_split
from idxmap._open.catalog.published import CATALOG, look_up
from idxmap._open.catalog.recognition import refuse_files_of_other_datasets

_BAR_WIDTH = 40
_MAX_EMPTY_IN_TABLE = 100
_MAX_EMPTY_IN_JSON = 1 << 16


def _measure(dataset: Dataset, max_empty: int) -> tuple[list[int], Stats]:
    """Return the labels to list, and the statistics with a count for each of them.

    If more than `max_empty` classes have no sample, those classes are left out.
    """
    labels, counts = np.unique(dataset.labels[dataset.labels >= 0], return_counts=True)
    if dataset.num_classes - len(labels) <= max_empty:
        return list(range(dataset.num_classes)), dataset.stats()
    unlabelled = dataset.with_labels(np.full(len(dataset), -1))
    return labels.tolist(), replace(unlabelled.stats(), class_counts=counts)


def _print_class_counts(classes: Classes, labels: list[int], counts: list[int]) -> None:
    block = "█" if can_print("█") else "#"
    largest = max([1, *counts])
    digits = len(str(largest))
    rows = []
    for label, count in zip(labels, counts, strict=True):
        bar = block * math.ceil(count * _BAR_WIDTH / largest)
        rows.append((classes.describe(label), f"{count:{digits}}", bar))
    print_table(rows)
    left_out = classes.number - len(labels)
    if left_out:
        print(f"and {left_out:,} classes without a sample")
    if labels:
        print()


def _print_pixel_stats(measured: Stats) -> None:
    rows = [("mean", f"{measured.mean:.4f}"), ("std", f"{measured.std:.4f}")]
    if len(measured.channel_mean) > 1:
        for name, values in ("mean", measured.channel_mean), ("std", measured.channel_std):
            rows.append((f"{name} by channel", " ".join(f"{value:.4f}" for value in values)))
    rows.append(("black pixels", f"{measured.zero_fraction:.1%}"))
    rows.append(("blank images", str(measured.blank_images)))
    print_table(rows)


def stats(options: Namespace) -> None:
    """Count a dataset's classes and measure its pixels."""
    dataset = open_images(options)
    classes = dataset._samples.classes
    if options.json:
        labels, measured = _measure(dataset, _MAX_EMPTY_IN_JSON)
        about = {
            "shape": dataset.images.shape,
            "num_classes": dataset.num_classes,
            "classes": [classes.name(label) for label in labels],
        }
        print_json(about | asdict(measured))
        return
    labels, measured = _measure(dataset, _MAX_EMPTY_IN_TABLE)
    print(dataset._samples.summary(), end="\n\n")
    _print_class_counts(classes, labels, measured.class_counts.tolist())
    _print_pixel_stats(measured)


def _print_catalog() -> None:
    rows = [("name", "classes", "splits", "credit")]
    for entry in CATALOG.values():
        rows.append((entry.name, str(len(entry.classes)), " ".join(entry.splits), entry.credit))
    print_table(rows)


def download(options: Namespace) -> None:
    """Download a dataset, or list the catalog."""
    if options.name is None:
        _print_catalog()
        return
    published = look_up(options.name)
    if not published:
        raise DatasetError._about(options.name, f"not in the catalog: {', '.join(CATALOG)}.")
    wanted = Download(options.mirror)
    splits = [options.split] if options.split else ["train", "test"]
    for split in splits:
        paths = find_or_download(published, get_split(published, split), options.root, wanted)
        refuse_files_of_other_datasets(published, paths)
        for path in paths:
            try:
                check_file(str(path), DEFAULTS)  # One that was already there has had no checksum.
            except IdxError as error:
                raise type(error)(f"{error}\nDelete that file and run this again.") from error
            print(printable(str(path)))
    print(f"{published.name}: {published.credit}")
