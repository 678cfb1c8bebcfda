"""idxmap stats and idxmap download."""

from argparse import Namespace
from dataclasses import asdict

from idxmap._catalog.local_files import Download, find_or_download, get_split
from idxmap._catalog.open_dataset import open_dataset
from idxmap._catalog.published import CATALOG, look_up
from idxmap._cli.files import read_through
from idxmap._cli.output import print_json, print_table
from idxmap._dataset.dataset import Dataset
from idxmap._display.text import can_print
from idxmap._errors import DatasetError, IdxError, printable
from idxmap._options import DEFAULTS

_BAR_WIDTH = 40


def dataset_from(options: Namespace) -> Dataset:
    return open_dataset(
        options.source,
        options.split,
        root=options.root,
        as_stored=options.as_stored,
        cache=options.cache,
        strict=options.strict,
    )


def stats(options: Namespace) -> None:
    """Count a dataset's classes and measure its pixels."""
    dataset = dataset_from(options)
    found = dataset.stats()
    if options.json:
        about = {"shape": dataset.images.shape, "num_classes": dataset.num_classes}
        print_json({**about, "classes": dataset.classes, **asdict(found)})
        return
    print(dataset._samples.summary(), end="\n\n")
    block, most = "█" if can_print("█") else "#", int(found.class_counts.max(initial=1))
    print_table(
        (
            dataset._samples.classes.describe(label),
            f"{count:{len(str(most))}}",
            block * -(-count * _BAR_WIDTH // most),
        )
        for label, count in enumerate(found.class_counts.tolist())
    )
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
        for path in find_or_download(published, get_split(published, split), options.root, wanted):
            try:
                read_through(str(path), DEFAULTS)  # One that was already there has had no checksum.
            except IdxError as error:
                raise type(error)(f"{error}\nDelete that file and run this again.") from error
            print(printable(str(path)))
    print(f"{published.name}: {published.credit}")
