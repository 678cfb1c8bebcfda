"""Finds the pairs of image and label files in a folder, by their names and headers."""

import filecmp
import hashlib
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from idxmap._data.names import (
    SPLITS,
    Role,
    Words,
    has_idx_suffix,
    parse_name,
    parse_path,
    without_container,
)
from idxmap._errors import DatasetError, IdxError, printable
from idxmap._format.header import Header, describe_array
from idxmap._format.stream import open_stream, peek_header
from idxmap._roles import could_be_images

_MAX_DEPTH = 3
_MAX_LISTED = 30


class File(NamedTuple):
    path: Path
    words: Words
    named_role: Role | None
    header: Header | None
    """None for a file that is named like IDX and is not. Opening it will say what it is."""

    @property
    def role(self) -> Role:
        if self.named_role:
            return self.named_role
        return "images" if self.header and could_be_images(*self.header[:2]) else "labels"


class Pair(NamedTuple):
    """Each side lists the copies of one file, the preferred one first."""

    words: Words
    images: list[File]
    labels: list[File]

    @property
    def name(self) -> str:
        return "-".join(self.words) or "train"

    @property
    def is_readable(self) -> bool:
        return bool(self.images[0].header and self.labels[0].header)


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        with suppress(OSError):
            if entry.is_file():
                yield Path(entry.path)
            elif entry.is_dir() and depth:
                yield from _walk(Path(entry.path), depth - 1)


def scan(folder: Path, depth: int = _MAX_DEPTH) -> list[File]:
    """The files that are IDX or are named like it; readable, then uncompressed ones first."""
    files = []
    for path in _walk(folder, depth):
        header = peek_header(path)
        if header or has_idx_suffix(path.name):
            role, words = parse_path(path.relative_to(folder).parts)
            if role or (header and header.shape):
                files.append(File(path, words, role, header))
    return sorted(
        files,
        key=lambda file: (
            not file.header,
            bool(file.header and file.header.compression),
            len(str(file.path)),
        ),
    )


def find_pairs(files: list[File]) -> list[Pair]:
    groups: dict[frozenset[str], list[File]] = defaultdict(list)
    for file in files:
        groups[frozenset(file.words)].append(file)
    pairs = []
    for group in groups.values():
        images, labels = ([f for f in group if f.role == role] for role in ("images", "labels"))
        pairs.append(Pair(group[0].words, images, labels))

    # Labels without a partner take the one array beside them that has no role in its name and as
    # many rows. Never the other way round: Morpho-MNIST has a 1-D file that is not the labels.
    def belong(images: File, labels: File) -> bool:
        return bool(
            images.header
            and labels.header
            and images.header.shape[:1] == labels.header.shape[:1]
            and images.path.parent == labels.path.parent
            and not images.named_role
            and len(SPLITS & {*images.words, *labels.words}) < 2
        )

    lone_images = [pair.images for pair in pairs if not pair.labels]
    lone_labels = [pair.labels for pair in pairs if not pair.images]
    for images in lone_images:
        partners = [labels for labels in lone_labels if belong(images[0], labels[0])]
        partners = [labels for labels in partners if labels[0].named_role] or partners
        if len(partners) == 1:
            words = tuple(dict.fromkeys(images[0].words + partners[0][0].words))
            pairs.append(Pair(words, images, partners[0]))
    return sorted((pair for pair in pairs if pair.images and pair.labels), key=lambda p: p.name)


def _listing(lines: Iterable[str]) -> str:
    lines = list(lines)
    if len(lines) > _MAX_LISTED:
        lines[_MAX_LISTED:] = [f"and {len(lines) - _MAX_LISTED} more"]
    return "".join(f"\n  {printable(line)}" for line in lines)


def _fitting(pairs: list[Pair], split: str) -> list[Pair]:
    wanted = {*parse_name(split).words}
    fits = [pair for pair in pairs if wanted <= {*pair.words}]
    if not fits and wanted & SPLITS == {"train"}:  # A pair of no split, such as MNIST8M's.
        fits = [p for p in pairs if wanted - SPLITS <= {*p.words} and not SPLITS & {*p.words}]
    fits = [pair for pair in fits if pair.is_readable] or fits
    fits = [pair for pair in fits if wanted == {*pair.words}] or fits
    if not wanted & SPLITS:  # A prefix alone stands for its training pair.
        fits = [pair for pair in fits if "train" in pair.words] or fits
    return fits


def choose_pair(folder: Path, files: list[File], split: str | None) -> Pair:
    """The pair that `split` names; None means the training pair, or the only one."""
    pairs = find_pairs(files)
    fits = _fitting(pairs, split or "train")
    if split is None and not fits:
        fits = [pair for pair in pairs if pair.is_readable] or pairs
    if len(fits) == 1:
        return fits[0]

    def describe(file: File) -> str:
        what = describe_array(*file.header[:2]) if file.header else "not IDX"
        return f"{file.path.relative_to(folder)} ({what})"

    if fits:
        cause = f"several pairs fit the split {split or 'train'!r}. Name one of them as the split:"
    elif files:
        cause = (
            f"found no images and labels for the split {split or 'train'!r}. Name another split, "
            "or give two paths to Dataset. The folder has:"
        )
    else:
        cause = f"found no IDX files here, or up to {_MAX_DEPTH} folders down. Check the path."
    listed = fits or pairs
    lines = [f"{p.name}: {describe(p.images[0])} with {describe(p.labels[0])}" for p in listed]
    if not fits:
        paired = [file for pair in pairs for file in pair.images + pair.labels]
        lines += [describe(file) for file in files if file not in paired]
    raise DatasetError._about(str(folder), cause + _listing(lines))


def held_out_pair(folder: Path, files: list[File], train: Pair) -> Pair:
    """The test pair of the same dataset as `train`."""
    wanted = {*train.words, "test"} - {"train"}
    pair = choose_pair(folder, files, "-".join(sorted(wanted)))
    if {*pair.words} != wanted or pair == train:
        cause = f"the pair {train.name!r} has no test pair of its own; {pair.name!r} is another's."
        raise DatasetError._about(str(folder), f"{cause} Use open_dataset for each.")
    return pair


def _digest(path: Path) -> bytes | None:
    with suppress(IdxError), open_stream(path) as stream:
        digest = hashlib.blake2b(stream.head)
        for chunk in stream.chunks(strict=True):
            digest.update(chunk)
        return digest.digest()
    return None


def settle_copies(copies: list[File]) -> Path:
    """The file to open. Look-alikes must agree: "x.gz" and "x (1).gz" may be two datasets."""
    best = copies[0].path
    for other in (file.path for file in copies[1:] if file.header):
        unpacked = without_container(str(best)) == without_container(str(other))
        if unpacked or filecmp.cmp(best, other, shallow=False):
            continue
        ours, theirs = _digest(best), _digest(other)
        if ours is None:
            best = other  # A broken download, and its repeat.
        elif theirs not in (None, ours):
            cause = (
                f"several files fit, and {printable(str(other))} holds other data than this one. "
                "Move one away, or give two paths to Dataset."
            )
            raise DatasetError._about(str(best), cause)
    return best
