"""idxmap stats and idxmap download."""

from argparse import Namespace
from dataclasses import asdict, replace

import numpy as np

from idxmap._catalog.local_files import Download, find_or_download, get_split
from idxmap._catalog.mislaid import warn_if_mislaid
from idxmap._catalog.published import CATALOG, look_up
from idxmap._cli.files import read_through
from idxmap._cli.output import print_json, print_table
from idxmap._cli.source import open_images
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.stats import Stats
from idxmap._display.text import can_print
from idxmap._errors import DatasetError, IdxError, printable
from idxmap._options import DEFAULTS

_BAR_WIDTH = 40
_MAX_EMPTY_ROWS, _MAX_EMPTY_IN_JSON = 100, 1 << 16


def _measure(dataset: Dataset, most_empty: int) -> tuple[list[int], Stats]:
    """The classes, and their statistics. Of many that have no sample, none is listed."""
    labels, counts = np.unique(dataset.labels[dataset.labels >= 0], return_counts=True)
    if dataset.num_classes - len(labels) <= most_empty:
        return list(range(dataset.num_classes)), dataset.stats()
    pixels = dataset.with_labels(np.full(len(dataset), -1)).stats()
    return labels.tolist(), replace(pixels, class_counts=counts)


def stats(options: Namespace) -> None:
    """Count a dataset's classes and measure its pixels."""
    dataset = open_images(options)
    classes = dataset._samples.classes
    labels, found = _measure(dataset, _MAX_EMPTY_IN_JSON if options.json else _MAX_EMPTY_ROWS)
    if options.json:
        about = {"shape": dataset.images.shape, "num_classes": dataset.num_classes}
        print_json({**about, "classes": [*map(classes.name, labels)], **asdict(found)})
        return
    print(dataset._samples.summary(), end="\n\n")
    block, most = "█" if can_print("█") else "#", int(found.class_counts.max(initial=1))
    print_table(
        (
            classes.describe(label),
            f"{count:{len(str(most))}}",
            block * -(-count * _BAR_WIDTH // most),
        )
        for label, count in zip(labels, found.class_counts.tolist(), strict=True)
    )
    if empty := dataset.num_classes - len(labels):
        print(f"and {empty:,} classes without a sample")
    if labels:
        print()
    by_channel = [
        (f"{name} by channel", " ".join(f"{value:.4f}" for value in values))
        for name, values in (("mean", found.channel_mean), ("std", found.channel_std))
    ]
    print_table(
        [
            ("mean", f"{found.mean:.4f}"),
            ("std", f"{found.std:.4f}"),
            *(by_channel if len(found.channel_mean) > 1 else []),
            ("black pixels", f"{found.zero_fraction:.1%}"),
            ("blank images", found.blank_images),
        ]
    )


def download(options: Namespace) -> None:
    """Download a dataset, or list the catalog."""
    if options.name is None:
        rows = [(p.name, len(p.classes), " ".join(p.splits), p.credit) for p in CATALOG.values()]
        print_table([("name", "classes", "splits", "credit"), *rows])
        return
    if not (published := look_up(options.name)):
        raise DatasetError._about(options.name, f"not in the catalog: {', '.join(CATALOG)}.")
    wanted = Download(options.mirror)
    for split in [options.split] if options.split else ["train", "test"]:
        paths = find_or_download(published, get_split(published, split), options.root, wanted)
        warn_if_mislaid(published, paths)
        for path in paths:
            try:
                read_through(str(path), DEFAULTS)  # One that was already there has had no checksum.
            except IdxError as error:
                raise type(error)(f"{error}\nDelete that file and run this again.") from error
            print(printable(str(path)))
    print(f"{published.name}: {published.credit}")
