"""idxmap import and idxmap export."""

import re
from argparse import ArgumentTypeError, Namespace
from collections import Counter

from idxmap._cli.output import print_written
from idxmap._cli.source import is_file, open_arguments, open_images
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.samples import Samples
from idxmap._open.open_dataset import Splits


def parse_sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)*", text):
        raise ArgumentTypeError(f"expected sizes such as 28 or 28x28, found {text!r}")
    return tuple(int(size) for size in re.split("[x,]", text))


def parse_column(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def import_(options: Namespace) -> None:
    """Make an IDX dataset from pictures, tables or NumPy arrays."""
    from idxmap._exchange.importing import run_import
    from idxmap._exchange.options import ImportOptions

    checked = ImportOptions.checked(*(getattr(options, name) for name in ImportOptions._fields))
    source = (options.source, options.labels)
    _, summary = run_import(source, options.folder, checked, options.force)
    print("\n".join(summary))


def _by_short_name(splits: dict[str, Samples]) -> dict[str, Samples]:
    """Call a split "test" rather than "mnist-test", unless there is another such."""
    counts = Counter(samples.split_name for samples in splits.values())
    return {
        str(samples.split_name) if counts[samples.split_name] == 1 else name: samples
        for name, samples in splits.items()
    }


def _export_one(options: Namespace, dataset: Dataset) -> None:
    from idxmap._exchange.export.exporting import export_dataset

    export_dataset(dataset, options.target, force=options.force)
    print_written(options.target, f"{len(dataset)} images")


def export(options: Namespace) -> None:
    """Write a dataset as CSV, .npz or PNG files."""
    from idxmap._exchange.export.exporting import export_npz, is_npz

    if options.split is not None or is_file(options.source):
        _export_one(options, open_images(options))
        return
    splits = Splits(options.source, options.root)
    how = open_arguments(options)
    present = splits.present()
    written = [name for name, is_whole in present.items() if is_whole]
    if is_npz(options.target) and written:
        keyed = _by_short_name({name: splits.open(name, how) for name in written})
        export_npz(keyed, options.target, options.force)
        print_written(options.target, f"{sum(map(len, keyed.values()))} images")
    else:
        _export_one(options, Dataset._of(splits.open(None, how)))
        written = [splits.default_name()]
    left_out = ", ".join(name for name in present if name not in written)
    if left_out:
        print_written(options.target, f"left out, other splits: {left_out}. Name one with --split.")
