"""Files that are open, mapped or read-only, which Windows neither deletes nor replaces."""

import contextlib
import gzip
import os
import re
import stat
import sys

import numpy as np
import pytest
from helpers import assert_same, encode, files_in, pixels, run_python, start_python

import idxmap
from idxmap import IdxWarning, cache
from helpers import run_command

VALUES = pixels(50, 20, 20)


@pytest.fixture
def mapped(monkeypatch):
    """Has another process map a file. Other systems are made to refuse as Windows does."""
    held = set()

    def refusing(call):
        def refuse(*paths, **options):
            if held & {*map(str, paths)}:
                error = PermissionError(13, "Access is denied", paths[0])
                error.winerror = 5
                raise error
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
@pytest.mark.parametrize("named", [False, True])
def test_a_damaged_entry_is_never_served_again(write, mapped, cache_dir, capsys, named):
    path, options = write(VALUES, "a.gz"), {"cache": cache_dir if named else True}
    with mapped(first := damage(idxmap.load(path).filename)):
        assert run_command("cache", "verify") == 1
        out, errors = capsys.readouterr()
        assert "0 entries (0 B) found damaged and removed" in out
        assert re.search("1 entry .* could not be removed", out)
        assert "open or mapped" in errors and "will not be served again" in errors
        assert_same(array := idxmap.load(path, **options), VALUES.astype("f4"))
        second = array.filename
        del array
        code = (
            "import sys, idxmap as i; x = i.load(sys.argv[1]); print(x.filename, x.sum(dtype=int))"
        )
        before = os.stat(second).st_mtime_ns
        assert run_python(code, path).split() == [second, str(VALUES.sum())]
        assert os.stat(second).st_mtime_ns == before
        with mapped(damage(second)):
            with pytest.warns(IdxWarning, match="could not be removed"):
                assert {str(entry.path) for entry in cache.verify()} == {first, second}
            assert_same(idxmap.load(path, **options), VALUES.astype("f4"))
    assert len(cache.prune()) == 2
    assert_same(idxmap.load(path, **options), VALUES.astype("f4"))


def test_a_damaged_entry_that_cannot_even_be_marked(write, mapped, monkeypatch):
    def refuse(path):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("idxmap._cache.upkeep.spoil", refuse)
    entry = damage(idxmap.load(write(VALUES, "a.gz")).filename)
    with mapped(entry), pytest.warns(IdxWarning, match="may still be served"):
        cache.verify()


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("action", ["clear", "prune"])
def test_what_cannot_be_removed_is_told(write, mapped, capsys, action):
    sources = [write(VALUES, name) for name in ("a.gz", "b.gz")]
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
            with pytest.raises(PermissionError, match=r"open or mapped.*another name") as caught:
                call()
            assert caught.value.filename == str(path)
    assert sorted(os.listdir(tmp_path)) == [path.name, f"{path.name}.gz"]
    assert_same(idxmap.load(path), VALUES)


def test_a_brief_hold_is_waited_out(write, mapped, monkeypatch):
    path = write(VALUES)
    with contextlib.ExitStack() as hold:
        hold.enter_context(mapped(path))
        monkeypatch.setattr(
            "idxmap._io.files.time", type("", (), {"sleep": lambda _: hold.close()})
        )
        idxmap.save(path, [1])
    assert idxmap.load(path).tolist() == [1]


def test_read_only_files_leave_nothing_behind(write, tmp_path):
    path = write(b"before", "train-images-idx3-ubyte.gz")
    path.chmod(stat.S_IREAD)
    with contextlib.suppress(PermissionError):  # Which the superuser does not get.
        idxmap.save(path, [1])
    assert os.listdir(tmp_path) == [path.name]
    idxmap.Dataset(VALUES).save(tmp_path, force=True)
    assert len(os.listdir(tmp_path)) == 3
