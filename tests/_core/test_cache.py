"""Entries: when they are served, rebuilt and removed."""

import errno
import mmap
import os
import shutil
import sys
import time
import types
from unittest import mock

import numpy as np
import platformdirs
import pytest
from helpers import (
    assert_same,
    encode,
    files_in,
    gz,
    needs_links,
    pixels,
    posix_only,
)

import idxmap

OLD, NEW = pixels(40, 9, 8), pixels(40, 9, 8)
NEW[20, 0, 0] ^= 0xFF  # Far from both ends, where the stamp samples the content.


def load(path, **options):
    return idxmap.load(path, dtype="f4", **options).astype("u1")


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


@posix_only
@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
@pytest.mark.parametrize("in_place", [True, False])
def test_other_content_of_the_same_size_and_mtime(write, cache_dir, name, in_place):
    path = write(OLD, name)
    before = path.stat()
    held = idxmap.load(path, dtype="f4")
    idxmap.load(path, dtype="f8")
    os.replace(write(NEW, name if in_place else "new" + name), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert_same(load(path), NEW)
    assert len(files_in(cache_dir)) == 2  # One entry, and its pointer.
    assert_same(held, OLD.astype("f4"))


def test_an_entry_of_other_content_is_not_served_under_the_right_name(write):
    paths = write(OLD, "a.gz"), write(NEW, "b.gz")
    shutil.copyfile(*[idxmap.load(source).filename for source in paths])
    assert_same(load(paths[1]), NEW)


@pytest.mark.parametrize("opening", ["entry", "dataset"])
@pytest.mark.parametrize("age_ms", [1, 5000])
def test_a_stamp_is_relied_on_only_after_the_clock_tick_of_the_write(
    write, monkeypatch, opening, age_ms
):
    # A second write within the same tick would leave the file's times as they are.
    labels, images = write(pixels(40), "labels"), write(OLD, "images")
    status = images.stat()
    written = status.st_mtime_ns if sys.platform == "win32" else status.st_ctime_ns
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    monkeypatch.setattr(time, "time_ns", lambda: written + age_ms * 10**6 + int(sum(slept) * 1e9))
    load(images) if opening == "entry" else idxmap.Dataset(images, labels)
    if age_ms == 1:
        assert 0.001 + sum(slept) >= 1 / 64  # The tick of Windows. Linux's is 10 ms at most.
    else:
        assert slept == []


def test_same_names_in_different_folders(write, builds, monkeypatch):
    folders = [write(OLD, "a/train.gz").parent, write(NEW, "b/train.gz").parent]
    for folder, expected in zip(folders * 2, [OLD, NEW] * 2, strict=True):
        monkeypatch.chdir(folder)
        assert_same(load("train.gz"), expected)
    assert len(builds) == 2


@needs_links
def test_a_link_shares_its_targets_entry(write, tmp_path):
    (link := tmp_path / "link").symlink_to(path := write(OLD, "a.gz"))
    assert idxmap.load(link).filename == idxmap.load(path).filename


def test_damage_to_either_end_of_an_entry_is_mended_silently(write, cache_dir):
    values = pixels(8)
    load(path := write(values, "a.gz"))
    (entry,) = cache_dir.glob("*.npy")
    whole = entry.read_bytes()
    start = whole.index(b"\n") + 1
    ends = [*range(start), *range(start + 32, len(whole))]
    flipped = [whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :] for at in ends]
    for damaged in [*flipped, *(whole[:at] for at in range(0, len(whole), 7)), whole + b"\0"]:
        entry.write_bytes(damaged)
        assert_same(load(path), values)
        assert entry.read_bytes()[:-44] == whole[:-44]


def test_an_unwritable_cache(write, monkeypatch):
    path, blocked = write(OLD, "a.gz"), write(b"", "file") / "cache"
    with pytest.raises(idxmap.CacheError, match=r"a\.gz: cannot write or map its cache entry"):
        load(path, cache=blocked)
    monkeypatch.setenv("IDXMAP_CACHE_DIR", str(blocked))
    with pytest.warns(idxmap.IdxWarning, match="decoded into memory") as caught:
        results = [load(path), load(path)]
    assert len(caught) == 1
    assert_same(results, [OLD, OLD])


@pytest.mark.parametrize("xdg", ["", "/somewhere"] if sys.platform == "linux" else [""])
def test_the_default_folder_is_the_platforms(monkeypatch, xdg):
    monkeypatch.delenv("IDXMAP_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", xdg)
    assert idxmap.cache.directory() == platformdirs.user_cache_path("idxmap", appauthor=False)


def test_list_verify_prune_and_clear(write, cache_dir):
    assert idxmap.cache.entries() == idxmap.cache.clear() == []
    names = "kept", "gone", "changed", "rotten"
    paths = {name: write(OLD[at:], f"{name}.gz") for at, name in enumerate(names)}
    entries = {name: idxmap.load(path).filename for name, path in paths.items()}
    foreign = [
        "notes.txt",
        "weights.npy",
        "x.part",
        "x.lock",
        "mine.idxmap1.npy",
        "mine.idxmap2.npy",
    ]
    for name in foreign:
        shutil.copy(entries["kept"], cache_dir / name)
    paths["gone"].unlink()
    write(NEW, "changed.gz")
    overwrite(entries["rotten"], 500, b"rot")

    def states(found):
        return {entry.source.stem: entry.state for entry in found}

    expected = {"kept": "fresh", "gone": "orphaned", "changed": "stale", "rotten": "fresh"}
    assert states(idxmap.cache.entries()) == expected
    assert states(idxmap.cache.verify()) == {"rotten": "damaged"}
    assert states(idxmap.cache.prune()) == {"gone": "orphaned", "changed": "stale"}
    (kept,) = idxmap.cache.clear(cache_dir)
    assert (kept.source, kept.shape, kept.dtype) == (paths["kept"].resolve(), OLD.shape, "<f4")
    assert files_in(cache_dir) == sorted(foreign)


@pytest.mark.parametrize("cache", [True, False])
def test_a_source_that_changes_while_it_is_read(write, cache_dir, monkeypatch, cache):
    def change_then_allocate(*arguments):
        if changes:
            time.sleep(0.02)  # A tick of the file system's clock.
            path.write_bytes(encode(changes.pop()))
        return empty(*arguments)

    path = write(OLD)
    empty = np.empty
    monkeypatch.setattr(np, "empty", change_then_allocate)
    changes = [OLD, NEW] * 5
    with pytest.raises(idxmap.ChangedError, match="changed while"):
        load(path, cache=cache)
    assert files_in(cache_dir) == []
    write(OLD)
    changes = [NEW]
    assert_same(load(path, cache=cache), NEW)


@pytest.mark.parametrize("through_a_map", [False, True])
def test_an_entry_that_was_written_to_is_not_served(write, through_a_map):
    entry = idxmap.load(path := write(OLD, "a.gz")).filename
    if through_a_map:
        np.load(entry, mmap_mode="r+")[20] = 0
    else:
        overwrite(entry, 4096, bytes(4096))
    assert_same(load(path), OLD)


def test_an_entry_that_was_only_touched_is_kept(write, builds):
    os.utime(idxmap.load(path := write(OLD, "a.gz")).filename)
    assert_same(load(path), OLD)
    assert len(builds) == 1


@pytest.mark.parametrize("lost", [False, True])
def test_an_entry_from_another_boot_is_checked_and_then_marked(write, builds, lost):
    entry = idxmap.load(path := write(OLD, "a.gz")).filename
    before = os.stat(entry)
    overwrite(entry, before.st_size - 44, b"another boot".ljust(36))
    if lost:
        overwrite(entry, 4096, bytes(4096))
    os.utime(entry, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert_same(load(path), OLD)
    assert len(builds) == 1 + lost
    with open(entry, "rb") as file:
        assert lost or file.read()[-44:].startswith(b"synced")


@posix_only
def test_a_claim_beyond_the_free_disk_reserves_nothing(write, cache_dir, monkeypatch):
    disk = types.SimpleNamespace(f_blocks=100, f_bavail=1, f_frsize=1000)
    monkeypatch.setattr(os, "statvfs", lambda folder: disk)
    with pytest.raises(idxmap.CacheError, match="11,520 bytes, 1,000 free") as caught:
        load(write(OLD, "a.gz"), cache=cache_dir)
    assert caught.value.__cause__.errno == errno.ENOSPC
    too_large_for_memory = write(gz(b"\0\0\x08\x01\x20\0\0\0" + pixels(600_000).tobytes()))
    with pytest.raises(idxmap.CacheError, match="free disk"):
        load(too_large_for_memory)
    assert files_in(cache_dir) == []


@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
@pytest.mark.parametrize(
    ("code", "cause"), [(errno.EMFILE, "too many open files"), (errno.ENOMEM, "address space")]
)
def test_an_exhausted_process_is_no_fault_of_the_cache(
    write, monkeypatch, builds, name, code, cause
):
    idxmap.load(path := write(OLD, name))
    builds.clear()
    monkeypatch.setattr(mmap, "mmap", mock.Mock(side_effect=OSError(code, "refused")))
    with pytest.raises(idxmap.LimitError, match=f"{name}: .*{cause}") as caught:
        idxmap.load(path)
    assert isinstance(caught.value, OSError)
    assert (caught.value.errno, builds) == (code, [])


def test_an_entry_that_cannot_be_mapped_is_not_built_again(write, cache_dir, monkeypatch, builds):
    idxmap.load(path := write(OLD, "a.gz"))
    monkeypatch.setattr(mmap, "mmap", mock.Mock(side_effect=OSError(errno.ENODEV, "refused")))
    with pytest.raises(idxmap.CacheError, match="refused"):
        idxmap.load(path, cache=cache_dir)
    with pytest.warns(idxmap.IdxWarning, match="decoded into memory"):
        assert_same(load(path), OLD)
    assert len(builds) == 1
