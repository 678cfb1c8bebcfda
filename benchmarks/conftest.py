"""Fixtures that time each case in turn with its group's baseline."""

import operator
import os
import shutil
import statistics
import time

import pytest
import report
from corpus import Corpus, sources

_ROUND_SECONDS, _CASE_SECONDS = 0.01, 8


def pytest_addoption(parser):
    parser.addoption("--scale", action="store_true", help="also run the benchmarks on large files")
    parser.addoption("--write-docs", action="store_true", help="put the results in docs/")
    parser.addoption("--against", metavar="REVISION", help="also race this git revision of idxmap")


def pytest_report_header(config):
    if config.getoption("benchmark_only"):
        return "benchmark data: " + ", ".join(str(path or name) for name, path in sources().items())
    return None


def pytest_ignore_collect(config):
    unasked = config.args_source == pytest.Config.ArgsSource.TESTPATHS
    return (unasked and not config.getoption("benchmark_only")) or None


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if report.RESULTS or report.FIGURES:
        terminalreporter.section("idxmap against its peers")
        terminalreporter.write_line(report.markdown())
        if config.getoption("write_docs"):
            report.write_docs(config.rootpath / "docs")


@pytest.fixture(scope="session", params=list(sources()))
def corpus(request, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("corpus")
    made = Corpus(request.param, sources()[request.param], scratch)
    if hasattr(os, "sync"):
        os.sync()  # Or writing these files back would disturb the first timings.
    yield made
    shutil.rmtree(scratch, ignore_errors=True)


@pytest.fixture(autouse=True)
def _own_cache(corpus, monkeypatch):
    monkeypatch.setenv("IDXMAP_CACHE_DIR", corpus.cache)


def _seconds(run, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        run()
    return (time.perf_counter() - start) / calls


def _warm_up(prepare):
    """How long a call takes, and how many make a round: quick ones are timed in bunches."""
    once = _seconds(prepare())
    if once < 1:
        once = _seconds(prepare())
    return once, int(_ROUND_SECONDS / once) if once < _ROUND_SECONDS / 10 else 1


@pytest.fixture
def race(benchmark, corpus):
    """Time a case, with a run of the baseline after each round.

    A shared machine changes speed from second to second, so only neighbouring runs compare.
    `prepare` and `prepare_baseline` do the untimed work of a round, and return what to time.
    With `baseline_name`, the baseline gets its row from these rounds.
    """

    def race(group, name, prepare, prepare_baseline, baseline_name=None):
        benchmark.group = f"{group} ({corpus.title})"
        if benchmark.disabled:
            benchmark(prepare())
            return
        (baseline_once, baseline_calls), (once, calls) = map(_warm_up, (prepare_baseline, prepare))
        rounds = max(3, min(21, int(_CASE_SECONDS / (once + baseline_once))))
        baseline, run = [], prepare()

        def between_rounds():
            nonlocal run
            baseline.append(_seconds(prepare_baseline(), baseline_calls))
            run = prepare()

        benchmark.pedantic(lambda: run(), teardown=between_rounds, rounds=rounds, iterations=calls)
        own = benchmark.stats.stats.data
        ratio = statistics.median(map(operator.truediv, baseline, own))
        benchmark.extra_info["ratio_to_baseline"] = ratio
        if baseline_name:
            report.RESULTS[group][baseline_name][corpus.title] = statistics.median(baseline), 1
        report.RESULTS[group][name][corpus.title] = statistics.median(own), ratio

    return race
