"""First loads, each in a new interpreter that has imported NumPy.

idxmap pays for its own import and writes a cache. Peers are imported beforehand and write none.
"""

import shutil
import sys
import tempfile
import time

import pytest
import report
from child import MEMORY, Child
from corpus import only_in_full

import idxmap

RECIPE = "gzip and NumPy recipe"
# Name: (module that it needs, untimed setup, timed code).
CASES = {
    RECIPE: (
        "gzip",
        "import gzip",
        "x = np.frombuffer(gzip.open(path).read(), np.uint8, offset=16).astype(np.float32)",
    ),
    "idxmap": ("idxmap", "", "import idxmap; x = idxmap.load(path, cache=cache)"),
    "idx2numpy": (
        "idx2numpy",
        "import gzip, idx2numpy",
        "x = idx2numpy.convert_from_file(gzip.open(path)).astype(np.float32)",
    ),
}
STREAM = """
with open(path, "rb", 0) as file:
    inflater = z.decompressobj(31)
    while not inflater.eof:
        inflater.decompress(inflater.unconsumed_tail or file.read(1 << 18), 1 << 20)
"""
WRITE = """
with open(cache + "/entry", "wb", 0) as file:
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size)
    for _ in range(0, size, len(piece)):
        file.write(piece)
"""
FLOORS = {
    "floor: inflate, zlib-ng": (
        "zlib_ng",
        "from zlib_ng import zlib_ng as z; bytes(8 << 20)",
        STREAM,
    ),
    "floor: inflate, isal": ("isal", "from isal import isal_zlib as z; bytes(8 << 20)", STREAM),
    "floor: inflate, libdeflate": (
        "deflate",
        "import deflate; data = open(path, 'rb').read()",
        "deflate.gzip_decompress(data)",
    ),
    "floor: write the entry": ("os", "import os; os.mkdir(cache); piece = b'x' * 2**18", WRITE),
}


@pytest.fixture
def fresh(corpus, tmp_path):
    """Start a child on an empty cache, once the previous one has gone."""
    children = []
    cache = tmp_path / "cache"

    def tidy():
        while children:
            children.pop().close()
        shutil.rmtree(cache, ignore_errors=True)

    def start(setup, timed, after="None", path=corpus.gz, numpy=True):
        tidy()
        names = f"path, cache, size = {path!r}, {str(cache)!r}, {corpus.pixels.size * 4}\n"
        if numpy:
            names += "import numpy as np\n"
        children.append(Child(names + setup, timed, after))
        return children[-1]

    yield start
    tidy()


@pytest.mark.parametrize(
    ("name", "read"),
    [
        *((name, read) for read in (False, True) for name in CASES if name != "idxmap"),
        *(only_in_full(name, False) for name in FLOORS),
    ],
)
def test_first_load(race, corpus, fresh, name, read):
    needs, setup, timed = (CASES | FLOORS)[name]
    pytest.importorskip(needs)
    job = "first load"
    then = ""
    if read:
        job += " + read"
        then = "\nx.max()"
    else:
        same = f"np.array_equal(x.ravel(), np.fromfile({corpus.plain!r}, 'u1', offset=16))"
        for checked in {name, "idxmap"} & {*CASES}:
            child = fresh(*CASES[checked][1:], f"(x.dtype.name, {same})")
            child()
            assert child.finish() == ("float32", True)
    race(
        job,
        name,
        lambda: fresh(setup, timed + then),
        lambda: fresh(CASES["idxmap"][1], CASES["idxmap"][2] + then),
    )


@pytest.mark.parametrize("imported", [True, False], ids=["imported", "with the import"])
def test_moved(race, corpus, fresh, tmp_path, imported):
    """The file is in a new folder each time, so the cache knows it by its content alone."""
    setup = "import idxmap" if imported else ""
    kept = tmp_path / "kept"
    entry = idxmap.load(corpus.gz, cache=kept).filename
    place = shutil.copy(corpus.gz, tmp_path)

    def moved(after="None"):
        nonlocal place
        place = shutil.move(place, tempfile.mkdtemp(dir=tmp_path))
        time.sleep(0.02)  # A load would wait out the clock tick of that change.
        timed = f"import idxmap; x = idxmap.load(path, cache={str(kept)!r})"
        return fresh(setup, timed, after, place)

    child = moved("x.filename")
    child()
    assert child.finish() == entry
    job = "first load of a moved file" + ("" if imported else ", with the import")
    race(job, "building its entry", lambda: fresh(setup, CASES["idxmap"][2]), moved)
    shutil.rmtree(kept)


@pytest.mark.full
def test_import(race, fresh):
    def prepare(module):
        return lambda: fresh("", f"import {module}", numpy=module != "numpy")

    race("import, after NumPy", "importing NumPy", prepare("numpy"), prepare("idxmap"))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("times", [1, only_in_full(10)])
def test_peak_memory(benchmark, corpus, fresh, tmp_path, times):
    path = corpus.gz if times == 1 else corpus.repeated(tmp_path, times)[0]
    for name in RECIPE, "idxmap":
        _, setup, timed = CASES[name]
        setup += f"{MEMORY}\nbefore = memory('VmRSS')"
        child = fresh(setup, timed, "(memory('VmHWM') - before, x.size)", path)
        benchmark.group = "peak memory"
        if name == "idxmap":
            benchmark.pedantic(child, rounds=1)
        else:
            child()
        added, size = child.finish()
        assert size == corpus.pixels.size * times
        row = f"{name}, {'the file' if times == 1 else f'{times} times the file'}"
        report.FIGURES["peak memory added by a first load"][row][corpus.title] = f"{added:,.0f} MB"
    shutil.rmtree(tmp_path)
