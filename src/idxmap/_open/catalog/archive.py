"""Unpacks the zip in which a dataset is published, as EMNIST is."""

import shutil
import zipfile
from pathlib import Path

from idxmap._core.errors import CorruptError, printable
from idxmap._core.format.read import peek_header
from idxmap._core.io.atomic import atomic_write
from idxmap._open.catalog.published import CATALOG, Published


def _names_in_every_variant(published: Published) -> list[str]:
    names: list[str] = []
    for variant in CATALOG.values():
        if variant.folder == published.folder:
            for split in variant.splits.values():
                names += split.names
    return names


def extract(archive: Path, published: Published, folder: Path) -> None:
    """Take the files of every variant, so that the archive is needed once, and nothing else."""
    try:
        with zipfile.ZipFile(archive) as opened:
            for name in _names_in_every_variant(published):
                member = f"gzip/{name}"
                if member in opened.namelist() and not peek_header(folder / name):
                    with opened.open(member) as source, atomic_write(str(folder / name)) as file:
                        shutil.copyfileobj(source, file)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # zipfile and each of its decoders have errors of their own.
        cause = f"the zip is cut or damaged ({printable(str(error))}). Delete it, and get it again."
        raise CorruptError._about(str(archive), cause) from error
