"""Neither Ctrl-C nor a fork leaves a lock held."""

import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import pixels, posix_only, put_pair, run_python

import idxmap

pytestmark = posix_only

# `in_a_child` forks and prints what a function returns there. A child that hangs is ended.
FORKING = """
        import os, signal, sys, threading, time, traceback, idxmap
        def in_a_child(function):
            if not (child := os.fork()):
                signal.alarm(20)
                try:
                    print(function(), flush=True)
                except BaseException:
                    traceback.print_exc(file=sys.stdout)
                    sys.stdout.flush()
                os._exit(0)
            os.waitpid(child, 0)
"""


def is_held(path):
    import fcntl

    with open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


# Python drops an interrupt that falls into the closing of a generator.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("job", ["build", "download"])
def test_ctrl_c_around_a_lock_releases_it(write, tmp_path, published_mnist, job):
    # Python runs a signal's handler as a function starts, and after a call of C.
    def interrupt(frame, event, _):
        nonlocal countdown
        file = Path(frame.f_code.co_filename).stem
        if event in ("call", "c_return") and file in ("lock", "contextlib", "build", "local_files"):
            countdown -= any(folder.rglob(".*lock"))
            if countdown == 0:
                raise KeyboardInterrupt

    path, folder, kept = write(pixels(9), "a.gz"), tmp_path / "locked", []
    for step in itertools.count():  # The first run is left alone, to do the imports.
        shutil.rmtree(folder, ignore_errors=True)
        countdown = step or -1
        try:
            sys.setprofile(interrupt)
            if job == "build":
                idxmap.load(path, cache=folder)
            else:
                idxmap.open_dataset("mnist", "test", root=folder, download=True)
        except KeyboardInterrupt as error:
            kept.append(error)  # As a notebook does.
        finally:
            sys.setprofile(None)
        assert not any(map(is_held, folder.rglob(".*lock"))), step
        if countdown > 0:
            break
    assert len(kept) > 20


@pytest.mark.parametrize("pause", ["brief", "until the fork"])
@pytest.mark.parametrize(
    ("call", "module"),
    [
        ("idxmap.load(sys.argv[1] + '/train-images-idx3-ubyte.gz')", "idxmap._cache.build"),
        ("idxmap.open_dataset(sys.argv[1])", "idxmap._catalog.open_dataset"),
        ("idxmap.open_dataset(sys.argv[1])", "idxmap._dataset.segment"),
        ("idxmap.load(sys.argv[1] + '/train-images-idx3-ubyte.gz', progress=True)", "tqdm"),
    ],
)
def test_a_fork_during_another_threads_import(tmp_path, call, module, pause):
    code = f"""
        reached, forked = threading.Event(), threading.Event()
        def watch(frame, event, _):
            if event == "return" and frame.f_code.co_name == "<module>":
                if frame.f_globals["__name__"] == "{module}":
                    sys.setprofile(None)
                    sys.modules["{module}"].first_run = True
                    reached.set()
                    forked.wait({0.05 if pause == "brief" else None})
        def work():
            return len({call})
        threading.Thread(target=lambda: (sys.setprofile(watch), work()), daemon=True).start()
        assert reached.wait(60)
        os.environ["IDXMAP_CACHE_DIR"] += "-child"
        os.register_at_fork(after_in_parent=forked.set)
        in_a_child(lambda: (work(), hasattr(sys.modules["{module}"], "first_run")))
    """
    put_pair(tmp_path, suffix=".gz")
    assert run_python(FORKING + code, tmp_path) == f"(12, {pause == 'brief'})\n"


def test_a_fork_does_not_wait_for_an_import_that_is_not_ours(tmp_path):
    code = """
        sys.path.append(sys.argv[1])
        reached = threading.Event()
        threading.Thread(target=__import__, args=["endless"], daemon=True).start()
        reached.wait()
        time.sleep = lambda seconds: print("waited")
        in_a_child(lambda: "forked")
    """
    (tmp_path / "endless.py").write_text(
        "import __main__, threading\n__main__.reached.set()\nthreading.Event().wait()"
    )
    assert run_python(FORKING + code, tmp_path) == "forked\n"


@pytest.mark.parametrize(
    ("call", "inside"),
    [
        ("idxmap.load(sys.argv[1], dtype='f8').shape[0]", "_write_entry"),
        ("len(idxmap.load(sys.argv[1], cache=False, progress=True))", "display"),
        ("len(dataset.indices)", "row_array"),
        ("len(idxmap.open_dataset(os.path.dirname(sys.argv[1])))", "peek_header"),
        ("batches.set_epoch(1) or 12", "at_least"),
    ],
)
def test_a_fork_while_another_thread_holds_a_lock(write, tmp_path, call, inside):
    put_pair(tmp_path)
    code = f"""
        dataset = idxmap.Dataset(sys.argv[1])
        batches = dataset[:].batches(4)
        reached, forked = threading.Event(), threading.Event()
        def watch(frame, event, _):
            if event == "call" and frame.f_code.co_name == "{inside}":
                sys.setprofile(None)
                reached.set()
                forked.wait()
        def work():
            return {call}
        threading.Thread(target=lambda: (sys.setprofile(watch), work()), daemon=True).start()
        assert reached.wait(60)
        os.register_at_fork(after_in_parent=forked.set)
        in_a_child(work)
    """
    assert run_python(FORKING + code, write(pixels(12, 6, 5), "a.gz")) == "12\n"


def test_a_copy_of_the_locks_descriptor_does_not_keep_it(write, cache_dir, monkeypatch):
    # A child gets one that it does not know of if it is forked while the file is being opened.
    import fcntl

    real, copies = fcntl.flock, []

    def flock(fd, operation):
        if not copies:
            copies.extend([os.dup(fd), os.open(next(cache_dir.glob(".*lock")), os.O_RDWR)])
        real(fd, operation)

    monkeypatch.setattr(fcntl, "flock", flock)
    idxmap.load(write(pixels(9), "a.gz"))
    try:
        real(copies[1], fcntl.LOCK_EX | fcntl.LOCK_NB)
    finally:
        for fd in copies:
            os.close(fd)
