"""The array from `load` in the hands of joblib, scikit-learn, torch and Dask."""

import multiprocessing
import operator
import os
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, header, linux_only, pixels, posix_only, run_python

import idxmap

VALUES = pixels(1400, 28, 28)  # Over 1 MB, from which joblib passes an array through a file.
FLOATS = VALUES.astype("f4")
SCALED = FLOATS / np.float32(255)

# Name: (the file's name, the call, what it gives).
CALLS = {
    "plain": ("a.idx", idxmap.load, VALUES),
    "gzip": ("a.gz", idxmap.load, FLOATS),
    "read-only": ("a.gz", lambda path: idxmap.load(path, "r"), FLOATS),
    "copy-on-write": ("a.gz", lambda path: idxmap.load(path, "c"), FLOATS),
    "big-endian": ("a.gz", lambda path: idxmap.load(path, dtype=">i2"), VALUES.astype("i2")),
    "load_images": ("a.gz", idxmap.load_images, SCALED),
    "Dataset, plain": ("a.idx", lambda path: idxmap.Dataset(path).images, VALUES),
    "Dataset, gzip": ("a.gz", lambda path: idxmap.Dataset(path)[::-1].images, VALUES[::-1]),
}
VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[::-1],
    lambda x: x.transpose(0, 2, 1)[:, :, ::-1],
    lambda x: np.asarray(x).reshape(len(x), -1).T,
    lambda x: x[5:9, 3],
]


def in_workers(arrays, backend="loky"):
    joblib = pytest.importorskip("joblib")
    return joblib.Parallel(2, backend)(joblib.delayed(np.array)(array) for array in arrays)


@pytest.mark.parametrize("gone", [False, pytest.param(True, marks=posix_only)])
@pytest.mark.parametrize("call", CALLS)
def test_a_joblib_worker_sees_every_view(write, call, gone):
    name, load, expected = CALLS[call]
    array = load(path := write(VALUES, name))
    if gone:
        path.unlink()
        idxmap.cache.clear()
    for seen, view in zip(in_workers(view(array) for view in VIEWS), VIEWS, strict=True):
        assert_same(seen, view(expected))


@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
def test_a_joblib_worker_sees_an_edit(write, name):
    array = idxmap.load(write(VALUES, name), dtype="native")
    array //= 2
    whole, row = in_workers([array, array[7]])
    assert_same(whole, VALUES // 2)
    assert_same(row, VALUES[7] // 2)


def test_a_joblib_worker_sees_the_images_of_a_dataset_of_numpys_own_map(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    edited = np.load(tmp_path / "a.npy", mmap_mode="c")
    edited //= 2
    (seen,) = in_workers([idxmap.Dataset(edited).images])
    assert_same(seen, VALUES // 2)


def test_scikit_learn_scores_the_same_with_two_jobs(write):
    selection = pytest.importorskip("sklearn.model_selection")
    neighbors = pytest.importorskip("sklearn.neighbors")
    labels = np.arange(len(VALUES)) % 2
    x = idxmap.load(write(VALUES, "a.gz")).reshape(len(VALUES), -1)
    x /= 255
    x[:, :100] = labels[:, None]  # Only the edit tells the classes apart.
    model = neighbors.NearestCentroid()
    assert selection.cross_val_score(model, x, labels, cv=2, n_jobs=2).tolist() == [1, 1]


@pytest.mark.parametrize("load", [idxmap.load, idxmap.load_images])
@pytest.mark.parametrize("name", ["a.idx", "a.gz"])
def test_a_write_changes_one_array_alone(write, name, load):
    path = write(FLOATS[:9] / 256, name)
    earlier, edited = load(path), load(path)
    assert type(edited) is np.memmap
    assert not edited.flags.owndata
    with open(edited.filename, "rb") as file:
        before = file.read()
        edited[:] = 7
        edited.flush()
        file.seek(0)
        assert file.read() == before
    assert edited.min() == 7
    assert_same([earlier, load(path)], [FLOATS[:9] / 256] * 2)


def test_torch_scales_in_place(write):
    pytest.importorskip("torch")
    code = """
        import sys, warnings, idxmap, torch
        warnings.simplefilter("error")
        x = torch.from_numpy(idxmap.load(sys.argv[1])).float().div_(255)
        print(x.max().item(), idxmap.load(sys.argv[1]).max())
    """
    assert run_python(code, write(VALUES, "a.gz")) == "1.0 255.0\n"


def test_dask_tells_an_edited_map_from_its_file(write):
    da = pytest.importorskip("dask.array")
    edited, untouched = (idxmap.load(path) for path in [write(VALUES[:50], "a.gz")] * 2)
    edited *= 3
    difference = da.from_array(edited.T, 20) - da.from_array(untouched.T, 20)
    assert_same(difference.compute(scheduler="processes", num_workers=1), 2 * FLOATS[:50].T)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_dataset_of_an_edited_map_has_the_edits(write, tmp_path, method):
    array = idxmap.load(write(VALUES[:20]))
    array //= 2
    dataset = idxmap.Dataset(array, range(20))
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        assert_same(pool.submit(operator.attrgetter("images"), dataset).result(), VALUES[:20] // 2)
    dataset.save(tmp_path / "saved")
    assert_same(idxmap.open_dataset(tmp_path / "saved").images, VALUES[:20] // 2)


@linux_only
def test_a_file_far_larger_than_memory_maps_and_takes_a_write(write):
    with open("/proc/sys/vm/overcommit_memory") as setting:
        if setting.read() == "2\n":
            pytest.skip("this system sets memory aside for every private map")
    rows = 8 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20
    path = write(header(8, rows, 2**20))
    os.truncate(path, 12 + rows * 2**20)
    array = idxmap.load(path)
    array[-1, -1] = 7
    assert (array[-1, -1], idxmap.load(path)[-1, -1]) == (7, 0)
    path.unlink()


@linux_only
@pytest.mark.usefixtures("address_space_limit")
def test_a_system_that_has_no_memory_to_set_aside_gives_a_read_only_map(write):
    code = """
        import resource, sys, idxmap
        resource.setrlimit(resource.RLIMIT_DATA, [2**32] * 2)
        array = idxmap.load(sys.argv[1])
        print(array.mode, array.flags.writeable, array[-1, -1])
        try:
            idxmap.load(sys.argv[1], "c")
        except idxmap.LimitError as error:
            print("must also fit in memory" in str(error))
    """
    path = write(header(8, 2**13, 2**20))
    os.truncate(path, 12 + 2**33)
    assert run_python(code, path) == "r False 0\nTrue\n"
    path.unlink()
