"""Finds which files in a folder belong together.

    folder = Folder(path)                  # scan and pairs: list, read names, group
    pair = folder.choose("test")           # choice: the only pair that fits, or an error
    images, labels = pick_files(pair)      # copies: one file of each role, if its copies agree

Nothing here warns or guesses. Where the names leave a doubt, the error lists the candidates.
"""

from idxmap._open.discover.choice import Folder
from idxmap._open.discover.copies import labels_beside, pick_files
from idxmap._open.discover.listing import no_idx_files_error, note_on_archives
from idxmap._open.discover.pairs import Pair, pair_named
from idxmap._open.discover.scan import File, idx_files

__all__ = [
    "File",
    "Folder",
    "Pair",
    "idx_files",
    "labels_beside",
    "no_idx_files_error",
    "note_on_archives",
    "pair_named",
    "pick_files",
]
