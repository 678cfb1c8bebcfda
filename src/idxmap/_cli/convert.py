"""idxmap convert."""

import os
import re
from argparse import Namespace

from idxmap._cli.output import print_written
from idxmap._core.errors import IdxError
from idxmap._core.format.decode import decode_to_sink, read_through
from idxmap._core.format.header import describe_array, encode_header
from idxmap._core.format.npy import map_npy, npy_header
from idxmap._core.format.read import open_idx
from idxmap._core.format.target import Target
from idxmap._core.format.write import checked_array, open_output, stored_type, write_values
from idxmap._core.io.paths import local_path
from idxmap._core.io.staging import overwrite_advice
from idxmap._core.options import ReadOptions
from idxmap._core.types import Writable

_FOREIGN_NAME = r"(\.(npz|npy\.\w+|csv|txt|json|png|h5|pkl|pt|zst|lz4|7z|tgz|tar(\.\w+)?)|[/\\])$"


def _from_idx(source: str, file: Writable, to_npy: bool, strict: bool) -> str:
    with open_idx(source, ReadOptions(strict=strict)) as reader:
        header = reader.header
        reader.check_readable()
        if to_npy:
            target = Target(header.dtype.newbyteorder("="))
            file.write(npy_header(target.dtype, header.shape))
            decode_to_sink(reader, target, file.write)
        else:
            file.write(encode_header(header.dtype, header.shape))
            read_through(reader, file.write)
    reader.warn_of_surplus()
    return describe_array(header.dtype, header.shape)


def _write(source: str, file: Writable, output: str, strict: bool) -> str:
    to_npy = output.lower().endswith(".npy")
    array = map_npy(source)
    if array is None:
        return _from_idx(source, file, to_npy, strict)
    if to_npy:
        raise IdxError._about(source, "is a .npy file already. Name an IDX file as OUT.")
    array = checked_array(output, array)
    stored = stored_type(output, array)
    file.write(encode_header(stored, array.shape))
    write_values(file.write, array, stored)
    return describe_array(stored, array.shape)


def convert(options: Namespace) -> None:
    """Convert between IDX, its containers and .npy."""
    source = local_path(options.input)
    output = local_path(options.output)
    if os.path.lexists(output) and not options.force:
        raise IdxError._about(output, f"already exists. {overwrite_advice()}")
    if re.search(_FOREIGN_NAME, output, re.IGNORECASE):
        raise IdxError._about(
            output, "only IDX and plain .npy can be written. Choose another name."
        )
    with open_output(output) as file:  # Outermost: Windows cannot replace IN while that is open.
        written = _write(source, file, output, options.strict)
    print_written(output, written)
