"""Chooses among files that look like copies of one another.

Several datasets share MNIST's file names, so "x.gz" and "x (1).gz" need not hold the same data.
"""

import filecmp
from contextlib import suppress
from pathlib import Path

from idxmap._advice import either, in_python
from idxmap._discover.compare import compare, is_sound
from idxmap._discover.glance import first_bytes, first_unpacked_bytes
from idxmap._discover.names import mentions_idx
from idxmap._discover.pairs import Pair, nearness
from idxmap._discover.scan import File
from idxmap._errors import DatasetError, printable, warn
from idxmap._format.containers import without_container

_SAMPLE_BYTES = 1 << 16


def _preference(file: File) -> tuple[object, ...]:
    """A table of labels comes before its first column, and what needs no unpacking comes early."""
    header = file.header
    is_table = bool(header and file.role == "labels" and len(header.shape) == 2)
    is_packed = bool(header and header.compression)
    return not header, bool(file.mark_words), not is_table, is_packed, len(str(file.path))


def _are_identical(first: File, second: File) -> bool:
    with suppress(OSError):
        return filecmp.cmp(first.path, second.path, shallow=False)
    return False


def _is_archive_of(other: File, file: File) -> bool:
    return str(file.path) == without_container(str(other.path))


def _is_unpacked_from(file: File, archive: File) -> bool:
    """A whole file beside its own archive is the usual case, so that gets only a quick look."""
    if not _is_archive_of(archive, file) or not (header := file.header):
        return False
    start = first_bytes(file.path, _SAMPLE_BYTES)
    is_whole = file.path.stat().st_size == header.offset + header.nbytes
    return is_whole and start == first_unpacked_bytes(archive.path, _SAMPLE_BYTES)


def _have_one_name(first: File, second: File) -> bool:
    return without_container(first.path.name) == without_container(second.path.name)


class _Side:
    """The images or the labels of a pair."""

    def __init__(self, pair: Pair, files: list[File], partners: list[File]) -> None:
        self._pair, self._files = pair, sorted(files, key=_preference)
        self._partner_marks = {file.mark_words for file in partners}

    def settle(self) -> Path:
        first = self._files[0]
        rivals = [other for other in self._files[1:] if not self._is_no_rival(other, first)]
        if rivals and (chosen := next(filter(is_sound, [first, *rivals]), None)):
            for other in first, *rivals:
                if other is not chosen and (other.header or not self._is_no_rival(other, chosen)):
                    self._check(chosen, other)
            return chosen.path
        return first.path  # If it is broken, opening it says how.

    def _need_be_no_copy(self, other: File, chosen: File) -> bool:
        """Beside a whole pair of originals, "x 2" may be meant as another file."""
        return bool(other.mark_words) and not chosen.mark_words and () in self._partner_marks

    def _has_own_partner(self, other: File, chosen: File) -> bool:
        return self._need_be_no_copy(other, chosen) and other.mark_words in self._partner_marks

    def _is_no_rival(self, other: File, first: File) -> bool:
        """What can be told without reading either to its end."""
        if not other.header:
            # A file such as "train_images.zip" may never have been meant as IDX.
            harmless = _have_one_name(first, other) or not mentions_idx(other.path.name)
            return bool(other.mark) or (harmless and not first.mark)
        if _are_identical(first, other) or _is_unpacked_from(first, other):
            return True
        return self._has_own_partner(other, first) and compare(first, other, _SAMPLE_BYTES).differ

    def _check(self, chosen: File, other: File) -> None:
        """Refuse or warn, unless `chosen` holds what `other` holds or held."""
        unpacked = _is_archive_of(other, chosen)
        found = compare(chosen, other, _SAMPLE_BYTES if unpacked else None)
        together = self._pair.places[chosen] == self._pair.places[other]
        is_original = together and not chosen.mark and _have_one_name(chosen, other)
        if not found.differ and (found.alike_enough or is_original or other.mark):
            return
        is_broken = not unpacked and not is_sound(other)
        if is_broken and (found.alike_enough or (other.mark and not chosen.mark)):
            return
        if self._has_own_partner(other, chosen):
            return

        finding = "holds other data" if found.differ else "cannot be shown to hold the same data"
        by_path = in_python("give two paths to Dataset")
        stands_in = chosen.mark or not together or _preference(other) < _preference(chosen)
        if is_broken and stands_in:
            advice = either("fetch it again", "delete it if the other is the right one", by_path)
            cause = f"is broken, and {printable(str(chosen.path))} {finding}. {advice}"
            raise DatasetError._about(str(other.path), cause)
        cause = f"{printable(str(other.path))} "
        cause += (
            "holds other data than this file" if found.differ else "is broken, unlike this file"
        )
        if not (unpacked or is_broken or self._need_be_no_copy(other, chosen)):
            advice = either(self._way_to_name(chosen, other), "move one away", by_path)
            raise DatasetError._about(str(chosen.path), f"several files fit: {cause}. {advice}")
        warn(str(chosen.path), f"{cause}, which is used. Check that it belongs with its partner.")

    def _way_to_name(self, *files: File) -> str:
        pair = self._pair
        if len({pair.places[file] for file in files} & {*pair.homes}) > 1:
            return "open the folder of one"
        for mark in (file.mark_words for file in files):
            if mark and mark in self._partner_marks and not pair.mark:
                return f"name the split {'-'.join([*pair.prefix, *mark, *sorted(pair.splits)])!r}"
        return ""


def _witnesses(pair: Pair) -> list[File]:
    """The files of one folder that has both sides, and from others those that can be compared."""
    if len(places := {pair.places[file] for file in pair.files}) == 1:
        return pair.files
    images, labels = (
        {pair.places[file] for file in side if file.header} for side in (pair.images, pair.labels)
    )
    home = next((place for place in pair.homes if place in images & labels), pair.homes[0])
    # A nearer folder where nothing can be read leaves nothing to hold this one against.
    if blind := [p for p in places - images - labels if nearness(p) < nearness(home)]:
        home = next((place for place in pair.homes if place in blind), home)
    if home not in images & labels:
        return [file for file in pair.files if pair.places[file] == home]
    return [file for file in pair.files if file.header or pair.places[file] == home]


def settle(pair: Pair) -> tuple[Path, Path]:
    """The images and the labels to open, from a pair that has both in one folder."""
    files = {*_witnesses(pair)}
    images, labels = ([f for f in side if f in files] for side in (pair.images, pair.labels))
    return _Side(pair, images, labels).settle(), _Side(pair, labels, images).settle()
