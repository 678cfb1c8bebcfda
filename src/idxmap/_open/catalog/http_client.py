"""Makes one HTTP request, and writes the body of the reply to a file."""

import http.client
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from urllib.parse import unquote_to_bytes, urlsplit

import requests
import urllib3

from idxmap._version import __version__

CHUNK_BYTES = 1 << 16
_MAX_BYTES = 1 << 30  # Twice the largest published file.
_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 60
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_HEADERS = {
    "User-Agent": f"idxmap/{__version__}",
    # Without this, Google Cloud Storage unpacks a .gz that is stored with Content-Encoding: gzip.
    "Accept-Encoding": "gzip",
}

# Not mounted on the session: there it would miss a cut in the body, and read an error's whole body.
RETRY = urllib3.Retry(total=5, backoff_factor=0.25)


class Failure(Exception):
    """Why an address did not give the file. The text holds no login and no query."""


class TransientFailure(Failure):
    """Asking again may help. The `reply`, if there is one, may say when."""

    def __init__(self, reason: str, reply: urllib3.BaseHTTPResponse | None = None) -> None:
        super().__init__(reason)
        self.reply = reply


class _Session(requests.Session):
    def rebuild_auth(self, prepared_request: Any, response: Any) -> None:
        """Keep the login through a redirect on the same host, where netrc would replace it."""
        usual: Any = super()
        has_login = "Authorization" in prepared_request.headers
        if not has_login or usual.should_strip_auth(response.url, prepared_request.url):
            usual.rebuild_auth(prepared_request, response)


def _close_if_redirect(response: requests.Response, **_: object) -> None:
    if response.is_redirect:
        response.close()  # Otherwise requests reads all of its body into memory.


def _get(session: requests.Session, url: str, start: int) -> requests.Response:
    """The last reply after any redirects, with its body unread."""
    parts = urlsplit(url)
    login: Any = None
    if parts.username or parts.password:  # Left in the address, it would give way to netrc.
        login = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
    headers = dict(_HEADERS)
    if start:
        headers["Range"] = f"bytes={start}-"
    return session.get(
        url,
        auth=login,
        headers=headers,
        hooks={"response": _close_if_redirect},
        stream=True,
        timeout=_TIMEOUT_SECONDS,
    )


def _innermost(error: BaseException) -> BaseException:
    """The error that requests and urllib3 have wrapped."""
    for inner in (error.__cause__, *error.args):
        if isinstance(inner, BaseException):
            return _innermost(inner)
    return error


def _describe(error: Exception) -> str:
    """Word an error of requests or urllib3, whose own messages quote the address."""
    cause = _innermost(error)
    if isinstance(cause, TimeoutError):
        return f"timed out after {_TIMEOUT_SECONDS} seconds"
    if isinstance(cause, http.client.IncompleteRead):
        return "the connection was cut before the end of the file"
    if isinstance(cause, requests.TooManyRedirects):
        return "too many redirects"
    if isinstance(cause, ssl.SSLCertVerificationError):
        remedy = "To trust your own authority, set REQUESTS_CA_BUNDLE to its certificate's file"
        return f"its SSL certificate is not trusted ({cause.verify_message}). {remedy}"
    if isinstance(cause, OSError) and not isinstance(cause, requests.RequestException):
        return f"the connection failed ({cause})"
    if "dependencies for SOCKS" in str(cause):
        return "a SOCKS proxy is set, which needs the package PySocks"
    if isinstance(error, ValueError) and not isinstance(cause, urllib3.exceptions.InvalidHeader):
        return "this address, a redirect's or a proxy's is not a valid HTTP address"
    return f"its reply is not valid HTTP ({type(cause).__name__})"


@contextmanager
def _as_failure(bytes_held: int) -> Iterator[None]:
    """Turn any error into a `Failure`. Only a host that has answered is worth asking again."""
    try:
        yield
    except Exception as error:  # A bad address or reply can raise nearly anything.
        reason = _describe(error)
        if isinstance(error, requests.exceptions.ProxyError):
            reason = f"at the proxy, {reason}"
        was_cut = isinstance(_innermost(error), ConnectionResetError | http.client.IncompleteRead)
        if was_cut or bytes_held:
            raise TransientFailure(reason) from None
        raise Failure(reason) from None


def _status_failure(response: requests.Response) -> Failure:
    status = response.status_code
    reason = f"HTTP {status} {http.client.responses.get(status, '')}".rstrip()
    if status not in _TRANSIENT_STATUSES:
        return Failure(reason)
    with suppress(urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        if (RETRY.get_retry_after(response.raw) or 0) <= _LONGEST_WAIT_SECONDS:
            return TransientFailure(reason, response.raw)
    return Failure(f"{reason}, with a Retry-After that is too long or not valid")


def check_size(size: int) -> None:
    if size > _MAX_BYTES:
        raise Failure(f"its file has more than {_MAX_BYTES:,} bytes")


def receive(url: str, file: IO[bytes], report: Callable[[int, int], None]) -> str:
    """Ask for the bytes from the position of `file` on, and write them as they come.

    Returns their Content-Encoding, which has not been undone.
    """
    with _Session() as session:
        with _as_failure(file.tell()):
            response = _get(session, url, file.tell())
        with response:
            if response.status_code == 200:  # The whole file, even if a part was asked for.
                file.seek(0)
            elif response.status_code != 206 or not file.tell():
                raise _status_failure(response)
            file.truncate()
            length = response.raw.length_remaining
            total = file.tell() + length if length else 0
            check_size(total)
            while True:
                with _as_failure(file.tell()):
                    chunk = response.raw.read1(CHUNK_BYTES, decode_content=False)
                if not chunk:
                    break
                file.write(chunk)
                check_size(file.tell())
                report(file.tell(), total)
    if not file.tell():
        raise TransientFailure("it sent nothing")
    return response.headers.get("Content-Encoding", "").lower()
