"""Writes a dataset as CSV, .npz or PNG files."""

import os
import re

from idxmap._advice import in_python
from idxmap._dataset.dataset import Dataset
from idxmap._errors import IdxError
from idxmap._exchange.arrays import export_npz
from idxmap._exchange.csv_file import export_csv
from idxmap._format.containers import SUFFIXES
from idxmap._io.staging import staged
from idxmap._types import StrPath


def export_dataset(dataset: Dataset, target: StrPath, *, force: bool = False) -> None:
    """Write a dataset for other programs. Importing the result gives the same dataset.

    Args:
        dataset: Any dataset or view.
        target: A name that ends in .csv (also .csv.gz and its like) or in .npz; or a folder, for
            PNG files in a folder for each class.
        force: Overwrite the file, or an earlier export in the folder.

    Raises:
        IdxError: The target exists or has an unknown suffix, or PNG cannot hold the images.
            Nothing is left behind.

    Examples:
        >>> ds = idxmap.Dataset(np.zeros((3, 28, 28), np.uint8), [3, 1, 4])
        >>> idxmap.export_dataset(ds, "digits.npz")
        >>> with np.load("digits.npz") as arrays:
        ...     print(arrays["x_train"].shape, arrays["y_train"])
        (3, 28, 28) [3 1 4]
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a Dataset first, not {type(dataset).__name__}")
    folder, name = os.path.split(path := os.path.expanduser(target))
    if name.lower().endswith((".csv", *(f".csv{suffix}" for suffix in SUFFIXES))):
        with staged(folder, force) as stage:
            export_csv(dataset._samples, stage, name)
    elif name.lower().endswith(".npz"):
        with staged(folder, force) as stage:
            export_npz(dataset._samples, stage.claim(name))
    elif re.search(r".\.[a-zA-Z]\w{0,7}$", name) and not os.path.isdir(path):
        cause = f"expected .csv, .npz or a folder. If it is to be a folder, end it with {os.sep}."
        raise IdxError._about(path, cause + in_python(" For IDX files, use the dataset's save."))
    else:
        from idxmap._exchange.pictures import export_pictures

        with staged(path, force) as stage:
            export_pictures(dataset._samples, stage)
