"""Files that are open, mapped or read-only, which Windows neither deletes nor replaces."""

import contextlib
import gzip
import os
import stat
import sys

import numpy as np
import pytest
from helpers import assert_same, encode, files_in, pixels, run_command, start_python

import idxmap
from idxmap import IdxWarning, cache

VALUES = pixels(50, 20, 20)


@pytest.fixture
def mapped(monkeypatch):
    """Has another process map a file. Other systems are made to refuse as Windows does."""
    held = set()

    def refusing(call):
        def refuse(*paths, **options):
            if held & {*map(str, paths)}:
                raise PermissionError(13, "As if it were open or mapped", paths[0])
            return call(*paths, **options)

        return refuse

    @contextlib.contextmanager
    def mapped(path):
        code = "import sys, numpy; x = numpy.memmap(sys.argv[1], mode='r'); print(flush=True)"
        with start_python(code + "; sys.stdin.read()", path) as process:
            process.stdout.readline()
            held.add(str(path))
            yield
            held.remove(str(path))

    if sys.platform != "win32":
        monkeypatch.setattr(os, "unlink", refusing(os.unlink))
        monkeypatch.setattr(os, "replace", refusing(os.replace))
    return mapped


def damage(entry):
    with open(entry, "r+b") as file:
        file.seek(5000)
        file.write(b"wrong")
    return entry


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("action", ["clear", "prune"])
def test_what_cannot_be_removed_is_told(write, mapped, capsys, action):
    sources = [write(VALUES, "a.gz"), write(VALUES[1:], "b.gz")]
    held, free = (idxmap.load(source).filename for source in sources)
    for source in sources:
        source.unlink()
    os.chmod(free, stat.S_IREAD)
    with mapped(held):
        with pytest.warns(IdxWarning, match="could not be removed.*open or mapped"):
            assert [str(entry.path) for entry in getattr(cache, action)()] == [free]
        assert run_command("cache", action) == 1
        assert "could not be removed from" in capsys.readouterr().out
    assert run_command("cache", action) == 0
    assert cache.entries() == []


@pytest.mark.parametrize("content", ["idx", "npy"])
def test_convert_in_place(write, tmp_path, content):
    path = write(VALUES, "a.gz")
    if content == "npy":
        with open(path, "wb") as file:
            np.save(file, VALUES)
    assert run_command("convert", str(path), str(path), "--force") == 0
    assert gzip.decompress(path.read_bytes()) == encode(VALUES)
    assert files_in(tmp_path) == ["a.gz"]


def test_writing_over_a_mapped_file_gives_advice(write, mapped, tmp_path):
    def by_writer():
        with idxmap.Writer(path) as out:
            out.append([1])

    path = write(VALUES, "train-images-idx3-ubyte")
    write(b"older", "train-images-idx3-ubyte.gz")
    dataset = idxmap.Dataset(VALUES)
    with mapped(path):
        for call in (
            lambda: idxmap.save(path, [1]),
            by_writer,
            lambda: dataset.save(tmp_path, force=True),
        ):
            with pytest.raises(PermissionError, match="open or mapped") as caught:
                call()
            assert caught.value.filename == str(path)
    assert sorted(os.listdir(tmp_path)) == [path.name, f"{path.name}.gz"]
    assert_same(idxmap.load(path), VALUES)


def test_read_only_files_leave_nothing_behind(write, tmp_path):
    path = write(b"before", "train-images-idx3-ubyte.gz")
    path.chmod(stat.S_IREAD)
    with contextlib.suppress(PermissionError):  # Which the superuser does not get.
        idxmap.save(path, [1])
    assert os.listdir(tmp_path) == [path.name]
    path.chmod(stat.S_IREAD | stat.S_IWRITE)
    idxmap.Dataset(VALUES).save(tmp_path, force=True)
    assert len(os.listdir(tmp_path)) == 3


def test_a_damaged_entry_that_cannot_be_removed_is_never_served(write, mapped):
    path = write(VALUES, "a.gz")
    entry = idxmap.load(path).filename
    before = os.stat(entry)
    damage(entry)
    os.utime(entry, ns=(before.st_atime_ns, before.st_mtime_ns))  # As if the disk had done it.
    with mapped(entry):
        with pytest.warns(IdxWarning, match="could not be removed"):
            assert [str(found.path) for found in cache.verify()] == [entry]
        with pytest.warns(IdxWarning, match="decoded into memory"):
            assert_same(idxmap.load(path), VALUES.astype("f4"))
    assert_same(idxmap.load(path), VALUES.astype("f4"))
