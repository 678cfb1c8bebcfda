"""idxmap import and idxmap export."""

import re
from argparse import ArgumentTypeError, Namespace

from idxmap._cli.output import print_written
from idxmap._cli.source import open_images
from idxmap._errors import printable
from idxmap._format.header import describe_array
from idxmap._format.read import peek_header


def parse_sizes(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d*([x,][1-9]\d*)*", text):
        raise ArgumentTypeError(f"expected sizes such as 28 or 28x28, found {text!r}")
    return tuple(int(size) for size in re.split("[x,]", text))


def parse_column(text: str) -> int | str:
    return int(text) if re.fullmatch(r"-?\d+", text) else text


def import_(options: Namespace) -> None:
    """Make an IDX dataset from pictures, CSV or NumPy arrays."""
    from idxmap._exchange.importing import import_dataset

    source = options.source
    if options.labels:
        source = (options.source, options.labels)
    paths = import_dataset(
        source,
        options.folder,
        options.split,
        size=options.size,
        color=options.color,
        label_column=options.label_column,
        shape=options.shape,
        force=options.force,
    )
    for path in paths:
        header = peek_header(path)
        if header:  # The notes have none.
            print(f"{printable(str(path))}: {describe_array(header.dtype, header.shape)}")


def export(options: Namespace) -> None:
    """Write a dataset as CSV, .npz or PNG files."""
    from idxmap._exchange.exporting import export_dataset

    dataset = open_images(options)
    export_dataset(dataset, options.target, force=options.force)
    print_written(options.target, f"{len(dataset)} images")
