"""The size limit, and the cost of a crowded folder."""

import os
import shutil
import time
from pathlib import Path
from unittest import mock

import pytest
from helpers import (
    assert_same,
    encode,
    gz,
    pixels,
    posix_only,
    run_command,
    run_python,
    run_together,
    without_pointers,
)

import idxmap

VALUES = pixels(10, 25, 10)
ENTRY_BYTES = 10_500  # A little more than an entry of VALUES takes.
CROWD = 600
LOAD = "import sys, idxmap; [idxmap.load(path) for path in sys.argv[1:]]"


@pytest.fixture
def sources(write):
    return {name: write(gz(encode(VALUES), ord(name)), f"{name}.gz") for name in "abcde"}


@pytest.fixture
def room_for(monkeypatch):
    return lambda count: monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", str(count * ENTRY_BYTES))


@pytest.fixture
def load(sources):
    return lambda names: [idxmap.load(sources[name]) for name in names]


def cached():
    return "".join(sorted(entry.source.stem for entry in idxmap.cache.entries()))


def total(folder):
    return sum(path.stat().st_size for path in folder.glob("*.npy"))


def add_copies(entry, numbers):
    """Put entries in the folder as another process would."""
    for number in numbers:
        shutil.copyfile(entry, Path(entry).with_name(f"{number:016x}-{0:016x}-f4.idxmap1.npy"))


@pytest.fixture
def crowd(write):
    """A crowded cache in which a build has taken place. Gives the path of an entry."""
    entry = idxmap.load(write(VALUES, "x.gz")).filename
    add_copies(entry, range(CROWD))
    idxmap.load(write(VALUES[::-1], "y.gz"))
    return entry


@pytest.mark.parametrize(
    ("uses", "kept"), [("abcd", "bcd"), ("abcad", "acd"), ("abcabcbade", "ade")]
)
def test_the_least_recently_used_goes(load, room_for, uses, kept):
    room_for(3)
    for name in uses:
        load(name)
        time.sleep(0.02)  # A tick of the file system's clock.
    assert cached() == kept


@posix_only
def test_a_use_by_another_process_counts_and_a_look_or_a_chmod_does_not(
    sources, load, room_for, cache_dir
):
    room_for(3)
    paths = [array.filename for array in load("abc")]
    built = [os.stat(path).st_mtime_ns for path in paths]
    os.utime(paths[1], ns=(time.time_ns() + 10**12, built[1]))  # As a later read would leave it.
    time.sleep(0.02)
    load("c")
    run_python(LOAD, sources["a"])
    assert [os.stat(path).st_mtime_ns for path in paths] == built
    load("d")
    assert without_pointers(cache_dir) == sorted(Path(a.filename).name for a in load("cad"))
    time.sleep(0.02)
    os.utime(paths[2], ns=(0, built[2]))  # Like a chmod, this moves the change time.
    load("e")
    assert cached() == "ade"


@pytest.mark.parametrize("fate", ["orphaned", "damaged"])
def test_what_cannot_be_served_goes_first(sources, load, room_for, fate):
    room_for(3)
    entry = load("abc")[2].filename
    sources["c"].unlink() if fate == "orphaned" else os.truncate(entry, 10_000)
    load("d")
    assert cached() == "abd"


@pytest.mark.parametrize(("copy_is_gone", "kept"), [(False, "bdz"), (True, "abd")])
def test_an_entry_goes_first_only_once_all_of_its_paths_are_gone(
    sources, load, room_for, cache_dir, copy_is_gone, kept
):
    room_for(3)
    for name in "abc":
        load(name)
        time.sleep(0.02)
    copy = sources["c"].rename(sources["c"].with_name("z.gz"))
    idxmap.load(copy)
    if copy_is_gone:
        copy.unlink()
    load("d")
    assert cached() == kept
    assert len(list(cache_dir.glob("*.pointer"))) == 3


def test_a_load_of_any_copy_is_a_use(sources, load, room_for, write):
    room_for(3)
    load("abc")
    time.sleep(0.02)
    copy = write(sources["a"].read_bytes(), "z.gz")
    entry = idxmap.load(copy).filename
    load("d")
    assert os.path.exists(entry)


@posix_only
def test_the_entry_asked_for_stays_and_evicted_arrays_stay_valid(load, room_for):
    room_for(0)
    arrays = load("abb")
    assert cached() == "b"
    assert_same(arrays, [VALUES.astype("f4")] * 3)


def test_a_broken_file_evicts_nothing_and_other_files_do_not_count(
    load, room_for, write, cache_dir
):
    room_for(2)
    load("a")
    (cache_dir / "weights.npy").write_bytes(bytes(3 * ENTRY_BYTES))
    load("b")
    room_for(1)
    with pytest.raises(idxmap.TruncatedError):
        idxmap.load(write(write(VALUES, "cut.gz").read_bytes()[:-100]))
    assert cached() == "ab"
    assert (cache_dir / "weights.npy").exists()


@posix_only
@pytest.mark.parametrize(("gib", "kept"), [(19.99, 2), (20, 1)])
def test_the_default_is_20_gib(load, cache_dir, gib, kept):
    cache_dir.mkdir()
    with open(cache_dir / f"{0:016x}-{0:016x}-f4.idxmap1.npy", "wb") as sparse:
        sparse.truncate(int(gib * 2**30))
    load("a")
    assert len(without_pointers(cache_dir)) == kept


def test_the_setting_takes_units_and_refuses_nonsense(load, monkeypatch):
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", "21KiB")
    for name in "abc":
        load(name)
    assert len(cached()) == 2
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", "lots")
    with pytest.raises(ValueError, match="IDXMAP_CACHE_MAX_BYTES is 'lots'"):
        load("d")


def test_processes_that_evict_each_others_entries(sources, room_for, cache_dir):
    code = """
        import random, sys, warnings, idxmap
        warnings.simplefilter("error")
        wait()
        print({int(idxmap.load(random.choice(sys.argv[1:])).sum()) for _ in range(60)})
    """
    room_for(2)
    assert run_together(4, code, *sources.values()) == [f"{{{VALUES.sum()}}}\n"] * 4
    idxmap.load(sources["a"], dtype="u1")  # Windows has kept those that were mapped.
    assert total(cache_dir) <= 2 * ENTRY_BYTES


def test_a_hit_on_an_entry_whose_times_may_not_be_set(load, monkeypatch):
    load("a")
    monkeypatch.setattr(os, "utime", mock.Mock(side_effect=PermissionError))
    time.sleep(0.02)
    assert_same(load("a")[0], VALUES.astype("f4"))


def test_in_a_crowd_small_builds_and_info_do_not_list_it(crowd, sources, load, monkeypatch, capsys):
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", "100000TiB")  # Or one build in many would.
    monkeypatch.setattr(os, "listdir", lambda folder: pytest.fail("listed"))
    entry = load("a")[0].filename
    assert run_command("info", sources["a"]) == 0
    assert entry in capsys.readouterr().out


def test_in_a_crowd_a_copy_is_found_without_listing_it(crowd, write, monkeypatch):
    monkeypatch.setattr(os, "listdir", lambda folder: pytest.fail("listed"))
    assert idxmap.load(write(VALUES, "copy.gz")).filename == crowd


def test_in_a_crowd_a_changed_source_is_stale(crowd, write, capsys):
    path = write(VALUES[:5], "x.gz")
    assert run_command("info", path) == 0
    assert "stale" in capsys.readouterr().out
    assert_same(idxmap.load(path), VALUES[:5].astype("f4"))


def test_a_crowd_is_swept_by_an_entry_of_a_hundredth_of_the_limit(
    crowd, write, cache_dir, monkeypatch
):
    limit = total(cache_dir)
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", str(limit))
    (cache_dir / f".{0:016x}.idxmap2.{0:012x}.part").touch()
    idxmap.load(write(pixels(limit // 400), "large.gz"))
    assert 0.95 * limit < total(cache_dir) <= limit
    assert not list(cache_dir.glob("*.part"))
