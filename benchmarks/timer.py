"""The child process of test_against.py: one case, timed once for each line that comes in.

It uses only the public names, so that any revision of idxmap can run it.
"""

import json
import os
import shutil
import sys
import time
from collections import deque
from functools import partial

import numpy as np


def _epoch(files, size, split=False):
    import idxmap

    dataset = idxmap.Dataset(files["gz"], files["gz_labels"])
    batches = (dataset.split(0.9)[0] if split else dataset).batches(size, seed=0)
    return lambda: deque(batches, 1)[0]


def _loads(files, kind):
    import idxmap

    def run():
        for _ in range(100):  # One is too quick for the clock.
            array = idxmap.load(files[kind])
        return (array,)

    return run


def _first_load(files):
    def run():
        import idxmap

        return (idxmap.load(files["gz"]),)

    return run


NEW_PROCESS = "first load, with the import"
# Each does its one-off work, and returns what to time, which in turn returns arrays to compare.
CASES = {
    "epoch, batch 64": partial(_epoch, size=64),
    "epoch, batch 256": partial(_epoch, size=256),
    "epoch of a split, batch 256": partial(_epoch, size=256, split=True),
    "cached load": partial(_loads, kind="gz"),
    "uncompressed load": partial(_loads, kind="plain"),
    "first load": _first_load,
    NEW_PROCESS: _first_load,
}


def main(case, files):
    first = case.startswith("first")
    # Cores differ in speed, so both rivals use the same one. A first load has two threads.
    if not first and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    run = CASES[case](json.loads(files))
    print("null", flush=True)
    for command in sys.stdin:
        # With the same heap layout in every process of a side, equal code differed by 8% in a
        # first load. So shift the heap by chance.
        padding = np.empty(3 * 2**19 + 16 * os.urandom(1)[0], np.uint8)
        start = time.perf_counter()
        arrays = run()
        answer = time.perf_counter() - start
        if command == "check\n":
            import zlib

            sums = [[a.dtype.name, a.shape, zlib.crc32(np.asarray(a))] for a in arrays]
            answer = [sys.modules["idxmap"].__file__, sums]
        del arrays, padding
        if first:
            shutil.rmtree(os.environ["IDXMAP_CACHE_DIR"])
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
