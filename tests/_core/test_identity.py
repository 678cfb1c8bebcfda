"""A file counts as changed when its content has, whatever its timestamps say."""

import gzip
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, encode, gz, header, linux_only, pixels, posix_only, put

import idxmap

OLD, NEW = pixels(40, 9, 8), pixels(40, 9, 8)
NEW[20, 0, 0] ^= 0xFF  # Far from both ends.


def reopeners(path):
    """What reads the file later, as a worker or a task does."""
    stored = pickle.dumps(idxmap.Dataset(path))
    yield lambda: pickle.loads(stored).images
    dataset = idxmap.Dataset(path)
    yield lambda: pickle.loads(pickle.dumps(dataset)).images
    if find_spec("dask"):
        from idxmap.dask import from_idx

        (array := from_idx(path, 7, dtype="u1")).compute()
        yield array.compute


def pretend(monkeypatch, **fields):
    """Have the system report these of data.idx."""
    real = os.fstat

    class Status:
        def __init__(self, fd):
            self.status = real(fd)
            if os.path.basename(os.readlink(f"/proc/self/fd/{fd}")) == "data.idx":
                vars(self).update(fields)

        def __getattr__(self, name):
            return getattr(self.status, name)

    monkeypatch.setattr(os, "fstat", Status)


def rewrite(path, content):
    before = path.stat()
    with open(path, "r+b") as file:
        file.write(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


HARMLESS = {
    "chmod": lambda path: path.chmod(0o400),
    "link": lambda path: os.link(path, f"{path}.link"),
    "same mode": lambda path: path.chmod(path.stat().st_mode),
    "touch": os.utime,
    "copied over": lambda path: os.replace(shutil.copy(path, f"{path}.new"), path),
}


@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
@pytest.mark.parametrize("change", HARMLESS.values(), ids=HARMLESS)
def test_what_changes_no_byte_is_no_change(write, name, change):
    if sys.platform == "win32" and (change, name) == (HARMLESS["copied over"], "a.idx"):
        pytest.skip("Windows cannot replace a mapped file")
    readers = list(reopeners(path := write(OLD, name)))
    change(path)
    for read in readers:
        assert_same(read(), OLD)


@posix_only
def test_one_byte_is_noticed_behind_the_old_mtime_and_a_chmod(write):
    readers = list(reopeners(path := write(OLD)))
    rewrite(path, encode(NEW))
    path.chmod(0o400)
    for read in readers:
        with pytest.raises(idxmap.ChangedError, match=r"data\.idx: has changed since"):
            read()


@linux_only
@pytest.mark.parametrize("members", [False, True], ids=["plain", "gzip members"])
def test_frozen_timestamps(write, monkeypatch, members):
    def content(values):
        data = encode(values)
        stored = (gzip.compress(data[at : at + 900], 0, mtime=0) for at in range(0, len(data), 900))
        return b"".join([*stored, gz(b"") * 20]) if members else data

    pretend(monkeypatch, st_mtime_ns=10**18, st_ctime_ns=10**18)
    entry = idxmap.load(path := write(content(OLD)), dtype="f4").filename
    assert idxmap.load(path, dtype="f4").filename == entry
    stored = pickle.dumps(idxmap.Dataset(path))
    rewrite(path, content(NEW))
    assert_same(idxmap.load(path, dtype="f4"), NEW.astype("f4"))
    with pytest.raises(idxmap.ChangedError):
        pickle.loads(stored)


@contextmanager
def squashed(values, folder):
    put(folder / "tree" / "a.idx", values)
    (point := folder / "mounted").mkdir(exist_ok=True)
    make = ["mksquashfs", folder / "tree", folder / "image", "-noappend", "-all-time", "0"]
    subprocess.run(make, check=True, capture_output=True)
    if subprocess.run(["mount", "-o", "loop,ro", folder / "image", point]).returncode:
        pytest.skip("may not mount here")
    try:
        yield point / "a.idx"
    finally:
        subprocess.run(["umount", "--lazy", point], check=True)


@pytest.mark.skipif(not shutil.which("mksquashfs"), reason="needs squashfs-tools")
def test_two_real_squashfs_images(tmp_path):
    for values in OLD, NEW:
        with squashed(values, tmp_path) as path:
            assert_same(idxmap.load(path, dtype="f4"), values.astype("f4"))


@linux_only
def test_a_remount_with_other_inodes(write, monkeypatch):
    readers = list(reopeners(write(OLD)))
    pretend(monkeypatch, st_ino=5)
    assert_same([read() for read in readers], [OLD] * len(readers))


@linux_only
def test_a_file_too_large_to_sum_goes_by_its_modification_time(write):
    path = write(header(8, 1025, 1024, 1024))
    os.truncate(path, 16 + 1025 * 2**20)
    stored = pickle.dumps(idxmap.Dataset(path))
    path.chmod(0o600)
    assert len(pickle.loads(stored)) == 1025
    with open(path, "r+b") as file:
        file.seek(5000)
        file.write(b"x")
    with pytest.raises(idxmap.ChangedError):
        pickle.loads(stored)


@pytest.fixture(params=["disk", "memory"])
def folder(request, tmp_path):
    if request.param == "disk":
        yield tmp_path
    elif os.path.isdir("/dev/shm"):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
            yield Path(name)
    else:
        pytest.skip("has no tmpfs")


def test_a_source_that_is_edited_through_a_map_is_not_served_stale(folder):
    path = put(folder / "a.idx", OLD)
    editor = np.memmap(path, "u1", "r+", 16, OLD.shape)
    for value in 1, 2, 3:
        editor[20, 0, 0] = value
        assert idxmap.load(path, dtype="f4")[20, 0, 0] == value
