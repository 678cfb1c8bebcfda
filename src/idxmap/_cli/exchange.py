"""idxmap import and idxmap export."""

import re
from argparse import ArgumentTypeError, Namespace

from idxmap._cli.output import print_written
from idxmap._cli.source import open_images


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


def export(options: Namespace) -> None:
    """Write a dataset as CSV, .npz or PNG files."""
    from idxmap._exchange.exporting import export_dataset

    dataset = open_images(options)
    export_dataset(dataset, options.target, force=options.force)
    print_written(options.target, f"{len(dataset)} images")
