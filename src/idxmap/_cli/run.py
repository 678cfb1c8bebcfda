"""`idxmap run`: hand over to a command, with the variable set that `idxmap.pth` waits for.

A program then runs under Python itself, with nothing imported before it and no frame above it.
"""

import errno
import os
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import uuid
from argparse import Namespace
from pathlib import Path

from idxmap._torch.serving.usage import FOLDER_VARIABLE

_PYTHON_SUFFIXES = ".py", ".pyw", ".pyc", ".pyz", ".zip"
_SHELL_SUFFIXES = ".sh", ".bat", ".cmd"
_NO_HOOK = (
    "the program may stay unpatched, since idxmap is not in this Python's site-packages. "
    "Install it there with pip, or call idxmap.torch.patch() in the program."
)


def run(options: Namespace) -> int:
    """Run a program, with idxmap making the samples of torchvision's datasets."""
    command = list(options.words)
    if _is_for_python(command[0]):
        command.insert(0, sys.executable)
    program = _locate(command[0])
    environment = _environment()
    if not _has_startup_hook():
        print(f"idxmap: {_NO_HOOK}", file=sys.stderr, flush=True)
    if sys.platform != "win32":
        for number in signal.SIGPIPE, signal.SIGXFSZ:  # Python ignores them, and exec keeps that.
            signal.signal(number, signal.SIG_DFL)
        os.execve(program, command, environment)
    # Windows cannot replace a process. Its console sends Ctrl-C to the program as well.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call([program, *command[1:]], env=environment)


def _has_startup_hook() -> bool:
    """Python reads no `.pth` file from a folder that is only on PYTHONPATH."""
    folders = [*site.getsitepackages(), site.getusersitepackages()]
    return any(Path(folder, "idxmap.pth").exists() for folder in folders)


def _is_for_python(word: str) -> bool:
    """Whether a word is Python's option or script, and not a command."""
    suffix = Path(word).suffix.lower()
    if word.startswith("-") or suffix in _PYTHON_SUFFIXES:
        return True
    if os.path.isdir(word):
        return any(Path(word).glob("__main__.py*")) or not shutil.which(word)
    if not os.path.isfile(word):
        return os.path.exists(word)  # Such as /dev/stdin.
    with open(word, "rb") as file:
        first_line = file.readline(256)
    if first_line.startswith(b"#!"):
        return b"python" in first_line
    is_binary = b"\0" in first_line and os.access(word, os.X_OK)
    return not is_binary and suffix not in _SHELL_SUFFIXES


def _locate(command: str) -> str:
    program = shutil.which(command)
    if program:
        return program
    if os.path.isfile(command):  # In this folder, as a Python script may be.
        return os.path.join(os.curdir, command)
    raise FileNotFoundError(errno.ENOENT, "No such file or command", command)


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    folder = f"idxmap-{uuid.uuid4()}-{os.getpid()}"
    environment[FOLDER_VARIABLE] = os.path.join(tempfile.gettempdir(), folder)
    return environment
