"""Clues that a file is text, or was treated as text on its way."""

import base64
import codecs
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from idxmap._errors import printable
from idxmap._format.evidence import Evidence, Finding, Symptom
from idxmap._format.header_clues import header_of, starts_a_file
from idxmap._format.value_clues import is_displaced

_SAMPLE_BYTES = 2048
_COUNTED_BYTES = 16 << 20
_COUNTED = b"\r\n", b"\n\r", b"\r", b"\x0c", b"\x0e"
_REPLACEMENT = "\ufffd".encode()
_WINDOWS_BYTES = {ord(bytes([byte]).decode("cp1252", "replace")): byte for byte in range(128, 160)}


def _as_text(data: bytes) -> str:
    """The start of a text, or "" if the bytes are not one."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data[:_SAMPLE_BYTES].decode("utf-16" if wide else "utf-8-sig", "replace")
    control = re.search(r"[\0-\x08\x0e-\x1a\x1c-\x1f]", text)
    return "" if control or text.count("\ufffd") > len(text) // 4 else text.lstrip()


def text(pattern: str) -> Callable[[Evidence], Finding]:
    """The clue that the file is text which starts like this. It finds the first words."""

    def clue(file: Evidence) -> Finding:
        words = _as_text(file.start)
        return bool(words and re.match(pattern, words, re.IGNORECASE)) and printable(words[:48])

    return clue


def _hex_bytes(digits: str) -> bytes:
    match = re.match(r"(?:[0-9a-fA-F]{2})*", digits)
    return bytes.fromhex(match[0] if match else "")


def plain_hex(file: Evidence) -> Finding:
    return starts_a_file(_hex_bytes(re.sub(r"\s", "", _as_text(file.start))))


def other_hex(file: Evidence) -> Finding:
    """Hexadecimal as source code has it, with separators, or in swapped pairs as od shows it."""
    words = _as_text(file.start)
    if re.match(r"""b?['"]?\\x(00\\x00|1f\\x8b)""", words):
        return True
    data = _hex_bytes(re.sub(r"^[^{]*\{|0x|[\s,:\[-]", "", words))
    swapped = bytes(data[at ^ 1] for at in range(len(data) & ~1))
    return starts_a_file(data) or starts_a_file(swapped)


def base64_text(file: Evidence) -> Finding:
    words = re.sub(r'^(data:[^,]*,|-----BEGIN.*|begin-base64.*|b?[\'"])', "", _as_text(file.start))
    match = re.match(r"(?:[\w+/-]{4})*", re.sub(r"\s", "", words), re.ASCII)
    return starts_a_file(base64.urlsafe_b64decode(match[0] if match else ""))


def _as_bytes(characters: str) -> bytes:
    """Undo a decoding with one byte a character. Bytes that it lost become question marks."""
    return characters.translate(_WINDOWS_BYTES).encode("latin-1", "replace")


def _starts_a_decoded_file(characters: str) -> bool:
    # What the second byte of gzip's magic and the first of xz's became depends on the code page.
    packed = re.match(r"\x1f[^\0-\x7f]\x08|[^\0-\x7f]7zXZ\0", characters)
    return bool(packed) or starts_a_file(_as_bytes(characters[:64]))


def _is_utf8(file: Evidence) -> bool:
    try:
        characters = codecs.getincrementaldecoder("utf-8")().decode(file.start)
    except UnicodeDecodeError:
        return False
    if characters.isascii():
        return False
    if file.symptom is not Symptom.DAMAGED and not _starts_a_decoded_file(
        characters.removeprefix("\ufeff")
    ):
        return False
    # Bytes above 127 are all but never valid UTF-8 by chance, once there are a few of them.
    end = file.header.offset + file.header.nbytes if file.declared else None
    if len(re.findall(r"[^\0-\x7f]", characters[:end])) >= 4 or _REPLACEMENT in file.start[1:24]:
        return True
    header = header_of(_as_bytes(characters[:64]))
    growth = len(file.start) - len(characters)
    return header is not None and file.has_length(header.offset + header.nbytes + growth)


def reencoded(file: Evidence) -> Finding:
    if file.symptom is Symptom.NO_HEADER:
        for codec in "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be":
            with suppress(UnicodeDecodeError):
                characters = file.start[:256].decode(codec).removeprefix("\ufeff")
                if _starts_a_decoded_file(characters):
                    return codec[:6].upper()
    return _is_utf8(file) and "UTF-8"


def _count_if_all_crlf(file: Evidence) -> tuple[int, int]:
    """The number of CR LF, or 0 if some LF stands alone; and how many bytes were looked at."""
    pairs, seen, last = 0, 0, b""
    for piece in file.scan():
        if b"\n" in piece:
            if (count := (last + piece).count(b"\r\n")) < piece.count(b"\n"):
                return 0, seen
            pairs += count
        seen, last = seen + len(piece), piece[-1:]
    return pairs, seen


def added_returns(file: Evidence) -> Finding:
    """Every LF follows a CR, and taking those out would explain the length."""
    if not file.length and file.symptom is not Symptom.DAMAGED:
        return None
    pairs, seen = _count_if_all_crlf(file)
    if not pairs:
        return None
    if file.symptom is Symptom.DAMAGED:
        return pairs >= 3  # In packed data, one LF in 256 follows a CR.
    # The header may be among the bytes that changed.
    header = header_of(file.start[:64].replace(b"\r\n", b"\n"))
    if not header or not file.length:
        return None
    extra = file.length - header.offset - header.nbytes
    return extra > 0 and (extra <= pairs or (seen < file.length and pairs >= 8))


def dropped_returns(file: Evidence) -> Finding:
    """There is no CR, or hardly a CR LF, although bytes that should be as common are frequent."""
    counts: Counter[bytes] = Counter()
    seen = 0
    for piece in file.scan(_COUNTED_BYTES):
        counts.update({part: piece.count(part) for part in _COUNTED})
        seen += len(piece)
        if counts[b"\r\n"] > 3 + counts[b"\n\r"] / 4:
            return None
    # A few pairs remain, where CR CR LF stood.
    left = counts[b"\r\n"]
    expected = counts[b"\n\r"] if counts[b"\r"] else min(counts[b"\x0c"], counts[b"\x0e"])
    clear = expected >= 10 + 10 * left
    if file.symptom is Symptom.DAMAGED:
        return clear
    if not file.length or not 0 < -file.extra <= 4 * (expected + 1) * file.length / max(seen, 1):
        return None
    return clear or (3 * left <= expected and is_displaced(file))
