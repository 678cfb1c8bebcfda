"""A small build and `info`, with an empty cache and with one of 50,000 entries."""

import itertools
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import idxmap
from idxmap._cli import main

ROUNDS = 101


@pytest.fixture(scope="module")
def new_source(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("sources"), itertools.count()

    def new_source():
        idxmap.save(path := folder / f"{next(numbers)}.gz", np.arange(200, dtype="u1"))
        time.sleep(0.02)  # A build would wait out the clock tick of the write.
        return str(path)

    return new_source


@pytest.fixture(scope="module", params=[0, 50_000], ids="{:,} entries".format)
def folder(request, new_source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    entry = Path(idxmap.load(new_source(), cache=folder).filename).read_bytes()
    for number in range(request.param):
        name = f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}-{0:016x}-f4.idxmap1.npy"
        (folder / name).write_bytes(entry)
    idxmap.load(new_source(), cache=folder)  # This one lists the folder.
    yield folder
    shutil.rmtree(folder)


def test_build(benchmark, folder, new_source):
    def setup():
        return [new_source()], {"cache": folder}

    benchmark.group = "crowded cache: build"
    array = benchmark.pedantic(idxmap.load, setup=setup, rounds=ROUNDS)
    assert Path(array.filename).parent == folder


def test_info(benchmark, folder, new_source, capsys):
    entry = idxmap.load(source := new_source(), cache=folder).filename
    benchmark.group = "crowded cache: info"
    benchmark.pedantic(main, [["info", source, "--cache", str(folder)]], rounds=ROUNDS)
    assert entry in capsys.readouterr().out
