"""Chooses the pair that a split names. A pair that lacks a file never gives way to another."""

import os
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from idxmap._core.advice import either, in_python
from idxmap._core.errors import DatasetError
from idxmap._dataset.naming.names import TRAIN, Name, Words, parse_name, split_in
from idxmap._open.discover.listing import listing, no_idx_files_error, note_on_archives
from idxmap._open.discover.matching import groups_by_fit, has_words, with_prefix
from idxmap._open.discover.pairs import Pair, find_pairs

_SIZE_WORD = re.compile(r".*\d[km]")


class Folder:
    """The pairs in a folder, which is searched once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pairs = find_pairs(path)

    def has_idx_files(self) -> bool:
        return any(file.header for file in chain.from_iterable(pair.files for pair in self.pairs))

    def distinct_pairs(self) -> list[Pair]:
        """Return all that look like a dataset. Links give one pair several names."""
        by_files = {_real_paths(pair): pair for pair in filter(_looks_like_dataset, self.pairs)}
        return list(by_files.values())

    def choose(self, split: str | None) -> Pair:
        """Return the pair that `split` names. None means the training pair, or the only one."""
        if split is None:
            return self._single_best_fit(groups_by_fit(self.pairs, (), frozenset()), "train")
        split = split or "train"
        wanted = self._parse_split(split)
        return self._single_best_fit(groups_by_fit(self.pairs, wanted.prefix, wanted.splits), split)

    def test_pair(self, train: Pair) -> Pair:
        """Return the test pair of the same dataset as `train`."""
        candidates = _pairs_of_split(self.pairs, train, "test")
        groups = _of_same_dataset(candidates, train)
        has_test = any(map(_looks_like_dataset, chain.from_iterable(groups)))
        if "test" in train.implied_splits or not has_test:
            cause = f"the pair {train.name!r} has no test pair of its own."
            others = [pair.name for pair in candidates if pair.is_whole]
            if others:
                cause += f" {others[0]!r} is another's: use open_dataset for each."
            raise self._error(cause + note_on_archives(self.path))
        return self._single_best_fit(groups, "-".join([*train.prefix, "test"]))

    def validation_pair(self, train: Pair) -> Pair | None:
        """Return the validation pair of the same dataset as `train`, if it has one."""
        groups = _of_same_dataset(_pairs_of_split(self.pairs, train, "val"), train)
        if not any(map(_looks_like_dataset, chain.from_iterable(groups))):
            return None
        return self._single_best_fit(groups, "-".join([*train.prefix, "val"]))

    def _parse_split(self, split: str) -> Name:
        as_saved = parse_name(f"{split}-images")  # Here "x" is a word like any other.
        name = parse_name(split)
        uncut = parse_name(split, camel_case=False)
        prefixes = {pair.prefix for pair in self.pairs}
        if as_saved.prefix in prefixes and as_saved.prefix != name.prefix:
            return as_saved
        if (set(uncut.prefix) - set(name.prefix)) & set(chain.from_iterable(prefixes)):
            return uncut  # Such as a folder called "MyTest".
        if name.prefix or name.splits:
            return name
        return name._replace(prefix=(split.casefold(),))  # A word like "data" must not fit all.

    def _single_best_fit(self, groups: Iterable[list[Pair]], split: str) -> Pair:
        """Return the only pair in the first group that has any, if nothing casts doubt on it."""
        lone_arrays: list[Pair] = []
        for group in groups:
            if any(map(_looks_like_dataset, group)):
                break
            lone_arrays += group
        else:
            raise self._not_found(split, [])

        whole = [pair for pair in group if pair.is_whole]
        lacking = [pair for pair in group if _looks_like_dataset(pair) and not pair.is_whole]
        if not whole:
            raise self._not_found(split, lacking)
        if len({_real_paths(pair) for pair in whole}) > 1:  # Links give one pair several names.
            cause = f"several pairs fit the split {split!r}. Name one of them as the split:"
            raise self._error(cause + listing(whole))
        chosen = min(whole, key=lambda pair: len(pair.prefix))
        if any(_is_variant(chosen, of=pair) for pair in lacking):
            raise self._not_found(split, lacking)

        incomplete = dict.fromkeys(lacking + lone_arrays)
        competing = [pair for pair in incomplete if _competes_with(pair, chosen)]
        if competing:
            remedies = ["put the missing file beside its partner", "move the lone file away"]
            if chosen.prefix and chosen.name != split:
                remedies.insert(0, f"name the split {chosen.name!r}")
            cause = f"a pair fits the split {split!r}, but so does a file without a partner."
            candidates = listing([chosen, *competing])
            raise self._error(f"{cause} {either(*remedies)} They are:{candidates}")
        return chosen

    def _not_found(self, split: str, lacking: list[Pair]) -> DatasetError:
        if not self.pairs:
            return no_idx_files_error(self.path)
        whole = [pair for pair in self.pairs if pair.is_whole]
        remedies = ["put the missing file beside its partner" if lacking else "check the folder"]
        if whole:
            remedies.append("name another split")
        advice = either(*remedies, in_python("give two paths to Dataset"))
        cause = f"found no images and labels for the split {split!r}. {advice} The folder has:"
        cause += listing(list(dict.fromkeys(lacking + whole + self.pairs)))
        return self._error(cause + note_on_archives(self.path))

    def _error(self, cause: str) -> DatasetError:
        return DatasetError._about(str(self.path), cause)


def _looks_like_dataset(pair: Pair) -> bool:
    """Whether the files are meant as a pair. A lone array without a role may be anything."""
    return bool(pair.images and pair.labels) or any(file.name.role for file in pair.files)


def _is_variant(pair: Pair, of: Pair) -> bool:
    """Whether a name adds words to another, as "train-noisy" does to "train"."""
    return len(pair.prefix) > len(of.prefix) and has_words(pair.prefix, of.prefix)


def _competes_with(lone: Pair, chosen: Pair) -> bool:
    """Whether a file without a partner could be what the caller wants, in place of `chosen`."""
    if _is_variant(lone, of=chosen):
        return False
    if lone.prefix and not _looks_like_dataset(lone):  # Such as Morpho-MNIST's "train-pert".
        return False
    return any(file.header for file in lone.files)


def _real_paths(pair: Pair) -> frozenset[str]:
    return frozenset(os.path.realpath(file.path) for file in pair.files)


def _shared_mark(pair: Pair) -> Words:
    """Return the mark that all files of a pair have, unless it is part of the pair's name."""
    marks = {file.mark_words for file in pair.files}
    return marks.pop() if len(marks) == 1 and not pair.mark else ()


def _pairs_of_split(pairs: list[Pair], train: Pair, split: str) -> list[Pair]:
    """Return the pairs of a split, such as "test", but none with another mark than `train`."""
    mark = _shared_mark(train)
    found = []
    for pair in pairs:
        if pair is train or pair.implied_splits != (train.splits - TRAIN) | {split}:
            continue
        if set(pair.mark) <= {*train.prefix, *mark} and not (mark and _shared_mark(pair)):
            found.append(pair)
    return found


def _dataset_key(pair: Pair) -> tuple[list[str], list[Words]]:
    """Return what "mnist8m" and "test10k" share: the words that give no size, and their place."""
    words = [word for word in pair.prefix if not (_SIZE_WORD.fullmatch(word) or split_in(word))]
    return words, pair.places_with_both[:1]


def _of_same_dataset(pairs: list[Pair], train: Pair) -> list[list[Pair]]:
    """Return the pairs that are named like `train`, in groups from the best fit down."""
    key = _dataset_key(train)
    return [
        *with_prefix(pairs, train.prefix + _shared_mark(train)),
        *with_prefix(pairs, train.prefix),
        [pair for pair in pairs if _dataset_key(pair) == key],
    ]
