"""Reads a size in bytes from an environment variable."""

import os
import re


def size_setting(variable: str, default: int) -> int:
    """The variable's value, such as 1000, 64M or 200GiB; the default if it is unset or empty."""
    setting = os.environ.get(variable, "").strip()
    if not setting:
        return default
    if not (match := re.fullmatch(r"(\d+) *(?:([KMGT])(?:iB)?)?", setting)):
        raise ValueError(f"{variable} is {setting!r}: expected bytes, or a size like 200GiB")
    return int(match[1]) << 10 * " KMGT".index(match[2] or " ")
