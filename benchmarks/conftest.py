"""Options, the data, and a fixture that times a peer in turn with idxmap."""

import os
import shutil
import time

import pytest
import report
from corpus import Corpus, sources

_QUICK_FILES = ["test_loading", "test_first_load", "test_epochs", "test_whole_arrays"]
_ROUND_SECONDS = 0.01
# Seconds for a row, and the most rounds.
_QUICK = 1.5, 11
_FULL = 8, 21


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="benchmark every peer, in more rounds")
    parser.addoption("--scale", action="store_true", help="also run the benchmarks on large files")
    parser.addoption("--write-docs", action="store_true", help="put the results in docs/")
    parser.addoption(
        "--against",
        metavar="REVISION",
        help="race a git revision, or a folder with a built idxmap",
    )


def pytest_report_header(config):
    if config.getoption("benchmark_only"):
        return "benchmark data: " + ", ".join(str(path or name) for name, path in sources().items())
    return None


def _is_unasked(config):
    return config.args_source == pytest.Config.ArgsSource.TESTPATHS


def _is_quick(config):
    """Naming a file, or an option for a long run, asks for all that it has."""
    return _is_unasked(config) and not any(map(config.getoption, ["full", "scale", "against"]))


def pytest_ignore_collect(collection_path, config):
    if _is_unasked(config) and not config.getoption("benchmark_only"):
        return True
    if _is_quick(config) and collection_path.name.startswith("test_"):
        return collection_path.stem not in _QUICK_FILES or None  # The others import torch.
    return None


def pytest_collection_modifyitems(config, items):
    def place(item):
        stem = item.path.stem
        return _QUICK_FILES.index(stem) if stem in _QUICK_FILES else len(_QUICK_FILES)

    if config.getoption("benchmark_only"):
        items.sort(key=place)
        if _is_quick(config):
            config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
            items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if report.RESULTS or report.FIGURES or report.PROGRAMS:
        terminalreporter.section("idxmap against its peers")
        terminalreporter.write_line(report.markdown())
        if _is_quick(config):
            terminalreporter.write_line("\nAdd --full for every peer, and more rounds.")
        elif config.getoption("write_docs"):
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
    for _ in range(calls - 1):
        run()
    _kept = run()  # Freeing the result is not timed, for either side.
    return (time.perf_counter() - start) / calls


def _warm_up(prepare):
    """How long a call takes, and how many make a round: quick ones are timed in bunches."""
    once = _seconds(prepare())
    if once < 1:
        once = _seconds(prepare())
    if once < _ROUND_SECONDS / 10:
        return once, int(_ROUND_SECONDS / once)
    return once, 1


@pytest.fixture
def race(benchmark, corpus, pytestconfig):
    """Time a peer, with a run of idxmap after each round.

    A shared machine changes speed from second to second, so only neighbouring runs compare.
    `prepare` and `prepare_ours` do the untimed work of a round, and return what to time.
    `seconds` shortens the race. With `record=False`, the caller puts the result in a table.
    """

    def race(job, name, prepare, prepare_ours, *, seconds=None, record=True):
        benchmark.group = f"{job} ({corpus.title})"
        if benchmark.disabled:
            prepare_ours()()
            benchmark(prepare())
            return None
        our_once, our_calls = _warm_up(prepare_ours)
        once, calls = _warm_up(prepare)
        usual_seconds, most = _QUICK if _is_quick(pytestconfig) else _FULL
        seconds = seconds or usual_seconds
        rounds = max(3, min(most, int(seconds / (once + our_once))))
        ours = []
        run = prepare()
        kept = None

        def peer():
            nonlocal kept
            kept = run()

        def between_rounds():
            nonlocal run, kept
            kept = None  # If it lived on, only the peer would get memory that is still in a cache.
            ours.append(_seconds(prepare_ours(), our_calls))
            run = prepare()

        benchmark.pedantic(peer, teardown=between_rounds, rounds=rounds, iterations=calls)
        result = report.compare(benchmark.stats.stats.data, ours[:rounds])  # It may run one more.
        benchmark.extra_info.update(idxmap_seconds=result.our_seconds, idxmap_speed=result.speed)
        if record:
            report.RESULTS[corpus.title][job][name] = result
        return result

    return race
