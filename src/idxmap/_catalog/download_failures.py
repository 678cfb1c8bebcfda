"""Why an attempt at a download failed, and whether another is worth making."""

import http.client
import re
import ssl
from collections.abc import Iterator

import requests
import urllib3
from requests.exceptions import ProxyError

_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_CUTS = (
    ConnectionAbortedError,
    ConnectionResetError,
    BrokenPipeError,
    ssl.SSLEOFError,
    http.client.IncompleteRead,
)
CUT = "the connection was cut before the end of the file"


class Failure(Exception):
    """An address did not give the file."""


class Transient(Failure):
    """Asking again may help, after at least `wait` seconds."""

    def __init__(self, reason: str, wait: float = 0) -> None:
        super().__init__(reason)
        self.wait = wait


class TimedOut(Failure):
    """The host is silent, or as good as silent."""


class BadRange(Exception):
    """Asking for the rest of the file went wrong, but asking for all of it may not."""


class TooSlow(TimeoutError):
    """Bytes come, but too few. As a TimeoutError, it passes through urllib3 like the socket's."""


def from_status(response: requests.Response) -> Failure:
    status = response.status_code
    reason = f"HTTP {status} {http.client.responses.get(status, '')}".rstrip()
    if status not in _TRANSIENT_STATUSES:
        return Failure(reason)
    try:
        wait = urllib3.Retry().get_retry_after(response.raw)
    except (urllib3.exceptions.InvalidHeader, ValueError, OverflowError):
        wait = None
    return Transient(reason, wait or 0)


def _wrapped(error: BaseException | None) -> Iterator[BaseException]:
    """An error and those inside it. `__context__` could lead on to the user's own."""
    while error is not None:
        yield error
        inside = (argument for argument in error.args if isinstance(argument, BaseException))
        error = error.__cause__ or next(inside, None)


def from_error(error: Exception, timeout: float, answered_before: bool) -> Failure:
    """Word an error of requests or urllib3, whose own messages quote addresses and passwords."""
    errors = [*_wrapped(error)]
    root = errors[-1]
    proxy = " at the proxy" if isinstance(error, ProxyError) else ""
    if isinstance(root, TimeoutError):
        what = root if isinstance(root, TooSlow) else f"nothing came for {timeout} seconds"
        return TimedOut(f"timed out{proxy}: {what}")
    if isinstance(error, requests.TooManyRedirects):
        return Failure("too many redirects")
    if any(isinstance(each, _CUTS) for each in errors):
        return Transient(f"the connection was cut{proxy}" if proxy else CUT)
    if isinstance(root, http.client.HTTPException | urllib3.exceptions.InvalidHeader):
        return Failure("its reply is not valid HTTP, or has headers without end")
    if isinstance(error, ValueError):
        if "dependencies for SOCKS" in str(error):
            return Failure("a SOCKS proxy is set, which needs the package PySocks")
        return Failure("this address, a redirect's or a proxy's is not a valid HTTP address")
    # A host that was never there is not waited for, but one that has gone away may be back.
    return (Transient if answered_before else Failure)(f"the request failed{proxy} ({root})")


def without_secrets(url: str) -> str:
    """An address without its user, password and query, even if it is too malformed to parse."""
    if match := re.fullmatch(r"(?s)(\w+://)?(.*)@(.*)", url):
        scheme, login, rest = match.groups("")
        if "?" in login and "/" in login.partition("?")[0]:  # The @ may be part of the query.
            rest = ""
        url = scheme + ("..." if "/" in login else "") + rest
    return url.partition("?")[0]
