"""The names of the files in a cache folder, which docs/architecture.md specifies.

An entry's *stem* is the start of its name, which the entries of all types for one content share.
"""

import os
import re

from idxmap._core.format.target import Target
from idxmap._core.io.atomic import PARTIAL_SUFFIX
from idxmap._core.io.source import Source
from idxmap._native.header import fingerprint

KEY_LENGTH = 16
ENTRY_SUFFIXES = (".idxmap1.npy", ".idxmap2.npy")

_KEY = f"[0-9a-f]{{{KEY_LENGTH}}}"
_TYPE = r"[biuf]\d\d?b?n?"
_ENTRY_1 = rf"{_KEY}-{_KEY}-{_TYPE}\.idxmap1\.npy"
_ENTRY = rf"{_KEY}-{_KEY}{_KEY}-{_TYPE}(-\d+)?\.idxmap2\.npy|{_ENTRY_1}"
_LEFTOVER = rf"\.(({_KEY}\.idxmap2|{_ENTRY_1}){PARTIAL_SUFFIX}|{_KEY}\.idxmap[12]\.lock)"
_POINTER_SUFFIX = ".idxmap2.pointer"


def _key(data: bytes) -> str:
    return f"{fingerprint(data):016x}"


def path_key(path: str) -> str:
    return _key(os.fsencode(path))


def stamp_key(path: str, stamp: bytes) -> str:
    """Stands for one state of one path. It is the stem in format 1."""
    return f"{path_key(path)}-{_key(stamp)}"


def ends_key(source: Source) -> str:
    """Equal for all copies of a file, and seldom for others. Names of format 2 begin with it."""
    return _key(source.status.st_size.to_bytes(8, "little") + source.ends())


def content_stem(ends: str, digest: bytes) -> str:
    return f"{ends}-{digest[:16].hex()}"


def stem_of(name: str) -> str:
    return "-".join(name.split("-")[:2])


def entry_name(stem: str, target: Target, number: int = 0) -> str:
    """A number tells apart equal entries of users who may not read each other's."""
    kind = target.dtype.str[1:]
    if target.dtype.str[0] == ">":
        kind += "b"
    if target.scaled:
        kind += "n"
    if number:
        kind += f"-{number}"
    version = 1 if len(stem) == 2 * KEY_LENGTH + 1 else 2
    return f"{stem}-{kind}.idxmap{version}.npy"


def pointer_name(ends: str, path: str, stamp: bytes) -> str:
    return f"{ends}-{stamp_key(path, stamp)}{_POINTER_SUFFIX}"


def build_name(ends: str) -> str:
    """What a partial entry is named after, since its digest is known only at the end."""
    return f"{ends}.idxmap2"


def lock_name(key: str, version: int = 2) -> str:
    return f".{key}.idxmap{version}.lock"


def lock_of_leftover(name: str) -> str | None:
    """For a partial entry or a lock, the lock that its build holds."""
    if not (name.startswith(".") and re.fullmatch(_LEFTOVER, name)):
        return None
    return lock_name(name[1 : 1 + KEY_LENGTH], 1 if ".idxmap1." in name else 2)


def is_entry(name: str) -> bool:
    return name.endswith(ENTRY_SUFFIXES) and bool(re.fullmatch(_ENTRY, name))


def is_pointer(name: str) -> bool:
    return name.endswith(_POINTER_SUFFIX)
