"""Names the archives in a folder that may hold a dataset, each with the command to unpack it."""

import os
import re
import shlex
import subprocess
import sys
import tarfile
import zipfile
from contextlib import suppress
from itertools import count, islice
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from idxmap._discover.glance import OPENERS, first_bytes, is_crowded_zip
from idxmap._discover.names import is_named_like_idx
from idxmap._discover.walk import is_clutter, walk
from idxmap._errors import printable
from idxmap._format.containers import recognize

_ARCHIVE_SUFFIX = re.compile(r"\.(zip|7z|rar|tgz|tbz2?|txz|tar(\.\w+)?)$", re.IGNORECASE)
_ZIP_METHODS = zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA
_TAR_MAGIC = slice(257, 262)
_MAX_TAR_BYTES = 1 << 20
_MAX_EXAMINED, _MAX_NAMED = 20, 5


class _Bundle(NamedTuple):
    path: Path
    tool: str
    """What unpacks it; "" if that is not known."""
    members: list[str] | None = None
    """None if listing them would take long, or another program."""


def command_line(*words: str) -> str:
    """A command as this system's shell wants it."""
    return printable(subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))


def _as_zip(path: Path) -> _Bundle | None:
    if is_crowded_zip(path):
        return _Bundle(path, "zipfile")
    with suppress(Exception), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        usual = all(m.compress_type in _ZIP_METHODS and not m.flag_bits & 1 for m in members)
        return _Bundle(path, "zipfile" if usual else "7z", [m.filename for m in members])
    return _Bundle(path, "")


def _as_tar(path: Path, container: str | None) -> _Bundle | None:
    found, members = None, []
    with suppress(Exception), OPENERS[container](path, "rb") as file:
        if file.read(_TAR_MAGIC.stop)[_TAR_MAGIC] != b"ustar":
            return None
        found = _Bundle(path, "tarfile")
        file.seek(0)
        with tarfile.open(fileobj=file, mode="r:") as archive:
            for member in archive:
                if member.offset_data + member.size > _MAX_TAR_BYTES:
                    return found
                members += [member.name] * (not member.isdir())
        return found._replace(members=members)
    return found


def _examine(path: Path) -> _Bundle | None:
    start = first_bytes(path)
    if (container := recognize(start)) == "zip":
        return _as_zip(path)
    if start == b"(\xb5/\xfd":  # Zstandard.
        return _Bundle(path, "tar") if _ARCHIVE_SUFFIX.search(path.name) else None
    if tool := {b"7z\xbc\xaf": "7z", b"Rar!": "unrar"}.get(start):
        return _Bundle(path, tool)
    return _as_tar(path, container)


def _is_of_interest(bundle: _Bundle) -> bool:
    if bundle.members is None:
        return True
    paths = (PurePosixPath(member) for member in bundle.members)
    names = [path.name for path in paths if not any(map(is_clutter, path.parts))]
    if bundle.tool == "zipfile" and len(names) == 1 and not _ARCHIVE_SUFFIX.search(names[0]):
        return False  # A zip of one file is read as it is.
    return any(is_named_like_idx(name) or _ARCHIVE_SUFFIX.search(name) for name in names)


def _target(bundle: _Bundle) -> Path:
    """The bundle's own folder, unless a file there could be replaced."""
    folder = bundle.path.parent
    with suppress(OSError):
        if bundle.members is None:
            others = (name for name in os.listdir(folder) if name != bundle.path.name)
            is_free = all(map(is_clutter, others))
        else:
            is_free = not any(os.path.lexists(folder / member) for member in bundle.members)
        if is_free:
            return folder
    names = (f"unpacked{number or ''}" for number in count())
    return next(folder / name for name in names if not os.path.lexists(folder / name))


def _advice(bundle: _Bundle, flat: bool) -> str:
    if not bundle.tool:
        return "begins as a zip but cannot be read as one. Download or copy it again."
    bundle = bundle._replace(path=bundle.path.absolute())
    target = bundle.path.parent if bundle.tool == "tar" else _target(bundle)
    archive, into = str(bundle.path), str(target)
    safely = ["--filter", "data"] * hasattr(tarfile, "data_filter")
    words = {
        "zipfile": [sys.executable, "-m", "zipfile", "-e", archive, into],
        "tarfile": [sys.executable, "-m", "tarfile", *safely, "-e", archive, into],
        "tar": ["tar", "-xkf", archive, "-C", into],
        "7z": ["7z", "x", archive, f"-o{into}"],
    }.get(bundle.tool)
    if words is None:
        return "is an archive, which is not searched. If it holds the data, unpack it."
    advice = f"is an archive, which is not searched. To unpack it, run `{command_line(*words)}`"
    if flat:
        return f"{advice}, and see that the files lie in no subfolder."
    return advice + ("." if target == bundle.path.parent else ", and open that new folder.")


def how_to_unpack(path: Path, flat: bool = False) -> str:
    """The rest of a sentence about a file, if it is a bundle."""
    bundle = _examine(path)
    return _advice(bundle, flat) if bundle and _is_of_interest(bundle) else ""


def describe_bundles(folder: Path, flat: bool = False) -> str:
    """Lines for the end of a message about files that were not found.

    `flat` is for a dataset by name, whose files are not looked for in other datasets' subfolders.
    """
    entries = [entry for _, entry in walk(folder)]
    # A download may have lost its suffix, or have only the container's.
    paths = [Path(entry) for entry in entries if _ARCHIVE_SUFFIX.search(entry.name)]
    unclear = (
        e for e in entries if re.fullmatch(r"[^.]*(\.(zip|tar|t?gz|xz|bz2)[^a-z]*)*", e.name)
    )
    paths += [Path(e) for e in islice(unclear, 1000) if not is_named_like_idx(e.name)]
    found = (
        (path, how_to_unpack(path, flat)) for path in islice(dict.fromkeys(paths), _MAX_EXAMINED)
    )
    lines = (f"\n{printable(str(path))} {how}" for path, how in found if how)
    return "".join(islice(lines, _MAX_NAMED))
