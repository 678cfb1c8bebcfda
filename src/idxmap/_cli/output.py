"""What the commands share in printing."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from idxmap._core.errors import printable
from idxmap._core.io.output import is_standard_output

FAILURES = (ValueError, OSError, IndexError, ImportError, MemoryError)


def explain(error: object) -> str:
    """Return an error's message, safe to print on a terminal."""
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{printable(str(error.filename))}: {error.strerror}"
    message = str(error) or type(error).__name__
    return "\n".join(printable(line) for line in message.split("\n"))


def report(error: object) -> None:
    print(f"idxmap: {explain(error)}", file=sys.stderr)


def print_written(path: str, what: str) -> None:
    """Say what was written, but never into the data itself."""
    file = sys.stderr if is_standard_output(path) else sys.stdout
    print(f"{printable(path)}: {what}", file=file)


def human_size(size: float) -> str:
    if size < 1000:
        return f"{size} B"
    for unit in "kB", "MB", "GB":
        size /= 1000
        if size < 999.95:  # More would be rounded to 1000.0.
            return f"{size:.1f} {unit}"
    return f"{size / 1000:.1f} TB"


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    table = []
    for row in rows:
        table.append([printable(str(cell)) for cell in row])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths, strict=True)]
        print(indent + "  ".join(padded).rstrip())


def _for_json(value: object) -> object:
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def print_json(value: object) -> None:
    print(json.dumps(_for_json(value)))
