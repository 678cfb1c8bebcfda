import os
import pickle

import numpy as np
import pytest
from helpers import assert_same, hard_values, pixels, run_python

import idxmap

from_idx = pytest.importorskip("idxmap.dask").from_idx
VALUES = pixels(1000, 28, 28)


@pytest.mark.parametrize("name", ["a", "a.gz"])
@pytest.mark.parametrize(
    "options", [{}, {"normalize": True}, {"dtype": "i8"}, {"cache": False}], ids=str
)
def test_same_values_as_load(write, cache_dir, name, options):
    path = write(VALUES, name)
    array = from_idx(path, 300, **options)
    assert array.chunks == ((300, 300, 300, 100), (28,), (28,))
    assert not cache_dir.exists()
    assert len(pickle.dumps(dict(array.dask))) < 5000
    assert_same(array.compute(), idxmap.load(path, **options))


@pytest.mark.parametrize(
    "values", [hard_values("f8"), hard_values("i2"), pixels(0, 3), pixels(3, 0), pixels()]
)
def test_wide_types_and_odd_shapes(write, values):
    array = from_idx(write(values))
    assert array.dtype == array.compute().dtype == values.dtype
    assert_same(array.compute(), values)


def test_chunks(write):
    path = write(VALUES)
    assert from_idx(path, "100kB").chunks[1:] == ((28,), (28,))
    assert from_idx(path, "100kB").numblocks[0] >= 8
    assert_same(from_idx(path, (400, 10, 9))[::7, 5:].compute(), VALUES[::7, 5:])


def test_the_name_follows_the_file_and_the_options(write):
    path = write(VALUES)
    old, before = from_idx(path), path.stat()
    assert from_idx(path).name == old.name
    assert len({old.name, from_idx(path, 5).name, from_idx(path, normalize=True).name}) == 3
    write(VALUES[::-1])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert from_idx(path).name != old.name
    with pytest.raises(idxmap.ChangedError):
        old.compute()


def test_each_worker_of_a_cluster_builds_its_own_entry(write, tmp_path, cache_dir):
    distributed = pytest.importorskip("distributed")
    array = from_idx(write(VALUES, "a.gz"), 100)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        for number, worker in enumerate(client.nthreads()):
            folder = str(tmp_path / f"worker{number}")
            client.run(
                lambda path: os.environ.update(IDXMAP_CACHE_DIR=path), folder, workers=[worker]
            )
            part = array[number::2].sum(axis=0, dtype=np.float64)
            assert_same(
                client.compute(part, workers=[worker]).result(), VALUES[number::2].sum(0, "f8")
            )
            assert len(idxmap.cache.entries(tmp_path / f"worker{number}")) == 1
        assert_same(array.compute(), VALUES.astype("f4"))
    assert not cache_dir.exists()


def test_with_query_planning(write, monkeypatch):
    monkeypatch.setenv("DASK_ARRAY__QUERY_PLANNING", "True")
    code = """
        import sys; from idxmap.dask import from_idx
        for cache in True, False:
            print(int(from_idx(sys.argv[1], 300, dtype="i8", cache=cache)[::2].sum().compute()))
    """
    assert run_python(code, write(VALUES, "a.gz")).split() == [str(VALUES[::2].sum())] * 2


def test_without_a_cache_folder_the_file_is_decoded_once(write, monkeypatch, capsys):
    monkeypatch.setenv("IDXMAP_CACHE_DIR", str(write(b"", "file") / "cache"))
    with pytest.warns(idxmap.IdxWarning, match="decoded into memory"):
        assert_same(
            from_idx(write(VALUES, "a.gz"), 50, progress=True).compute(), VALUES.astype("f4")
        )
    assert capsys.readouterr().err.count("\n") == 1  # One bar.
