"""Finds a published dataset's files under a root folder, and fetches those that are missing."""

import os
import shlex
import shutil
import subprocess
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from idxmap._advice import caller, either, passing
from idxmap._catalog.addresses import mirror_urls
from idxmap._catalog.mislaid import is_published_by
from idxmap._catalog.published import CATALOG, Published, Split
from idxmap._discover import File, Pair, note_on_archives, pair_named, parse_name, pick_files
from idxmap._errors import DatasetError, printable
from idxmap._format.archives import ZIP_FAULTS
from idxmap._format.containers import without_container
from idxmap._format.reader import damaged
from idxmap._format.stream import peek_header
from idxmap._io.atomic import atomic_write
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
    table: bool = False
    """Whether to fetch a table of labels of which only the first column is there."""


def data_folders(published: Published, root: StrPath | None) -> list[Path]:
    """Where the files may be: idxmap's own folder first, torchvision's last."""
    if root is None and not (root := os.environ.get("IDXMAP_DATA_DIR")):
        import platformdirs

        root = platformdirs.user_data_dir("idxmap", appauthor=False)
    names = published.folder, published.name, f"{published.torchvision_folder}/raw"
    return [Path(os.path.expanduser(root)) / name for name in dict.fromkeys(names)]


def get_split(published: Published, split: str) -> Split:
    name = parse_name(split)
    key = "-".join([*name.prefix, *name.splits])
    if key not in published.splits:
        cause = f"has no split {split!r}. Choose from {', '.join(published.splits)}."
        raise DatasetError._about(published.name, cause)
    return published.splits[key]


def _present(split: Split, folders: Sequence[Path]) -> Iterator[Pair]:
    """What each folder has of a split, in any container."""
    for folder in folders:
        # Where case does not count, torchvision's MNIST/raw lies inside mnist. It has its own turn.
        pair = pair_named(folder, split.images, skip=folders)
        if pair.files:
            yield pair


def _is_usable(side: list[File], table: bool = False) -> bool:
    """A file that is not IDX at all, such as a saved error page, is as good as missing."""
    originals = [file for file in side if not file.mark] or side
    return any(file.header and len(file.header.shape) > table for file in originals)


def _lacking(split: Split, pair: Pair | None, table: bool = False) -> list[str]:
    if pair is None or (pair.images and pair.labels and not pair.is_whole):
        return [split.images, split.labels]
    usable = _is_usable(pair.images), _is_usable(pair.labels, table and "idx2" in split.labels)
    return [name for name, there in zip(split[:2], usable, strict=True) if not there]


def _locate(
    published: Published, split: Split, folders: Sequence[Path], table: bool, trusted: list[str]
) -> tuple[Path, Path] | None:
    """The pair from the first folder that has it; with a table of labels, if any has that."""
    pairs = []
    for pair in _present(split, folders):
        if not _lacking(split, pair, table=True):
            return pick_files(pair, trusted)
        pairs.append(pair)
    if table:
        return None
    if whole := [pair for pair in pairs if not _lacking(split, pair)]:
        return pick_files(whole[0], trusted)
    # Files from two folders belong together only if both are known to be the published ones.
    sides = [f for p in pairs for f in p.images], [f for p in pairs for f in p.labels]
    if all(any(file.header for file in side) for side in sides):
        images, labels = (
            next((f.path for f in side if f.header and is_published_by(published, f.path)), None)
            for side in sides
        )
        return (images, labels) if images and labels else None
    return None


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


def _fetch(published: Published, name: str, folder: Path, download: Download) -> None:
    from idxmap._catalog.download import download_file

    by_hand = f"Get it another way and put it in {printable(str(folder))}, or name another mirror."
    if download.origins is None:
        urls, checksum = (
            mirror_urls(published, name, download.mirror),
            published.files[name].checksum,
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
    as_torchvision: bool = False,
) -> tuple[Path, Path]:
    """The paths of a split's images and labels, in `folders` or else the usual ones under `root`.

    New files go in the first folder. `as_torchvision` takes an unpacked file under its published
    name, whatever its copies hold.
    """
    usual = data_folders(published, root)
    folders = folders or usual
    folder, table = folders[0], bool(download and download.table)

    trusted = [without_container(name) for name in split[:2]] if as_torchvision else []

    def missing() -> list[str]:
        own = next(_present(split, [folder]), None)
        return _lacking(split, own, table)

    found = _locate(published, split, folders, table, trusted)
    archives = [place / published.archive for place in folders if published.archive]
    if not found and (download or any(map(Path.is_file, archives))):
        folder.mkdir(parents=True, exist_ok=True)
        with locked(str(folder / ".idxmap.lock")):
            # Another process may have done the work.
            names = [] if _locate(published, split, folders, table, trusted) else missing()
            if download and not published.archive:
                for name in names:
                    _fetch(published, name, folder, download)
            elif names and (present := next(filter(Path.is_file, archives), None)):
                _extract(present, published, folder)
            elif names and download and published.archive:
                _fetch(published, published.archive, folder, download)
                _extract(archives[0], published, folder)
                remove(str(archives[0]))
        found = _locate(published, split, folders, False, trusted)
    if found:
        return found
    present_pairs = list(_present(split, folders))
    if broken := [pair for pair in present_pairs if pair.is_whole]:
        return pick_files(broken[0], trusted)  # Opening a broken file will say what it is.
    advice = either(
        "" if download else passing(caller().download),
        f"run `{_download_command(published, split, root)}`" if usual[0] in folders else "",
        f"put the files in {printable(str(folder))} by hand",
    )
    cause = f"{' and '.join(missing())} not found. {advice}"
    if halves := [str(file.path) for pair in present_pairs for file in pair.files]:
        cause += f"\nWithout a partner in the same folder: {printable(', '.join(halves))}"
    cause += "".join(note_on_archives(place) for place in dict.fromkeys(folders) if place.is_dir())
    raise NotDownloadedError._about(published.name, cause)
