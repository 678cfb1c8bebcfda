"""Fast, checked loading of IDX files, the format of MNIST and its relatives.

`load` reads one file as an array. `open_dataset` opens images with their labels, and gives batches.
The examples in all docstrings assume `import numpy as np` and `import idxmap`.

Examples:
    >>> idxmap.save("numbers.idx", [3, 1, 4])
    >>> idxmap.load("numbers.idx").tolist()
    [3, 1, 4]
"""

import importlib as _importlib
import typing as _typing

from idxmap._core.errors import (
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
from idxmap._core.format.header import Header
from idxmap._core.format.read import read_header
from idxmap._core.images_labels import load_images, load_labels
from idxmap._core.load import load
from idxmap._version import __version__ as __version__

__all__ = [
    "Batches",
    "CacheError",
    "ChangedError",
    "CorruptError",
    "Dataset",
    "DatasetError",
    "DownloadError",
    "FormatError",
    "Header",
    "IdxError",
    "IdxWarning",
    "LimitError",
    "Stats",
    "TruncatedError",
    "Writer",
    "augment",
    "cache",
    "concat",
    "export_dataset",
    "import_dataset",
    "load",
    "load_images",
    "load_labels",
    "load_splits",
    "open_dataset",
    "read_header",
    "save",
]

if _typing.TYPE_CHECKING:
    from idxmap import augment, cache
    from idxmap._core.format.write import save
    from idxmap._core.format.writer import Writer
    from idxmap._dataset.batch.batches import Batches
    from idxmap._dataset.dataset import Dataset, concat
    from idxmap._dataset.stats import Stats
    from idxmap._exchange.export.exporting import export_dataset
    from idxmap._exchange.importing import import_dataset
    from idxmap._open.open_dataset import load_splits, open_dataset
else:
    # A first load usually happens in a new process, so what it does not need is imported later.
    _LAZY = {
        "Batches": "_dataset.batch.batches",
        "Dataset": "_dataset.dataset",
        "Stats": "_dataset.stats",
        "Writer": "_core.format.writer",
        "augment": "augment",
        "cache": "cache",
        "concat": "_dataset.dataset",
        "export_dataset": "_exchange.export.exporting",
        "import_dataset": "_exchange.importing",
        "load_splits": "_open.open_dataset",
        "open_dataset": "_open.open_dataset",
        "save": "_core.format.write",
    }

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'idxmap' has no attribute {name!r}")
        module = _importlib.import_module(f"idxmap.{_LAZY[name]}")
        is_module = name == _LAZY[name]
        globals()[name] = module if is_module else getattr(module, name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *__all__})
