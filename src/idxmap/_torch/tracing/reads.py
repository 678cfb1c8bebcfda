"""All that a trace has read of the program, by which any later edit of it shows."""

from collections.abc import Callable, Hashable
from functools import partial
from operator import call, is_
from typing import Any

from idxmap._torch.transforms.reading import NotNative

MISSING: Any = object()
_MAX_READS = 2000  # Each is repeated for each batch.


class Reads:
    def __init__(self) -> None:
        self._readers: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._seen: dict[Hashable, Any] = {}

    def read(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, which must have no effect, and must stay that object."""
        key = function, *map(id, arguments)
        if key not in self._seen:
            if len(self._readers) == _MAX_READS:
                raise NotNative("reads too many values")
            reader = partial(function, *arguments)
            self._seen[key] = reader()
            self._readers.append(reader)
            self._values.append(self._seen[key])
        return self._seen[key]

    def entry(self, mapping: Any, key: Hashable) -> Any:
        """Return a value of a dictionary, or MISSING."""
        return self.read(type(mapping).get, mapping, key, MISSING)

    def hold(self, condition: Callable[[], Any], reason: str = "reads what keeps changing") -> None:
        """Require that something is true, and stays so."""
        if self.read(condition) is not True:
            raise NotNative(reason)

    def are_unchanged(self) -> bool:
        """It stops at the first change, so a reader may rely on the earlier ones."""
        try:
            return all(map(is_, map(call, self._readers), self._values))
        except Exception:  # Such as for an attribute that has been deleted.
            return False
