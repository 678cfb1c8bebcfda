"""What a load does when the system refuses it something, or takes something away."""

import errno
import mmap
import os
import shutil
import sys
import threading

import pytest
from helpers import assert_same, files_in, linux_only, pixels, posix_only, run_python

import idxmap
from idxmap._cache import build
from helpers import run_command
from idxmap._io import lock, reserve

VALUES = pixels(40, 9, 8)
EXPECTED = VALUES.astype("f4")


def failing(code):
    def fail(*arguments, **options):
        raise OSError(code, os.strerror(code))

    return fail


@posix_only
@pytest.mark.parametrize("kind", ["plain", "hit", "miss"])
def test_with_any_number_of_descriptors_left(write, kind):
    code = """
        import errno, os, resource, sys, warnings, idxmap
        warnings.simplefilter("error")
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        taken = []
        try:
            while True:
                taken.append(os.dup(0))
        except OSError:
            pass
        while True:
            try:
                print(idxmap.load(sys.argv[1]).filename)
                break
            except idxmap.LimitError as error:
                assert isinstance(error, OSError) and error.errno == errno.EMFILE
                print(error)
            os.close(taken.pop())
    """
    path = write(VALUES, "a.idx" if kind == "plain" else "a.gz")
    before = None if kind == "miss" else os.stat(idxmap.load(path).filename)
    *messages, mapped = run_python(code, path).splitlines()
    (message,) = set(messages)
    assert message.startswith(f"{path}: too many open files: this process")
    assert "ulimit -n" in message
    assert before is None or before.st_mtime_ns == os.stat(mapped).st_mtime_ns


@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
def test_a_system_without_descriptors_is_not_this_process(write, monkeypatch, name):
    idxmap.load(path := write(VALUES, name))
    monkeypatch.setattr(mmap, "mmap", failing(errno.ENFILE))
    with pytest.raises(idxmap.LimitError, match="the system has no file descriptor") as caught:
        idxmap.load(path)
    assert "ulimit" not in str(caught.value)


@linux_only
@pytest.mark.usefixtures("address_space_limit")
@pytest.mark.parametrize("kind", ["plain", "hit", "miss"])
@pytest.mark.parametrize("mode", ["r", "c"])
def test_without_address_space(write, cache_dir, kind, mode):
    code = """
        import resource, sys, warnings, idxmap, idxmap._cache.build
        warnings.simplefilter("error")
        in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (in_use + (6 << 20),) * 2)
        try:
            idxmap.load(sys.argv[1], sys.argv[2], dtype=sys.argv[3])
        except idxmap.LimitError as error:
            print(error)
    """
    rows, name, dtype = (8000, "a.idx", "u1") if kind == "plain" else (1000, "a.gz", "f8")
    path = write(pixels(rows, 1000), name)
    before = None if kind == "miss" else os.stat(idxmap.load(path, dtype=dtype).filename)
    message = run_python(code, path, mode, dtype)
    assert message.startswith(f"{path}: this process has no address space left")
    if before:
        assert os.stat(idxmap.load(path, dtype=dtype).filename).st_mtime_ns == before.st_mtime_ns


def test_too_little_memory_for_a_private_map_is_another_cause(write, monkeypatch):
    def shared_only(fd, size, access):
        return (failing(errno.ENOMEM) if access == mmap.ACCESS_COPY else real)(fd, 0, access=access)

    real = mmap.mmap
    monkeypatch.setattr(mmap, "mmap", shared_only)
    with pytest.raises(idxmap.LimitError, match=r"copy-on-write.*Use mmap=True"):
        idxmap.load(write(VALUES, "a.gz"), "c")


def test_an_entry_that_its_file_system_cannot_map_is_not_built_again(write, cache_dir, monkeypatch):
    idxmap.load(path := write(VALUES, "a.gz"))
    monkeypatch.setattr(mmap, "mmap", failing(errno.ENODEV))
    monkeypatch.setattr(build, "_write_entry", lambda *args: pytest.fail("rebuilt"))
    with pytest.raises(idxmap.CacheError, match="cannot map its cache entry"):
        idxmap.load(path, cache=cache_dir)
    with pytest.warns(idxmap.IdxWarning, match="cannot map .* another file system"):
        assert_same(idxmap.load(path), EXPECTED)


def test_a_full_disk_and_a_closed_folder_get_a_warning_each(write, monkeypatch):
    path = write(VALUES, "a.gz")
    for code, advice in (errno.EDQUOT, "Make room"), (errno.EROFS, "Set .* can be written"):
        monkeypatch.setattr(os, "replace", failing(code))
        with pytest.warns(idxmap.IdxWarning, match=f"into memory. {advice}"):
            assert_same(idxmap.load(path), EXPECTED)


@linux_only
def test_room_is_claimed_by_the_kernel_or_not_at_all(write, cache_dir, monkeypatch):
    path, sizes, real = write(VALUES, "a.gz"), [], build.decode_to_sink

    def decode(*arguments):
        sizes.extend(partial.stat().st_size for partial in cache_dir.glob("*.part"))
        real(*arguments)

    monkeypatch.setattr(build, "decode_to_sink", decode)
    monkeypatch.setattr(os, "posix_fallocate", lambda *args: pytest.fail("may be emulated"))
    idxmap.load(path)
    assert sizes[0] > EXPECTED.nbytes
    for code in errno.EOPNOTSUPP, errno.ENOSYS, errno.EPERM:
        idxmap.cache.clear()
        monkeypatch.setattr(reserve, "_fallocate", lambda code=code: lambda fd, size: code)
        assert_same(idxmap.load(path, cache=cache_dir), EXPECTED)
    assert sizes[1:] == [0, 0, 0]


@posix_only
@pytest.mark.parametrize("removal", [idxmap.cache.clear, shutil.rmtree])
@pytest.mark.parametrize("warm", [False, True])
def test_the_cache_is_emptied_between_any_two_steps(write, cache_dir, removal, warm):
    def watch(frame, event, function):
        nonlocal countdown
        if event == "c_return" and getattr(function, "__module__", "") in ("posix", "io", "_io"):
            countdown -= 1
            if countdown == 0 and cache_dir.exists():
                removal(cache_dir)

    path = write(VALUES, "a.gz")
    for step in range(1, 1000):
        idxmap.load(path) if warm else idxmap.cache.clear()
        countdown = step
        sys.setprofile(watch)
        try:
            array = idxmap.load(path, cache=cache_dir)
        finally:
            sys.setprofile(None)
        assert_same(array, EXPECTED)
        if countdown > 0:
            break
    assert 5 < step < 999


@posix_only
def test_an_entry_that_is_always_removed_as_soon_as_it_is_named(write, cache_dir, monkeypatch):
    real, path = os.replace, write(VALUES, "a.gz")
    monkeypatch.setattr(os, "replace", lambda *paths: (real(*paths), idxmap.cache.clear()))
    assert_same(idxmap.load(path, cache=cache_dir), EXPECTED)
    assert run_command("cache", "build", str(path)) == 0


@pytest.fixture
def foreign_lock(write, cache_dir, monkeypatch):
    """A source, and another user's lock file for it, as NFS would treat that."""
    import fcntl

    path = write(VALUES, "a.gz")
    key = os.path.basename(idxmap.load(path).filename)[:16]
    idxmap.cache.clear()
    (file := cache_dir / f".{key}.idxmap1.lock").write_text("theirs")
    real = fcntl.flock

    def flock(fd, operation):
        read_only = fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
        (failing(errno.EBADF) if operation & fcntl.LOCK_EX and read_only else real)(fd, operation)

    class Protected(lock.FileIO):
        def __init__(self, name, mode):
            if mode in refused and file.exists() and file.stat().st_size:
                raise PermissionError
            super().__init__(name, mode)

    refused = {"a+"}
    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(lock, "_LockFile", type("Lock", (lock._LockFile, Protected), {}))
    return path, file, refused


@posix_only
@pytest.mark.parametrize("obstacle", [None, "unreadable", "undeletable"])
def test_another_users_abandoned_lock_on_nfs(foreign_lock, cache_dir, monkeypatch, obstacle):
    path, file, refused = foreign_lock
    if obstacle == "unreadable":
        refused.add("r")
    elif obstacle:
        monkeypatch.setattr(os, "unlink", failing(errno.EPERM))
    assert_same(idxmap.load(path, cache=cache_dir), EXPECTED)
    assert file.exists() == bool(obstacle)


@posix_only
def test_another_users_build_on_nfs_is_waited_for(foreign_lock, cache_dir, monkeypatch):
    import fcntl

    (path, file, _), real, waiting = foreign_lock, fcntl.flock, threading.Event()

    def flock(fd, operation):
        if operation == fcntl.LOCK_SH:
            waiting.set()
        real(fd, operation)

    monkeypatch.setattr(fcntl, "flock", flock)
    loader = threading.Thread(target=idxmap.load, args=[path])
    with open(file, "a") as theirs:
        fcntl.flock(theirs, fcntl.LOCK_EX)
        loader.start()
        assert waiting.wait(30)
        assert files_in(cache_dir) == [file.name]
        file.unlink()
    loader.join()
    assert [entry.state for entry in idxmap.cache.entries()] == ["fresh"]
