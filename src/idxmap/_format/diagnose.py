"""Finds the explanation that a bad file's bytes support. Only imported once a file has failed."""

from typing import NamedTuple

from idxmap._errors import SOUND, IdxError, printable
from idxmap._format.evidence import Evidence, Symptom
from idxmap._format.explanations import EXPLANATIONS
from idxmap._format.header import describe_array


class Diagnosis(NamedTuple):
    error: type[IdxError]
    cause: str
    usable: bool
    """Whether the declared data may be given to a caller who is not strict."""

    def about(self, name: str) -> IdxError:
        return self.error._about(name, self.cause)


class _Fields:
    """What a message may mention. Only the fields that it uses are worked out."""

    def __init__(self, file: Evidence, clue: str | bool) -> None:
        self._file, self._clue = file, clue

    def __getitem__(self, field: str) -> object:
        return getattr(self, field)()

    def clue(self) -> str | bool:
        return self._clue

    def container(self) -> str:
        return self._file.compression or "compressed"

    def inside(self) -> str:
        return f" inside the {self._file.compression}" if self._file.compression else ""

    def expected(self) -> str:
        header = self._file.header
        return f"expected {header.nbytes:,} bytes of data ({describe_array(*header[:2])})"

    def sizes(self) -> str:
        if self._file.length is None:
            return f"{self.expected()}, found {'more' if self._file.surplus else 'fewer'}"
        return f"{self.expected()}, found {self._file.found:,}"

    def trailing(self) -> str:
        return "runs on far past its declared size" if self._file.runaway else "trailing bytes"

    def surplus(self) -> str:
        return printable(self._file.surplus[:32].decode("utf-8", "replace"))

    def member_count(self) -> int:
        return len(self._file.members)

    def members(self) -> str:
        from idxmap._format.archives import listing

        return listing(self._file.members)


def find_cause(file: Evidence) -> Diagnosis | None:
    """The first explanation that fits. Only TOO_LARGE and DAMAGED may have none."""
    if file.symptom is Symptom.TOO_LARGE and file.length and not file.extra:
        return None  # It is as large as it says.
    for row in EXPLANATIONS:
        if file.symptom in row.symptoms and (clue := row.clue(file)):
            cause = row.message.format_map(_Fields(file, clue))
            has_extra = file.symptom in Symptom.LONG | Symptom.TAIL
            if usable := bool(row.verdict) and has_extra and not file.runaway:
                cause += f" {row.verdict}"
            elif row.verdict == SOUND:
                cause += " There are too many to ignore: unpack it first."
            return Diagnosis(row.error, cause, usable)
    return None
