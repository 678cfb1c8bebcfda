"""Chooses among files that look like copies of one another.

Several datasets share MNIST's file names, so "x.gz" and "x (1).gz" need not hold the same data.
"""

import filecmp
import hashlib
from contextlib import suppress
from pathlib import Path

from idxmap._advice import either, in_python
from idxmap._discover.names import without_container
from idxmap._discover.pairs import File
from idxmap._errors import DatasetError, IdxError, printable, warn
from idxmap._format.stream import open_stream

_SAMPLE_BYTES = 1 << 16


def _digest(path: Path, whole: bool) -> bytes | None:
    """A hash of the decoded file, or of its start; None if that is broken."""
    with suppress(IdxError), open_stream(path) as stream:
        digest, left = hashlib.blake2b(stream.head), _SAMPLE_BYTES
        stream.check_length()
        for chunk in stream.chunks():
            digest.update(chunk if whole else chunk[:left])
            if not whole and (left := left - len(chunk)) <= 0:
                break
        return digest.digest()
    return None


def settle_copies(copies: list[File]) -> Path:
    """The file to open: the first, unless it is broken and another is not."""
    best = copies[0].path
    for other in (file.path for file in copies[1:] if file.header):
        if filecmp.cmp(best, other, shallow=False):
            continue
        # A file beside its own archive is the usual case, so that gets only a quick look.
        unpacked = str(best) == without_container(str(other))
        ours, theirs = _digest(best, not unpacked), _digest(other, not unpacked)
        if ours is None:
            best = other
        elif theirs not in (None, ours):
            cause = f"{printable(str(other))} holds other data than this file"
            if not unpacked:
                advice = either("move one away", in_python("give two paths to Dataset"))
                raise DatasetError._about(str(best), f"several files fit: {cause}. {advice}")
            warn(str(best), f"{cause}, which is used. Check that it belongs with its partner.")
    return best
