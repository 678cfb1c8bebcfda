"""The idxmap under test against a git revision: `pytest benchmarks --against REVISION`.

A shared machine changes speed from moment to moment, so the two take short turns. A process also
keeps the luck of its memory layout for life, so the race is run again in fresh pairs of them.
"""

import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import zlib
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import report
import timer

import idxmap

# Pairs of processes, and rounds in each.
_EFFORT = {"first load": (16, 6), timer.NEW_PROCESS: (60, 1)}
_USUAL_EFFORT = 12, 30


@pytest.fixture(scope="session")
def revision(pytestconfig, tmp_path_factory):
    """The folder that the revision is installed in."""
    if not (name := pytestconfig.getoption("against")):
        pytest.skip("needs --against REVISION")
    folder = tmp_path_factory.mktemp("revision")
    archive, site = folder / "idxmap.tar.gz", folder / "site"
    git = ["git", "archive", "--prefix=idxmap/", f"--output={archive}", name]
    subprocess.run(git, cwd=pytestconfig.rootpath, check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-cache-dir"]
    subprocess.run([*pip, "--target", site, archive], check=True)
    return site


@contextmanager
def _timer(site, case, corpus, cache):
    """Start a child on the idxmap in `site`, and give the function that sends it a command."""
    # An installed package has its bytecode; a checkout may have to write it first.
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    env |= {"PYTHONPATH": str(site), "IDXMAP_CACHE_DIR": str(cache)}
    files = {kind: getattr(corpus, kind) for kind in ("gz", "gz_labels", "plain")}
    command, pipe = [sys.executable, timer.__file__, case, json.dumps(files)], subprocess.PIPE

    def answer():
        line = child.stdout.readline()
        assert line, "the child process failed"
        return json.loads(line)

    def ask(command):
        print(command, file=child.stdin, flush=True)
        return answer()

    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=env) as child:
        answer()
        yield ask
    shutil.rmtree(cache, ignore_errors=True)


def _check(sites, case, corpus, cache):
    """Each side runs its own code, and both give the same bits."""
    results = []
    for site in sites:
        with _timer(site, case, corpus, cache) as ask:
            origin, sums = ask("check")
        assert Path(origin).parent.parent == site
        results.append(sums)
    assert results[0] == results[1]
    if "load" in case:
        values = corpus.pixels.astype("u1" if case == "uncompressed load" else "f4")
        assert results[0] == [[values.dtype.name, list(values.shape), zlib.crc32(values)]]


def _race_a_pair(sites, case, corpus, folder, number, rounds):
    """The second site's speed over the first's: the median of the rounds."""
    turns = [0, 1] if number % 2 else [1, 0]  # Neither side always starts or runs first.
    # A folder's place on the disk must favour neither. First loads leave none, so can share one.
    caches = [folder / name for name in ("aa" if case.startswith("first") else "ab")]
    ratios = []
    with ExitStack() as stack:
        timers = {
            side: stack.enter_context(_timer(sites[side], case, corpus, cache))
            for side, cache in zip(turns, caches, strict=True)
        }
        if case != timer.NEW_PROCESS:
            for side in turns:
                timers[side]("warm up")
        for _ in range(rounds):
            seconds = {side: timers[side]("time") for side in turns}
            ratios.append(seconds[0] / seconds[1])
            turns.reverse()
    return statistics.median(ratios)


def _median_interval(values):
    """Where the true median lies with 95% confidence, whatever the distribution of the noise."""
    ordered, count, outside = sorted(values), len(values), 0
    while sum(math.comb(count, k) for k in range(outside + 2)) <= 0.025 * 2**count:
        outside += 1
    return ordered[outside], ordered[-1 - outside]


@pytest.mark.parametrize("case", timer.CASES)
def test_against(revision, benchmark, pytestconfig, corpus, tmp_path, case):
    sites = revision, Path(idxmap.__file__).parent.parent
    _check(sites, case, corpus, tmp_path / "cache")
    pairs, rounds = (1, 1) if benchmark.disabled else _EFFORT.get(case, _USUAL_EFFORT)
    benchmark.group = "a whole race against a revision"
    ratios = benchmark.pedantic(
        lambda: [_race_a_pair(sites, case, corpus, tmp_path, n, rounds) for n in range(pairs)]
    )
    if not benchmark.disabled:
        ratio, (low, high) = statistics.median(ratios), _median_interval(ratios)
        benchmark.extra_info["ratio_to_baseline"] = ratio
        title = f"speed against {pytestconfig.getoption('against')} (95% interval)"
        report.FIGURES[title][case][corpus.title] = f"{ratio:.3f}x ({low:.3f} to {high:.3f})"
