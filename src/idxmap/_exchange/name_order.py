"""The order and the names of files and folders, alike on every system."""

import re
import unicodedata

_DIGITS = re.compile(rb"0*(\d+)")


def _by_length(digits: re.Match[bytes]) -> bytes:
    return b"0%c%b" % (min(len(digits[1]), 255), digits[1])


def sort_key(name: str) -> bytes:
    """Numbers sort as numbers, and letters without regard to case. `name_in` undoes it.

    One short bytes object for each name keeps a listing of millions small.
    """
    folded = unicodedata.normalize("NFC", name).casefold().encode(errors="replace")
    return _DIGITS.sub(_by_length, folded) + b"\0" + name.encode(errors="surrogatepass")


def name_in(key: bytes) -> str:
    return key.partition(b"\0")[2].decode(errors="surrogatepass")
