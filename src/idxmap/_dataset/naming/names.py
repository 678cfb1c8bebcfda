"""Reads the names that people and programs give to IDX files."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from idxmap._core.format.containers import SUFFIX_WORDS

Role = Literal["images", "labels"]
Words = tuple[str, ...]

TRAIN = frozenset({"train"})

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
}
_AFTER_SPLIT = re.compile(r"(data)?(set)?(\d+[km]?)?")
_SPLIT_WORD = re.compile(rf"({'|'.join(_SPLITS)}){_AFTER_SPLIT.pattern}")
_ROLES: dict[str, Role] = {
    **dict.fromkeys(["images", "image", "imgs", "img", "patterns", "features", "x"], "images"),
    **dict.fromkeys(["labels", "label", "lbls", "lbl", "targets", "target", "y"], "labels"),
}
_FILLER = re.compile(
    rf"idx\d*(ubyte)?|u?byte|short|int|float|double|bin|dat|data|raw|{SUFFIX_WORDS}"
)
_WORD = re.compile(r"[^\W_]+")
_JOINED_WORDS = re.compile(
    r"(train|test|t10k)(images|labels|x|y)(?![a-z])|(?<![a-z])([xy])(train|test)"
)
_CAMEL_BOUNDARY = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

_BRACKETED_NUMBER = re.compile(r"\s*\(\d+\)")
_COPY = "copy|kopie|copie|copia|cópia|копия|副本|コピー"
_BEFORE_SUFFIXES = rf"(?=(\.({_FILLER.pattern})(-({_FILLER.pattern}))*)*$)"
_COPY_MARK = re.compile(
    rf"""
    ^copy\ of\                                                            # Older Explorer
    | (\ [-—])?\ ({_COPY})(\ \d+)?((\ -)?\ ({_COPY}))*{_BEFORE_SUFFIXES}  # Finder, Explorer
    | \ \((\w+\ )?({_COPY})(\ \d+)?\){_BEFORE_SUFFIXES}                   # Linux desktops
    | (?:(?<=\.gz)|(?<=\.xz)|(?<=\.bz2)|(?<=\.zip))\.[1-9]\d?$            # wget
    | (?P<number>
        [ .][1-9]\d?{_BEFORE_SUFFIXES}                                    # Finder, wget
        | (?:(?<=byte)|(?<=-int)|(?<=idx)|(?<=images)|(?<=labels))        # Safari
          -[1-9]\d?{_BEFORE_SUFFIXES}
    )
    """,
    re.VERBOSE,
)


def _split_in_word(word: str) -> str | None:
    match = _SPLIT_WORD.fullmatch(word)
    return _SPLITS[match[1]] if match else None


class Name(NamedTuple):
    """The words of a name, sorted by what they say."""

    role: Role | None
    splits: frozenset[str]
    prefix: Words
    """What else tells one pair from another, such as ("emnist", "letters")."""

    @property
    def implied_splits(self) -> frozenset[str]:
        """Its `splits`; or else that of its last word of the kind "test10k" or "trainset"."""
        inside = list(filter(None, map(_split_in_word, self.prefix)))
        return self.splits or frozenset(inside[-1:])

    @property
    def split(self) -> str | None:
        """The split that it means, if there is exactly one."""
        splits = self.implied_splits
        return min(splits) if len(splits) == 1 else None

    @property
    def other_words(self) -> Words:
        """Its words but for the role and the split. "set" and a number count as the split's."""
        rest = [word for word in self.prefix if not _split_in_word(word)]
        return tuple(word for word in rest if not _AFTER_SPLIT.fullmatch(word))


class CopyMark(NamedTuple):
    """What a program adds to the name of a copy."""

    words: Words = ()
    """Such as ("copy", "2"). A number in brackets gives none, since it can mean nothing else."""
    may_be_part: bool = False
    """Whether it is a plain number, which could also count the parts of a dataset."""


def _cut_camel_case(match: re.Match[str]) -> str:
    """Cut "MnistTrainImages" into words, but not "FashionMNIST" or "ImageNet"."""
    word = re.sub(r"(?<=[A-Z]{2})(train|test|images|labels)", r" \1", match[0])
    word = word.replace("T10K", "T10k").replace("UByte", "Ubyte")
    pieces = _CAMEL_BOUNDARY.sub(" ", word).casefold().split()
    meaningful = [piece for piece in pieces if not _FILLER.fullmatch(piece)]
    has_split = any(piece in _SPLITS for piece in meaningful)
    ends_in_role = bool(meaningful) and meaningful[-1].rstrip("0123456789") in _ROLES
    if has_split or ends_in_role:
        return " ".join(pieces)
    return match[0]


@lru_cache(maxsize=256)  # A folder's name is read again for each of its files.
def parse_name(name: str, camel_case: bool = True) -> Name:
    """Sort a name's words, ignoring case, separators, suffixes and a number in brackets."""
    name = _BRACKETED_NUMBER.sub(" ", name)
    if camel_case and not name.islower():
        name = _WORD.sub(_cut_camel_case, name)
    name = _JOINED_WORDS.sub(r"\1\3 \2\4", name.casefold())
    words = [word for word in _WORD.findall(name) if not _FILLER.fullmatch(word)]
    role_words = [word for word in words if word in _ROLES]
    if any(len(word) > 1 for word in role_words):  # Then "x" or "y" is just part of the prefix.
        role_words = [word for word in role_words if len(word) > 1]
    return Name(
        role=_ROLES[role_words[-1]] if role_words else None,  # "image_labels" are labels.
        splits=frozenset(_SPLITS[word] for word in words if word in _SPLITS),
        prefix=tuple(word for word in words if word not in role_words and word not in _SPLITS),
    )


def ignored_words(prefix: str) -> list[str]:
    """Return the words at the start of a file's name that would not tell its pair from others."""
    name = parse_name(f"{prefix}-images")
    words = _WORD.findall(prefix.casefold())
    ignored = [word for word in words if _FILLER.fullmatch(word) or word in _ROLES]
    return [word for word in ignored if word not in name.prefix]


def split_in(name: str) -> str | None:
    """Return the split that the name of a file, a folder, a key or a cell means."""
    return parse_name(name).split


def splits_among(folders: Iterable[str]) -> dict[str, str]:
    """Return the split of folders such as "Testing", or "seg_test" beside "seg_train"."""
    names = {folder: parse_name(folder) for folder in filter(split_in, folders)}
    splits_by_words: dict[Words, set[str]] = {}
    for name in names.values():
        splits_by_words.setdefault(name.other_words, set()).update(name.implied_splits)
    return {
        folder: min(name.implied_splits)
        for folder, name in names.items()
        if not name.other_words or len(splits_by_words[name.other_words]) > 1
    }


def _splits_of_path(path: str) -> frozenset[str]:
    """A folder such as "my-test-run" says more than a split, and so does not count."""
    parent, name = os.path.split(os.path.abspath(path))
    folder = parse_name(os.path.basename(parent))
    splits = parse_name(name).implied_splits
    return splits if splits or folder.other_words else folder.implied_splits


def split_of_paths(paths: Iterable[str]) -> str | None:
    """Return the split that files are named for, or lie in a folder of, if they agree."""
    return Name(None, frozenset().union(*map(_splits_of_path, paths)), ()).split


def parse_path(folders: Words, name: str) -> Name:
    """Read a file's name together with its folders'. On role and split, the innermost decides."""
    role, splits, prefix = parse_name(name)
    for folder in reversed(folders):
        outer = parse_name(folder)
        # "MyTest/train-images" is the training file of "mytest", and "TestData" is only a hint.
        if not outer.role and (splits or not outer.prefix):
            outer = parse_name(folder, camel_case=False)
        if not role and role_by_rank(name) in (None, outer.role):
            role = outer.role
        if not splits:
            splits = outer.splits
        # "mnist/mnist-train" says "mnist" once, but "1/1/train" is not "1/train".
        if all(word.isdecimal() for word in outer.prefix) or not set(outer.prefix) <= set(prefix):
            prefix = outer.prefix + prefix
    return Name(role, splits, prefix)


def split_off_copy_mark(name: str) -> tuple[str, CopyMark | None]:
    """Return the name of a file's original, and the mark of a copy if the name has one."""
    name, bracketed = _BRACKETED_NUMBER.subn("", name)
    match = _COPY_MARK.search(name.lower())
    if match and len(name.lower()) == len(name):  # A few letters grow, which would move the match.
        mark = CopyMark(tuple(_WORD.findall(match[0])), may_be_part=bool(match["number"]))
        return name[: match.start()] + name[match.end() :], mark
    return name, CopyMark() if bracketed else None


def role_by_rank(name: str) -> Role | None:
    """Return the role that "idx3" or "idx1" in a name stands for."""
    match = re.search(r"idx([134])(?!\d)", name.lower())
    if match is None:
        return None
    return "labels" if match[1] == "1" else "images"


def has_idx_suffix(name: str) -> bool:
    """Whether a name has no suffix but those that IDX files get."""
    suffixes = parse_name(name.partition(".")[2])
    return not suffixes.prefix and not suffixes.splits


def mentions_idx(name: str) -> bool:
    """Whether a name says "idx" or "ubyte", and has no other format's suffix."""
    return has_idx_suffix(name) and bool(re.search(r"idx|ubyte", name.lower()))
