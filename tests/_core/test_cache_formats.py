"""The stored formats of the cache: samples, and files written from the manual."""

import hashlib
import os
import shutil
import stat
import struct
import zlib

import numpy as np
import pytest
from helpers import ROOT, WRAPPERS, assert_same, encode, files_in, gz, pixels, posix_only, put

import idxmap

VALUES = pixels(40, 9, 8)
DATA = VALUES.astype("<f4").tobytes()
DIGITS = np.arange(6, dtype="f4").reshape(2, 3) / np.float32(255)
STORED = ROOT / "tests" / "stored"


def fnv(data):
    state = 0xCBF29CE484222325
    for byte in data:
        state = (state ^ byte) * 0x100000001B3 % 2**64
    return state


def ends(content):
    return content[:264] + content[-264:]


def stamp_of(path):
    status = path.stat()
    times = status.st_mtime_ns, status.st_ctime_ns
    inode = status.st_ino % 2**64
    return struct.pack("<5Q", status.st_size, *times, inode, fnv(ends(path.read_bytes())))


def digest_of(content):
    halves = content[: len(content) // 2], content[len(content) // 2 :]
    digests = b"".join(hashlib.blake2b(half, digest_size=32).digest() for half in halves)
    return hashlib.blake2b(digests, digest_size=32).digest()


def stem_of(content):
    key = fnv(struct.pack("<Q", len(content)) + ends(content))
    return f"{key:016x}-{digest_of(content)[:16].hex()}"


def entry_with(record, version):
    text = b"{'descr': '<f4', 'fortran_order': False, 'shape': (40, 9, 8), }".ljust(117) + b"\n"
    magic = b"IDXMAP\0" + bytes([version])
    footer = struct.pack("<IQ36s8s", len(record), fnv(record), b"another boot", magic)
    return b"\x93NUMPY\1\0\x76\0" + text + DATA + record + footer


def put_format_1(cache, path, surplus=b""):
    path = path.resolve()
    record = stamp_of(path) + struct.pack("<I?4s", zlib.crc32(DATA), False, b"<f4")
    record += b"\0".join([bytes(path), b"gzip", surplus, encode(VALUES)[:16]])
    name = f"{fnv(bytes(path)):016x}-{fnv(stamp_of(path)):016x}-f4.idxmap1.npy"
    return put(cache / name, entry_with(record, 1))


def test_the_sample_of_format_1_opens(cache_dir):
    name, *lines = (STORED / "entry-v1.hex").read_text().split()
    put(cache_dir / name, bytes.fromhex("".join(lines)))
    assert idxmap.cache.verify() == []
    (entry,) = idxmap.cache.entries()
    assert (entry.source.name, entry.shape, entry.normalized) == ("digits.gz", (2, 3), True)
    assert_same(np.load(entry.path), DIGITS)


def test_format_1_keeps_serving_until_its_source_changes(write, cache_dir, builds):
    entry = put_format_1(cache_dir, path := write(VALUES, "a.gz"))
    assert idxmap.load(path).filename == str(entry)
    assert_same(idxmap.load(path), VALUES.astype("f4"))
    assert builds == []
    assert_same(idxmap.load(path, dtype="native"), VALUES)  # This one is of format 2.
    assert idxmap.cache.prune() == []
    assert idxmap.load(path).filename == str(entry)
    assert_same(idxmap.load(write(VALUES[1:], "a.gz")), VALUES[1:].astype("f4"))
    assert [found.shape for found in idxmap.cache.entries()] == [(39, 9, 8)]


def test_format_1_serves_no_other_path(write, cache_dir, tmp_path):
    # Hard links have the same stamp, so only the path tells their entries apart.
    os.link(path := write(VALUES[::-1], "a.gz"), twin := tmp_path / "b.gz")
    shutil.copyfile(put_format_1(cache_dir, path), put_format_1(cache_dir, twin))
    assert_same(idxmap.load(twin), VALUES[::-1].astype("f4"))


@posix_only
def test_format_1_is_closed_to_those_who_cannot_read_its_source(write, cache_dir):
    (path := write(VALUES, "a.gz")).chmod(0o600)
    (entry := put_format_1(cache_dir, path)).chmod(0o644)
    assert idxmap.load(path).filename == str(entry)
    assert stat.S_IMODE(entry.stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("content", "sentence"),
    [
        (
            gz(encode(VALUES) + bytes(1234)),
            "trailing bytes: expected 2,880 bytes of data (40 x 9 x 8 uint8), found 4,114. "
            "The header may be wrong, or bytes may have been put in anywhere.",
        ),
        (
            gz(encode(VALUES)) + b"more",
            "trailing bytes: expected nothing after the gzip data, found other bytes. "
            "The compressed stream before them is whole.",
        ),
    ],
    ids=["inside", "outside"],
)
@pytest.mark.parametrize("version", [1, 2])
def test_an_entry_remembers_extra_bytes(write, cache_dir, builds, content, sentence, version):
    path = write(content, "a.gz")
    if version == 1:
        put_format_1(cache_dir, path, sentence.encode())
    with pytest.warns(idxmap.IdxWarning) as caught:
        assert_same(idxmap.load(path, strict=False), VALUES.astype("f4"))
    with pytest.raises(idxmap.FormatError) as refusal:
        idxmap.load(path if version == 1 else write(content, "copy.gz"))
    assert sentence in str(caught[0].message)
    assert sentence in str(refusal.value)
    assert len(builds) == version - 1


def test_format_1_whose_extra_bytes_passed_laxer_checks_is_built_again(write, cache_dir, builds):
    path = write(VALUES, "a.gz")
    put_format_1(cache_dir, path, b"trailing bytes. The data before them looks sound.")
    assert_same(idxmap.load(path), VALUES.astype("f4"))
    assert len(builds) == 1


def test_the_sample_of_format_2_serves(cache_dir, builds):
    shutil.copytree(STORED / "cache-v2", cache_dir)
    assert idxmap.cache.verify() == []
    (entry,) = idxmap.cache.entries()
    assert (entry.source.as_posix(), entry.shape) == ("/data/digits.gz", (2, 3))
    array = idxmap.load(cache_dir / "digits.gz", normalize=True)
    assert_same(array, DIGITS)
    assert (array.filename, builds) == (str(entry.path), [])


def test_format_2_is_as_the_manual_says(write, cache_dir, builds):
    path = write(VALUES, "a.gz").resolve()
    content = path.read_bytes()
    record = digest_of(content) + struct.pack("<I?4sQ", zlib.crc32(DATA), False, b"<f4", 0)
    record += b"\0".join([b"gzip", b"", encode(VALUES)[:16]])
    entry = put(cache_dir / f"{stem_of(content)}-f4.idxmap2.npy", entry_with(record, 2))
    assert_same(idxmap.load(path), VALUES.astype("f4"))
    assert builds == []
    keys = f"{stem_of(content)[:16]}-{fnv(bytes(path)):016x}-{fnv(stamp_of(path)):016x}"
    pointer = cache_dir / f"{keys}.idxmap2.pointer"
    assert pointer.read_bytes() == stamp_of(path) + digest_of(content) + bytes(path)
    assert files_in(cache_dir) == sorted([entry.name, pointer.name])


@pytest.mark.parametrize("count", [1, 700_001])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_build_and_a_search_both_take_the_digest_of_every_byte(write, builds, wrapper, count):
    content = WRAPPERS[wrapper](encode(pixels(count)))
    built, found = (idxmap.load(write(content, name), dtype="i2").filename for name in "ab")
    assert os.path.basename(built) == f"{stem_of(content)}-i2.idxmap2.npy"
    assert builds == [found]


@pytest.mark.parametrize(
    "content",
    [
        lambda: encode(pixels(2**25 - 7)),  # Its second half is one byte over 16 MiB.
        lambda: gz(encode(VALUES)) + bytes(20 << 20) + gz(b""),
    ],
    ids=["large", "padded"],
)
def test_the_digest_of_a_long_file(write, builds, content):
    content = content()
    built, found = (idxmap.load(write(content, name), dtype="f2").filename for name in "ab")
    assert os.path.basename(built) == f"{stem_of(content)}-f2.idxmap2.npy"
    assert builds == [found]
