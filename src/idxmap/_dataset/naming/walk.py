"""Lists the files under a folder, without following links in circles."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from idxmap._core.io.clutter import is_clutter

MAX_DEPTH = 3

Found = Iterator[tuple[tuple[str, ...], os.DirEntry[str]]]


def walk(top: Path, depth: int = MAX_DEPTH) -> Found:
    """Yield each file with the names of its folders under `top`. A dangling link is a file."""
    followed: set[Path] = set()

    def should_follow(link: Path, behind_link: bool) -> bool:
        target = link.resolve()
        # A folder may have several names, but links behind links multiply: follow those once.
        if behind_link and target in followed:
            return False
        followed.add(target)
        passed = [top / folder for folder in link.relative_to(top).parents]
        return not any(folder.resolve().is_relative_to(target) for folder in passed)

    def visit(folders: tuple[str, ...], behind_link: bool) -> Found:
        with os.scandir(top.joinpath(*folders)) as listing:
            entries = [entry for entry in listing if not is_clutter(entry.name)]
        for entry in sorted(entries, key=lambda entry: entry.name):
            with suppress(OSError):
                if entry.is_file() or not os.path.exists(entry):
                    yield folders, entry
                elif entry.is_dir() and len(folders) < depth:
                    is_junction = hasattr(entry, "is_junction") and entry.is_junction()
                    is_link = entry.is_symlink() or is_junction
                    if not is_link or should_follow(Path(entry), behind_link):
                        yield from visit((*folders, entry.name), behind_link or is_link)

    return visit((), behind_link=False)
