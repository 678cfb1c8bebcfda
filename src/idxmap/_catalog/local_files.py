"""Finds a published dataset's files under a root folder, and fetches those that are missing."""

import os
import re
import shlex
import shutil
import subprocess
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from idxmap._advice import caller, either, passing
from idxmap._catalog.published import CATALOG, Published, Split
from idxmap._discover.lookalikes import settle_copies
from idxmap._discover.names import parse_name
from idxmap._discover.pairs import File, scan
from idxmap._errors import DatasetError, printable
from idxmap._format.archives import ZIP_FAULTS
from idxmap._format.reader import damaged
from idxmap._format.stream import peek_header
from idxmap._io.atomic import PARTIAL_SUFFIX, atomic_write
from idxmap._io.files import remove
from idxmap._io.lock import locked
from idxmap._types import StrPath


class NotDownloadedError(DatasetError, FileNotFoundError, RuntimeError):
    """Also a RuntimeError, since that is what programs written for torchvision catch."""


Origins = Mapping[str, tuple[list[str], str | None]]  # Each file's addresses and checksum.


class Download(NamedTuple):
    """The caller's leave to download, and how."""

    mirror: str | None = None
    progress: bool | None = None
    origins: Origins | None = None
    """In place of the catalog's."""


def data_folders(published: Published, root: StrPath | None) -> list[Path]:
    """Where the files may be: idxmap's own folder first, torchvision's last."""
    if root is None and not (root := os.environ.get("IDXMAP_DATA_DIR")):
        import platformdirs

        root = platformdirs.user_data_dir("idxmap", appauthor=False)
    names = published.folder, published.name, f"{published.torchvision_folder}/raw"
    return [Path(os.path.expanduser(root)) / name for name in dict.fromkeys(names)]


def get_split(published: Published, split: str) -> Split:
    key = "-".join(parse_name(split).words)
    if key not in published.splits:
        cause = f"has no split {split!r}. Choose from {', '.join(published.splits)}."
        raise DatasetError._about(published.name, cause)
    return published.splits[key]


def _locate(names: Sequence[str], folders: Sequence[Path], broken: bool = False) -> dict[str, Path]:
    """Each file that is present, compressed or not, from the first folder that has it.

    One that is not IDX at all, such as a saved error page, counts only with `broken`.
    """
    found: dict[str, Path] = {}
    for folder in filter(Path.is_dir, folders):
        files = [file for file in scan(folder) if file.header or broken]
        for name in {*names} - {*found}:
            if copies := [file for file in files if _is_copy(file, name)]:
                found[name] = settle_copies(copies)
        if len(found) == len(names):
            break
    return found


def _is_copy(file: File, name: str) -> bool:
    # The words of the file's folders count too: "fashion/train-images" is not "train-images".
    role, words = parse_name(name)
    return file.named_role == role and {*file.words} == {*words}


def _extract(archive: Path, published: Published, folder: Path) -> None:
    """Take the files of every variant, so that the archive is needed once, and nothing else."""
    try:
        with zipfile.ZipFile(archive) as opened:
            members = {*opened.namelist()}
            siblings = [other for other in CATALOG.values() if other.folder == published.folder]
            for split in (split for other in siblings for split in other.splits.values()):
                for name in split.images, split.labels:
                    if f"gzip/{name}" in members and not peek_header(folder / name):
                        with (
                            opened.open(f"gzip/{name}") as member,
                            atomic_write(str(folder / name)) as file,
                        ):
                            shutil.copyfileobj(member, file)
    except (*ZIP_FAULTS, EOFError) as error:
        if isinstance(error, OSError):
            raise
        raise damaged(str(archive), "zip", error) from error


def _remove_partials(folder: Path) -> None:
    for path in folder.iterdir():
        if re.fullmatch(rf"\..*{PARTIAL_SUFFIX}", path.name):
            remove(str(path))


def mirror_urls(published: Published, file: str, mirror: str | None) -> list[str]:
    """Where to look for a file. Mirrors that the user names replace the public ones."""
    own = (mirror or os.environ.get("IDXMAP_MIRROR", "")).split()
    if not own:
        return [base + file for base in published.mirrors]
    # Three datasets share their file names, so a mirror may have a folder for each.
    paths = file, f"{published.folder}/{file}"
    return [f"{base.rstrip('/')}/{path}" for base in own for path in paths]


def _fetch(published: Published, name: str, folder: Path, download: Download) -> None:
    from idxmap._catalog.download import download_file

    by_hand = f"Get it another way and put it in {printable(str(folder))}, or name another mirror."
    if download.origins is None:
        urls, checksum = (
            mirror_urls(published, name, download.mirror),
            published.checksums.get(name),
        )
    else:
        urls, checksum = download.origins.get(name, ([], None))
    download_file(folder / name, urls, checksum, by_hand, download.progress)


def _download_command(published: Published, split: Split, root: StrPath | None) -> str:
    words = ["idxmap", "download", published.name]
    name = next(name for name, files in published.splits.items() if files == split)
    words += [] if name in ("train", "test") else ["--split", name]
    words += [] if root is None else ["--root", os.fspath(root)]
    return printable(subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words))


def find_or_download(
    published: Published,
    split: Split,
    root: StrPath | None,
    download: Download | None,
    folders: Sequence[Path] = (),
) -> tuple[Path, Path]:
    """The paths of a split's images and labels, in `folders` or else the usual ones under `root`.

    New files go in the first folder.
    """
    usual = data_folders(published, root)
    folders = folders or usual
    names, folder = (split.images, split.labels), folders[0]
    found = _locate(names, folders)
    archives = [place / published.archive for place in folders if published.archive]
    if len(found) < len(names) and (download or any(map(Path.is_file, archives))):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(str(folder / ".idxmap.lock")) as held:
            if held:
                _remove_partials(folder)
            found = _locate(names, folders)  # Another process may have done the work.
            missing = [name for name in names if name not in found]
            if download and not published.archive:
                for name in missing:
                    _fetch(published, name, folder, download)
            elif missing and (present := next(filter(Path.is_file, archives), None)):
                _extract(present, published, folder)
            elif missing and download and published.archive:
                _fetch(published, published.archive, folder, download)
                _extract(archives[0], published, folder)
                remove(str(archives[0]))
        found = _locate(names, folders)
    if len(found) < len(names):  # Opening a broken file will say what it is.
        found = _locate(names, folders, broken=True) | found
    if missing := [name for name in names if name not in found]:
        advice = either(
            "" if download else passing(caller().download),
            f"run `{_download_command(published, split, root)}`" if usual[0] in folders else "",
            f"put the files in {printable(str(folder))} by hand",
        )
        cause = f"{' and '.join(missing)} not found. {advice}"
        raise NotDownloadedError._about(published.name, cause)
    return found[split.images], found[split.labels]
