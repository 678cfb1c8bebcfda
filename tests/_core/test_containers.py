"""Containers, open files and pipes."""

import bz2
import gzip
import io
import itertools
import lzma
import os
import struct
import subprocess
import sys
import threading
import zipfile
import zlib

import pytest
from helpers import (
    CODES,
    CONTAINERS,
    WRAPPERS,
    assert_same,
    encode,
    gz,
    hard_values,
    linux_only,
    pixels,
    posix_only,
    run_python,
    zipped,
)

import idxmap

VALUES = hard_values("f8")[:3]
RAW = encode(VALUES)
STREAMS = ["gzip", "xz", "bzip2"]


class Trickle:
    def __init__(self, data, most):
        self.file, self.most = io.BytesIO(data), most

    def read(self, size):
        return self.file.read(min(size, self.most))


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("kind", CODES)
def test_the_cache_never_changes_a_value(write, container, kind):
    values = hard_values(kind)
    path = write(CONTAINERS[container](encode(values)), "misleading.txt")
    for _ in range(2):
        assert_same(idxmap.load(path).astype(kind), values)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_data_of_many_chunks(write, wrapper):
    values = pixels(700, 1001).astype("i4") * 70_001
    data = WRAPPERS[wrapper](encode(values))
    assert_same(idxmap.load(write(data), dtype="native"), values)
    assert_same(idxmap.load(Trickle(data, 100_003)), values)


def test_the_name_means_nothing(write):
    assert_same(idxmap.load(write(RAW, "Мои 숫자 (1).GZ")), VALUES)


@pytest.mark.parametrize("container", STREAMS)
def test_members_split_at_any_byte_with_padding(container):
    pack = CONTAINERS[container]
    for cut in range(len(RAW) + 1):
        data = pack(RAW[:cut]) + bytes(cut % 3 * 4) + pack(RAW[cut:]) + bytes(512)
        assert_same(idxmap.load(io.BytesIO(data)), VALUES)


@pytest.mark.parametrize("container", STREAMS)
def test_foreign_bytes_after_a_container(write, container):
    pack = CONTAINERS[container]
    path = write(pack(RAW) + bytes(9) + b"signature")
    with pytest.raises(idxmap.FormatError, match=f"after the {container} data"):
        idxmap.load(path)
    with pytest.warns(idxmap.IdxWarning, match="trailing"):
        assert_same(idxmap.load(path, strict=False), VALUES)
    with pytest.raises(idxmap.CorruptError):
        idxmap.load(write(pack(RAW[:50]) + b"?" + pack(RAW[50:])), strict=False)


@pytest.mark.parametrize(("outer", "inner"), list(itertools.product(CONTAINERS, repeat=2)))
def test_one_container_inside_another(write, outer, inner):
    path = write(CONTAINERS[outer](CONTAINERS[inner](RAW)))
    assert_same(idxmap.load(path), VALUES)
    assert idxmap.read_header(path).compression == f"{outer}+{inner}"


def test_an_outer_checksum_is_checked_too(write):
    data = bytearray(gz(gz(RAW)))
    data[-6] ^= 1
    with pytest.raises(idxmap.CorruptError):
        idxmap.load(write(bytes(data)))


def test_nesting_limit(write):
    deepest = gz(gz(gz(gz(RAW))))
    assert_same(idxmap.load(write(deepest)), VALUES)
    with pytest.raises(idxmap.LimitError, match="nested beyond the limit of 4"):
        idxmap.load(write(gz(deepest)))


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_zip_with_one_real_file(write, method):
    values = pixels(30, 28, 28)
    clutter = dict.fromkeys(["d/", "d/.DS_Store", "__MACOSX/d/._a", "d/._a", "Thumbs.db"], b"")
    path = write(zipped({**clutter, "d/a": encode(values)}, method))
    assert_same(idxmap.load(path, dtype="native"), values)


@pytest.mark.parametrize("mark", [b"PK\7\x08", b"PK00"])
def test_a_split_zip_of_one_part(write, mark):
    file = io.BytesIO()
    file.write(mark)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a", RAW)
    assert_same(idxmap.load(write(file.getvalue())), VALUES)


@pytest.mark.parametrize("method", [8, 12, 14, 93, 99])
def test_a_zip_member_that_no_codec_can_read(write, method):
    """93 is Zstandard, which Python reads from 3.14 on, and 99 is unknown."""
    data = bytearray(zipped({"a": b"\x28\xb5\x2f\xfd" + b"\xff" * 70_000}, zipfile.ZIP_STORED))
    data[8] = data[data.rindex(b"PK\1\2") + 10] = method
    data[31] = 0xFF if method == 8 else data[31]
    path = write(bytes(data))
    with pytest.raises(idxmap.IdxError, match=r"corrupt: the zip|cannot unpack"):
        idxmap.load(path)


def xz_with_dictionary(size_code):
    data = bytearray(lzma.compress(RAW, preset=0))
    end = 8 + (data[12] + 1) * 4
    data[data.index(b"\x21\1", 12) + 2] = size_code
    data[end : end + 4] = struct.pack("<I", zlib.crc32(data[12:end]))
    return bytes(data)


def test_a_dictionary_beyond_the_limit_is_not_corruption(write):
    with pytest.raises(idxmap.LimitError, match="more memory"):
        idxmap.load(write(xz_with_dictionary(40)))


@linux_only
@pytest.mark.usefixtures("address_space_limit")
def test_a_dictionary_that_does_not_fit_in_memory(write):
    in_zip = bytearray(zipped({"a": RAW}, zipfile.ZIP_LZMA))
    in_zip[36:40] = struct.pack("<I", 3 << 29)
    code = """
        import resource, sys, idxmap
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (500 << 20),) * 2)
        for path in sys.argv[1:]:
            try:
                idxmap.load(path)
            except idxmap.LimitError as error:
                print(error)
    """
    paths = write(xz_with_dictionary(37), "a.xz"), write(bytes(in_zip), "a.zip")
    assert run_python(code, *paths).count("more memory") == 2


def test_a_python_without_a_codec(write):
    code = """
        import sys; sys.modules["lzma"] = None
        import idxmap
        for path in sys.argv[1:]:
            try:
                print(idxmap.load(path).shape)
            except idxmap.FormatError as error:
                print(error)
    """
    files = lzma.compress(RAW), zipped({"a": RAW}, zipfile.ZIP_LZMA), zipped({"a": RAW})
    lines = run_python(code, *(write(data, str(at)) for at, data in enumerate(files))).splitlines()
    assert "cannot unpack its xz" in lines[0]
    assert "cannot unpack" in lines[1]
    assert lines[2] == str(VALUES.shape)


def test_empty_members_have_a_limit():
    assert_same(idxmap.load(io.BytesIO(gz(b"") * 1000 + gz(RAW))), VALUES)
    with pytest.raises(idxmap.FormatError, match="empty members"):
        idxmap.load(io.BytesIO(gz(b"") * 5000 + gz(RAW)))


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("most", [1, 7])
def test_short_reads(cache_dir, wrapper, most):
    array = idxmap.load(Trickle(WRAPPERS[wrapper](RAW), most))
    assert_same(array, VALUES)
    assert array.dtype.isnative
    assert not cache_dir.exists()


def test_an_open_file_is_read_from_where_it_stands_and_left_open(write):
    with open(write(b"skip" + gz(RAW)), "rb") as file:
        file.read(4)
        assert_same(idxmap.load(file), VALUES)
        assert not file.closed


def test_errors_name_an_open_file(write):
    path = write(gz(RAW)[:-20], "named.gz")
    with gzip.open(path) as file, pytest.raises(idxmap.TruncatedError, match=r"named\.gz"):
        idxmap.load(file)
    broken = io.BytesIO(bz2.compress(RAW)[:10] + bytes(99))
    with bz2.open(broken) as file, pytest.raises(idxmap.CorruptError, match="BZ2File"):
        idxmap.load(file)
    with open(path) as file, pytest.raises(idxmap.IdxError, match="text mode"):
        idxmap.load(file)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_pipe_from_another_process(write, wrapper):
    values = pixels(300, 28, 28)
    path = write(WRAPPERS[wrapper](encode(values)))
    code = "import sys; sys.stdout.buffer.write(open(sys.argv[1], 'rb').read())"
    command = [sys.executable, "-c", code, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0) as process:
        assert_same(idxmap.load(process.stdout, dtype="native"), values)


@posix_only
def test_named_pipe(tmp_path, cache_dir):
    os.mkfifo(path := tmp_path / "pipe")
    threading.Thread(target=path.write_bytes, args=[gz(RAW)], daemon=True).start()
    assert_same(idxmap.load(path), VALUES)
    assert not cache_dir.exists()


def test_the_name_of_a_zip_member_may_be_in_another_encoding(write):
    ends_in_backslash = "図表".encode("shift-jis")
    for name in b"caf\xe9", ends_in_backslash:
        assert_same(idxmap.load(write(zipped({"abcd": RAW}).replace(b"abcd", name))), VALUES)
    called_utf8 = zipped({"éé": RAW}).replace("éé".encode(), b"caf\xe9")
    with pytest.raises(idxmap.FormatError, match="another program"):
        idxmap.load(write(called_utf8))
