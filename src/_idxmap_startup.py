"""What each Python process under `idxmap run` does first, by a line in `idxmap.pth`.

It lies outside the package, and imports neither idxmap nor NumPy before the program imports
torchvision, since a program may set their environment variables first.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every process.
if TYPE_CHECKING:
    from typing import Any

FOLDER_VARIABLE = "IDXMAP_RUN_FOLDER"
BELOW_COMMAND = "-below"


class PatchAfterImport:
    """A finder that finds nothing itself, and patches torchvision once that has been imported.

    idxmap's modules import torchvision too, and the patch needs them whole. So it waits until the
    outermost import of either has ended.
    """

    def __init__(self) -> None:
        self.open_imports = 0
        self.is_done = False
        self.has_failed = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if self.is_done or not (name == "torchvision" or name.startswith("idxmap.")):
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if spec.loader is not None:
                self.watch(spec.loader)
            return spec
        return None

    def watch(self, loader: Any) -> None:
        execute = loader.exec_module

        def execute_then_patch(module: Any) -> None:
            self.open_imports += 1
            try:
                execute(module)
            finally:
                self.open_imports -= 1
            if not self.is_done and not self.open_imports and sys.modules.get("torchvision"):
                self.is_done = True
                self.patch()

        loader.exec_module = execute_then_patch

    def patch(self) -> None:
        try:
            from idxmap._torch.patching.classes import patch

            patch()
        except Exception as error:  # Such as with an old torch.
            self.has_failed = True
            say(f"torchvision stays unpatched in {sys.executable}: {error!r}")


def say(line: str) -> None:
    from contextlib import suppress

    with suppress(Exception):  # A program may have closed it, or put anything in its place.
        sys.stderr.write(f"idxmap: {line}\n")


def report_at_exit(folder: str) -> None:
    """Have each outermost Python report for itself and for the processes below it.

    The folder for their counts ends with its process number, which `exec` keeps.
    """
    own_ending = f"-{os.getpid()}"
    if not os.path.isdir(folder):
        if not folder.endswith(own_ending):  # The command is not this Python, but such as a shell.
            folder = os.environ[FOLDER_VARIABLE] = folder + BELOW_COMMAND + own_ending
        try:
            os.mkdir(folder, 0o700)
        except OSError:
            return
    if folder.endswith(own_ending):
        atexit.register(report, folder, os.getpid())


def report(folder: str, main_process: int) -> None:
    # A forked child inherits what is to run at exit, and a program may remove the folder.
    if os.getpid() != main_process or not os.path.isdir(folder):
        return
    if os.listdir(folder):
        from idxmap._torch.patching.closing_lines import closing_lines

        for line in closing_lines(folder):
            say(line)
        return
    os.rmdir(folder)
    # A shell script may also start Python for other things. On Windows, the two look alike.
    is_helper = BELOW_COMMAND in os.path.basename(folder) and sys.platform != "win32"
    if not patcher.has_failed and (patcher.is_done or not is_helper):
        say("no samples were served: none were taken from a dataset that idxmap knows")


patcher = PatchAfterImport()
sys.meta_path.insert(0, patcher)
report_at_exit(os.environ[FOLDER_VARIABLE])
