"""How the samples of each dataset were served, for the lines that `idxmap run` prints at exit.

A counter is a small mapped file in a folder that all processes of the run know. So a worker has
nothing to send, and what it counted stays however it ends.
"""

import json
import mmap
import os
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from idxmap._core.errors import printable

Way = Literal["batch", "single", "torchvision"]

FOLDER_VARIABLE = "IDXMAP_RUN_FOLDER"  # sitecustomize.py spells it out too.
_COUNT_BYTES = 8  # A counter's file has the count, and then JSON that says what is counted.
_WORDS = {"batch": "in native batches", "single": "singly", "torchvision": "by torchvision"}
_ASKED_SINGLY = "asked for one at a time, as by a wrapper, a subclass's __getitem__ or a loop"


@dataclass(frozen=True)
class Usage:
    """The counts of one dataset. Objects with the same title count together."""

    folder: str
    title: str

    def count(self, way: Way, samples: int, reason: str = "") -> None:
        """Note that samples were served. `reason` says what kept them from a faster way."""
        if way == "single" and not reason:
            reason = _ASKED_SINGLY
        _counter(self.folder, self.title, way, reason)[0] += samples


def usage_of(dataset: object) -> Usage | None:
    """Return the counts of a dataset whose split is set, or None outside `idxmap run`."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder:
        return None
    return Usage(folder, _title(dataset))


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


@cache
def _counter(folder: str, title: str, way: Way, reason: str) -> memoryview:
    """One integer. Each process has its own, so none needs a lock."""
    _forget_counters_at_fork()
    subject = json.dumps([title, way, reason]).encode()
    try:
        descriptor, _ = tempfile.mkstemp(dir=folder)
        with open(descriptor, "r+b") as file:
            file.write(bytes(_COUNT_BYTES) + subject)
            file.flush()
            return memoryview(mmap.mmap(descriptor, _COUNT_BYTES)).cast("q")
    except OSError:  # The disk is full, or the run is over. Counting must not stop the program.
        return memoryview(bytearray(_COUNT_BYTES)).cast("q")


@cache
def _forget_counters_at_fork() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_counter.cache_clear)


def closing_lines(folder: str) -> list[str]:
    """End a run: return a line for each dataset that served samples, and remove the counters."""
    lines = _summarize(folder)
    _counter.cache_clear()  # Windows cannot remove a mapped file.
    shutil.rmtree(folder, ignore_errors=True)
    return [printable(line) for line in lines]


def _summarize(folder: str) -> list[str]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    reasons: dict[str, set[str]] = defaultdict(set)
    for path in Path(folder).iterdir():
        content = path.read_bytes()
        try:
            title, way, reason = json.loads(content[_COUNT_BYTES:])
        except ValueError:  # Its process ended while it made the file.
            continue
        counts[title][way] += int.from_bytes(content[:_COUNT_BYTES], sys.byteorder)
        if reason:
            reasons[title].add(reason)
    return [_line(title, counts[title], reasons[title]) for title in sorted(counts)]


def _line(title: str, counts: Counter[str], reasons: set[str]) -> str:
    ways = ", ".join(f"{counts[way]:,} {words}" for way, words in _WORDS.items())
    line = f"{title}: {counts.total():,} samples, {ways}"
    if reasons:
        line += f" ({'; '.join(sorted(reasons))})"
    return line
