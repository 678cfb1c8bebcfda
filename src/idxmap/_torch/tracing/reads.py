"""All that a trace has read of the program, by which any later edit of it shows."""

from collections.abc import Callable, Hashable
from typing import Any

from idxmap._native.checks import Checks
from idxmap._torch.transforms.reading import NotNative

MISSING: Any = object()
_MAX_READS = 2000  # Each is repeated for each batch.


class Reads:
    def __init__(self) -> None:
        self.are_unchanged = Checks()
        self._seen: dict[Hashable, Any] = {}

    def read(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(*arguments)`, which must have no effect, and must stay that object."""
        key = function, *map(id, arguments)
        if key not in self._seen:
            if len(self._seen) == _MAX_READS:
                raise NotNative("reads too many values")
            value = self._seen[key] = function(*arguments)
            self.are_unchanged.same(value, function, *arguments)
        return self._seen[key]

    def entry(self, mapping: Any, key: Hashable) -> Any:
        """Return a value of a dictionary, or MISSING."""
        return self.read(type(mapping).get, mapping, key, MISSING)

    def hold(self, condition: Callable[[], Any], reason: str = "reads what keeps changing") -> None:
        """Require that something is true, and stays so."""
        if self.read(condition) is not True:
            raise NotNative(reason)
