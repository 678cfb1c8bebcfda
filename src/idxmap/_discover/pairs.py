"""Sorts a folder's files into pairs of images and labels, some of which may lack a side."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from idxmap._cached_property import cached_property
from idxmap._discover.names import Role, Words, has_idx_suffix, parse_name, role_by_rank
from idxmap._discover.scan import File, Scan, holds_rows

Places = dict[File, Words]


@dataclass(frozen=True, eq=False)
class Pair:
    """The files of one name. Each side lists what look like copies of one file."""

    prefix: Words
    splits: frozenset[str]
    images: list[File]
    labels: list[File]
    places: Places
    mark: Words = ()
    """The end of the prefix, if that could also mark both files as copies, as "2" does."""

    @property
    def name(self) -> str:
        return "-".join([*self.prefix, *sorted(self.splits)]) or "train"

    @property
    def files(self) -> list[File]:
        return self.images + self.labels

    @cached_property
    def homes(self) -> list[Words]:
        """The folders that have both sides, nearest first. Part 1 does not go with part 2."""
        images, labels = self._numbers(self.images), self._numbers(self.labels)
        homes = (
            place
            for place in images.keys() & labels.keys()
            if images[place] & labels[place] or () in images[place] | labels[place]
        )
        return sorted(homes, key=nearness)

    def _numbers(self, side: list[File]) -> dict[Words, set[Words]]:
        numbers = defaultdict(set)
        for file in side:
            bare = file.mark and file.mark.is_bare_number
            numbers[self.places[file]].add(file.mark_words if bare else ())
        return numbers


def nearness(place: Words) -> tuple[int, int, Words]:
    return len(place), sum(map(len, place)), place


def _places(files: list[File]) -> Places:
    """Each file's folder. One like "images" is just part of the name, unless a pair lies in it."""
    held: dict[tuple[Words, Words, frozenset[str]], set[Role]] = defaultdict(set)
    for file in files:
        for depth in range(len(file.folders)):
            held[file.folders[: depth + 1], file.name.prefix, file.name.splits].add(file.role)
    wrappers = {way for way, *_ in held if parse_name(way[-1]).role or role_by_rank(way[-1])}
    wrappers -= {way for (way, *_), roles in held.items() if len(roles) == 2}
    return {
        file: tuple(
            folder
            for depth, folder in enumerate(file.folders)
            if file.folders[: depth + 1] not in wrappers
        )
        for file in files
    }


def _by_name(files: list[File], places: Places, with_marks: bool) -> list[Pair]:
    groups: dict[tuple[Words, frozenset[str], Words], list[File]] = defaultdict(list)
    for file in files:
        groups[file.name.prefix, file.name.splits, file.mark_words * with_marks].append(file)
    pairs = []
    for (prefix, splits, mark), group in groups.items():
        sides = ([file for file in group if file.role == role] for role in ("images", "labels"))
        images, labels = ([file for file in side if file.name.role] or side for side in sides)
        pairs.append(Pair(prefix + mark, splits, images, labels, places, mark))
    return pairs


def _adoptions(pairs: list[Pair]) -> Iterator[tuple[Pair, Pair]]:
    """Labels without a partner take an array beside them with no role and as many rows.

    Never the other way round: Morpho-MNIST has a 1-D file that is not the labels.
    """

    def spot(file: File) -> tuple[object, ...]:
        return file.folders, file.header and file.header.shape[:1]

    arrays = [pair for pair in pairs if not pair.labels and not pair.images[0].name.role]
    lone = [pair for pair in pairs if arrays and not pair.images and pair.labels[0].header]
    # Filed under their rarest word, so that not every array is held against all labels.
    uses = Counter(word for pair in lone for word in pair.prefix)
    filed = defaultdict(list)
    for pair in lone:
        filed[spot(pair.labels[0]), min(pair.prefix, key=uses.__getitem__, default="")].append(pair)
    for array in arrays:
        partners = [
            labels
            for word in {"", *array.prefix}
            for labels in filed[spot(array.images[0]), word]
            if {*labels.prefix} <= {*array.prefix} and len(labels.splits | array.splits) < 2
        ]
        partners = [labels for labels in partners if labels.labels[0].name.role] or partners
        if len(partners) == 1:
            yield array, partners[0]


def _paired(files: list[File], places: Places, with_marks: bool) -> list[Pair]:
    pairs = _by_name(files, places, with_marks)
    adoptions = list(_adoptions(pairs))
    taken = {pair for both in adoptions for pair in both}
    return [pair for pair in pairs if pair not in taken] + [
        replace(array, splits=array.splits | labels.splits, labels=labels.labels)
        for array, labels in adoptions
    ]


def find_pairs(found: Scan) -> list[Pair]:
    """A copy is in its original's pair; and in one more, if the other side has the same mark."""
    files = found.files
    pairs = _paired(files, places := _places(files), False)
    hopeful = found.unopened
    if hopeful and any(pair.homes for pair in pairs):
        lone = (file for pair in pairs if not pair.homes for file in pair.files)
        near = {file.folders for file in lone if file.name.role and file.header}
        hopeful = [f for f in hopeful if f.folders in near and has_idx_suffix(f.path.name)]
    if more := [*filter(holds_rows, hopeful)]:
        files = files + more
        pairs = _paired(files, places := _places(files), False)
    marked = _paired([file for file in files if file.mark_words], places, True)
    pairs += [pair for pair in marked if pair.homes and pair.mark]
    return sorted(pairs, key=lambda pair: pair.name)
