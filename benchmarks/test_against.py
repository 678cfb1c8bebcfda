"""The idxmap under test against another: `pytest benchmarks/test_against.py --against REVISION`.

A shared machine changes speed from moment to moment, so the two take short turns. A process also
keeps the luck of its memory layout for life, so the race is run again in fresh pairs of them.
"""

import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from ast import literal_eval
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import report
import timer
from child import environment
from corpus import crowd

import idxmap

_PAIRS = 9
_PAIRS_OF_ONE_ROUND = 40  # For a case that needs a new process each time.
_SECONDS_FOR_A_PAIR = 0.5


@pytest.fixture(scope="session")
def revision(pytestconfig, tmp_path_factory):
    """The folder that the other idxmap is installed in."""
    name = pytestconfig.getoption("against")
    if not name:
        pytest.skip("needs --against REVISION")
    if Path(name, "idxmap").is_dir():
        return Path(name).resolve()
    folder = tmp_path_factory.mktemp("revision")
    archive = folder / "idxmap.tar.gz"
    git = ["git", "archive", "--prefix=idxmap/", f"--output={archive}", name]
    subprocess.run(git, cwd=pytestconfig.rootpath, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "--target", folder / "site", archive], check=True)
    return (folder / "site").resolve()


@pytest.fixture(scope="session")
def names_in_revision(revision):
    command = [sys.executable, "-c", "import idxmap; print(*dir(idxmap))"]
    env = environment(PYTHONPATH=str(revision))
    return subprocess.check_output(command, env=env, text=True).split()


@pytest.fixture(scope="module")
def inputs(revision, corpus, tmp_path_factory):
    """A folder with the files that timer.py names. The slow imports get a part of the corpus."""
    folder = tmp_path_factory.mktemp("inputs")
    for name, source in [
        (timer.GZ, corpus.gz),
        (timer.GZ_LABELS, corpus.gz_labels),
        (timer.PLAIN, corpus.plain),
        (timer.PLAIN_LABELS, corpus.plain_labels),
    ]:
        (folder / name).parent.mkdir(exist_ok=True)
        shutil.copy(source, folder / name)
    dataset = idxmap.Dataset(corpus.pixels, corpus.labels)
    dataset[: len(dataset) // 6].save((folder / timer.SMALL_GZ).parent)
    idxmap.save(folder / timer.TINY_GZ, np.arange(200, dtype="u1"))
    idxmap.export_dataset(dataset[:5000], folder / timer.CSV)
    idxmap.export_dataset(dataset[:2000], folder / timer.PICTURES)
    for notes in list(folder.rglob("*.idxmap.json")):
        notes.unlink()
    (folder / timer.OUTPUT).mkdir()
    if hasattr(os, "sync"):
        os.sync()  # Or writing these files back would disturb the first timings.
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def crowded_caches(inputs):
    """One for each side, since a revision may keep records of what its cache holds."""
    caches = [inputs / "crowded-a", inputs / "crowded-b"]
    for cache in caches:
        crowd(cache, inputs / timer.TINY_GZ, 50_000)
    if hasattr(os, "sync"):
        os.sync()
    return caches


class Timer:
    """A process of timer.py, on the idxmap in `site`."""

    def __init__(self, name, inputs, site, cache):
        self.case = timer.CASES[name]
        self.cache = cache
        self.process = subprocess.Popen(
            [sys.executable, timer.__file__, name, inputs],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment(PYTHONPATH=str(site), IDXMAP_CACHE_DIR=str(cache)),
        )

    def answer(self):
        line = self.process.stdout.readline()
        assert line, "the child process failed"
        return literal_eval(line)

    def ask(self, request):
        if self.case.cache == "emptied":
            shutil.rmtree(self.cache, ignore_errors=True)
        print(request, file=self.process.stdin, flush=True)
        return self.answer()


def _check(name, inputs, sites, caches):
    """Each side runs its own code, and both give the same bits. Returns a summary of those."""
    summaries = []
    # The revision goes last, or it would leave entries of an older format for both to use.
    for site, cache in zip(sites[::-1], caches[::-1], strict=True):
        child = Timer(name, inputs, site, cache)
        with child.process:
            child.answer()
            origin, summary = child.ask("check")
        assert Path(origin).resolve().parent.parent == site
        summaries.append(summary)
    assert summaries[0] == summaries[1]
    return summaries[0]


def _race_a_pair(name, inputs, sites, caches, first):
    """The second site's speed over the first's: the median of the rounds."""
    turns = [first, 1 - first]
    with ExitStack() as stack:
        timers = {}
        for side in turns:
            timers[side] = Timer(name, inputs, sites[side], caches[side])
            stack.enter_context(timers[side].process)
        for side in turns:
            timers[side].answer()

        def play_round():
            seconds = {side: timers[side].ask("time") for side in turns}
            turns.reverse()
            return seconds[0] / seconds[1]

        first_ratio = play_round()
        if timer.CASES[name].new_process:
            return first_ratio
        ratios = []  # That round only warmed up.
        deadline = time.monotonic() + _SECONDS_FOR_A_PAIR
        while len(ratios) < timer.MOST_ROUNDS and time.monotonic() < deadline:
            ratios += [play_round(), play_round()]  # Each side goes first once.
        return statistics.median(ratios)


def _median_interval(values):
    """Where the true median lies with 95% confidence, whatever the distribution of the noise."""
    ordered = sorted(values)
    count = len(values)
    outside = 0
    while sum(math.comb(count, k) for k in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return ordered[outside], ordered[-1 - outside]


@pytest.mark.parametrize("name", timer.CASES)
def test_against(revision, names_in_revision, inputs, benchmark, request, corpus, tmp_path, name):
    case = timer.CASES[name]
    if case.needs not in names_in_revision:
        pytest.skip(f"the revision has no idxmap.{case.needs}")
    sites = revision, Path(idxmap.__file__).resolve().parent.parent
    caches = [tmp_path / "cache"] * 2  # Shared, so that its place in memory favours neither.
    if case.cache == "crowded":
        caches = request.getfixturevalue("crowded_caches")
    found = _check(name, inputs, sites, caches)
    if name in ("first load", "cached load", "parse gzip, no cache"):
        assert found == [timer.summary(corpus.pixels.astype("f4"))]
    if name.startswith("uncompressed"):
        assert found == [timer.summary(corpus.pixels)]

    pairs = _PAIRS_OF_ONE_ROUND if case.new_process else _PAIRS
    if benchmark.disabled:
        pairs = 1

    def race():
        return [_race_a_pair(name, inputs, sites, caches, pair % 2) for pair in range(pairs)]

    benchmark.group = "a whole race against a revision"
    ratios = benchmark.pedantic(race)
    if not benchmark.disabled:
        ratio = statistics.median(ratios)
        low, high = _median_interval(ratios)
        benchmark.extra_info["ratio_to_baseline"] = ratio
        title = f"speed against {request.config.getoption('against')} (95% interval)"
        report.FIGURES[title][name][corpus.title] = f"{ratio:.3f}x ({low:.3f} to {high:.3f})"
