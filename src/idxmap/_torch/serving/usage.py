"""Counts how the samples of each dataset were served, for the closing lines of `idxmap run`.

A counter is a small mapped file in a folder that all processes of the run know. So a worker has
nothing to send, and what it counted stays however it ends.
"""

import json
import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

Way = Literal["batch", "single", "torchvision"]

FOLDER_VARIABLE = "IDXMAP_RUN_FOLDER"  # idxmap.pth and _idxmap_startup.py spell it out too.
OTHER_DATASETS = "other datasets"
_COUNT_BYTES = 8  # A counter's file has the count, and then JSON that says what is counted.
_MAX_COUNTERS = 64  # Each holds a file descriptor.

# Each process has its own, so none needs a lock.
_counters: dict[tuple[str, Way, str], memoryview] = {}
_is_counting = ContextVar("is_counting", default=True)


@dataclass(frozen=True)
class Usage:
    """The counts of one dataset. Objects with the same title count together."""

    folder: str
    title: str
    why_singly: str

    def count(self, way: Way, samples: int, reason: str = "") -> None:
        """Note that samples were served. `reason` says what kept them from a faster way."""
        if not _is_counting.get():
            return
        if way == "single" and not reason:
            reason = self.why_singly
        subject = self.title, way, reason
        if subject not in _counters and len(_counters) >= _MAX_COUNTERS:
            subject = OTHER_DATASETS, way, ""
        if subject not in _counters:
            _counters[subject] = _new_counter(self.folder, subject)
        _counters[subject][0] += samples

    def remark(self, reason: str) -> None:
        self.count("batch", 0, reason)


@contextmanager
def uncounted() -> Iterator[None]:
    """For the samples of a trial."""
    token = _is_counting.set(False)
    try:
        yield
    finally:
        _is_counting.reset(token)


def usage_of(dataset: object, has_own_get_item: bool = False) -> Usage | None:
    """Return the counts of a dataset whose split is set, or None outside `idxmap run`."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        return None
    asker = "as by a wrapper or a loop"
    if has_own_get_item:
        asker = f"by {type(dataset).__name__}.__getitem__"
    return Usage(folder, _title(dataset), f"asked for one at a time, {asker}")


def _title(dataset: object) -> str:
    """The class, split and root, as in "EMNIST letters train in data"."""
    attributes = vars(dataset)  # Not getattr: a subclass's properties may not work yet.
    words = [type(dataset).__name__]
    if "split" in attributes:
        words.append(attributes["split"])
    if "what" in attributes:
        words.append(attributes["what"])
    elif "train" in attributes:
        words.append("train" if attributes["train"] else "test")
    if "root" in attributes:
        words += ["in", attributes["root"]]
    return " ".join(map(str, words))


def _new_counter(folder: str, subject: tuple[str, Way, str]) -> memoryview:
    """Return one integer."""
    _forget_counters_at_fork()
    try:
        descriptor, _ = tempfile.mkstemp(dir=folder)
        with open(descriptor, "r+b") as file:
            file.write(bytes(_COUNT_BYTES) + json.dumps(subject).encode())
            file.flush()
            return memoryview(mmap.mmap(descriptor, _COUNT_BYTES)).cast("q")
    except OSError:  # The disk is full, or the run is over. Counting must not stop the program.
        return memoryview(bytearray(_COUNT_BYTES)).cast("q")


@cache
def _forget_counters_at_fork() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_counters.clear)


def final_counts(folder: str) -> Iterator[tuple[str, Way, str, int]]:
    """Yield the title, the way, the reason and the count of each counter of a run."""
    _counters.clear()  # Windows cannot remove a mapped file.
    for path in Path(folder).iterdir():
        content = path.read_bytes()
        try:
            title, way, reason = json.loads(content[_COUNT_BYTES:])
        except ValueError:  # Its process ended while it made the file.
            continue
        yield title, way, reason, int.from_bytes(content[:_COUNT_BYTES], sys.byteorder)
