"""Requests to one address, with a bound on the time and memory that any reply can take."""

import http.client
import io
import socket
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import requests
import urllib3
from requests.adapters import HTTPAdapter

from idxmap._catalog.download_failures import Failure, TimedOut, TooSlow, from_error
from idxmap._version import __version__

_LEAST_BYTES = 1 << 16  # Of the body, in each span as long as the timeout.
_MAX_OVERHEAD = 1 << 20  # Headers and chunk framing around that much of the body.
_MAX_REDIRECTS = 10


def host_of(url: str) -> str:
    """The host and port, or "" for a malformed address."""
    try:
        parts = urlsplit(url)
        return f"{parts.hostname}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
    except ValueError:
        return ""


class _PacedSocket(io.RawIOBase):
    """A socket's bytes, for as long as the body advances.

    The timeout of requests starts anew with each byte, and http.client reads headers, interim
    replies and trailers in loops of its own. Only beneath those can they all be bounded.
    """

    def __init__(self, raw: io.RawIOBase, timeout: float) -> None:
        self._raw, self._timeout = raw, timeout
        self._waited, self._received, self._body = 0.0, 0, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if self._waited > self._timeout:
            raise TooSlow(f"under {_LEAST_BYTES:,} bytes of data came in {self._timeout} seconds")
        if self._received - self._body > _MAX_OVERHEAD:
            raise http.client.HTTPException("headers without end")
        start = time.monotonic()  # Time spent elsewhere, as on a slow disk, is not the server's.
        count = self._raw.readinto(buffer)
        self._waited += time.monotonic() - start
        self._received += count or 0
        return count

    def count_body(self, count: int) -> None:
        self._body += count
        if self._body >= _LEAST_BYTES:
            self._waited, self._received, self._body = 0.0, 0, 0

    def close(self) -> None:
        self._raw.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, timeout: float, **options: Any) -> None:
        super().__init__(sock, *args, **options)
        self._paced = _PacedSocket(self.fp.detach(), timeout)
        self.fp = io.BufferedReader(self._paced)

    def read1(self, n: int = -1) -> bytes:
        data = super().read1(n)
        self._paced.count_body(len(data))
        return data


class _Adapter(HTTPAdapter):
    """Sees each request, a redirect's too."""

    def __init__(self, host: str, timeout: float, timed_out: set[str]) -> None:
        super().__init__()
        self.host, self._timeout, self._timed_out = host, timeout, timed_out

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        paced = staticmethod(partial(_PacedResponse, timeout=self._timeout))
        usual = type(pool).ConnectionCls  # Plain, TLS or SOCKS.
        pool.ConnectionCls = type(usual.__name__, (usual,), {"response_class": paced})
        return pool

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        self.host = host_of(request.url or "")
        if self.host in self._timed_out:
            raise Failure("not asked, since the host has just timed out")
        response = super().send(request, *args, **options)
        if response.is_redirect:
            response.close()  # Otherwise requests reads all of its body into memory.
        return response


class Client:
    """Asks for one address. It leaves alone the hosts in `timed_out`, and adds to them."""

    def __init__(self, url: str, timeout: float, timed_out: set[str]) -> None:
        self._url, self._timeout, self._timed_out = url, timeout, timed_out
        self._answered = False
        self._adapter = _Adapter(host_of(url), timeout, timed_out)
        self._session = requests.Session()
        self._session.max_redirects = _MAX_REDIRECTS
        # Without gzip here, Google Cloud Storage unpacks an object that is labelled as gzip.
        self._session.headers["Accept-Encoding"] = "gzip"
        self._session.headers["User-Agent"] = f"idxmap/{__version__}"
        for scheme in "http://", "https://":
            self._session.mount(scheme, self._adapter)

    @property
    def host(self) -> str:
        """The host of the latest request."""
        return self._adapter.host

    def close(self) -> None:
        self._session.close()

    def get(self, headers: Mapping[str, str]) -> requests.Response:
        """The last reply after any redirects, with its body unread."""
        with self._explained():
            reply = self._session.get(
                self._url, headers=headers, stream=True, timeout=self._timeout
            )
        self._answered = True
        return reply

    def body(self, response: requests.Response) -> Iterator[bytes]:
        """The bytes as they come, whatever the Content-Encoding."""
        with self._explained():
            while data := response.raw.read1(1 << 16, decode_content=False):
                yield data

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            failure = from_error(error, self._timeout, self._answered)
            if isinstance(failure, TimedOut):
                self._timed_out.add(self.host)
            raise failure from None
