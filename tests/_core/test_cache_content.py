"""An entry is found by its source's content, and may serve several paths."""

import errno
import gzip
import json
import os
import shutil
import tarfile
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import (
    assert_same,
    encode,
    files_in,
    gz,
    linux_only,
    pixels,
    put,
    run_command,
    run_python,
    run_together,
)

import idxmap
from idxmap._core.cache import lookup

OLD, NEW = pixels(40, 9, 8), pixels(40, 9, 8)
NEW[20, 0, 0] ^= 0xFF  # Far from both ends.


def load(path, **options):
    return idxmap.load(path, dtype="f4", **options)


def states():
    return sorted((entry.state, entry.source.name) for entry in idxmap.cache.entries())


@pytest.fixture
def searches(monkeypatch):
    """Is called each time that a source is read to find its entry."""
    monkeypatch.setattr(lookup, "digest_of", spy := mock.Mock(wraps=lookup.digest_of))
    return spy


def with_the_same_ends(values):
    """A gzip file whose size and ends do not depend on its values."""
    return gzip.compress(encode(values), 0, mtime=0) + gz(b"") * 20


def move_the_folder(path):
    return path.parent.rename(path.parent.with_name("moved")) / path.name


def check_out_again(path):
    content = path.read_bytes()
    path.unlink()
    return put(path, content)


CHANGES = {
    "mv": lambda path: path.rename(path.with_name("other")),
    "mv of the folder": move_the_folder,
    "cp": lambda path: shutil.copy(path, path.with_name("other")),
    "chmod": lambda path: path.chmod(0o640) or path,
    "touch": lambda path: os.utime(path) or path,
    "new checkout": check_out_again,
}


@pytest.mark.parametrize("name", ["data/a.idx", "data/a.gz"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_same_content_keeps_its_entry(write, cache_dir, builds, name, change):
    entry = load(path := write(OLD, name)).filename
    path = CHANGES[change](path)
    assert load(path).filename == entry
    assert_same(load(path), OLD.astype("f4"))
    assert idxmap.cache.prune() == []
    assert builds == [entry]
    assert len(list(cache_dir.glob("*.pointer"))) == 1 + (change == "cp")


def test_data_and_cache_restored_from_one_tar(write, tmp_path, builds):
    load(write(OLD, "job/a.gz"), cache=tmp_path / "job" / "cache")
    with tarfile.open(tmp_path / "job.tar", "w") as archive:
        archive.add(tmp_path / "job", "restored")
    shutil.rmtree(tmp_path / "job")
    with tarfile.open(tmp_path / "job.tar") as archive:
        archive.extraction_filter = lambda member, _: member
        archive.extractall(tmp_path)
    array = load(tmp_path / "restored" / "a.gz", cache=tmp_path / "restored" / "cache")
    assert_same(array, OLD.astype("f4"))
    assert len(builds) == 1


def test_five_copies_in_five_processes_are_built_once(write, cache_dir):
    code = """
        import os, shutil, sys, idxmap
        path = shutil.copy(sys.argv[1], f"{sys.argv[1]}.{os.getpid()}")
        replace = os.replace
        os.replace = lambda *paths: (print("built"), replace(*paths))
        wait()
        print(idxmap.load(path).sum(dtype="i8"))
    """
    values = pixels(3000, 28, 28)
    words = "".join(run_together(5, code, write(values, "a.gz"))).split()
    assert sorted(words) == [str(values.sum())] * 5 + ["built"]
    assert len(idxmap.cache.entries()) == 1


def test_each_type_of_a_moved_file_is_found(write, builds):
    calls = idxmap.load, idxmap.load_images, lambda path: idxmap.Dataset(path).images
    path = write(OLD, "a.gz")
    before = [np.array(call(path)) for call in calls]
    path = path.rename(path.with_name("b.gz"))
    for call, expected in zip(calls, before, strict=True):
        assert_same(call(path), expected)
    assert len(builds) == 3


@pytest.mark.parametrize("pack", [encode, with_the_same_ends])
def test_the_same_size_and_ends_are_not_the_same_content(write, searches, pack):
    for name, values in ("a", OLD), ("b", NEW), ("c", OLD), ("d", NEW), ("a", NEW), ("b", OLD):
        assert_same(load(write(pack(values), name)), values.astype("f4"))
    assert searches.call_count == 5
    assert [state for state, _ in states()] == ["fresh", "fresh"]


def test_a_source_is_hashed_once_and_only_if_it_may_have_an_entry(write, searches):
    load(write(OLD, "a.gz"))
    load(write(OLD[1:], "b.gz"))
    assert searches.call_count == 0
    copy = write(OLD, "c.gz")
    for dtype in "f4", "f4", "u1":
        idxmap.load(copy, dtype=dtype)
    assert searches.call_count == 1
    code = "import sys, idxmap; idxmap._core.cache.lookup.digest_of = 0; idxmap.load(sys.argv[1])"
    run_python(code, copy)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_source_that_changes_while_its_digest_is_taken(write, searches, moment):
    def change_once(source):
        searches.side_effect = None
        digest = searches(source)
        time.sleep(0.02)  # A tick of the file system's clock.
        write(NEW, "b")
        return digest if moment == "after" else searches(source)

    load(write(OLD, "a"))
    searches.side_effect = change_once
    assert_same(load(path := write(OLD, "b")), NEW.astype("f4"))
    assert_same(load(path), NEW.astype("f4"))
    assert_same(load(write(OLD, "c")), OLD.astype("f4"))


@linux_only
def test_a_write_that_no_timestamp_shows_gives_no_entry_a_wrong_digest(write, monkeypatch):
    def edit_then_allocate(*arguments):
        monkeypatch.setattr(np, "empty", empty)
        editor[20, 0, 0] = NEW[20, 0, 0]
        return empty(*arguments)

    if not os.path.isdir("/dev/shm"):
        pytest.skip("has no tmpfs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        path = put(Path(folder, "a"), OLD)
        editor = np.memmap(path, "u1", "r+", 16, OLD.shape)
        editor[20, 0, 0] = OLD[20, 0, 0]  # Only the first write to a page can move the times.
        empty = np.empty
        monkeypatch.setattr(np, "empty", edit_then_allocate)
        assert_same(load(path), NEW.astype("f4"))
        editor[20, 0, 0] = OLD[20, 0, 0]
        assert_same(load(path), OLD.astype("f4"))
    assert_same(load(write(NEW, "new")), NEW.astype("f4"))
    assert_same(load(write(OLD, "old")), OLD.astype("f4"))


def test_a_folder_that_cannot_be_written_serves_a_copy(write, cache_dir, searches, monkeypatch):
    def read_only(path, flags, *mode):
        if flags & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, "Read-only file system")
        return os_open(path, flags, *mode)

    entry = load(write(OLD, "a.gz")).filename
    copy = write(OLD, "b.gz")
    before = files_in(cache_dir)
    os_open = os.open
    with monkeypatch.context() as patch:
        patch.setattr(os, "open", read_only)
        arrays = [load(copy, cache=cache_dir), load(copy), idxmap.load(copy)]
    assert [array.filename for array in arrays] == [entry] * 3
    assert (searches.call_count, files_in(cache_dir)) == (1, before)


def test_a_damaged_pointer_is_written_again(write, cache_dir, builds):
    load(path := write(OLD, "a.gz"))
    (pointer,) = cache_dir.glob("*.pointer")
    whole = pointer.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, *(whole[:at] for at in range(len(whole)))]:
        pointer.write_bytes(damaged)
        lookup._served.clear()  # As in a new process.
        assert_same(load(path), OLD.astype("f4"))
        assert pointer.read_bytes() == whole
    assert len(builds) == 1


@pytest.mark.parametrize("fate", ["removed", "changed", "changed and loaded"])
def test_an_entry_stays_until_its_last_path_has_no_use_for_it(write, cache_dir, builds, fate):
    paths = [write(OLD, name) for name in "abc"]
    (entry,) = {load(path).filename for path in paths}
    for path in paths:
        assert idxmap.cache.prune() == []
        assert os.path.exists(entry)
        path.unlink() if fate == "removed" else put(path, NEW)
        if "loaded" in fate:
            assert_same(load(path), NEW.astype("f4"))
    pruned = [found.state for found in idxmap.cache.prune()]
    assert pruned == {"removed": ["orphaned"], "changed": ["stale"]}.get(fate, [])
    assert not os.path.exists(entry)
    assert len(files_in(cache_dir)) == (4 if "loaded" in fate else 0)


@pytest.mark.parametrize("change", ["chmod", "touch", "new checkout"])
def test_prune_spares_an_entry_that_the_next_load_would_find(write, change):
    load(path := write(OLD, "a.gz"))
    CHANGES[change](path)
    assert idxmap.cache.prune() == []
    assert states() == [("fresh", "a.gz")]


def test_a_folder_that_is_moved_back_keeps_its_entry_through_prune(write):
    load(path := write(OLD, "data/a.gz"))
    load(moved := move_the_folder(path))
    moved.parent.rename(path.parent)
    load(path)
    assert idxmap.cache.prune() == []


def test_info_knows_a_copy_and_writes_nothing(write, cache_dir, capsys):
    entry = load(write(OLD, "a.gz")).filename
    before = files_in(cache_dir)
    assert run_command("info", "--json", write(OLD, "b.gz"), write(NEW, "a.gz")) == 0
    found = [
        (facts["cache"], facts["cache_entries"]) for facts in json.loads(capsys.readouterr().out)
    ]
    assert found == [("cached", [entry]), ("stale", [])]
    assert files_in(cache_dir) == before
