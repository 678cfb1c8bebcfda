"""The child process of test_against.py: one case, timed once for each line that comes in.

Usage: timer.py CASE FOLDER, where the folder is the one that the `inputs` fixture fills.

It uses only public names, so that any revision of idxmap can run it. Until a case starts, it has
imported nothing that NumPy does not, so that idxmap pays for its own imports.
"""

import os
import sys
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

GZ = "large/train-images-idx3-ubyte.gz"
GZ_LABELS = "large/train-labels-idx1-ubyte.gz"
SMALL_GZ = "small/train-images-idx3-ubyte.gz"
PLAIN = "plain/train-images-idx3-ubyte"
PLAIN_LABELS = "plain/train-labels-idx1-ubyte"
TINY_GZ = "tiny.gz"
CSV = "table.csv"
PICTURES = "pictures"
OUTPUT = "output"
MOST_ROUNDS = 30

# Each of these does its one-off work, and returns what to time. That in turn returns a list of
# results to compare: arrays, or the paths of gzip files.


def _dataset():
    import idxmap

    return idxmap.Dataset(GZ, GZ_LABELS)


def _last_of(batches):
    return lambda: deque(batches, 1)[0]


def epoch(size):
    return _last_of(_dataset().batches(size, seed=0))


def split_epoch():
    return _last_of(_dataset().split(0.9)[0].batches(256, seed=0))


def joined_epoch():
    import idxmap

    joined = idxmap.concat([_dataset()[::2], idxmap.Dataset(PLAIN, PLAIN_LABELS)[1::2]])
    return _last_of(joined.batches(256, seed=0))


def balanced_epoch():
    return _last_of(_dataset().batches(256, seed=0, weights="balanced"))


def augmented_epoch():
    from idxmap.augment import Crop, Flip

    dataset = _dataset()
    steps = [Crop(dataset[0][0].shape, 4), Flip()]
    return _last_of(dataset.batches(256, seed=0, augment=steps))


def stats():
    dataset = _dataset()

    def run():
        found = dataset.stats()
        # Revisions sum in different orders, which changes the last bits of a float64.
        return [np.float32(found.mean), np.float32(found.std), found.class_counts]

    return run


def load(path, times=1, **options):
    def run():
        import idxmap

        for _ in range(times):  # Mapping a file once is too quick for the clock.
            array = idxmap.load(path, **options)
        return [array]

    return run


def load_images():
    import idxmap

    return lambda: [idxmap.load_images(PLAIN, normalize=False)]


def load_and_read():
    import idxmap

    return lambda: [idxmap.load(GZ).max()]


def import_only():
    def run():
        import idxmap

        return ["load" in idxmap.__all__]

    return run


def open_folder():
    import idxmap

    return lambda: [idxmap.open_dataset("large").labels]


def save():
    import idxmap

    pixels = idxmap.load(PLAIN, mmap=False)

    def run():
        idxmap.save(f"{OUTPUT}/saved.gz", pixels)
        return [f"{OUTPUT}/saved.gz"]

    return run


def import_from(source):
    import idxmap

    def run():
        idxmap.import_dataset(source, OUTPUT, force=True)
        return [f"{OUTPUT}/train-images-idx3-ubyte.gz", f"{OUTPUT}/train-labels-idx1-ubyte.gz"]

    return run


def small_build():
    import gzip
    import tempfile

    import idxmap

    folder = tempfile.mkdtemp(dir=OUTPUT)
    sources = [f"{folder}/{os.urandom(8).hex()}.gz" for _ in range(MOST_ROUNDS + 1)]
    for source in sources:  # Each has a name of its own in it, or one entry would serve all.
        with gzip.open(source, "wb") as file, gzip.open(TINY_GZ) as tiny:
            file.write(tiny.read())
    time.sleep(0.02)  # A build would wait out the clock tick of the write.
    return lambda: [idxmap.load(sources.pop())]


def command(*words):
    """Run the command line in this process, and return what it prints."""
    import contextlib
    import io
    import runpy

    before = sys.argv
    sys.argv = ["idxmap", *words]
    try:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            runpy.run_module("idxmap", run_name="__main__")
    except SystemExit as ending:
        assert not ending.code, words
    finally:
        sys.argv = before
    return output.getvalue()


def info():
    import idxmap

    entry = idxmap.load(TINY_GZ).filename

    def run():
        assert entry in command("info", TINY_GZ)
        return []

    return run


class Case(NamedTuple):
    """A job, and the conditions under which it is timed."""

    start: Callable
    needs: str = "load"  # A name in idxmap. A revision without it cannot run the case.
    cache: str = "warm"  # Or "emptied" before each round, or "crowded".
    threads: bool = False
    new_process: bool = False


CASES = {
    "import, after NumPy": Case(import_only, new_process=True),
    "first load": Case(partial(load, GZ), cache="emptied", threads=True),
    "first load, with the import": Case(
        partial(load, GZ), cache="emptied", threads=True, new_process=True
    ),
    "first load of a sixth, with the import": Case(
        partial(load, SMALL_GZ), cache="emptied", threads=True, new_process=True
    ),
    "first load_images, uncompressed": Case(load_images, cache="emptied", threads=True),
    "parse gzip, no cache": Case(partial(load, GZ, cache=False), threads=True),
    "cached load": Case(partial(load, GZ, times=100)),
    "cached load + read": Case(load_and_read),
    "uncompressed load": Case(partial(load, PLAIN, times=100)),
    "uncompressed, mmap=False": Case(partial(load, PLAIN, mmap=False), threads=True),
    "save to .gz": Case(save, threads=True),
    "open_dataset of a folder": Case(open_folder),
    "small build, empty cache": Case(small_build, cache="emptied", threads=True),
    "small build, 50,000 entries": Case(small_build, cache="crowded", threads=True),
    "info, one entry": Case(info),
    "info, 50,000 entries": Case(info, cache="crowded"),
    "stats": Case(stats),
    "epoch, batch 64": Case(partial(epoch, 64)),
    "epoch, batch 256": Case(partial(epoch, 256)),
    "epoch of a split": Case(split_epoch),
    "epoch of two files joined": Case(joined_epoch, needs="concat"),
    "balanced epoch": Case(balanced_epoch, needs="concat"),  # `weights` was released with it.
    "epoch with crop and flip": Case(augmented_epoch, needs="augment"),
    "importing CSV": Case(partial(import_from, CSV), needs="import_dataset", threads=True),
    "importing PNGs": Case(partial(import_from, PICTURES), needs="import_dataset", threads=True),
}


def summary(result):
    """The type, shape and checksum of an array, or of what a gzip file holds."""
    import gzip
    import zlib

    if isinstance(result, str):
        with gzip.open(result) as file:
            result = np.frombuffer(file.read(), np.uint8)
    array = np.ascontiguousarray(result)
    return array.dtype.name, array.shape, zlib.crc32(array)


def main(name, folder):
    os.chdir(folder)
    case = CASES[name]
    run = case.start()
    # Cores differ in speed, so both rivals use the same one.
    if not case.threads and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print(None, flush=True)
    for request in sys.stdin:
        # With the same heap layout in every process of a side, equal code differed by 8% in a
        # first load. So shift the heap by chance.
        padding = np.empty(3 * 2**19 + 16 * os.urandom(1)[0], np.uint8)
        start = time.perf_counter()
        results = run()
        answer = time.perf_counter() - start
        if request == "check\n":
            answer = sys.modules["idxmap"].__file__, [summary(result) for result in results]
        del results, padding
        print(repr(answer), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
