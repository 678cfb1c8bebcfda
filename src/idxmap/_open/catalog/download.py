"""Downloads one file from the first mirror that delivers it soundly."""

import gzip
import hashlib
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from urllib3.exceptions import MaxRetryError

from idxmap._core.errors import DownloadError, printable
from idxmap._core.io.atomic import atomic_write
from idxmap._core.io.progress import progress_bar
from idxmap._open.catalog.addresses import without_secrets
from idxmap._open.catalog.http_client import (
    CHUNK_BYTES,
    RETRY,
    Failure,
    TransientFailure,
    check_size,
    receive,
)

_GZIP_MAGIC = b"\x1f\x8b"
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<")


def download_file(
    path: Path, urls: Sequence[str], checksum: str | None, advice: str, progress: bool | None
) -> None:
    """Try the addresses in turn. The file gets its name only once its checksum is right.

    A checksum has the form "sha256:DIGEST". `advice` ends the error if every address fails.
    """
    lines = ["no mirror delivered it:"]
    for url in urls:
        try:
            _download_from(url, path, checksum, progress)
            return
        except Failure as failure:
            lines.append(printable(f"  {without_secrets(url)}: {failure}"))
    raise DownloadError._about(path.name, "\n".join([*lines, advice]))


def _download_from(url: str, path: Path, checksum: str | None, progress: bool | None) -> None:
    retry = RETRY
    may_resume = checksum is not None  # Only a checksum shows that the parts belong together.
    # A file without a name leaves nothing to clear away if the process is killed.
    with (
        tempfile.TemporaryFile(dir=path.parent) as received,
        progress_bar(path.name, progress) as report,
    ):
        while True:
            if not may_resume:
                received.seek(0)
            is_resumed = received.tell() > 0
            try:
                encoding = receive(url, received, report)
                _save(_published_bytes(received, path.name, encoding), path, checksum)
                return
            except TransientFailure as failure:
                try:
                    retry = retry.increment()
                except MaxRetryError:
                    raise failure from None
                retry.sleep(failure.reply)
            except Failure:
                if not is_resumed:
                    raise
                may_resume = False  # The range may be at fault, or the file may have changed.


def _published_bytes(received: IO[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """What was received, in chunks, without a layer of gzip that the server has added."""
    received.seek(0)
    is_gzip = received.read(2) == _GZIP_MAGIC
    received.seek(0)
    if is_gzip and "gzip" in encoding:
        try:
            with gzip.open(received) as inside:
                if _is_added_layer(name, inside.peek(1024)):
                    yield from iter(lambda: inside.read(CHUNK_BYTES), b"")
                    return
        except (gzip.BadGzipFile, EOFError, zlib.error):
            raise Failure("its gzip encoding is cut or damaged") from None
        received.seek(0)
    yield from iter(lambda: received.read(CHUNK_BYTES), b"")


def _is_added_layer(name: str, inside: bytes) -> bool:
    """Whether `Content-Encoding: gzip` means more than that the file itself is a .gz."""
    if not name.endswith((".gz", ".tgz")):
        return True
    return inside.startswith(_GZIP_MAGIC) or bool(_WEB_PAGE.match(inside))


def _save(chunks: Iterator[bytes], path: Path, checksum: str | None) -> None:
    """Write the file, unless its checksum is wrong or, lacking one, it is a web page."""
    algorithm, _, expected = (checksum or "md5:").partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    start = b""
    with atomic_write(str(path)) as file:
        for chunk in chunks:
            start = start or chunk
            digest.update(chunk)
            file.write(chunk)
            check_size(file.tell())
        found = digest.hexdigest()
        if found == expected:
            return
        if _WEB_PAGE.match(start):
            raise Failure("it sent a web page")
        if expected:
            reason = f"wrong checksum ({algorithm}: expected {expected}, found {found})"
            if path.suffix == ".gz" and not start.startswith(_GZIP_MAGIC):
                reason += ", and the data is not gzip"
            raise Failure(reason)
