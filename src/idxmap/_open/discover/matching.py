"""Ranks a folder's pairs by how well their names fit the split that was asked for."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from idxmap._dataset.naming.names import TRAIN, Words
from idxmap._open.discover.pairs import Pair


def _is_index(word: str) -> bool:
    return word.isdecimal() or len(word) == 1


def _indexed_words(words: Words) -> set[tuple[str, str]]:
    """Return the words that an index follows, each with it, such as ("client", "2")."""
    return {(word, after) for word, after in pairwise(words) if _is_index(after) > _is_index(word)}


def has_words(prefix: Words, wanted: Words) -> bool:
    """Words may be left out or reordered, but "client_2" is not in "client_1/round_2"."""
    if not set(wanted) <= set(prefix):
        return False
    indices_left = filter(_is_index, prefix)  # Each search uses it up, so their order counts.
    if not all(index in indices_left for index in filter(_is_index, wanted)):
        return False
    present = _indexed_words(prefix)
    absent = _indexed_words(wanted) - present
    return dict(absent).keys().isdisjoint(dict(present))


def _without_separators(words: Words) -> str:
    """Return the same for "FashionMNIST" as for "fashion-mnist"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def with_prefix(pairs: list[Pair], prefix: Words) -> list[list[Pair]]:
    """Return the pairs that have just this prefix: to the letter first, then more loosely."""

    def has_same_words(pair: Pair) -> bool:
        return set(pair.prefix) <= set(prefix) and has_words(pair.prefix, prefix)

    def has_labels_of_that_name(pair: Pair) -> bool:
        """An array that was joined with labels also answers to their name."""
        return bool(pair.labels) and pair.labels[0].name.prefix + pair.mark == prefix

    together = _without_separators(prefix)
    return [
        [pair for pair in pairs if pair.prefix == prefix],
        list(filter(has_same_words, pairs)),
        list(filter(has_labels_of_that_name, pairs)),
        [pair for pair in pairs if _without_separators(pair.prefix) == together],
    ]


def _with_longer_prefix(pairs: list[Pair], prefix: Words, named: list[Pair]) -> list[Pair]:
    """Return the pairs that have these words and more. If some are `named` so, only their parts."""
    fitting = [pair for pair in pairs if has_words(pair.prefix, prefix)]
    if not prefix or not named:
        return fitting
    places = {file.place for file in chain.from_iterable(pair.files for pair in named)}
    parts = []
    for pair in fitting:
        own = pair.files[0].place
        lies_inside = any(own[:depth] in places for depth in range(len(own) + 1))
        if lies_inside and pair.prefix[: len(prefix)] == prefix:
            parts.append(pair)
    return parts


def groups_by_fit(pairs: list[Pair], prefix: Words, splits: frozenset[str]) -> Iterator[list[Pair]]:
    """Yield the pairs that fit, from the best fit down. Without `splits`, training comes first."""
    wanted = splits or TRAIN
    pairs = [pair for pair in pairs if set(pair.mark) <= set(prefix)]
    groups = with_prefix(pairs, prefix)
    for group in groups:
        yield [pair for pair in group if pair.splits == wanted]
        if prefix:
            unsplit = [pair for pair in group if not pair.splits]
            yield [pair for pair in unsplit if not splits or pair.implied_splits == splits]

    named = list(chain.from_iterable(groups))
    fitting = list(dict.fromkeys(named + _with_longer_prefix(pairs, prefix, named)))
    yield [pair for pair in fitting if wanted <= pair.splits]
    unsplit = [pair for pair in fitting if not pair.splits and pair.implied_splits == wanted]
    # Images with neither labels nor a split do not keep a folder's only pair from being chosen.
    if splits or any(pair.labels for pair in unsplit):
        yield unsplit
    if not splits:
        yield [pair for pair in fitting if pair.splits or pair.labels]
