"""The cache under races, signals and failing disks."""

import _thread
import errno
import io
import os
import shutil
import signal
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import (
    assert_same,
    files_in,
    finish,
    pixels,
    posix_only,
    put,
    run_python,
    run_together,
    start_python,
    wait_for,
)

import idxmap
from idxmap._cache import build

VALUES = pixels(6000, 28, 28)
EXPECTED = VALUES.astype("f4")

# Stops in the middle of a build until a line comes in.
PAUSED_BUILD = """
    import os, signal, sys, time, idxmap
    from idxmap._format.stream import Stream
    signal.signal(signal.SIGINT, signal.default_int_handler)
    real = Stream.chunks
    def chunks(self):
        for number, chunk in enumerate(real(self)):
            if number == 3:
                if "fork" in sys.argv and not os.fork():
                    input()
                    os._exit(0)
                print("building", flush=True)
                input()
            yield chunk
    Stream.chunks = chunks
    print(type(idxmap.load(sys.argv[1])).__name__)
"""


@pytest.fixture
def source(write):
    return write(VALUES, "images.gz")


def pause_a_build(*arguments):
    process = start_python(PAUSED_BUILD, *arguments)
    assert process.stdout.readline() == "building\n"
    return process


def test_eight_processes_and_one_does_the_work(source, cache_dir):
    code = """
        import sys, idxmap, idxmap._cache.build as build
        real = build._write_entry
        build._write_entry = lambda *args: (print("built"), real(*args))
        wait()
        print(idxmap.load(sys.argv[1]).sum(dtype="i8"))
    """
    words = "".join(run_together(8, code, source)).split()
    assert sorted(words) == [str(VALUES.sum())] * 8 + ["built"]
    assert len(files_in(cache_dir)) == 1


def test_eight_threads_and_one_does_the_work(source, monkeypatch):
    builds, real, barrier = [], build._write_entry, threading.Barrier(8)
    monkeypatch.setattr(build, "_write_entry", lambda *args: (builds.append(1), real(*args)))
    with ThreadPoolExecutor(8) as pool:
        for _, array in pool.map(lambda _: (barrier.wait(), idxmap.load(source)), range(8)):
            assert_same(array, EXPECTED)
    assert len(builds) == 1


def test_sigkill_at_every_step(source, cache_dir):
    code = """
        import os, sys, idxmap, idxmap._cache.build
        steps = "mkdir flock locking listdir open write replace unlink".split()
        seen, last = [], int(sys.argv[2])
        def watch(frame, event, function):
            if event == "c_return" and function.__name__ in steps:
                seen.append(function.__name__)
                if len(seen) == last:
                    os.kill(os.getpid(), 9)
        sys.setprofile(watch)
        idxmap.load(sys.argv[1])
    """
    left_behind = set()
    for step in range(1, 100):
        shutil.rmtree(cache_dir, ignore_errors=True)
        process = start_python(code, source, step)
        process.communicate()
        if process.returncode == 0:
            break
        assert abs(process.returncode) == 9
        left_behind |= {Path(name).suffix for name in files_in(cache_dir)}
        assert_same(idxmap.load(source), EXPECTED)
        idxmap.load(source, dtype="native")  # The next build, if the first load needed none.
        assert [Path(name).suffix for name in files_in(cache_dir)] == [".npy", ".npy"]
    assert process.returncode == 0
    assert left_behind == {".lock", ".part", ".npy"}


def test_any_build_sweeps_up_after_the_dead_but_not_the_living(source, write, cache_dir):
    dead = pause_a_build(write(VALUES, "other.gz"))
    dead.kill()
    dead.communicate()
    leftovers = files_in(cache_dir)
    assert len(leftovers) == 2
    alive = pause_a_build(source)
    assert not set(leftovers) & set(files_in(cache_dir))
    idxmap.load(write(pixels(3), "small.gz"))
    idxmap.cache.clear()
    print(file=alive.stdin, flush=True)
    finish(alive)
    assert [entry.source.name for entry in idxmap.cache.entries()] == ["images.gz"]


@posix_only
def test_a_forked_child_does_not_keep_its_dead_parents_lock(source):
    parent = pause_a_build(source, "fork")
    parent.kill()
    parent.wait()
    try:
        code = "import sys, idxmap; print(idxmap.load(sys.argv[1]).sum(dtype='i8'))"
        assert int(finish(start_python(code, source), timeout=30)) == VALUES.sum()
    finally:
        parent.communicate("\n")


@posix_only
@pytest.mark.parametrize("made_again", [False, True])
def test_a_waiter_whose_lock_file_was_deleted_still_keeps_others_out(
    source, cache_dir, monkeypatch, made_again
):
    import fcntl

    flock, replace, locks, kept_out = fcntl.flock, os.replace, [], []

    def wait_while_the_holder_leaves(fd, operation):
        if not locks:
            locks.extend(cache_dir.glob(".*.lock"))
            locks[0].unlink()
            if made_again:
                locks[0].touch()
        flock(fd, operation)

    def arrive_before_the_entry_is_named(*paths):
        with open(locks[0], "a") as newcomer:
            try:
                flock(newcomer, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                kept_out.append(True)
        replace(*paths)

    monkeypatch.setattr(fcntl, "flock", wait_while_the_holder_leaves)
    monkeypatch.setattr(os, "replace", arrive_before_the_entry_is_named)
    assert_same(idxmap.load(source), EXPECTED)
    assert kept_out == [True]
    assert len(files_in(cache_dir)) == 1


@posix_only
def test_ctrl_c_leaves_nothing(source, cache_dir):
    process = pause_a_build(source)
    process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    assert files_in(cache_dir) == []


@posix_only
def test_ctrl_c_at_any_moment_never_hangs(write):
    code = """
        import random, signal, sys, time, idxmap
        def load():
            return idxmap.load(sys.argv[1], cache=False, dtype="u1")
        load(); start = time.perf_counter(); load(); taken = time.perf_counter() - start
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        interrupted = 0
        for _ in range(2500):
            try:
                signal.setitimer(signal.ITIMER_REAL, 1e-5 + taken * random.random())
                load()
                signal.setitimer(signal.ITIMER_REAL, 0)
            except KeyboardInterrupt:
                interrupted += 1
        print(interrupted, load().sum())
    """
    interrupted, total = run_python(code, write(VALUES[:2000] * 0 + 1, "ones.gz")).split()
    assert int(interrupted) > 0
    assert int(total) == 2000 * 784


@posix_only
def test_without_locks_each_builds_and_none_disturbs_another(source, cache_dir, monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "no locks here")

    other = pause_a_build(source)
    monkeypatch.setattr("fcntl.flock", unsupported)
    assert_same(idxmap.load(source, cache=cache_dir), EXPECTED)
    print(file=other.stdin, flush=True)
    assert finish(other) == "memmap\n"
    assert len(files_in(cache_dir)) == 1


@posix_only
@pytest.mark.parametrize("reserving", [True, False])
def test_a_disk_that_fills_up(source, cache_dir, reserving):
    # A size limit makes real writes fail; without the reservation, on the second thread.
    code = f"""
        import resource, sys, idxmap._cache.build
        if not {reserving}:
            idxmap._cache.build.reserve = lambda fd, size: None
        resource.setrlimit(resource.RLIMIT_FSIZE, (5_000_000, 5_000_000))
        try:
            idxmap.load(sys.argv[1], cache=sys.argv[2])
        except idxmap.CacheError as error:
            print(error)
        print(idxmap.load(sys.argv[1]).sum(dtype="i8"))
    """
    message, total = run_python(code, source, cache_dir).splitlines()
    assert "cannot write its cache entry" in message
    assert int(total) == VALUES.sum()
    assert files_in(cache_dir) == []


def test_a_failure_in_either_thread_reaches_the_caller(source, cache_dir):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 3_000_000:
                raise RuntimeError("reader failed")
            return super().read(size)

    threads = _thread._count()
    with pytest.raises(RuntimeError, match="reader failed"):
        idxmap.load(Failing(source.read_bytes()))
    with pytest.raises(idxmap.IdxError, match="cannot be held exactly"):
        idxmap.load(source, dtype="i1")
    wait_for(lambda: _thread._count() <= threads)
    assert files_in(cache_dir) == []


@posix_only
def test_read_only_data_and_a_read_only_cache():
    code = """
        import os, sys, warnings, idxmap, idxmap._cache.build
        idxmap.load(sys.argv[1], cache=False)
        if os.getuid() == 0:  # Modes do not bind root.
            os.setuid(65534)
        for folder in sys.argv[2:]:
            os.environ["IDXMAP_CACHE_DIR"] = folder
            with warnings.catch_warnings(record=True) as caught:
                array = idxmap.load(sys.argv[1])
            print(type(array).__name__, array.sum(dtype="i8"), len(caught))
    """
    with tempfile.TemporaryDirectory() as shared:
        path = put(Path(shared, "data", "a.gz"), VALUES[:5])
        path.parent.chmod(0o555)
        os.chmod(shared, 0o777)
        lines = run_python(code, path, Path(shared, "cache"), path.parent).splitlines()
        assert lines == [f"memmap {VALUES[:5].sum()} 0", f"ndarray {VALUES[:5].sum()} 1"]
        assert files_in(path.parent) == ["a.gz"]


@posix_only
def test_prune_spares_what_it_may_not_read():
    code = """
        import os, sys, idxmap.cache
        if os.getuid() == 0:  # Modes do not bind root.
            os.setuid(65534)
        for function in idxmap.cache.prune, idxmap.cache.entries:
            print([entry.state for entry in function(sys.argv[1])])
    """
    with tempfile.TemporaryDirectory() as shared:
        cache = Path(shared, "cache")
        paths = [put(Path(shared, f"{name}.gz"), VALUES[:5]) for name in ("shut", "open", "gone")]
        entries = [idxmap.load(path, cache=cache).filename for path in paths]
        for path in shared, cache, *entries:
            os.chmod(path, 0o777)
        paths[0].chmod(0)
        os.chmod(entries[1], 0)
        paths[2].unlink()
        lines = run_python(code, cache).splitlines()
        assert lines == ["['orphaned']", "['unknown', 'unknown']"]
