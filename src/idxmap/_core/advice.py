"""Words a remedy for whoever made the call, so that a message offers only what can be done.

A function takes `strict=False`, a command takes `--no-strict`, and a stand-in takes neither.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Caller(NamedTuple):
    """How the caller spells each option; "" for one that it lacks."""

    lenient: str = ""
    no_cache: str = ""
    cache_folder: str = ""
    download: str = ""
    is_command: bool = False


_FUNCTION = Caller("strict=False", "cache=False", "cache=FOLDER", "download=True")
_current = ContextVar("caller", default=_FUNCTION)
caller = _current.get


@contextmanager
def called_by(who: Caller) -> Iterator[None]:
    token = _current.set(who)
    try:
        yield
    finally:
        _current.reset(token)


def in_python(remedy: str) -> str:
    """A remedy that names a function, which is of no use on the command line."""
    return "" if caller().is_command else remedy


def spelled(option: str, value: object) -> str:
    """Such as `size=28` or `--size 28`, for an option that functions and commands share."""
    if not caller().is_command:
        return f"{option}={value!r}"
    flag = "--" + option.replace("_", "-")
    if value is True:
        return flag
    if isinstance(value, tuple):
        value = "x".join(map(str, value))
    return f"{flag} {value}"


def passing(option: str) -> str:
    """Such as "pass cache=False"; or "" for an option that the caller lacks."""
    return f"pass {option}" if option else ""


def either(*remedies: str) -> str:
    """A sentence that offers the remedies that are not empty."""
    *others, last = filter(None, remedies)
    sentence = f"{', '.join(others)}, or {last}" if others else last
    return f"{sentence[0].upper()}{sentence[1:]}."
