"""The cache under races, signals and failing disks."""

import _thread
import errno
import io
import os
import signal
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    assert_same,
    file_size_limit,
    files_in,
    finish,
    pixels,
    posix_only,
    put,
    run_python,
    run_together,
    start_python,
    wait_for,
    without_pointers,
)

import idxmap

VALUES = pixels(6000, 28, 28)
EXPECTED = VALUES.astype("f4")

# Stops near the end of a build until a line comes in.
PAUSED_BUILD = """
    import os, signal, sys, idxmap
    signal.signal(signal.SIGINT, signal.default_int_handler)
    replace = os.replace
    def pause(*paths):
        if "fork" in sys.argv and not os.fork():
            input()
            os._exit(0)
        print("building", flush=True)
        input()
        replace(*paths)
    os.replace = pause
    print(type(idxmap.load(sys.argv[1])).__name__)
"""


@pytest.fixture
def source(write):
    return write(VALUES, "images.gz")


def pause_a_build(*arguments):
    process = start_python(PAUSED_BUILD, *arguments)
    assert process.stdout.readline() == "building\n"
    return process


def test_several_processes_and_one_does_the_work(source, cache_dir):
    code = """
        import os, sys, idxmap
        replace = os.replace
        os.replace = lambda *paths: (print("built"), replace(*paths))
        wait()
        print(idxmap.load(sys.argv[1]).sum(dtype="i8"))
    """
    words = "".join(run_together(4, code, source)).split()
    assert sorted(words) == [str(VALUES.sum())] * 4 + ["built"]
    assert len(without_pointers(cache_dir)) == 1


def test_eight_threads_and_one_does_the_work(source, builds):
    barrier = threading.Barrier(8)
    with ThreadPoolExecutor(8) as pool:
        for _, array in pool.map(lambda _: (barrier.wait(), idxmap.load(source)), range(8)):
            assert_same(array, EXPECTED)
    assert len(builds) == 1


@posix_only
def test_sigkill_at_every_step(write, cache_dir):
    code = """
        import itertools, os, shutil, sys, idxmap
        source, cache = sys.argv[1:]
        def watch(frame, event, function):
            global countdown
            module = getattr(function, "__module__", "")
            if event == "c_return" and module in ("posix", "fcntl", "io", "_io"):
                countdown -= 1
                if countdown == 0:
                    os.kill(os.getpid(), 9)
        def suffixes():
            return [os.path.splitext(name)[1] for name in os.listdir(cache)]
        left_behind = set()
        for countdown in itertools.count(1):
            shutil.rmtree(cache, ignore_errors=True)
            os.mkdir(cache)
            if not os.fork():
                sys.setprofile(watch)
                idxmap.load(source)
                os._exit(0)
            if os.wait()[1] == 0:
                break
            left_behind.update(suffixes())
            assert idxmap.load(source).tolist() == [3, 1, 4]
            idxmap.load(source, dtype="native")  # The next build, if the first load needed none.
            assert sorted(suffixes()) == [".npy", ".npy", ".pointer"]
        print(*sorted(left_behind))
    """
    source = write(np.array([3, 1, 4], "u1"), "a.gz")
    assert run_python(code, source, cache_dir) == ".lock .npy .part .pointer\n"


def test_any_build_sweeps_up_after_the_dead_but_not_the_living(source, write, cache_dir):
    dead = pause_a_build(write(VALUES[1:], "other.gz"))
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
        for _ in range(400):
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
    monkeypatch.setattr("fcntl.lockf", unsupported)
    assert_same(idxmap.load(source, cache=cache_dir), EXPECTED)
    print(file=other.stdin, flush=True)
    assert finish(other) == "memmap\n"
    assert len(without_pointers(cache_dir)) == 1


def test_a_failure_in_either_thread_reaches_the_caller(source, cache_dir):
    class Failing(io.BytesIO):
        def read(self, size):
            if self.tell() > 3_000_000:
                raise RuntimeError("reader failed")
            return super().read(size)

    threads = _thread._count()
    with pytest.raises(idxmap.IdxError, match="reader failed"):
        idxmap.load(Failing(source.read_bytes()))
    with pytest.raises(idxmap.IdxError, match="cannot be held exactly"):
        idxmap.load(source, dtype="i1")
    wait_for(lambda: _thread._count() <= threads)
    assert files_in(cache_dir) == []


@posix_only
def test_read_only_data_and_a_read_only_cache():
    code = """
        import os, sys, warnings, idxmap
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
        names = "shut", "open", "gone"
        paths = [put(Path(shared, f"{name}.gz"), VALUES[at]) for at, name in enumerate(names)]
        entries = [idxmap.load(path, cache=cache).filename for path in paths]
        for path in shared, cache, *entries:
            os.chmod(path, 0o777)
        paths[0].chmod(0)
        os.chmod(entries[1], 0)
        paths[2].unlink()
        lines = run_python(code, cache).splitlines()
        assert lines == ["['orphaned']", "['unknown', 'unknown']"]


@posix_only
@pytest.mark.parametrize("reserving", [True, False])
def test_a_disk_that_fills_up(source, cache_dir, monkeypatch, reserving):
    if not reserving:  # The write then fails on the second thread.
        monkeypatch.setattr(os, "posix_fallocate", lambda *_: None, raising=False)
    with file_size_limit(5_000_000):
        with pytest.raises(idxmap.CacheError, match="Make room"):
            idxmap.load(source, cache=cache_dir)
        with pytest.warns(idxmap.IdxWarning, match="decoded into memory"):
            assert_same(idxmap.load(source), EXPECTED)
    assert files_in(cache_dir) == []


@posix_only
@pytest.mark.parametrize("warm", [False, True])
def test_the_cache_is_cleared_between_any_two_steps(write, cache_dir, warm):
    def watch(frame, event, function):
        nonlocal countdown
        if event == "c_return" and getattr(function, "__module__", "") in ("posix", "io", "_io"):
            countdown -= 1
            if countdown == 0:
                idxmap.cache.clear()

    path = write(VALUES[:5], "a.gz")
    for step in range(1, 1000):
        idxmap.load(path) if warm else idxmap.cache.clear()
        countdown = step
        sys.setprofile(watch)
        try:
            array = idxmap.load(path, cache=cache_dir)
        finally:
            sys.setprofile(None)
        assert_same(array, EXPECTED[:5])
        if countdown > 0:
            break
    assert 5 < step < 999
