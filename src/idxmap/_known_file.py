"""A file that other processes open again, and must find the same."""

import os
from typing import NamedTuple, Self

from idxmap._format.target import Request
from idxmap._io.identity import Identity, identify, require_same
from idxmap._io.source import absolute
from idxmap._load import fetch
from idxmap._options import ReadOptions
from idxmap._types import Array, StrPath


class KnownFile(NamedTuple):
    path: str
    identity: Identity | None
    """None for a pipe."""
    options: ReadOptions

    @classmethod
    def at(cls, path: StrPath, options: ReadOptions) -> Self:
        """As it is now. The paths outlive a change of directory."""
        if options.cache and not isinstance(options.cache, bool):
            options = options._replace(cache=absolute(os.path.expanduser(options.cache)))
        return cls(absolute(path), identify(absolute(path)), options)

    def read(self, request: Request, since: str = "the dataset was opened") -> Array:
        array = fetch(self.path, request, self.options)
        require_same(self.path, self.identity, since)
        return array
