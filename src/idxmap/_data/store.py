"""Stand-ins of format 1, as `torch.save` stored them, name this class by this path."""

from typing import NamedTuple


class Origin(NamedTuple):
    """The files of images and of labels."""

    paths: tuple[str, str]
    stamps: tuple[bytes | None, ...]
    transposed: bool
    first_label: int
