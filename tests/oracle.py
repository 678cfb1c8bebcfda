"""What a file holds according to the standard library, to judge idxmap on arbitrary bytes."""

import bz2
import io
import lzma
import struct
import zipfile
import zlib

import numpy as np
from helpers import CODES, assert_same

import idxmap

DECODERS = {
    b"\x1f\x8b": lambda: zlib.decompressobj(31),
    b"\xfd7": lzma.LZMADecompressor,
    b"BZ": bz2.BZ2Decompressor,
}


def unpack(data):
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        return unpack(archive.read(max(archive.infolist(), key=lambda member: member.file_size)))
    if (new_decoder := DECODERS.get(data[:2])) is None:
        return data
    inner = b""
    while data:
        decoder = new_decoder()
        inner += decoder.decompress(data)
        assert decoder.eof
        data = decoder.unused_data.lstrip(b"\0")
    return unpack(inner)


def check_right_or_refused(data, origin):
    """Loading `origin`, which holds `data`, must give its values or a printable IdxError."""
    try:
        array, wide = idxmap.load(origin(), dtype="native"), idxmap.load(origin(), dtype="f8")
    except idxmap.IdxError as error:
        assert str(error).isprintable()
        return
    raw = unpack(data)
    (kind,) = (kind for kind, code in CODES.items() if bytes([0, 0, code]) == raw[:3])
    shape = struct.unpack_from(f">{raw[3]}I", raw, 4)
    expected = np.frombuffer(raw, ">" + kind, offset=4 + 4 * raw[3]).reshape(shape)
    assert_same(array, expected)
    with np.errstate(invalid="ignore"):
        assert np.array_equal(wide.ravel(), expected.ravel().astype("f8"), equal_nan=True)
