"""NumPy's .npy files."""

import os

import numpy as np

from idxmap._core.errors import FormatError, printable
from idxmap._core.types import Array, DType

NPY_MAGIC = b"\x93NUMPY"
_PREFIX = NPY_MAGIC + b"\x01\x00"


def npy_header(dtype: DType, shape: tuple[int, ...]) -> bytes:
    """The bytes before the data in version 1.0, padded to a multiple of 64.

    Cache entries are checked against these exact bytes, which NumPy does not promise to keep.
    """
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (-(len(_PREFIX) + 3 + len(text)) % 64) + "\n"
    return _PREFIX + len(text).to_bytes(2, "little") + text.encode()


def map_npy(path: str) -> Array | None:
    """None for a file of another kind."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        if file.read(len(NPY_MAGIC)) != NPY_MAGIC:
            return None
    try:
        array: Array = np.load(path, mmap_mode="r")
    except Exception as error:  # NumPy raises many kinds for a damaged header.
        cause = f"a .npy file that is cut short, damaged or not numbers ({printable(str(error))})."
        raise FormatError._about(path, cause) from error
    return array
