"""Reads the names that people give to IDX files."""

import re
from typing import Literal, NamedTuple

Role = Literal["images", "labels"]
Words = tuple[str, ...]

SPLITS = frozenset({"train", "test", "val"})
_ROLES: dict[str, Role] = {
    **dict.fromkeys(["images", "image", "imgs", "img", "patterns", "features", "x"], "images"),
    **dict.fromkeys(["labels", "label", "lbls", "lbl", "targets", "target", "y"], "labels"),
}
_SYNONYMS = {
    "t10k": "test",
    "testing": "test",
    "training": "train",
    "valid": "val",
    "validation": "val",
}
_COPY_NUMBER = r"\s*\(\d+\)"
_GLUED = r"(train|test|t10k)(images|labels|x|y)(?![a-z])|(?<![a-z])([xy])(train|test)"
_CONTAINER_SUFFIXES = r"(\.(gz|gzip|xz|bz2|zip))+$"
_FILLER = r"idx\d*(ubyte)?|u?byte|short|int|float|double|gz|gzip|xz|bz2|zip|bin|dat|data|raw"


class Name(NamedTuple):
    role: Role | None
    words: Words
    """What is left to tell one pair from another, such as ("emnist", "letters", "train")."""


def parse_name(name: str) -> Name:
    """Split a name into its role and its words, ignoring case, suffixes and a browser's " (1)"."""
    name = re.sub(_COPY_NUMBER, " ", name.casefold())
    found = re.findall(r"[^\W_]+", re.sub(_GLUED, r"\1\3 \2\4", name))
    words = [_SYNONYMS.get(word, word) for word in found if not re.fullmatch(_FILLER, word)]
    # "image_labels" are labels; and next to a real role, "x" or "y" is just part of the prefix.
    named = [word for word in words if word in _ROLES and len(word) > 1]
    named = named or [word for word in words if word in _ROLES]
    role = _ROLES[named[-1]] if named else None
    return Name(role, tuple(word for word in words if word not in named))


def parse_path(parts: Words) -> Name:
    """Read a file's name together with its folders'. On role and split, the innermost decides."""
    role: Role | None = None
    words: Words = ()
    for name in map(parse_name, reversed(parts)):
        role = role or name.role
        taken = {*words, *SPLITS} if SPLITS & {*words} else {*words}
        words = tuple(word for word in name.words if word not in taken) + words
    return Name(role, words)


def has_idx_suffix(name: str) -> bool:
    """Whether a name has no suffix but those that IDX files get."""
    suffixes = name.partition(".")[2]
    return parse_name(suffixes).words == ()


def without_container(name: str) -> str:
    return re.sub(_CONTAINER_SUFFIXES, "", name, flags=re.IGNORECASE)
