"""Finds the pairs of image and label files in a folder, by their names and headers."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from idxmap._advice import either, in_python
from idxmap._discover.names import (
    SPLITS,
    Role,
    Words,
    has_idx_suffix,
    parse_name,
    parse_path,
)
from idxmap._errors import DatasetError, printable
from idxmap._format.header import Header, describe_array
from idxmap._format.stream import peek_header
from idxmap._images_labels import could_be_images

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
    def is_unsplit(self) -> bool:
        hinted = any("test" in word for word in self.labels[0].words)  # As in "testset".
        return not hinted and not SPLITS & {*self.words}


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name == "__MACOSX":
            continue
        with suppress(OSError):
            if entry.is_file() or not os.path.exists(entry):  # A dangling link is reported.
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
        images, labels = ([f for f in side if f.named_role] or side for side in (images, labels))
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
            and {*labels.words} - SPLITS <= {*images.words}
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


def _fitting(pairs: list[Pair], files: list[File], split: str) -> list[Pair]:
    wanted = {*parse_name(split).words}
    # An exact name rules out longer ones even if its pair is incomplete: they are other datasets.
    for exact in [wanted] if wanted & SPLITS else [wanted | {"train"}, wanted]:
        if named := [file for file in files if file.named_role and {*file.words} == exact]:
            return [pair for pair in pairs if named[0] in pair.images + pair.labels]
    fits = [pair for pair in pairs if wanted <= {*pair.words}]
    if not fits and wanted & SPLITS == {"train"}:  # A pair of no split, such as MNIST8M's.
        fits = [pair for pair in pairs if wanted - SPLITS <= {*pair.words} and pair.is_unsplit]
    fits = [pair for pair in fits if wanted == {*pair.words}] or fits
    if not wanted & SPLITS:  # Of a prefix's pairs, the training pair.
        fits = [pair for pair in fits if "train" in pair.words] or fits
    return fits


def choose_pair(folder: Path, files: list[File], split: str | None) -> Pair:
    """The pair that `split` names; None means the training pair, or the only one."""
    pairs = find_pairs(files)
    fits = _fitting(pairs, files, split or "train")
    if split is None and not fits:
        fits = pairs
    if len(fits) == 1:
        return fits[0]

    def describe(file: File) -> str:
        what = describe_array(*file.header[:2]) if file.header else "not IDX"
        return f"{file.path.relative_to(folder)} ({what})"

    if fits:
        cause = f"several pairs fit the split {split or 'train'!r}. Name one of them as the split:"
    elif files:
        advice = either("name another split", in_python("give two paths to Dataset"))
        cause = f"found no images and labels for the split {split or 'train'!r}. {advice}"
        cause += " The folder has:"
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
