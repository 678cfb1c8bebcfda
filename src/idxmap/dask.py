"""IDX files as lazy Dask arrays."""

from idxmap._core.errors import require_extra as _require_extra

with _require_extra("dask"):
    from idxmap._dask import from_idx

__all__ = ["from_idx"]
