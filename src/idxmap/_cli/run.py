"""`idxmap run`: hand over to a new Python, which finds `startup/sitecustomize.py` on its path.

The program then runs under Python itself, with nothing imported before it and no frame above it.
The Python processes that it starts inherit the path, and so the patch.
"""

import os
import signal
import subprocess
import sys
import tempfile
import uuid
from argparse import Namespace
from pathlib import Path

from idxmap._torch.usage import FOLDER_VARIABLE


def run(options: Namespace) -> int:
    """Run a Python program with fast stand-ins for torchvision's MNIST classes."""
    command = [sys.executable, *options.words]
    environment = _environment()
    if sys.platform != "win32":
        os.execve(sys.executable, command, environment)
    # Windows cannot replace a process. Its console sends Ctrl-C to the program as well.
    signal.signal(signal.SIGINT, lambda *_: None)
    return subprocess.call(command, env=environment)


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    paths = [str(Path(__file__).with_name("startup"))]
    if environment.get("PYTHONPATH"):
        paths.append(environment["PYTHONPATH"])
    environment["PYTHONPATH"] = os.pathsep.join(paths)
    environment[FOLDER_VARIABLE] = os.path.join(tempfile.gettempdir(), f"idxmap-{uuid.uuid4()}")
    return environment
