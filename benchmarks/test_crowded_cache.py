"""A small build and `info`, with an empty cache and with one of 50,000 entries."""

import itertools
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from corpus import crowd
from timer import command

import idxmap

ROUNDS = 101


@pytest.fixture(scope="module")
def new_source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    numbers = itertools.count()

    def new_source():
        number = next(numbers)
        path = folder / f"{number}.gz"
        idxmap.save(path, np.arange(number, number + 50, dtype="i4"))  # Copies would share one.
        time.sleep(0.02)  # A build would wait out the clock tick of the write.
        return str(path)

    return new_source


@pytest.fixture(scope="module", params=[0, 50_000], ids="{:,} entries".format)
def folder(request, new_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    crowd(folder, new_source(), request.param)
    idxmap.load(new_source(), cache=folder)  # This one lists the folder.
    yield folder
    shutil.rmtree(folder)


def test_build(benchmark, folder, new_source):
    def setup():
        return [new_source()], {"cache": folder}

    benchmark.group = "crowded cache: build"
    array = benchmark.pedantic(idxmap.load, setup=setup, rounds=ROUNDS)
    assert Path(array.filename).parent == folder


def test_info(benchmark, folder, new_source):
    source = new_source()
    entry = idxmap.load(source, cache=folder).filename
    benchmark.group = "crowded cache: info"
    printed = benchmark.pedantic(command, ["info", source, "--cache", str(folder)], rounds=ROUNDS)
    assert entry in printed
