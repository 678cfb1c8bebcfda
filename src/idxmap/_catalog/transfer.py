"""Fills a file from one address, going on where the last attempt stopped."""

import re
from collections.abc import Callable
from typing import BinaryIO

import requests

from idxmap._catalog.download_failures import CUT, BadRange, Failure, Transient, from_status
from idxmap._catalog.http_client import Client

_STRIDE = 1 << 16  # Getting this much further, or a hundredth of the file, is gaining ground.


class Transfer:
    def __init__(
        self,
        client: Client,
        file: BinaryIO,
        report: Callable[[int, int], None],
        max_bytes: int,
        resume: bool,
    ) -> None:
        self._client, self._report, self.resume = client, report, resume
        self.file, self._max_bytes = file, max_bytes
        self.attempts = 0
        self.encoding = ""
        self.asked_for_range = False
        self.end_is_marked = True  # If not, a cut looks like the end of the file.
        self._total: int | None = None
        self._etag = ""
        self._furthest = 0
        self._started_again = False

    def attempt(self) -> None:
        """Ask for what the file lacks, and write it."""
        self.attempts += 1
        held = self.file.tell() if self.resume else 0
        headers = {"Range": f"bytes={held}-"} if held else {}
        if held and self._etag.startswith('"'):  # If-Range takes no weak tag.
            headers["If-Range"] = self._etag
        self.asked_for_range |= bool(held)
        with self._client.get(headers) as response:
            self.file.seek(self._start_of(response, held))
            self.file.truncate()
            self.check_size(self._total or 0)
            for data in self._client.body(response):
                self.file.write(data)
                self.check_size(self.file.tell())
                self._report(self.file.tell(), self._total or 0)
        if self.file.tell() < (self._total or 1):
            raise Transient(CUT if self._total else "it sent nothing")

    def _start_of(self, response: requests.Response, held: int) -> int:
        """Take note of a reply's headers, and return where in the file its body goes."""
        encoding = response.headers.get("Content-Encoding", "").lower()
        if response.status_code == 200:  # The whole file, even if a part was asked for.
            start, total = 0, response.raw.length_remaining
        elif response.status_code == 206:
            span = response.headers.get("Content-Range", "")
            match = re.fullmatch(r"bytes (\d{1,20})-\d+/(\d{1,20}|\*)", span.strip().lower())
            if not match or (start := int(match[1])) > held:
                raise BadRange() if held else Failure("it sent a part that was not asked for")
            total = self._total if match[2] == "*" else int(match[2])
            if start and (encoding != self.encoding or self._total not in (None, total)):
                raise BadRange
        else:
            failure = from_status(response)
            raise BadRange() if held and not isinstance(failure, Transient) else failure
        self._total, self.encoding = total, encoding
        self._etag = response.headers.get("ETag", "")
        self.end_is_marked = total is not None or response.raw.chunked
        return start

    def check_size(self, size: int) -> None:
        if size > self._max_bytes:
            raise Failure(f"its file has more than {self._max_bytes:,} bytes")

    def gained_ground(self) -> bool:
        """Whether the file is well beyond where it was when this was last true."""
        stride = min(_STRIDE, (self._total or self._max_bytes) // 100)
        if gained := self.file.tell() > self._furthest + stride:
            self._furthest = self.file.tell()
        return gained

    def start_again(self) -> None:
        """Drop what has come. Once, the file may have changed; twice, the ranges are at fault."""
        self.resume &= not self._started_again
        self._started_again, self.asked_for_range, self._furthest = True, False, 0
        self.file.seek(0)
