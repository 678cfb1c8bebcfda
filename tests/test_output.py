"""save, convert and show --png respect what they replace."""

import os
import signal
import stat
import subprocess
import sys
import threading
import zipfile

import pytest
from helpers import encode, files_in, linux_only, pixels, posix_only, put, run_python, start_python

import idxmap
from helpers import run_command

VALUES = pixels(3, 4, 5)
OLD = b"\x89PNG, and precious"
WRITERS = {
    "save": "idxmap.save(out, idxmap.load('in'))",
    "convert": "run_command('convert', 'in', out, '--force')",
    "show": "run_command('show', 'in', '--png', out)",
}
IMPORTS = "import os, sys, idxmap; from idxmap._cli import main; out = sys.argv[1]\n"


@pytest.fixture(params=WRITERS)
def code(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "in", VALUES)
    return WRITERS[request.param]


def write_to(code, out):
    exec(code, {"idxmap": idxmap, "main": main, "out": out})


def expected(code):
    write_to(code, "expected")
    with open("expected", "rb") as file:
        return file.read()


@posix_only
def test_a_link_the_mode_and_the_owner_are_kept(code, tmp_path):
    (tmp_path / "out").symlink_to(path := put(tmp_path / "real", OLD))
    path.chmod(0o640)
    if os.getuid() == 0:
        os.chown(path, 1234, 4321)
    before = path.stat()
    write_to(code, "out")
    after = path.stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )
    assert ((tmp_path / "out").is_symlink(), path.read_bytes()) == (True, expected(code))


def as_another_user(code, tmp_path):
    """What it prints and raises. A first run does the imports, which that user may not read."""
    tmp_path.chmod(0o777)
    program = f"""{IMPORTS}import warnings; sys.stderr = sys.stdout
for out in "warm", out:
    try:
        {code}
    except OSError as error:
        print(error)
    os.path.realpath = os.path.abspath = os.getcwd = lambda path=".": path  # Nor the folders above.
    if os.getuid() == 0:
        os.seteuid(1234)
"""
    return run_python(program, "out")


@posix_only
def test_a_protected_file_is_not_replaced(code, tmp_path):
    (path := put(tmp_path / "out", OLD)).chmod(0o444)
    assert "Permission denied" in as_another_user(code, tmp_path)
    assert (path.read_bytes(), files_in(tmp_path)) == (OLD, ["in", "out", "warm"])


@posix_only
def test_an_owner_that_cannot_be_kept_is_reported(code, tmp_path):
    if os.getuid():
        pytest.skip("needs a second user")
    put(tmp_path / "out", OLD).chmod(0o666)
    assert "owner or group cannot be kept" in as_another_user(code, tmp_path)


def test_other_hard_links_are_reported(write, tmp_path):
    os.link(path := write(OLD), tmp_path / "other")
    with pytest.warns(idxmap.IdxWarning, match="hard links"):
        idxmap.save(path, VALUES)
    assert (path.read_bytes(), (tmp_path / "other").read_bytes()) == (encode(VALUES), OLD)


@posix_only
def test_a_pipe_gets_the_data(code):
    os.mkfifo("out")
    with subprocess.Popen(["cat", "out"], stdout=subprocess.PIPE) as reader:
        write_to(code, "out")
        assert reader.stdout.read() == expected(code)
    assert stat.S_ISFIFO(os.stat("out").st_mode)


@posix_only
def test_a_pipe_without_a_reader_is_no_hang(tmp_path, monkeypatch):
    monkeypatch.setattr("idxmap._io.output._READER_SECONDS", 0.05)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(idxmap.IdxError, match="nothing reads"):
        idxmap.save(tmp_path / "pipe", VALUES)


@posix_only
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_appended_to_and_gets_only_the_data(code, tmp_path, name):
    with put(tmp_path / "log", b"so far").open("ab") as log:
        subprocess.run([sys.executable, "-c", IMPORTS + code, name], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"so far" + expected(code)


@posix_only
@pytest.mark.parametrize("number", ["SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("thread", [False, pytest.param(True, marks=linux_only)])
def test_a_signal_leaves_no_partial_file(code, tmp_path, number, thread):
    path = put(tmp_path / "out", OLD)
    # In short sleeps: Python leaves a signal that comes just before one until it has ended.
    program = f"""{IMPORTS}import threading, time
os.fsync = lambda fd: (print(flush=True), [time.sleep(0.02) for _ in range(3000)])
work = threading.Thread(target=lambda: {code})
work.{"start" if thread else "run"}()"""
    with start_python(program, "out") as process:
        process.stdout.readline()
        process.send_signal(getattr(signal, number))
        assert process.wait(30) == -getattr(signal, number)
    assert (path.read_bytes(), files_in(tmp_path)) == (OLD, ["in", "out"])


@posix_only
def test_signal_handlers_are_left_as_they_were_and_threads_can_save(tmp_path):
    previous = signal.signal(signal.SIGHUP, print)
    try:
        idxmap.save(tmp_path / "a", VALUES)
        assert (signal.getsignal(signal.SIGHUP), signal.getsignal(signal.SIGTERM)) == (
            print,
            signal.SIG_DFL,
        )
    finally:
        signal.signal(signal.SIGHUP, previous)
    (thread := threading.Thread(target=idxmap.save, args=[tmp_path / "b", VALUES])).start()
    thread.join()
    assert (files_in(tmp_path), (tmp_path / "b").read_bytes()) == (["a", "b"], encode(VALUES))


@linux_only
@posix_only
def test_a_name_that_is_not_utf8_in_a_zip(tmp_path):
    idxmap.save(path := tmp_path / os.fsdecode(b"caf\xe9.zip"), VALUES)
    assert zipfile.ZipFile(path).read("caf\ufffd") == encode(VALUES)
