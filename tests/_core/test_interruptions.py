"""Neither Ctrl-C nor a fork leaves a lock held, and idxmap changes nothing else in a process."""

import itertools
import shutil
import sys
import threading

import pytest
from helpers import WRAPPERS, encode, gz, pixels, posix_only, put_pair, run_python

import idxmap

# `in_a_child` forks and prints what a function returns there. A child that hangs is ended.
FORKING = """
        import os, signal, sys, threading, time, idxmap
        def in_a_child(function):
            if not os.fork():
                signal.alarm(20)
                print(function(), flush=True)
                os._exit(0)
            os.wait()
"""


# Python drops an interrupt that falls into the closing of a generator, or into an open().
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_step_of_a_build_releases_its_lock(write, cache_dir):
    # Python runs a signal's handler as a function starts, and after a call of C.
    def interrupt(frame, event, _):
        nonlocal countdown
        if event in ("call", "c_return") and any(cache_dir.glob(".*lock")):
            countdown -= 1
            if countdown == 0:
                raise KeyboardInterrupt

    path = write(pixels(9), "a.gz")
    kept = []
    for step in itertools.count(1, 3):
        shutil.rmtree(cache_dir, ignore_errors=True)
        countdown = step
        try:
            sys.setprofile(interrupt)
            idxmap.load(path)
        except KeyboardInterrupt as error:
            kept.append(error)  # As a notebook does.
        finally:
            sys.setprofile(None)
        again = threading.Thread(target=lambda: idxmap.load(path, dtype="i2"), daemon=True)
        again.start()
        again.join(30)
        assert not again.is_alive(), step
        if countdown > 0:
            break
    assert len(kept) > 20


def test_a_load_imports_nothing_and_sets_no_hook(write):
    code = """
        import os, signal, sys, numpy
        os.register_at_fork = signal.signal = lambda *_, **__: print("hooked")
        import idxmap
        before = set(sys.modules)
        for path in sys.argv[1:]:
            for function in idxmap.load, idxmap.load_images, idxmap.load_labels, idxmap.read_header:
                try:
                    function(path)
                except idxmap.IdxError:
                    pass
        print(sorted(set(sys.modules) - before))
    """
    raw = encode(pixels(2000, 28, 28))
    contents = raw, gz(raw), gz(raw)[:-9], raw + b"x", b"<html>", "text".encode("utf-16")
    paths = [write(content, f"{number}.idx") for number, content in enumerate(contents)]
    assert run_python(code, *paths, write(pixels(9), "labels.gz")) == "[]\n"


@posix_only
@pytest.mark.parametrize(
    ("wrapper", "module"), [("zip", "idxmap"), ("xz", "lzma"), ("gzip", "tqdm")]
)
def test_a_fork_waits_for_the_rare_import_that_a_load_needs(write, wrapper, module):
    code = """
        sys.modules.pop("lzma", None)
        reached = threading.Event()
        def watch(frame, event, _):
            is_importing = event == "return" and frame.f_code.co_name == "<module>"
            if is_importing and frame.f_globals["__name__"].startswith(sys.argv[2]):
                sys.setprofile(None)
                reached.set()
                time.sleep(0.1)
        def work():
            return len(idxmap.load(sys.argv[1], cache=False, progress=True))
        threading.Thread(target=lambda: (sys.setprofile(watch), work())).start()
        assert reached.wait(60)
        in_a_child(work)
    """
    path = write(WRAPPERS[wrapper](encode(pixels(12))))
    assert run_python(FORKING + code, path, module) == "12\n"


@posix_only
def test_a_fork_leaves_another_threads_import_alone(tmp_path):
    code = """
        sys.path.append(sys.argv[1])
        reached = threading.Event()
        threading.Thread(target=__import__, args=["endless"], daemon=True).start()
        reached.wait()
        in_a_child(lambda: "endless" in sys.modules)
    """
    endless = "import __main__, threading\n__main__.reached.set()\nthreading.Event().wait()"
    (tmp_path / "endless.py").write_text(endless)
    assert run_python(FORKING + code, tmp_path) == "True\n"


@posix_only
@pytest.mark.parametrize(
    "call",
    [
        "idxmap.cache.clear(); idxmap.load(path + '/train-images-idx3-ubyte.gz')",
        "idxmap.open_dataset(path)[::2].batches(4).set_epoch(1)",
    ],
    ids=["load", "dataset"],
)
def test_a_fork_at_any_moment_of_another_threads_work(tmp_path, call):
    code = f"""
        path = sys.argv[1]
        def work():
            {call}
            return "done"
        def keep_working():
            while True:
                work()
        work()
        sys.setswitchinterval(1e-5)
        threading.Thread(target=keep_working, daemon=True).start()
        for _ in range(30):
            in_a_child(work)
        os._exit(0)
    """
    put_pair(tmp_path, suffix=".gz")
    assert run_python(FORKING + code, tmp_path) == "done\n" * 30
