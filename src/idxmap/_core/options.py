"""The options that every way of reading a file shares, and the limits in the environment."""

import os
import re
from typing import NamedTuple

from idxmap._core.types import MapMode, StrPath


class ReadOptions(NamedTuple):
    """The arguments of `load` that do not concern the type. They are passed on whole."""

    mmap: MapMode = True
    cache: bool | StrPath = True
    strict: bool = True
    progress: bool | None = None


DEFAULTS = ReadOptions()


def size_setting(variable: str, default: int) -> int:
    """The bytes in a variable such as 1000, 64M or 200GiB; the default if it is unset or empty."""
    setting = os.environ.get(variable, "").strip()
    if not setting:
        return default
    match = re.fullmatch(r"(\d+) *(?:([KMGT])(?:iB)?)?", setting)
    if not match:
        raise ValueError(f"{variable} is {setting!r}: expected bytes, or a size like 200GiB")
    power = " KMGT".index(match[2] or " ")
    return int(match[1]) << 10 * power
