"""Reads the names that people and programs give to IDX files."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from idxmap._format.containers import SUFFIX_WORDS

Role = Literal["images", "labels"]
Words = tuple[str, ...]

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
}
_ROLES: dict[str, Role] = {
    **dict.fromkeys(["images", "image", "imgs", "img", "patterns", "features", "x"], "images"),
    **dict.fromkeys(["labels", "label", "lbls", "lbl", "targets", "target", "y"], "labels"),
}
_FILLER = re.compile(
    rf"idx\d*(ubyte)?|u?byte|short|int|float|double|bin|dat|data|raw|{SUFFIX_WORDS}"
)
_GLUED = re.compile(r"(train|test|t10k)(images|labels|x|y)(?![a-z])|(?<![a-z])([xy])(train|test)")
_WORD = re.compile(r"[^\W_]+")
_HUMP = re.compile(r"(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")

_BRACKETED_NUMBER = re.compile(r"\s*\(\d+\)")
_COPY = "copy|kopie|copie|copia|cópia|копия|副本|コピー"
_BEFORE_SUFFIXES = rf"(?=(\.({_FILLER.pattern})(-({_FILLER.pattern}))*)*$)"
_MARK = re.compile(
    rf"""
    ^copy\ of\                                                          # Older Explorer
    | (\ [-—])?\ ({_COPY})(\ \d+)?((\ -)?\ ({_COPY}))*{_BEFORE_SUFFIXES}  # Finder, Explorer
    | \ \((\w+\ )?({_COPY})(\ \d+)?\){_BEFORE_SUFFIXES}                 # Linux desktops
    | (?:(?<=\.gz)|(?<=\.xz)|(?<=\.bz2)|(?<=\.zip))\.[1-9]\d?$          # wget
    | (?P<bare>
        [ .][1-9]\d?{_BEFORE_SUFFIXES}                                  # Finder, wget
        | (?:(?<=byte)|(?<=-int)|(?<=idx)|(?<=images)|(?<=labels))      # Safari
          -[1-9]\d?{_BEFORE_SUFFIXES}
    )
    """,
    re.VERBOSE,
)


class Name(NamedTuple):
    role: Role | None
    splits: frozenset[str]
    prefix: Words
    """What else tells one pair from another, such as ("emnist", "letters")."""


class Mark(NamedTuple):
    """What a program adds to the name of a copy."""

    words: Words = ()
    """Such as ("copy", "2"). A number in brackets gives none, since it can mean nothing else."""
    is_bare_number: bool = False
    """It could also be the number of a part."""


def _at_capitals(found: re.Match[str]) -> str:
    """Cut "MnistTrainImages" into words, but not "FashionMNIST" or "ImageNet"."""
    word = re.sub(r"(?<=[A-Z]{2})(train|test|images|labels)", lambda m: m[0].title(), found[0])
    word = word.replace("T10K", "T10k").replace("UByte", "Ubyte")
    humps = [hump.casefold() for hump in _HUMP.split(word)]
    telling = [hump for hump in humps if not _FILLER.fullmatch(hump)]
    ends_in_role = bool(telling) and telling[-1].rstrip("0123456789") in _ROLES
    return " ".join(humps) if ends_in_role or _SPLITS.keys() & telling else found[0]


@lru_cache(maxsize=256)  # A folder's name is read again for each of its files.
def parse_name(name: str, camel_case: bool = True) -> Name:
    """Sort a name's words, ignoring case, separators, suffixes and a number in brackets."""
    name = _BRACKETED_NUMBER.sub(" ", name)
    if camel_case and not name.islower():
        name = _WORD.sub(_at_capitals, name)
    found = _WORD.findall(_GLUED.sub(r"\1\3 \2\4", name.casefold()))
    words = [word for word in found if not _FILLER.fullmatch(word)]
    # "image_labels" are labels; and next to a real role, "x" or "y" is just part of the prefix.
    roles = [word for word in words if word in _ROLES and len(word) > 1]
    roles = roles or [word for word in words if word in _ROLES]
    return Name(
        _ROLES[roles[-1]] if roles else None,
        frozenset(_SPLITS[word] for word in words if word in _SPLITS),
        tuple(word for word in words if word not in roles and word not in _SPLITS),
    )


def without_mark(name: str) -> tuple[str, Mark | None]:
    """The name of a file's original, and the mark by which this one is a copy, if it is."""
    name, bracketed = _BRACKETED_NUMBER.subn("", name)
    if len(lower := name.lower()) == len(name) and (found := _MARK.search(lower)):
        original = name[: found.start()] + name[found.end() :]
        return original, Mark(tuple(_WORD.findall(found[0])), bool(found["bare"]))
    return name, Mark() if bracketed else None


def parse_path(folders: Words, name: str) -> Name:
    """Read a file's name together with its folders'. On role and split, the innermost decides."""
    role, splits, prefix = parse_name(name)
    by_rank = role_by_rank(name)
    for folder in reversed(folders):
        outer = parse_name(folder)
        # "MyTest/train-images" is the training file of "mytest", and "TestData" is only a hint.
        if not outer.role and (splits or not outer.prefix):
            outer = parse_name(folder, camel_case=False)
        if not role and by_rank in (None, outer.role):
            role = outer.role
        splits = splits or outer.splits
        # "mnist/mnist-train" says "mnist" once, but "1/1/train" is not "1/train".
        if all(map(str.isdecimal, outer.prefix)) or not {*outer.prefix} <= {*prefix}:
            prefix = outer.prefix + prefix
    return Name(role, splits, prefix)


def parse_split(split: str, known: set[str]) -> Name:
    """Read a caller's name for a pair. A word that is `known` as a whole is not cut."""
    cut, whole = parse_name(split), parse_name(split, camel_case=False)
    return whole if ({*whole.prefix} - {*cut.prefix}) & known else cut


def role_by_rank(name: str) -> Role | None:
    """What "idx3" or "idx1" says."""
    found = re.search(r"idx([134])(?!\d)", name.lower())
    return None if found is None else "labels" if found[1] == "1" else "images"


def implied_split(word: str) -> str | None:
    """The split in a word such as "test10k" or "trainset"."""
    found = re.fullmatch(r"([a-z]+?)(set|data|\d+[km]?)", word)
    return _SPLITS.get(found[1]) if found else None


def has_idx_suffix(name: str) -> bool:
    """Whether a name has no suffix but those that IDX files get."""
    suffixes = parse_name(name.partition(".")[2])
    return not suffixes.prefix and not suffixes.splits


def mentions_idx(name: str) -> bool:
    return has_idx_suffix(name) and bool(re.search(r"idx|ubyte", name.lower()))


def is_named_like_idx(name: str) -> bool:
    """Whether a name alone makes one expect IDX."""
    name = without_mark(name)[0]
    return mentions_idx(name) or bool(has_idx_suffix(name) and parse_name(name).role)
