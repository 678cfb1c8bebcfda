"""idxmap demo."""

import os
import tempfile
import time
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from idxmap._cli.files import header_rows
from idxmap._cli.output import print_table
from idxmap._cli.synthetic import write_digits
from idxmap._core.errors import IdxError, printable
from idxmap._core.format.read import read_header
from idxmap._core.images_labels import load_labels
from idxmap._core.io.paths import local_path
from idxmap._core.io.source import absolute, require_reopenable
from idxmap._core.load import load
from idxmap._dataset.display.text import text_picture


def _load_twice(path: Path, cache: Path, caption: str, strict: bool = True) -> None:
    header = read_header(path)
    rows = header_rows(header)
    started = time.perf_counter()
    load(path, cache=cache, strict=strict)
    between = time.perf_counter()
    array = load(path, cache=cache, strict=strict)
    ended = time.perf_counter()
    if header.compression:
        first_action = f"decodes into a {array.dtype.name} cache entry"
        second_action = "maps that entry"
    else:
        first_action = "maps the file: it is not compressed"
        second_action = "maps it again: no cache is needed"
    rows.append(("first load", f"{(between - started) * 1000:.2f} ms, {first_action}"))
    rows.append(("cached load", f"{(ended - between) * 1000:.2f} ms, {second_action}"))
    print(printable(path.name))
    print_table(rows, "  ")
    if array.ndim > 1 and len(array):
        with suppress(IdxError):  # Not every array can be drawn.
            print(f"\n{caption}\n{text_picture(array[0])}")
    else:
        print(f"\nfirst values: {array.ravel()[:10].tolist()}")


def demo(options: Namespace) -> None:
    """Load a gzip file cold and then cached, and show the times."""
    parent = local_path(options.cache) if options.cache else None
    if parent:
        os.makedirs(parent, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="idxmap-demo-", dir=parent) as scratch:
        folder = Path(scratch)
        if options.file:
            path = local_path(options.file)
            require_reopenable(path)
            _load_twice(Path(absolute(path)), folder, "#0", options.strict)
        else:
            print("Generating 60,000 synthetic digit-like images. This is not MNIST.\n", flush=True)
            images, labels = write_digits(folder)
            _load_twice(images, folder, f"#0: label {load_labels(labels, cache=False)[0]}")
