"""idxmap import and idxmap export."""

import re
from argparse import ArgumentTypeError, Namespace
from collections import Counter

from idxmap._cli.output import print_written
from idxmap._cli.source import is_file, open_images, open_split
from idxmap._dataset.samples import Samples
from idxmap._open.open_dataset import default_split, splits_of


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

    checked = ImportOptions.checked(
        options.split,
        options.size,
        options.color,
        options.label_column,
        options.shape,
        options.encoding,
        options.skip_unmatched,
    )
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


def export(options: Namespace) -> None:
    """Write a dataset as CSV, .npz or PNG files."""
    from idxmap._exchange.exporting import export_dataset, export_npz, is_npz

    splits = {}
    if options.split is None and not is_file(options.source):
        splits = splits_of(options.source, options.root)
    whole = [name for name, is_whole in splits.items() if is_whole]
    if is_npz(options.target) and whole:
        keyed = _by_short_name({name: open_split(options, name)._samples for name in whole})
        export_npz(keyed, options.target, options.force)
        print_written(options.target, f"{sum(map(len, keyed.values()))} images")
        written = whole
    else:
        dataset = open_images(options)
        export_dataset(dataset, options.target, force=options.force)
        print_written(options.target, f"{len(dataset)} images")
        written = [default_split(options.source, options.root)] if splits else []
    left_out = ", ".join(name for name in splits if name not in written)
    if left_out:
        print_written(options.target, f"left out, other splits: {left_out}. Name one with --split.")
