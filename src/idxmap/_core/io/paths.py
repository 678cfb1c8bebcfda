"""Takes a path from a user."""

import os
import re

from idxmap._core.errors import IdxError
from idxmap._core.types import StrPath

# One slash is enough, since pathlib makes "s3:/bucket" of "s3://bucket". One letter is a drive.
_ADDRESS = r"(?i)([a-z]+::)*[a-z][a-z0-9+.-]+:[/\\]"


def local_path(path: StrPath) -> str:
    """The path as text, with `~` expanded. An address such as s3://bucket/set is an error.

    Every public call and command passes its paths through this. A name that was found in a folder
    is not the user's, and must not come here unless it is absolute.
    """
    name = path if type(path) is str else os.fsdecode(path)
    if ":" in name and re.match(_ADDRESS, name):
        cause = "is an address, and only local paths work. Use a local copy, or mount the storage."
        raise IdxError._about(name, cause)
    return os.path.expanduser(name) if name[:1] == "~" else name
