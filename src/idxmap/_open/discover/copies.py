"""Picks one file among those that look like copies of one another, if they agree.

Several datasets share MNIST's file names, so "x.gz" and "x (1).gz" need not hold the same data.
"""

from collections.abc import Collection
from pathlib import Path

from idxmap._core.advice import either, in_python
from idxmap._core.errors import DatasetError, printable
from idxmap._core.format.containers import without_container
from idxmap._dataset.naming.names import mentions_idx, parse_name
from idxmap._open.discover.compare import (
    agreement,
    are_identical,
    gzip_trailer,
    is_unpacked_and_whole,
)
from idxmap._open.discover.listing import listing
from idxmap._open.discover.pairs import Pair, find_pairs
from idxmap._open.discover.scan import File


def pick_files(pair: Pair, trusted: Collection[str] = ()) -> tuple[Path, Path]:
    """Return the images and the labels to open, of a whole pair.

    Args:
        pair: The pair, with all the copies of its files.
        trusted: Names of uncompressed files. If such a file is whole, it is picked whatever its
            copies hold, as torchvision would pick it.

    Raises:
        DatasetError: Two copies disagree, or one is broken and may have held other data.
    """
    files = _files_to_compare(pair)
    images = [file for file in pair.images if file in files]
    labels = [file for file in pair.labels if file in files]
    return _pick(pair, images, labels, trusted).path, _pick(pair, labels, images, trusted).path


def labels_beside(images: Path) -> Path | None:
    """Return the labels of an images file, if they lie in the same place."""
    depth = 1 if parse_name(images.parent.name).role else 0  # As in "images/train.idx".
    try:
        pairs = find_pairs(images.parents[depth], depth)
    except OSError:
        return None
    for pair in sorted(pairs, key=lambda pair: not pair.mark):
        given = next((file for file in pair.images if file.path == images), None)
        if given and pair.is_whole:
            picked, labels = pick_files(pair)
            if picked != images and given.checksum is None:
                cause = f"is broken, so the labels may be only those of {printable(str(picked))}."
                raise DatasetError._about(str(images), cause)
            return labels
    return None


def _files_to_compare(pair: Pair) -> set[File]:
    """Return the files of the nearest place that has a usable pair, and all IDX files elsewhere."""
    for place in pair.places_with_both:
        files = {file for file in pair.files if file.place == place}
        readable_roles = {file.role for file in files if file.header}
        if len(readable_roles) == 2:
            return files | {file for file in pair.files if file.header}
        if not readable_roles:
            break  # Nothing is left here to show that a pair further off is the same dataset.
    return files


def _preference(file: File) -> tuple[bool, bool, bool, bool, int]:
    """Sort IDX first, then originals, then tables of labels, then what needs no unpacking."""
    header = file.header
    is_table = bool(header and file.role == "labels" and len(header.shape) == 2)
    is_packed = bool(header and header.compression)
    return not header, bool(file.mark_words), not is_table, is_packed, len(str(file.path))


def _pick(pair: Pair, copies: list[File], partners: list[File], trusted: Collection[str]) -> File:
    """Return the best sound copy of one side, after comparing each other copy with it."""
    copies = sorted(copies, key=_preference)
    for file in copies:
        if file.path.name in trusted and is_unpacked_and_whole(file):
            return file
    first = copies[0]
    doubtful = [other for other in copies[1:] if not _is_known_copy(first, other)]
    if not doubtful:
        return first
    picked = next((file for file in [first, *doubtful] if file.checksum), None)
    if picked is None:
        return first  # Opening it will say how it is broken.
    for other in first, *doubtful:
        if other is picked or _is_of_another_pair(other, picked, partners):
            continue
        if other.checksum is None:
            if not _can_replace(picked, other):
                raise _broken_copy(picked, other, copies)
        # Checksums also differ if the same labels are stored in another type or shape.
        elif other.checksum != picked.checksum and agreement(picked, other) != "agree":
            raise _differing_copies(pair, picked, other, copies)
    return picked


def _is_known_copy(first: File, other: File) -> bool:
    """Whether `other` can be skipped without unpacking anything, as in the usual cases."""
    if not other.header:
        return _can_replace(first, other)
    if are_identical(first, other):
        return True
    trailer = gzip_trailer(other)
    return bool(trailer) and is_unpacked_and_whole(first) and trailer == first.checksum


def _is_of_another_pair(other: File, picked: File, partners: list[File]) -> bool:
    """Beside whole originals, "images 2" and "labels 2" are a pair with a name of its own."""
    if picked.mark_words or not other.mark_words:
        return False
    partner_marks = {file.mark_words for file in partners}
    return () in partner_marks and other.mark_words in partner_marks


def _can_replace(sound: File, broken: File) -> bool:
    """Whether a broken file does not matter, or is known to have held the same data."""
    if not sound.mark:
        if broken.mark:
            return True
        if not broken.header and not mentions_idx(broken.path.name):
            return True  # A file such as "train_images.zip" may never have been meant as IDX.
    trailer = gzip_trailer(broken)
    if trailer and trailer == gzip_trailer(sound):
        return True
    found = agreement(sound, broken)
    if found == "too little":
        same_name = without_container(sound.path.name) == without_container(broken.path.name)
        same_place = sound.place == broken.place or not broken.header
        return bool(broken.mark) or (same_name and same_place and not sound.mark)
    return found == "agree"


def _broken_copy(sound: File, broken: File, copies: list[File]) -> DatasetError:
    advice = either(
        "fetch it again",
        "delete it if the other is the right one",
        in_python("give two paths to Dataset"),
    )
    cause = f"is broken, and {printable(str(sound.path))} cannot be shown to hold the same data."
    return DatasetError._about(str(broken.path), f"{cause} {advice} The copies:{listing(copies)}")


def _differing_copies(pair: Pair, first: File, second: File, copies: list[File]) -> DatasetError:
    remedies = ["move the wrong one away", in_python("give two paths to Dataset")]
    if first.place != second.place and {first.place, second.place} <= set(pair.places_with_both):
        remedies.insert(0, "open the folder of one")
    image_marks = {file.mark_words for file in pair.images}
    label_marks = {file.mark_words for file in pair.labels}
    for mark in first.mark_words, second.mark_words:
        if mark and not pair.mark and mark in image_marks & label_marks:
            name = "-".join([*pair.prefix, *mark, *sorted(pair.splits)])
            remedies.insert(0, f"name the split {name!r}")
            break
    cause = f"several files fit: {printable(str(second.path))} holds other data than this file."
    cause += f" {either(*remedies)} The copies:{listing(copies)}"
    return DatasetError._about(str(first.path), cause)
