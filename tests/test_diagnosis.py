"""Every bad file gets an error that names it and the cause."""

import io
import pickle
import struct
import tracemalloc

import numpy as np
import pytest
from helpers import (
    CONTAINERS,
    WRAPPERS,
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

DATA = pixels(20, 9, 8).tobytes()
RAW = header(8, 20, 9, 8) + DATA


def saved(save, *arrays):
    save(file := io.BytesIO(), *arrays)
    return file.getvalue()


CASES = {
    "empty": (b"", FormatError, "empty"),
    "cut magic": (RAW[:3], TruncatedError, "header of 4 bytes.*found 3"),
    "cut header": (RAW[:9], TruncatedError, "header of 16 bytes.*found 9"),
    "no data": (RAW[:16], TruncatedError, "expected 1,440 bytes"),
    "cut data": (RAW[:-1], TruncatedError, "expected 1,440 bytes.*1,439"),
    "extra byte": (RAW + b"\0", FormatError, "expected 1,440 bytes.*found 1,441"),
    "rgb": (RAW + DATA * 2, FormatError, r"colour channels.*\(20, 9, 8, 3\)"),
    "rgba": (RAW + DATA * 3, FormatError, r"colour channels.*\(20, 9, 8, 4\)"),
    "type": (header(0x0A, 1) + b"\0", FormatError, "type code.*0x0A"),
    "rank": (header(8, *[1] * 255) + b"\0", LimitError, "255 dimensions"),
    "overflow": (header(8, 2**31, 2**31, 4), LimitError, "overflows"),
    "overflow beside zero": (header(8, 0, 2**31, 2**31), LimitError, "overflows"),
    "zeros": (bytes(4096), FormatError, "zeros"),
    "noise": (b"\x07\x01" + DATA, FormatError, "magic number.*found 07 01"),
    "LE sizes": (header(8, 20, 9, 8, order="<") + DATA, FormatError, r"endian.*\(20, 9, 8\)"),
    "LE count": (header(8, 1440, order="<") + DATA, FormatError, r"endian.*\(1440,\)"),
    "LE, small": (header(8, 256, order="<") + DATA[:256], FormatError, r"endian.*\(256,\)"),
    "LE, long": (header(8, 65536, order="<") + bytes(65536), FormatError, r"endian.*\(65536,\)"),
    "LE header": (struct.pack("<4I", 2051, 20, 9, 8) + DATA, FormatError, r"endian.*\(20, 9, 8\)"),
    "LE magic": (struct.pack("<I", 2051) + RAW[4:], FormatError, r"endian.*\(20, 9, 8\)"),
    "LE and cut": (header(8, 20, 9, 8, order="<") + DATA[1:], LimitError, r"endian.*\(20, 9, 8\)"),
    "html": (b"\xef\xbb\xbf\r\n <HTML><body>Sign in", FormatError, "web page"),
    "xml": (b'<?xml version="1.0"?><Error/>', FormatError, "server"),
    "json": (b'{"error": "quota"}', FormatError, "server"),
    "status": (b"404: Not Found", FormatError, "server"),
    "lfs": (b"version https://git-lfs.github.com/spec/v1\n", FormatError, "git lfs pull"),
    "annex": (b"../.git/annex/objects/Xk/MD5E-s1--ab\n", FormatError, "git annex get"),
    "csv": (b"5,0,0,255\n" * 200, FormatError, "CSV"),
    "utf-16": ("label;größe\r\n".encode("utf-16"), FormatError, "CSV"),
    "npy": (saved(np.save, pixels(3)), FormatError, r"np\.load"),
    "npz of one": (saved(np.savez, pixels(3)), FormatError, r"\.npz"),
    "npz of two": (saved(np.savez, pixels(3), pixels(3)), FormatError, r"\.npz.*arr_1"),
    "zip of two": (zipped({"one": RAW, "two": RAW}), FormatError, r"zip of 2 files \(one, two\)"),
    "empty zip": (zipped({}), FormatError, "empty zip"),
    "tar": (tarred({"one": RAW, "two": RAW}), FormatError, r"tar archive.*\(one, two\)"),
    "pickle": (pickle.dumps([1]), FormatError, "pickle"),
    "zstd": (b"\x28\xb5\x2f\xfd" + DATA, FormatError, "Zstandard"),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("case", CASES)
def test_cause_is_named_inside_any_container(write, cache_dir, case, wrapper):
    content, error, cause = CASES[case]
    data = WRAPPERS[wrapper](content)
    path = write(data)
    with pytest.raises(error, match=cause) as caught:
        idxmap.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert files_in(cache_dir) == []
    with pytest.raises(error, match=f"BytesIO.*{cause}"):
        idxmap.load(io.BytesIO(data))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_download_cut_anywhere_is_truncated(container):
    data = CONTAINERS[container](encode(pixels(60)))
    for length in range(1, len(data)):
        with pytest.raises(TruncatedError, match="truncated"):
            idxmap.load(io.BytesIO(data[:length]))


def test_a_cut_gzip_gives_both_counts(write):
    with pytest.raises(TruncatedError, match=r"expected 1,440 bytes.*found [67]\d\d\."):
        idxmap.load(write(gz(RAW)[:720]))
    with pytest.raises(TruncatedError, match="lacks its closing checksum"):
        idxmap.load(write(gz(RAW)[:-8]))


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


@posix_only
def test_a_dangling_git_annex_link(tmp_path):
    (tmp_path / "link").symlink_to("../.git/annex/objects/Xk/MD5E-s1--ab")
    with pytest.raises(FileNotFoundError, match="git annex get"):
        idxmap.load(tmp_path / "link")


EVIL = "\x1b[2J\x07\x9b\u202e"


@pytest.mark.parametrize(
    "content",
    [f"<p>\x1b[2J\u202e{'x' * 40}".encode(), zipped({EVIL: b"", "b": b""}), tarred({EVIL: b""})],
    ids=["text", "zip", "tar"],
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
            with pytest.raises(TruncatedError, match="can hold at most"):
                idxmap.load(path, cache=cache)
        with open(path, "rb") as file, pytest.raises(TruncatedError, match="can hold at most"):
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
    with pytest.raises(FormatError, match="runs on"):
        idxmap.load(Endless(start, repeated), strict=strict)
