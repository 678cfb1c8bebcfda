"""IDX files made without idxmap, and ways to run its command line and other processes."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import runpy
import struct
import subprocess
import sys
import tarfile
import tempfile
import textwrap
import time
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent
CODES = {"u1": 0x08, "i1": 0x09, "i2": 0x0B, "i4": 0x0C, "f4": 0x0D, "f8": 0x0E}
FASHION = Path("/usr/share/datasets/fashion-mnist").resolve()

needs_fashion = pytest.mark.skipif(
    not FASHION.is_dir(), reason="needs Debian's package dataset-fashion-mnist"
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
needs_int64_default = pytest.mark.skipif(
    np.asarray([0]).dtype != np.int64, reason="NumPy 1 on Windows makes int32 of a list"
)


def _can_link():
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(OSError):
        os.symlink(folder, link := os.path.join(folder, "link"), target_is_directory=True)
        return os.path.islink(link)
    return False


needs_links = pytest.mark.skipif(not _can_link(), reason="this user cannot make symbolic links")


def header(code, *shape, order=">"):
    return bytes([0, 0, code, len(shape)]) + struct.pack(f"{order}{len(shape)}I", *shape)


def encode(array):
    kind = array.dtype.str[1:]
    return header(CODES[kind], *array.shape) + array.astype(">" + kind).tobytes()


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def gz(data, mtime=0):
    return gzip.compress(data, 1, mtime=mtime)


CONTAINERS = {
    "gzip": gz,
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": bz2.compress,
    "zip": lambda data: zipped({"data": data}),
}
WRAPPERS = {"plain": bytes, **CONTAINERS}
UNPACK = {
    "": bytes,
    ".gz": gzip.decompress,
    ".GZ": gzip.decompress,
    ".xz": lzma.decompress,
    ".bz2": bz2.decompress,
    ".zip": lambda data: zipfile.ZipFile(io.BytesIO(data)).read("a"),
}


def pixels(*shape, seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype="u1")


def hard_values(kind):
    """Values of a type that a careless conversion would change."""
    if kind[0] == "f":
        limits = np.finfo(kind)
        tiny = limits.smallest_subnormal
        values = [limits.min, limits.max, tiny, -0.0, np.nan, np.inf, -np.inf, 0.1]
    else:
        limits = np.iinfo(kind)
        values = [limits.min, limits.max, limits.max - 1, 0, 1, 2, 3, limits.max // 64 + 2]
    return np.tile(np.array(values, kind), (151, 1))


def assert_same(actual, expected):
    """Equal in shape, in type apart from byte order, and bit for bit."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    assert actual.dtype.newbyteorder("=") == expected.dtype.newbyteorder("=")
    assert actual.astype(expected.dtype).tobytes() == expected.tobytes()


def read_fashion(name):
    data = gzip.decompress((FASHION / name).read_bytes())
    shape = struct.unpack_from(f">{data[3]}I", data, 4)
    return np.frombuffer(data, "u1", offset=4 + 4 * data[3]).reshape(shape)


def put(path, content):
    """Write bytes, or an array as IDX, gzipped if the name says so."""
    if isinstance(content, np.ndarray):
        content = gz(encode(content)) if path.suffix.lower() == ".gz" else encode(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def put_pair(folder, prefix="train", count=12, seed=0, suffix="", classes=range(10)):
    """Write images and labels under the usual names, and return the arrays."""
    images = pixels(count, 6, 5, seed=seed)
    labels = np.random.default_rng(seed).choice(np.array(classes, "u1"), count)
    put(folder / f"{prefix}-images-idx3-ubyte{suffix}", images)
    put(folder / f"{prefix}-labels-idx1-ubyte{suffix}", labels)
    return images, labels


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def without_pointers(cache):
    """The names in a cache folder: its entries, and whatever should not be there."""
    return [name for name in files_in(cache) if not name.endswith(".pointer")]


def run_command(*words):
    """Run `python -m idxmap WORDS` in this process, and return its exit status."""
    with (
        mock.patch.object(sys, "argv", ["idxmap", *map(str, words)]),
        pytest.raises(SystemExit) as ending,
    ):
        runpy.run_module("idxmap", run_name="__main__")
    return ending.value.code or 0


def start_python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True)


def finish(process, timeout=120):
    """The output of a process, which must succeed."""
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return output


def run_python(code, *arguments):
    return finish(start_python(code, *arguments))


def run_together(count, code, *arguments):
    """Run processes that go on from the line `wait()` at the same moment."""
    prelude = "def wait(): print(flush=True); input()\n"
    processes = [start_python(prelude + textwrap.dedent(code), *arguments) for _ in range(count)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    return [finish(process) for process in processes]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.001)


@contextlib.contextmanager
def file_size_limit(size):
    """Make real writes fail beyond this size, as on a full disk. POSIX only."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@contextlib.contextmanager
def patched():
    import idxmap.torch

    idxmap.torch.patch()
    try:
        yield
    finally:
        idxmap.torch.unpatch()
