"""The size limit, and the cost of a crowded folder."""

import gzip
import os
import shutil
import time
from pathlib import Path

import pytest
from helpers import assert_same, files_in, pixels, posix_only, run_python, run_together

import idxmap
from idxmap._cache import build
from idxmap._cache.upkeep import entries_of

VALUES = pixels(10, 25, 10)
ENTRY_BYTES = 10_500  # A little more than an entry of VALUES takes.
CROWD = 1000
LOAD = "import sys, idxmap; [idxmap.load(path) for path in sys.argv[1:]]"


@pytest.fixture
def sources(write):
    return {name: write(VALUES, f"{name}.gz") for name in "abcde"}


@pytest.fixture
def room_for(monkeypatch):
    return lambda count: monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", str(count * ENTRY_BYTES))


@pytest.fixture
def load(sources):
    return lambda names: [idxmap.load(sources[name]) for name in names]


@pytest.fixture
def clock(monkeypatch):
    """Gives a function that moves the time on by some seconds. Otherwise it stands still."""
    now = [time.time_ns() + 10**9]
    monkeypatch.setattr(time, "time_ns", lambda: now[0])
    return lambda seconds: now.insert(0, now[0] + seconds * 10**9)


def cached():
    return "".join(sorted(entry.source.stem for entry in idxmap.cache.entries()))


def total(folder):
    return sum(path.stat().st_size for path in folder.glob("*.npy"))


def add_copies(entry, numbers):
    """Put entries in the folder as a release that keeps no index would."""
    for number in numbers:
        shutil.copyfile(entry, Path(entry).with_name(f"{number:016x}-{0:016x}-f4.idxmap1.npy"))


@pytest.fixture
def crowd(write):
    """A crowded cache in which a build has taken place. Gives the path of an entry."""
    entry = idxmap.load(write(VALUES, "x.gz")).filename
    add_copies(entry, range(CROWD))
    idxmap.load(write(VALUES, "y.gz"))
    return entry


@pytest.fixture
def looks(monkeypatch):
    """Grows by one for each path that is examined, and by the names in each listing."""
    seen, stat, listdir = [], os.stat, os.listdir
    monkeypatch.setattr(os, "stat", lambda path, **how: seen.append(path) or stat(path, **how))
    monkeypatch.setattr(os, "listdir", lambda path: seen.extend(listdir(path)) or listdir(path))
    return seen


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
    assert files_in(cache_dir) == sorted(Path(a.filename).name for a in load("cad"))
    time.sleep(0.02)
    os.utime(paths[2], ns=(0, built[2]))  # Like a chmod, this moves the change time.
    load("e")
    assert cached() == "ade"


def test_a_run_of_hits_writes_once_a_second(load, clock, monkeypatch):
    load("a")
    writes = []
    monkeypatch.setattr(os, "utime", lambda *args, **times: writes.append(1))
    load("aaa")
    clock(2)
    load("aaa")
    assert len(writes) == 2


@pytest.mark.parametrize("allowed", [True, False])
def test_a_hit_on_an_entry_whose_times_may_not_be_chosen(load, monkeypatch, allowed):
    def utime(file, **times):
        if times or not allowed:
            raise PermissionError
        real(file)

    real, entry = os.utime, load("a")[0].filename
    os.utime(entry, (0, 0))
    monkeypatch.setattr(os, "utime", utime)
    assert_same(load("a")[0], VALUES.astype("f4"))
    assert (os.stat(entry).st_mtime > 0) == allowed


@pytest.mark.parametrize("fate", ["orphaned", "damaged"])
def test_what_cannot_be_served_goes_first(sources, load, room_for, fate):
    room_for(3)
    entry = load("abc")[2].filename
    sources["c"].unlink() if fate == "orphaned" else os.truncate(entry, 10_000)
    load("d")
    assert cached() == "abd"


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
    assert len(files_in(cache_dir)) == kept


def test_the_setting_takes_units_and_refuses_nonsense(load, monkeypatch):
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", "21KiB")
    for name in "abc":
        load(name)
    assert len(cached()) == 2
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", "lots")
    with pytest.raises(ValueError, match="IDXMAP_CACHE_MAX_BYTES is 'lots'"):
        load("d")


@pytest.mark.parametrize("helps", [True, False])
def test_on_a_full_disk_entries_go_first_if_that_makes_room(
    sources, load, room_for, cache_dir, monkeypatch, helps
):
    room_for(2)
    load("ab")
    disk = 2 * ENTRY_BYTES if helps else 0
    monkeypatch.setattr(build, "free_bytes", lambda folder: max(disk - total(cache_dir), 0))
    if helps:
        load("c")
    else:
        with pytest.raises(idxmap.CacheError, match="free disk space"):
            idxmap.load(sources["c"], dtype="f8", cache=cache_dir)
    assert cached() == ("bc" if helps else "ab")


def test_processes_that_evict_each_others_entries(sources, room_for, cache_dir):
    code = """
        import random, sys, warnings, idxmap
        warnings.simplefilter("error")
        wait()
        print({int(idxmap.load(random.choice(sys.argv[1:])).sum()) for _ in range(150)})
    """
    room_for(2)
    assert run_together(4, code, *sources.values()) == [f"{{{VALUES.sum()}}}\n"] * 4
    idxmap.load(sources["a"], dtype="u1")  # Windows has kept those that were mapped.
    assert total(cache_dir) <= 2 * ENTRY_BYTES


def test_in_a_crowd_builds_and_info_do_not_look_at_the_others(clock, crowd, sources, load, looks):
    for name in "abc":
        clock(60)
        load(name)
        assert [entry.state for entry in entries_of(sources[name])] == ["fresh"]
    assert not [path for path in looks if f"-{0:016x}-" in str(path)]


def test_in_a_crowd_a_changed_source_is_stale_and_then_superseded(clock, crowd, write, cache_dir):
    for name in "x.gz", "y.gz":  # One that was listed, and one that was added since.
        path = write(VALUES[:5], name)
        assert [entry.state for entry in entries_of(path)] == ["stale"]
        assert_same(idxmap.load(path), VALUES[:5].astype("f4"))
    assert len(list(cache_dir.glob("*.npy"))) == CROWD + 2


@pytest.mark.parametrize("unnoticed", [False, True])
def test_in_a_crowd_entries_that_others_add_are_found_and_counted(
    clock, crowd, sources, load, cache_dir, tmp_path, monkeypatch, unnoticed
):
    before = cache_dir.stat().st_mtime_ns
    shutil.copy(idxmap.load(sources["a"], cache=tmp_path / "other").filename, cache_dir)
    limit = total(cache_dir) + 5 * ENTRY_BYTES
    add_copies(crowd, range(CROWD, CROWD + 10))
    os.utime(cache_dir, ns=(0, before if unnoticed else before + 10**9))
    assert [entry.state for entry in entries_of(sources["a"])] == ["fresh"]
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", str(limit))
    clock(4000 if unnoticed else 1)
    load("b")
    assert total(cache_dir) <= limit


def test_in_a_full_crowd_one_eviction_makes_room_for_many_builds(
    clock, crowd, load, cache_dir, monkeypatch, looks
):
    limit = total(cache_dir) + ENTRY_BYTES
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", str(limit))
    load("ab")
    assert 0.9 * limit < total(cache_dir) <= limit
    looks.clear()
    load("cde")
    assert len(looks) < CROWD / 2


def test_in_a_crowd_what_a_killed_build_left_is_removed(clock, crowd, load, cache_dir):
    for name in Path(crowd).name, ".idxmap1.index":
        (cache_dir / f".{name}.{0:012x}.part").touch()
    os.utime(cache_dir, (0, 1))
    clock(1)
    load("a")
    assert not list(cache_dir.glob("*.part"))


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-3], lambda data: data[:6432], gzip.compress]
)
def test_a_damaged_index_is_made_again(clock, crowd, load, cache_dir, monkeypatch, damage):
    index = cache_dir / ".idxmap1.index"
    index.write_bytes(damage(index.read_bytes()))
    limit = total(cache_dir)
    monkeypatch.setenv("IDXMAP_CACHE_MAX_BYTES", str(limit))
    assert_same(load("a")[0], VALUES.astype("f4"))
    assert total(cache_dir) <= limit
    idxmap.cache.clear()
    assert files_in(cache_dir) == []
