"""What the commands share in printing."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from idxmap._errors import printable
from idxmap._io.output import is_standard_output

FAILURES = (ValueError, OSError, IndexError, ImportError, MemoryError)


def explain(error: object) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{printable(str(error.filename))}: {error.strerror}"
    return "\n".join(map(printable, (str(error) or type(error).__name__).split("\n")))


def report(error: object) -> None:
    print(f"idxmap: {explain(error)}", file=sys.stderr)


def print_written(path: str, what: str) -> None:
    """Say what was written, but never into the data itself."""
    print(f"{printable(path)}: {what}", file=sys.stderr if is_standard_output(path) else sys.stdout)


def human_size(size: float) -> str:
    if size < 1000:
        return f"{size} B"
    for unit in "kB", "MB", "GB", "TB":  # noqa: B007
        size /= 1000
        if size < 999.95:
            break
    return f"{size:.1f} {unit}"


def print_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(indent + "  ".join(map(str.ljust, row, widths)).rstrip())


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, np.dtype):
        return value.name
    if isinstance(value, Path):
        return str(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(value: object) -> None:
    print(json.dumps(_plain(value)))
