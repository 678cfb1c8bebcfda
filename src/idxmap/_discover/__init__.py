"""Finds which files in a folder belong together.

    folder = Folder(path)                  # walk, scan and pairs: list, read names, group
    pair = folder.choose("test")           # choice: the only pair that fits, or an error
    images, labels = pick_files(pair)      # copies: one file of each role, if its copies agree

Nothing here warns or guesses. Where the names leave a doubt, the error lists the candidates.
"""

from idxmap._discover.choice import Folder
from idxmap._discover.copies import labels_beside, pick_files
from idxmap._discover.listing import note_on_archives, nothing_in
from idxmap._discover.names import parse_name, split_in, split_of_paths
from idxmap._discover.pairs import Pair, pair_named
from idxmap._discover.rivals import check_will_open
from idxmap._discover.scan import File, idx_files
from idxmap._discover.walk import is_clutter

__all__ = [
    "File",
    "Folder",
    "Pair",
    "check_will_open",
    "idx_files",
    "is_clutter",
    "labels_beside",
    "note_on_archives",
    "nothing_in",
    "pair_named",
    "parse_name",
    "pick_files",
    "split_in",
    "split_of_paths",
]
