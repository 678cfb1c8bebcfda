"""The header of a .npy file, version 1.0.

Spelled out here because cache entries are checked against these exact bytes, which NumPy's own
writer does not promise to keep.
"""

from idxmap._types import DType

_PREFIX = b"\x93NUMPY\x01\x00"


def npy_header(dtype: DType, shape: tuple[int, ...]) -> bytes:
    """The bytes before the data, padded to a multiple of 64."""
    text = f"{{'descr': '{dtype.str}', 'fortran_order': False, 'shape': {shape}, }}"
    text += " " * (-(len(_PREFIX) + 3 + len(text)) % 64) + "\n"
    return _PREFIX + len(text).to_bytes(2, "little") + text.encode()
