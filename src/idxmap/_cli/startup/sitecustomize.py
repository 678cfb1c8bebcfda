"""What each Python process under `idxmap run` does first. Nothing else belongs in this folder.

It imports neither idxmap nor NumPy before the program imports torchvision, since a program may
set their environment variables first.
"""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False  # Importing `typing` would slow the start of every process.
if TYPE_CHECKING:
    from typing import Any


class PatchAfterImport:
    """A finder that finds nothing itself, and patches torchvision once that has been imported.

    idxmap's modules import torchvision too, and the patch needs them whole. So it waits until the
    outermost import of either has ended.
    """

    def __init__(self) -> None:
        self.open_imports = 0
        self.is_done = False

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
                patch()

        loader.exec_module = execute_then_patch


def patch() -> None:
    try:
        from idxmap._torch.patching import patch_for_run
    except ImportError as error:  # The program may have started another environment's Python.
        print(f"idxmap: {sys.executable} keeps torchvision's classes: {error}", file=sys.stderr)
    else:
        patch_for_run()


def report_at_exit(folder: str) -> None:
    """Make the folder for the counts. Only the first process of a run can, and that one reports."""
    try:
        os.mkdir(folder, 0o700)
    except OSError:
        return
    atexit.register(report, folder, os.getpid())


def report(folder: str, main_process: int) -> None:
    if os.getpid() != main_process:  # A forked child inherits what is to run at exit.
        return
    try:
        if os.listdir(folder):
            from idxmap._torch.usage import print_and_remove

            print_and_remove(folder)
        else:
            os.rmdir(folder)
    except (OSError, ValueError):  # The program has removed the folder, or closed standard error.
        pass


own_folder = os.path.dirname(__file__)
sys.path[:] = [entry for entry in sys.path if entry != own_folder]
sys.meta_path.insert(0, PatchAfterImport())
if "IDXMAP_RUN_FOLDER" in os.environ:
    report_at_exit(os.environ["IDXMAP_RUN_FOLDER"])

# Give way to the sitecustomize that this one hides. If there is none, Python ignores the error.
del sys.modules["sitecustomize"]
__import__("sitecustomize")
