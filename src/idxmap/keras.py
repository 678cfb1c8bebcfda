"""Datasets for Keras 3."""

from idxmap._core.errors import require_extra as _require_extra

with _require_extra("keras"):
    from idxmap._keras import KerasDataset

__all__ = ["KerasDataset"]
