"""Finds the labels of one images file."""

from dataclasses import replace
from pathlib import Path

from idxmap._discover.compare import compare
from idxmap._discover.lookalikes import settle
from idxmap._discover.pairs import find_pairs
from idxmap._discover.scan import scan
from idxmap._errors import DatasetError, printable


def labels_beside(images: Path) -> Path | None:
    """The labels in the same folder, if any. It is an error if they may be another file's."""
    try:
        pairs = find_pairs(scan(images.parent, depth=0))
    except OSError:
        return None
    for pair in sorted(pairs, key=lambda pair: not pair.mark):
        given = next((file for file in pair.images if file.path == images), None)
        if given and pair.homes:
            alike = [file for file in pair.labels if file.path.suffix == images.suffix]
            chosen, labels = settle(replace(pair, labels=alike or pair.labels))
            original = next(file for file in pair.images if file.path == chosen)
            if given.mark and given is not original and compare(given, original).differ:
                cause = f"holds other data than {printable(str(chosen))}, whose labels they are."
                raise DatasetError._about(str(images), cause)
            return labels
    return None
