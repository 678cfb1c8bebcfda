"""Fast, checked loading of IDX files, the format of MNIST and its relatives."""

import importlib as _importlib
import typing as _typing

from idxmap._errors import (
    CacheError,
    ChangedError,
    CorruptError,
    DatasetError,
    DownloadError,
    FormatError,
    IdxError,
    IdxWarning,
    LimitError,
    TruncatedError,
)
from idxmap._format.header import Header
from idxmap._load import load

__version__ = "0.1.0"
__all__ = [
    "CacheError",
    "ChangedError",
    "CorruptError",
    "DatasetError",
    "DownloadError",
    "FormatError",
    "Header",
    "IdxError",
    "IdxWarning",
    "LimitError",
    "TruncatedError",
    "cache",
    "load",
    "load_images",
    "load_labels",
    "read_header",
    "save",
]

if _typing.TYPE_CHECKING:
    from idxmap import cache
    from idxmap._format.stream import read_header
    from idxmap._format.write import save
    from idxmap._roles import load_images, load_labels
else:
    # A first load usually happens in a new process, which should import only what it uses.
    _LAZY = {
        "cache": "cache",
        "load_images": "_roles",
        "load_labels": "_roles",
        "read_header": "_format.stream",
        "save": "_format.write",
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'idxmap' has no attribute {name!r}")
        module = _importlib.import_module(f"idxmap.{_LAZY[name]}")
        globals()[name] = module if name == "cache" else getattr(module, name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
