"""Bytes that follow a file's data."""

from typing import NamedTuple

from idxmap._core.advice import caller
from idxmap._core.errors import FormatError, warn
from idxmap._core.format.diagnose import expected_and_found
from idxmap._core.format.header import Header


class Surplus(NamedTuple):
    """A number of extra bytes, unpacked; or the container whose whole stream others follow."""

    nbytes: int = 0
    after: str = ""

    def report(self, name: str, header: Header, strict: bool) -> None:
        """Refuse them, or warn of them."""
        if self.after:
            cause = (
                f"trailing bytes: expected nothing after the {self.after} data, found other bytes. "
                "The compressed stream before them is whole."
            )
        else:
            sizes = expected_and_found(header, header.offset + header.nbytes + self.nbytes)
            cause = (
                f"trailing bytes: {sizes}. "
                "The header may be wrong, or bytes may have been put in anywhere."
            )
        if not strict:
            warn(name, f"{cause} The extra bytes were ignored.")
            return
        if self.after and caller().lenient:
            cause += f" With {caller().lenient} the extra bytes are ignored."
        raise FormatError._about(name, cause)
