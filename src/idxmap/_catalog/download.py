"""Downloads one file from the first mirror that delivers it soundly."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import pooch
import requests

from idxmap._errors import DownloadError, printable
from idxmap._io.atomic import atomic_write
from idxmap._io.progress import progress_bar
from idxmap._version import __version__

_TIMEOUT_SECONDS = 30
_MAX_BYTES = 1 << 30  # Twice the largest published file.


class _Rejected(Exception):
    """A mirror answered, but not with the file."""


def _transfer(url: str, file: BinaryIO, name: str, progress: bool | None) -> None:
    head = requests.Response()

    def keep(response: requests.Response, **_: object) -> None:
        nonlocal head
        head = response
        # Some servers label a .gz file as gzip-encoded; the checksum is of the bytes as they are.
        response.raw.headers.pop("Content-Encoding", None)

    with progress_bar(name, progress) as report:

        class Counted:
            flush = file.flush

            def write(self, data: bytes) -> None:
                file.write(data)
                if file.tell() > _MAX_BYTES:
                    raise _Rejected(f"it sent more than {_MAX_BYTES:,} bytes")
                report(file.tell(), int(head.headers.get("Content-Length", 0)))

        download = pooch.HTTPDownloader(
            chunk_size=1 << 16,
            timeout=_TIMEOUT_SECONDS,
            headers={"User-Agent": f"idxmap/{__version__}", "Accept-Encoding": "identity"},
            hooks={"response": keep},
        )
        try:
            download(url, Counted(), None)
        except (requests.RequestException, ValueError) as error:
            raise _Rejected(_reason(error)) from error
        finally:
            if head.raw is not None:
                head.close()
    file.flush()


def _reason(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return f"timed out: nothing came for {_TIMEOUT_SECONDS} seconds"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the connection was cut before the end of the file"
    cause: BaseException = error
    while cause.__context__:
        cause = cause.__context__
    return f"the request failed ({cause})"


def _verify(path: str, checksum: str) -> None:
    algorithm, expected = checksum.split(":")
    if (found := pooch.file_hash(path, algorithm)) != expected:
        with open(path, "rb") as file:
            page = file.read(1024).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<")
        what = "it sent a web page, so the checksum is wrong" if page else "wrong checksum"
        raise _Rejected(f"{what} ({algorithm}: expected {expected}, found {found})")


def download_file(
    path: Path, urls: Sequence[str], checksum: str | None, by_hand: str, progress: bool | None
) -> None:
    """The file gets its name only once its checksum is right."""
    failures = ""
    for url in urls:
        try:
            with atomic_write(str(path)) as file:
                _transfer(url, file, path.name, progress)
                if checksum:
                    _verify(file.name, checksum)
            return
        except _Rejected as reason:
            without_password = re.sub(r"//[^/]*@", "//", f"{url}: {reason}")
            failures += f"\n  {printable(without_password)}"
    raise DownloadError._about(path.name, f"no mirror delivered it:{failures}\n{by_hand}")
