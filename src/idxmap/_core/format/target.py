"""Which type a caller's options call for, given the type that a file stores."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from idxmap._core.errors import IdxError
from idxmap._core.format.header import DTYPES, Header
from idxmap._core.types import DType

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

FLOAT32 = np.dtype("<f4")


class Target(NamedTuple):
    """The form of the values that come out."""

    dtype: DType
    scaled: bool = False


class Request:
    """The `dtype` and `normalize` options, worked out for each stored type.

    `normalize=None` scales uint8 and leaves other types alone. `accept` may refuse a header.
    """

    def __init__(
        self,
        dtype: DTypeLike | None = None,
        normalize: bool | None = False,
        accept: Callable[[str, Header], None] | None = None,
    ) -> None:
        self._native = isinstance(dtype, str) and dtype == "native"
        self.dtype: DType | None = None
        if dtype is not None and not self._native:
            self.dtype = np.dtype(dtype)
        self._normalize = normalize
        self._accept = accept
        if self.dtype is not None and self.dtype.kind not in "biuf":
            raise ValueError(f"dtype must be a real number type or 'native', not {self.dtype}")
        self.if_plain = {stored: self._target(stored, False) for stored in DTYPES.values()}
        self.if_compressed = {stored: self._target(stored, True) for stored in DTYPES.values()}
        self.entry_targets = tuple(dict.fromkeys(self.if_compressed.values()))

    def _target(self, stored: DType, compressed: bool) -> Target:
        if self._native:
            return Target(stored.newbyteorder("="))
        scaled = self._normalize is not False and stored.char == "B"
        if self.dtype is not None:
            return Target(self.dtype, scaled and self.dtype.kind == "f")
        if not compressed and not scaled:
            return Target(stored)
        if stored.itemsize < 4 or stored.char == "f":
            return Target(FLOAT32, scaled)
        return Target(stored.newbyteorder("<"))  # float32 would change int32 and float64.

    def resolve(self, name: str, header: Header) -> Target:
        """The target for this file, or an error if the options do not suit it."""
        if self._accept:
            self._accept(name, header)
        targets = self.if_compressed if header.compression else self.if_plain
        target = targets[header.dtype]
        if self._normalize and not target.scaled:
            cause = (
                f"normalize=True divides uint8 by 255 into a float type, but this would turn "
                f"{header.dtype.name} into {target.dtype.name}. Load it without normalize."
            )
            raise IdxError._about(name, cause)
        return target


class _KeepType(Request):
    """The stored type, in whichever byte order needs the least work."""

    def _target(self, stored: DType, compressed: bool) -> Target:
        return Target(stored.newbyteorder("=") if compressed else stored)


# Making a request takes as long as mapping a file, so equal options share one.
request_for: Callable[..., Request] = lru_cache(maxsize=64, typed=True)(Request)
keep_type: Callable[..., Request] = cache(_KeepType)
