"""Every bad file gets an error that names it and the cause."""

import io
import pickle
import re
import struct
import tracemalloc

import numpy as np
import pytest
from helpers import (
    CONTAINERS,
    WRAPPERS,
    assert_same,
    encode,
    files_in,
    gz,
    header,
    pixels,
    posix_only,
    tarred,
    zipped,
)

import idxmap
from idxmap import CorruptError, FormatError, LimitError, TruncatedError

NOISE = pixels(20, 9, 8)
LABELS = pixels(200) % 10
DATA = NOISE.tobytes()
RAW = encode(NOISE)


def saved(save, *arrays):
    save(file := io.BytesIO(), *arrays)
    return file.getvalue()


def encrypted():
    data = bytearray(zipped({"a": RAW}))
    data[data.rindex(b"PK\1\2") + 8] |= 1
    return bytes(data)


def text_mode(values):
    return encode(values).replace(b"\n", b"\r\n")


class Pipe:
    """An open file that can only be read."""

    def __init__(self, data):
        self.read = io.BytesIO(data).read


# A file, what its message must say, and the error if that is not a FormatError.
REFUSED = [
    (saved(np.savez, pixels(3), pixels(3)), r"arr_1.*\.npz"),
    (zipped({"one": RAW, "two": RAW}), r"zip of 2 files \(one, two\)"),
    (zipped({}), "empty zip"),
    (encrypted(), "password"),
    (b"PK\7\x08" + zipped({"a": RAW})[:900], "split", TruncatedError),
    (b"", "empty"),
    (RAW[:3], "header.*found 3", TruncatedError),
    (RAW[:9], "header.*found 9", TruncatedError),
    (tarred({"one": RAW}), "tar archive"),
    (saved(np.save, pixels(3)), r"np\.load"),
    (b"\x28\xb5\x2f\xfd" + DATA, "Zstandard"),
    (b"\x04\x22\x4d\x18" + DATA, "LZ4"),
    (b"\x1f\x9d\x90" + DATA, r"\.Z"),
    (b"7z\xbc\xaf\x27\x1c" + DATA, "7-Zip"),
    (b"Rar!\x1a\7\0" + DATA, "RAR"),
    (b"\x89PNG\r\n\x1a\n" + DATA, "PNG"),
    (b"\xff\xd8\xff\xe0" + DATA, "JPEG"),
    (b"\x89HDF\r\n\x1a\n" + DATA, "h5py"),
    (b"PAR1" + DATA, "Parquet"),
    (b"MATLAB 5.0 MAT-file" + DATA, "loadmat"),
    (pickle.dumps(NOISE, 2), "pickle"),
    (pickle.dumps((NOISE, LABELS), 4), "pickle"),
    (b"\0\5\x16\7" + DATA, r"'\._'"),
    (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    (b"../.git/annex/objects/Xk/MD5E-s1--ab\n", "git annex get"),
    (b"\xef\xbb\xbf\r\n <HTML><body>Sign in", "web page"),
    (b'<?xml version="1.0"?><Error/>', "server"),
    (b"404: Not Found", "text that starts '404: Not Found'"),
    (b"../store/labels", "text that starts '../store/labels'"),
    (encode(LABELS).hex(" ", -2).encode(), "text that starts '0000 0801"),
    (b"5,0,0,255\n" * 200, "text that starts '5,0,0,255.*idxmap import"),
    ("label;größe\r\n".encode("utf-16"), "text that starts 'label;größe"),
    (header(8, 20, 9, 8, order="<") + DATA, r"little-endian.*\(20, 9, 8\)"),
    (header(8, 1440, order="<") + DATA, r"little-endian.*\(1440,\)"),
    (header(8, 65536, order="<") + bytes(65536), r"little-endian.*\(65536,\)"),
    (struct.pack("<4I", 2051, 20, 9, 8) + DATA, r"little-endian.*\(20, 9, 8\)"),
    (struct.pack("<I", 2051) + RAW[4:], r"little-endian.*\(20, 9, 8\)"),
    (b"\0\0\x08\1" + RAW[4:], r"1 dimensions.*\(20, 9, 8\)"),
    (b"\0\0\x08\3" + encode(LABELS)[4:], r"3 dimensions.*\(200,\)"),
    (header(0x0A, 1) + b"\0", "type code.*found 00 00 0a 01"),
    (bytes(4096), "found 00 00 00 00.*never filled"),
    (LABELS.tobytes(), r"without a header.*np\.fromfile"),
    (header(8, 2**31, 2**31, 4), "too large", LimitError),
    (header(8, *[1] * 255) + b"\0", "255 dimensions", LimitError),
    (header(8, 200) + LABELS.astype("<i4").tobytes(), "4 times.*32 bits"),
    (header(8, 200) + LABELS.astype("<i8").tobytes(), "8 times.*64 bits"),
    (header(0x0D, 200) + LABELS.astype(">f8").tobytes(), "2 times.*64 bits"),
    (header(8, 200) + np.eye(10, dtype="u1")[LABELS].tobytes(), "10 times.*one-hot"),
    (RAW + DATA * 2, "3 colour channels, or more items"),
    (header(8, 300, 4, 4) + pixels(300, 17).tobytes(), "17 bytes for each item, not 16"),
    (RAW[:-1], "truncated: expected 1,440 bytes.*found 1,439", TruncatedError),
    (gz(RAW)[:720], r"truncated: expected 1,440 bytes.*found [67]\d\d\.", TruncatedError),
    (gz(RAW)[:-8], "truncated", TruncatedError),
]


@pytest.mark.parametrize("case", REFUSED, ids=lambda case: case[1][:30])
def test_the_cause_is_named_inside_any_container_and_strict_changes_nothing(write, cache_dir, case):
    content, says, error = (*case, FormatError)[:3]
    for wrap in WRAPPERS.values():
        data = wrap(content)
        path = write(data)
        for origin, name in (path, path), (io.BytesIO(data), "<BytesIO>"), (Pipe(data), "<Pipe>"):
            with pytest.raises(error) as caught:
                idxmap.load(origin, strict=wrap is gz)
            message = str(caught.value)
            assert message.startswith(f"{name}: ")
            assert re.search(says, message.removeprefix(f"{name}: ")), message
            assert "strict=False" not in message
            assert str(pickle.loads(pickle.dumps(caught.value))) == message
    assert files_in(cache_dir) == []


@pytest.mark.parametrize("wrap", [bytes, gz])
@pytest.mark.parametrize(
    "values",
    [NOISE, NOISE[:10], LABELS + 1, np.r_[np.zeros(3_000_000, "u1"), 10, 0].astype("u1")],
    ids=["images", "LF in the header", "labels", "one late LF"],
)
def test_a_copy_in_text_mode_is_refused_even_if_not_strict(write, wrap, values):
    with pytest.raises(FormatError, match="text mode"):
        idxmap.load(write(wrap(text_mode(values))), strict=False)


@pytest.mark.parametrize("wrap", [bytes, gz])
@pytest.mark.parametrize("extra", [b"\0", bytes(512), b"\r\n", RAW, DATA[:72]], ids=len)
def test_nothing_is_promised_of_data_with_bytes_after_it(write, wrap, extra):
    path = write(wrap(RAW + extra))
    sizes = f"expected 1,440 bytes.*found {1440 + len(extra):,}"
    for _ in "built", "served":
        with pytest.raises(FormatError, match=sizes) as refusal:
            idxmap.load(path)
        assert "strict" not in str(refusal.value)
        with pytest.warns(idxmap.IdxWarning, match=f"{sizes}.*may be wrong"):
            assert_same(idxmap.load(path, strict=False).astype("u1"), NOISE)


def test_not_being_strict_is_advised_for_bytes_after_a_whole_stream(write):
    path = write(gz(RAW) + b"signature")
    for _ in "built", "served":
        with pytest.raises(FormatError, match=r"after the gzip data.*strict=False"):
            idxmap.load(path)
        with pytest.warns(idxmap.IdxWarning, match="after the gzip data"):
            assert_same(idxmap.load(path, strict=False).astype("u1"), NOISE)


def test_an_open_file_is_examined_from_where_it_stood():
    file = io.BytesIO(b"skip" + gz(text_mode(NOISE)))
    file.seek(4)
    with pytest.raises(FormatError, match="text mode"):
        idxmap.load(file)


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_download_cut_anywhere_is_truncated(container):
    data = CONTAINERS[container](encode(pixels(60)))
    for length in range(1, len(data)):
        with pytest.raises(TruncatedError, match="truncated"):
            idxmap.load(io.BytesIO(data[:length]))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_flipped_bit_is_corruption(write, cache_dir, container):
    data = bytearray(CONTAINERS[container](encode(pixels(2000, 28, 28))))
    data[len(data) // 2] ^= 1
    with pytest.raises(CorruptError, match="corrupt"):
        idxmap.load(write(bytes(data)))
    assert files_in(cache_dir) == []


def test_a_folder(tmp_path):
    with pytest.raises(FormatError, match=r"is a folder.*open_dataset"):
        idxmap.load(tmp_path)


EVIL = "\x1b[2J\x07\x9b\u202e"


@pytest.mark.parametrize(
    "content",
    [f"p\x1b[2J\u202e{'x' * 40}".encode(), zipped({EVIL: b"", "b": b""})],
    ids=["text", "zip"],
)
def test_what_a_file_says_is_escaped(write, content):
    with pytest.raises(FormatError, match=r"\\x1b\[2J") as caught:
        idxmap.load(write(content))
    assert str(caught.value).isprintable()


@posix_only
def test_a_files_name_is_escaped(write):
    with pytest.raises(FormatError, match=r"\\x1b\[2J") as caught:
        idxmap.load(write(b"", EVIL + "\n"))
    assert str(caught.value).isprintable()


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_claim_beyond_the_container_is_refused_before_any_allocation(write, cache_dir, container):
    path = write(CONTAINERS[container](header(8, 4_000_000, 28, 28)))
    tracemalloc.start()
    try:
        for cache in True, False:
            with pytest.raises(TruncatedError, match=r"3,136,000,000 bytes.*found 0"):
                idxmap.load(path, cache=cache)
        with (
            open(path, "rb") as file,
            pytest.raises(TruncatedError, match=r"3,136,000,000 bytes.*found 0"),
        ):
            idxmap.load(file)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()
    assert not cache_dir.exists()


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_best_compression_is_not_taken_for_a_lie(write, container):
    path = write(CONTAINERS[container](header(8, 20_000_000) + bytes(20_000_000)))
    assert not idxmap.load(path, dtype="native", cache=False).any()


def test_decoded_size_limit(write, monkeypatch):
    with pytest.raises(LimitError, match="limit is 68,719,476,736"):
        idxmap.load(Endless(header(8, 2**18, 2**18 + 1), DATA))
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "5KiB")
    with pytest.raises(LimitError, match=r"5,760 bytes.*5,120.*IDXMAP_MAX_BYTES"):
        idxmap.load(write(gz(RAW)))
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "5760")
    assert (
        idxmap.load(write(gz(RAW))).tobytes() == np.frombuffer(DATA, "u1").astype("<f4").tobytes()
    )
    monkeypatch.setenv("IDXMAP_MAX_BYTES", "1")
    assert idxmap.load(write(RAW)).tobytes() == DATA


class Endless:
    def __init__(self, start, repeated):
        self.data, self.repeated, self.given = start, repeated, 0

    def read(self, size):
        part, self.data = self.data[:size], self.data[size:] or self.repeated
        self.given += len(part)
        assert self.given < 100e6
        return part


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    ("start", "repeated"),
    [(RAW, DATA), (gz(RAW), gz(DATA)), (gz(RAW), bytes(1 << 16))],
    ids=["bytes", "members", "padding"],
)
def test_an_endless_stream_is_refused(start, repeated, strict):
    with pytest.raises(FormatError, match=r"holds far more than the|runs on with padding"):
        idxmap.load(Endless(start, repeated), strict=strict)
