"""Time per row and private memory at 1, 10 and 100 times the corpus. Needs --scale."""

import os
import shutil
import sys

import pytest
import report
from child import MEMORY, Child

import idxmap

# Peak private memory is sampled, since the kernel's own peak counts mapped file pages too.
SETUP = f"""
import os, threading, time, numpy as np, idxmap
{MEMORY}
before = peak = memory("RssAnon")
def watch():
    global peak
    while True:
        peak = max(peak, memory("RssAnon"))
        time.sleep(0.02)
threading.Thread(target=watch, daemon=True).start()
"""
OPEN = "dataset = idxmap.open_dataset(folder)\n"
EVICT = """
for entry in idxmap.cache.entries():
    os.fsync(fd := os.open(entry.path, os.O_RDONLY))
    os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
"""
EPOCH = "rows = sum(len(y) for _, y in dataset.batches(256, {shuffle!r}, seed=0))"
STEPS = {  # Name: (untimed, timed).
    "first load, float32 entry": ("", "rows = len(idxmap.load(folder + '/train-images.gz'))"),
    "first open_dataset, uint8 entry": ("", OPEN + "rows = len(dataset)"),
    "statistics": (OPEN, "rows = int(dataset.stats().class_counts.sum())"),
    "shuffled epoch": (OPEN, EPOCH.format(shuffle=True)),
    "block-shuffled epoch": (OPEN, EPOCH.format(shuffle="blocks")),
    "augmented epoch": (
        OPEN + "from idxmap.augment import *\nsteps = Affine(15, (0.1, 0.1)), Crop(28, 4), Flip()",
        "rows = sum(len(y) for _, y in dataset.batches(256, seed=0, augment=steps))",
    ),
    # An emptied page cache stands in for one that is too small. A full shuffle is only timed
    # while nearly every row still misses; blocks are read once an epoch in any case.
    "from disk: shuffled, 4 batches": (
        OPEN + EVICT + "batches = iter(dataset.batches(256, seed=0))",
        "rows = sum(len(next(batches)[1]) for _ in range(4))",
    ),
    "from disk: block-shuffled epoch": (OPEN + EVICT, EPOCH.format(shuffle="blocks")),
}


@pytest.fixture(scope="module", params=[1, 10, 100])
def enlarged(request, corpus, tmp_path_factory):
    if not request.config.getoption("scale") or sys.platform != "linux":
        pytest.skip("needs --scale, and Linux")
    folder, times = tmp_path_factory.mktemp("scale"), request.param
    needed = corpus.pixels.size * times * 6
    if shutil.disk_usage(folder).free < needed:
        pytest.skip(f"needs {needed / 1e9:.0f} GB of free disk")
    try:
        corpus.repeated(folder, times)
        yield folder, times
    finally:
        shutil.rmtree(folder)


@pytest.mark.parametrize("step", STEPS)
def test_scale(benchmark, corpus, enlarged, monkeypatch, step):
    folder, times = enlarged
    monkeypatch.setenv("IDXMAP_CACHE_DIR", str(folder / ".cache"))
    untimed, timed = STEPS[step]
    if step.startswith("from disk") and times < 100:
        pytest.skip("a small file is soon back in the page cache")
    children = []

    def setup():
        for child in children:
            child.close()
        if step.startswith("first"):
            idxmap.cache.clear()
        os.sync()
        after = "(rows, max(peak, memory('RssAnon')) - before)"
        children.append(Child(f"{SETUP}\nfolder = {str(folder)!r}\n{untimed}", timed, after))

    benchmark.group = f"scale: {step}"
    benchmark.pedantic(lambda: children[-1](), setup=setup, rounds=3)
    rows, private = children[-1].finish()
    assert rows == (1024 if "4 batches" in step else corpus.shape[0] * times)
    if not benchmark.disabled:
        cell = f"{benchmark.stats.stats.median / rows * 1e9:,.0f} ns, {private:.0f} MB"
        column = f"{corpus.name} x {times}: {corpus.shape[0] * times:,} rows"
        report.FIGURES["time per row, private memory"][step][column] = cell
