"""Lists the files under a folder, without following links in circles."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from idxmap._discover.names import Words

MAX_DEPTH = 3


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(top: Path, depth: int = MAX_DEPTH) -> Iterator[tuple[Words, os.DirEntry[str]]]:
    """Each file with its folders under `top`. A dangling link counts, so that it is reported."""
    followed: set[str] = set()

    def leads_on(link: os.DirEntry[str], way: Words, behind_link: bool) -> bool:
        target = os.path.realpath(link)
        passed = (os.path.realpath(folder) for folder in reversed(way))
        # A folder may have several names, but links behind links multiply: those are followed once.
        if behind_link and target in followed:
            return False
        followed.add(target)
        return not any(Path(folder).is_relative_to(target) for folder in passed)

    def visit(
        way: Words, folders: Words, behind_link: bool
    ) -> Iterator[tuple[Words, os.DirEntry[str]]]:
        with os.scandir(way[-1]) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        for entry in entries:
            if is_clutter(entry.name):
                continue
            with suppress(OSError):
                if entry.is_file() or not os.path.exists(entry):
                    yield folders, entry
                elif entry.is_dir() and len(folders) < depth:
                    is_link = entry.is_symlink() or getattr(entry, "is_junction", bool)()
                    if not is_link or leads_on(entry, way, behind_link):
                        inner = (*way, entry.path), (*folders, entry.name)
                        yield from visit(*inner, behind_link or is_link)

    return visit((os.fspath(top),), (), False)
