"""Checks that a split which is about to be saved will open under its name."""

import os
from collections.abc import Collection
from pathlib import Path

from idxmap._core.errors import DatasetError
from idxmap._core.format.read import peek_header
from idxmap._dataset.naming.names import (
    Name,
    ignored_words,
    mentions_idx,
    parse_name,
    parse_path,
    split_off_copy_mark,
)
from idxmap._dataset.naming.walk import walk


def _name_the_same_pair(first: Name, second: Name) -> bool:
    """A prefix without a split stands for its training pair too."""
    if first.prefix != second.prefix:
        return False
    return (first.splits or {"train"}) == (second.splits or {"train"})


def check_will_open(folder: str, prefix: str, replaced: Collection[str]) -> None:
    """Raise if files that begin with `prefix` could be taken for others, or others for them.

    `replaced` names the files in the folder that are to go.
    """
    ignored = ignored_words(prefix)
    if ignored:
        raise ValueError(
            f"the split {prefix!r} would not open under that name, since {ignored[0]!r} does not "
            "tell IDX files apart. Choose another word."
        )
    wanted = parse_name(f"{prefix}-images")
    if not os.path.isdir(folder):
        return
    for folders, entry in walk(Path(folder)):
        path = os.path.join(*folders, entry.name)
        letters = path.casefold()
        if path in replaced or not all(word in letters for word in wanted.prefix):
            continue  # The second test only saves time.
        original, _ = split_off_copy_mark(entry.name)
        name = parse_path(folders, original)
        if not name.role or not _name_the_same_pair(name, wanted):
            continue
        if mentions_idx(original) or peek_header(entry.path):
            cause = "is named like the split to be saved, which would then not open. Move it away."
            raise DatasetError._about(entry.path, cause)
