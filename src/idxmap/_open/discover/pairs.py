"""Sorts a folder's files into pairs of images and labels, some of which may lack a side."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from idxmap._core.cached_property import cached_property
from idxmap._dataset.naming.names import TRAIN, Name, Role, Words, parse_name, split_in
from idxmap._dataset.naming.walk import MAX_DEPTH
from idxmap._open.discover.scan import File, scan


@dataclass(frozen=True, eq=False)
class Pair:
    """The files of one name. Each side lists what look like copies of one file."""

    prefix: Words
    splits: frozenset[str]
    """Those that are words of the name."""
    images: list[File]
    labels: list[File]
    mark: Words = ()
    """The end of the prefix, if that could also mark both files as copies, as "2" does."""

    @property
    def name(self) -> str:
        """What to give as the split, to open this pair."""
        return "-".join([*self.prefix, *sorted(self.splits)]) or "train"

    @property
    def files(self) -> list[File]:
        return self.images + self.labels

    @property
    def implied_splits(self) -> frozenset[str]:
        """Those that its name means; or else "train", unless a word has "test" in it."""
        words = self.labels[0].name.prefix if self.labels else self.prefix
        by_default = frozenset() if "test" in " ".join(words) else TRAIN
        return Name(None, self.splits, words).implied_splits or by_default

    def split_name(self, asked: str | None) -> str:
        """Its split; or its whole name, if it has none and was not `asked` for as training data."""
        stated = Name(None, self.splits, self.prefix).implied_splits
        if stated or split_in(asked or "") == "train":
            return "-".join(sorted(self.implied_splits)) or self.name
        return self.name

    @cached_property
    def places_with_both(self) -> list[Words]:
        """The places that have images and labels, nearest first. Part 1 does not go with part 2."""
        images = _parts_by_place(self.images)
        labels = _parts_by_place(self.labels)
        places = []
        for place in images.keys() & labels.keys():
            if images[place] & labels[place] or None in images[place] | labels[place]:
                places.append(place)
        return sorted(places, key=lambda place: (len(place), len("".join(place)), place))

    @property
    def is_whole(self) -> bool:
        """Whether images and labels lie side by side. Either may still be broken."""
        return bool(self.places_with_both)


def _parts_by_place(files: list[File]) -> dict[Words, set[Words | None]]:
    parts: dict[Words, set[Words | None]] = defaultdict(set)
    for file in files:
        parts[file.place].add(file.mark.words if file.mark and file.mark.may_be_part else None)
    return parts


def _files_of_role(files: list[File], role: Role) -> list[File]:
    """Return the files that are named for a role or, failing that, whose headers fit it."""
    named = [file for file in files if file.name.role == role]
    return named or [file for file in files if file.role == role]


def _group(files: list[File], by_mark: bool) -> list[Pair]:
    groups = defaultdict(list)
    for file in files:
        mark = file.mark_words if by_mark else ()
        groups[file.name.prefix, file.name.splits, mark].append(file)
    pairs = [
        Pair(
            prefix + mark,
            splits,
            _files_of_role(group, "images"),
            _files_of_role(group, "labels"),
            mark,
        )
        for (prefix, splits, mark), group in groups.items()
    ]
    return _join_lone_arrays(pairs)


def _folder_and_rows(file: File) -> tuple[Words, tuple[int, ...] | None]:
    return file.folders, file.header.shape[:1] if file.header else None


def _join_lone_arrays(pairs: list[Pair]) -> list[Pair]:
    """Give labels without a partner an array beside them that has no role and as many rows.

    Never the other way round: Morpho-MNIST has a 1-D file that is not the labels.
    """
    arrays = [pair for pair in pairs if not pair.labels and not pair.images[0].name.role]
    if not arrays:
        return pairs
    lone_labels = [pair for pair in pairs if not pair.images and pair.labels[0].header]
    # Index the labels by their rarest word, so that not every array is held against them all.
    uses: Counter[str] = Counter()
    for pair in lone_labels:
        uses.update(pair.prefix)
    index = defaultdict(list)
    for pair in lone_labels:
        rarest = min(pair.prefix, key=lambda word: uses[word], default="")
        index[_folder_and_rows(pair.labels[0]), rarest].append(pair)

    joined = []
    used = set()
    for array in arrays:
        fitting = []
        for word in {"", *array.prefix}:
            for pair in index[_folder_and_rows(array.images[0]), word]:
                if set(pair.prefix) <= set(array.prefix) and len(pair.splits | array.splits) < 2:
                    fitting.append(pair)
        fitting = [pair for pair in fitting if pair.labels[0].name.role] or fitting
        if len(fitting) == 1:
            partner = fitting[0]
            splits = array.splits | partner.splits
            joined.append(replace(array, splits=splits, labels=partner.labels))
            used.update([array, partner])
    return [pair for pair in pairs if pair not in used] + joined


def find_pairs(folder: Path, depth: int = MAX_DEPTH) -> list[Pair]:
    """List the pairs in a folder, by name.

    A marked file is a copy in its original's pair. Two with one mark also make a pair of their own.
    """
    files = scan(folder, depth)
    pairs = _group(files, by_mark=False)
    lacks_partner = any(pair.files[0].name.role for pair in pairs if not pair.is_whole)
    if lacks_partner or not any(pair.is_whole for pair in pairs):
        files = scan(folder, depth, thorough=True)
        pairs = _group(files, by_mark=False)
    marked = _group([file for file in files if file.mark_words], by_mark=True)
    pairs += [pair for pair in marked if pair.is_whole]
    return sorted(pairs, key=lambda pair: pair.name)


def pair_named(folder: Path, file_name: str, skip: Iterable[Path] = ()) -> Pair:
    """Collect what a folder has of the pair that `file_name` belongs to, in any spelling.

    Either side may be empty, or both. Subfolders that are in `skip` are left out.
    """
    wanted = parse_name(file_name)
    skipped = [path for path in skip if path.is_dir()]
    files = []
    for file in scan(folder) if folder.is_dir() else []:
        # The words of a file's folders count too: "fashion/train-images" is not "train-images".
        role, splits, prefix = file.name
        if not role or splits != wanted.splits or prefix != wanted.prefix:
            continue
        if not (file.folders and any(path.samefile(folder / file.folders[0]) for path in skipped)):
            files.append(file)
    return Pair(
        wanted.prefix,
        wanted.splits,
        _files_of_role(files, "images"),
        _files_of_role(files, "labels"),
    )
