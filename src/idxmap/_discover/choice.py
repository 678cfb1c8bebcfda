"""Chooses the pair that a split names. A pair that lacks a file never gives way to another."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path

from idxmap._advice import either, in_python
from idxmap._discover.bundles import describe_bundles
from idxmap._discover.names import Name, Words, implied_split, parse_split
from idxmap._discover.pairs import Pair
from idxmap._discover.scan import Scan
from idxmap._discover.walk import MAX_DEPTH
from idxmap._errors import DatasetError, printable, warn

_MAX_LISTED = 30
_TRAIN, _TEST = frozenset({"train"}), frozenset({"test"})


def _is_index(word: str) -> bool:
    return word.isdecimal() or len(word) == 1


def _has_words(prefix: Words, wanted: Words) -> bool:
    """Words may be left out or reordered, but "client_2" is not in "client_1/round_2"."""
    if not {*wanted} <= {*prefix}:
        return False
    indices = iter(filter(_is_index, prefix))
    if not all(index in indices for index in filter(_is_index, wanted)):
        return False
    ours, theirs = (
        {(word, index) for word, index in pairwise(words) if _is_index(index) > _is_index(word)}
        for words in (prefix, wanted)
    )
    return not {word for word, _ in theirs - ours} & {word for word, _ in ours}


def _run_together(words: Words) -> str:
    """The same for "FashionMNIST" and "fashion-mnist"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _called(pairs: list[Pair], prefix: Words) -> Iterator[list[Pair]]:
    """The pairs that have this whole prefix: to the letter first, then more loosely."""
    yield [pair for pair in pairs if pair.prefix == prefix]
    yield [
        pair for pair in pairs if {*pair.prefix} == {*prefix} and _has_words(pair.prefix, prefix)
    ]
    # An array that labels have taken also answers to their name.
    yield [p for p in pairs if p.labels and p.labels[0].name.prefix + p.mark == prefix]
    together = _run_together(prefix)
    yield [pair for pair in pairs if _run_together(pair.prefix) == together]


def _longer(pairs: list[Pair], prefix: Words, named: list[Pair]) -> list[Pair]:
    """The pairs that have this prefix and more. If it is a dataset's own, only that one's parts."""
    fits = [pair for pair in pairs if _has_words(pair.prefix, prefix)]
    if not prefix or not named:
        return fits
    homes = {pair.places[file] for pair in named for file in pair.files}
    return [
        pair
        for pair in fits
        if pair.prefix[: len(prefix)] == prefix
        and any(pair.places[pair.files[0]][: len(home)] == home for home in homes)
    ]


def _implied(pair: Pair) -> set[str]:
    """The split of a pair whose name has no word that is just a split."""
    words = pair.labels[0].name.prefix if pair.labels else pair.prefix
    if implied := next(filter(None, map(implied_split, reversed(words))), None):
        return {implied}
    return {"unclear" if any("test" in word for word in words) else "train"}


def _ranks(pairs: list[Pair], wanted: Name) -> Iterator[list[Pair]]:
    """The pairs that fit, from the best fit down."""
    prefix, splits = wanted.prefix, wanted.splits or _TRAIN
    pairs = [pair for pair in pairs if {*pair.mark} <= {*prefix}]
    exact = list(_called(pairs, prefix))
    for named in exact:
        yield [pair for pair in named if pair.splits == splits]
        if prefix:
            yield [
                p for p in named if not p.splits and (not wanted.splits or _implied(p) == splits)
            ]
    named = list(dict.fromkeys(pair for group in exact for pair in group))
    fits = list(dict.fromkeys(named + _longer(pairs, prefix, named)))
    yield [pair for pair in fits if splits <= pair.splits]
    unsplit = [pair for pair in fits if not pair.splits and _implied(pair) == splits]
    # Images with neither labels nor a split do not keep a folder's only pair from being that.
    if wanted.splits or any(pair.labels for pair in unsplit):
        yield unsplit
    if not wanted.splits:
        yield [pair for pair in fits if pair.splits or pair.labels]


def _is_claimed(pair: Pair) -> bool:
    """Whether the files are meant as a pair. A lone array without a role may be anything."""
    return bool(pair.images and pair.labels) or any(file.name.role for file in pair.files)


def _extends(longer: Pair, shorter: Pair) -> bool:
    return len(longer.prefix) > len(shorter.prefix) and _has_words(longer.prefix, shorter.prefix)


def _without_aliases(pairs: list[Pair]) -> list[Pair]:
    """Links give one pair several names."""

    def targets(pair: Pair) -> set[str]:
        return {os.path.realpath(file.path) for file in pair.files}

    if len(pairs) > 1 and all(targets(pair) == targets(pairs[0]) for pair in pairs[1:]):
        return [min(pairs, key=lambda pair: len(pair.prefix))]
    return pairs


def _listing(lines: Iterable[object], count: int) -> str:
    shown = [str(line) for _, line in zip(range(_MAX_LISTED), lines, strict=False)]
    if count > _MAX_LISTED:
        shown.append(f"and {count - _MAX_LISTED} more")
    return "".join(f"\n  {printable(line)}" for line in shown)


def _described(pair: Pair) -> str:
    if not pair.homes:
        return f"{', '.join(map(str, pair.files[:4]))}, without a partner beside it"
    images, labels = (
        min(
            (file for file in side if pair.places[file] == pair.homes[0]),
            key=lambda file: len(file.path.name),
        )
        for side in (pair.images, pair.labels)
    )
    return f"{pair.name}: {images} with {labels}"


def nothing_in(folder: Path) -> DatasetError:
    cause = f"found no IDX files here, or up to {MAX_DEPTH} folders down."
    return DatasetError._about(
        str(folder), cause + (describe_bundles(folder) or " Check the path.")
    )


def _not_found(found: Scan, pairs: list[Pair], lacking: list[Pair], split: str) -> DatasetError:
    if not pairs:
        return nothing_in(found.folder)
    advice = either(
        "put the missing file beside its partner" if lacking else "",
        "name another split" if any(pair.homes for pair in pairs) else "",
        in_python("give two paths to Dataset"),
        "" if lacking else "check the folder",
    )
    listed = list(dict.fromkeys(lacking + sorted(pairs, key=lambda pair: not pair.homes)))
    cause = f"found no images and labels for the split {split!r}. {advice} The folder has:"
    cause += _listing(map(_described, listed), len(listed))
    return DatasetError._about(str(found.folder), cause + describe_bundles(found.folder))


def _choose(found: Scan, pairs: list[Pair], ranks: Iterable[list[Pair]], split: str) -> Pair:
    """The only pair in the best rank that has any."""
    passed: list[Pair] = []
    for rank in ranks:
        if any(map(_is_claimed, rank)):
            break
        passed += rank
    else:
        raise _not_found(found, pairs, [], split)
    whole = _without_aliases([pair for pair in rank if pair.homes])
    if len(whole) > 1:
        cause = f"several pairs fit the split {split!r}. Name one of them as the split:"
        cause += _listing(map(_described, whole), len(whole))
        raise DatasetError._about(str(found.folder), cause)
    lacking = [pair for pair in rank if not pair.homes and _is_claimed(pair)]
    if not whole or any(_extends(whole[0], pair) for pair in lacking):
        raise _not_found(found, pairs, lacking, split)
    (chosen,) = whole
    for rival in lacking + passed:
        # Such as "train-labels-noisy" beside "train", or "train-pert" beside anything.
        is_variant = _extends(rival, chosen) or (rival.prefix and not _is_claimed(rival))
        if not is_variant and any(file.header for file in rival.files):
            cause = (
                f"the pair {chosen.name!r} is used for the split {split!r}, but {rival.files[0]} "
                f"fits too and has no partner. If that is right, name the split {chosen.name!r}."
            )
            warn(str(found.folder), printable(cause))
            break
    return chosen


def choose_pair(found: Scan, pairs: list[Pair], split: str | None) -> Pair:
    """The pair that `split` names; None means the training pair, or the only one."""
    known = {word for pair in pairs for word in pair.prefix}
    wanted = parse_split("" if split is None else split or "train", known)
    if split and not (wanted.prefix or wanted.splits):  # Such as "x", which mostly means images.
        has_nameless = any(not (pair.prefix or pair.splits) for pair in pairs)
        if split.casefold() in known or not has_nameless:
            wanted = wanted._replace(prefix=(split.casefold(),))
    return _choose(found, pairs, _ranks(pairs, wanted), split or "train")


def _family(pair: Pair) -> tuple[Words, list[Words]]:
    """What "mnist8m" and "test10k" share: their folder, and the words that give no size."""
    sized = r".*\d[km]|(train|test)(set|data)"
    return tuple(word for word in pair.prefix if not re.fullmatch(sized, word)), pair.homes[:1]


def _common_mark(pair: Pair) -> Words:
    marks = {file.mark_words for file in pair.files}
    return marks.pop() if len(marks) == 1 and not pair.mark else ()


def held_out_pair(found: Scan, pairs: list[Pair], train: Pair) -> Pair:
    """The test pair of the same dataset as `train`."""
    mark = _common_mark(train)
    tests = [
        pair
        for pair in pairs
        if pair is not train
        and (pair.splits or _implied(pair)) == train.splits - _TRAIN | _TEST
        and {*pair.mark} <= {*train.prefix, *mark}
        and not (mark and _common_mark(pair))
    ]
    own = [*_called(tests, train.prefix + mark), *_called(tests, train.prefix)]
    kin = [pair for pair in tests if _family(pair) == _family(train)]
    if "test" in (train.splits or _implied(train)):
        own, kin = [], []
    if not any(map(_is_claimed, kin + [pair for group in own for pair in group])):
        cause = f"the pair {train.name!r} has no test pair of its own."
        if others := [pair.name for pair in tests if pair.homes]:
            cause += f" {others[0]!r} is another's: use open_dataset for each."
        raise DatasetError._about(str(found.folder), cause + describe_bundles(found.folder))
    return _choose(found, pairs, [*own, kin], "-".join([*train.prefix, "test"]))
