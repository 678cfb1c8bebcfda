"""save, convert and show --png respect what they replace."""

import os
import signal
import stat
import subprocess
import sys
import zipfile

import pytest
from helpers import encode, files_in, linux_only, pixels, posix_only, put, run_command, run_python

import idxmap

VALUES = pixels(3, 4, 5)
OLD = b"\x89PNG, and precious"
WRITERS = {
    "save": "idxmap.save(out, idxmap.load('in'))",
    "convert": "run_command('convert', 'in', out, '--force')",
    "show": "run_command('show', 'in', '--png', out)",
}
IMPORTS = """import os, sys, idxmap
from idxmap.__main__ import main
out = sys.argv[1]
def run_command(*words):
    main(words)
"""


@pytest.fixture(params=WRITERS)
def code(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put(tmp_path / "in", VALUES)
    return WRITERS[request.param]


def write_to(code, out):
    exec(code, {"idxmap": idxmap, "run_command": run_command, "out": out})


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
    last_line = as_another_user(code, tmp_path).splitlines()[-1]
    assert "Permission denied" in last_line and "out" in last_line
    assert (path.read_bytes(), files_in(tmp_path)) == (OLD, ["in", "out", "warm"])


@posix_only
def test_a_pipe_gets_the_data(code):
    os.mkfifo("out")
    with subprocess.Popen(["cat", "out"], stdout=subprocess.PIPE) as reader:
        try:
            write_to(code, "out")
            assert reader.stdout.read() == expected(code)
        finally:
            reader.kill()  # After a failure, it would wait for good.
    assert stat.S_ISFIFO(os.stat("out").st_mode)


@posix_only
@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_is_appended_to_and_gets_only_the_data(code, tmp_path, name):
    with put(tmp_path / "log", b"so far").open("ab") as log:
        subprocess.run([sys.executable, "-c", IMPORTS + code, name], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"so far" + expected(code)


@linux_only
@posix_only
def test_a_name_that_is_not_utf8_in_a_zip(tmp_path):
    idxmap.save(path := tmp_path / os.fsdecode(b"caf\xe9.zip"), VALUES)
    assert zipfile.ZipFile(path).read("caf\ufffd") == encode(VALUES)


def test_writing_sets_no_signal_handler(code, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: pytest.fail("a handler was set"))
    write_to(code, "out")
    idxmap.Dataset(VALUES).save("folder")
    assert os.path.getsize("out") > 0


@posix_only
def test_a_saved_dataset_keeps_links_and_modes(tmp_path):
    idxmap.Dataset(VALUES, [0, 1, 2]).save(tmp_path / "d")
    link = tmp_path / "d" / "train-images-idx3-ubyte.gz"
    target = link.rename(tmp_path / "elsewhere.gz")
    link.symlink_to(target)
    target.chmod(0o640)
    idxmap.Dataset(VALUES[:2], [1, 0]).save(tmp_path / "d", force=True)
    assert link.is_symlink()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert idxmap.load(target).tolist() == VALUES[:2].tolist()
    assert len(files_in(tmp_path)) == 4
