"""Many threads at once. On a free-threaded Python, they truly run together."""

import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, pixels, put_pair, run_python

import idxmap
from idxmap.augment import Affine, Crop, Elastic, Erase, Flip, Resize

THREADS = 8


def together(work):
    def run(number):
        start.wait()
        return work(number)

    start, interval = threading.Barrier(THREADS), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(THREADS) as pool:
            return list(pool.map(run, range(THREADS)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off(write, tmp_path):
    code = """
        import sys, idxmap
        dataset = idxmap.Dataset(sys.argv[1])
        list(dataset.batches(augment=[idxmap.augment.Affine(5)], weights=[1, 2]))
        dataset.stats(), dataset.save(sys.argv[2])
        print(sys._is_gil_enabled())
    """
    assert run_python(code, write(pixels(2, 9, 9), "a.gz"), tmp_path) == "False\n"


def test_first_uses_in_a_new_process(tmp_path):
    images, _ = put_pair(tmp_path, suffix=".gz")
    code = """
        import sys, idxmap
        from concurrent.futures import ThreadPoolExecutor
        def total(number):
            dataset = idxmap.open_dataset(sys.argv[1])
            return int(next(iter(dataset.batches(99, dtype="native")))[0].sum())
        print(*set(ThreadPoolExecutor(8).map(total, range(8))))
    """
    assert int(run_python(code, tmp_path)) == images.sum()


def test_loads(write):
    arrays = [pixels(1500, 28, 28, seed=seed) for seed in range(2)]
    paths = [write(array, name) for array, name in zip(arrays, ["a.gz", "b"], strict=True)]
    options = [{}, {"dtype": "f8"}, {"mmap": False}, {"cache": False}, {"dtype": "native"}]

    def work(number):
        for turn in range(number, number + 10):
            assert np.array_equal(
                idxmap.load(paths[turn % 2], **options[turn % 5]), arrays[turn % 2]
            )

    together(work)
    assert {entry.state for entry in idxmap.cache.entries()} == {"fresh"}
    assert idxmap.cache.verify() == []


def test_passes_over_one_object_are_its_epochs():
    def batches():
        whole = idxmap.Dataset(pixels(150, 12, 12), np.arange(150) % 7)
        steps = [Affine(20), Elastic(8, 2), Resize(16), Crop(14, 2), Flip(), Erase()]
        return idxmap.concat([whole, whole[::2]]).batches(16, seed=1, augment=steps, mean=0.5)

    def epoch(of):
        return b"".join(x.tobytes() + y.tobytes() for x, y in of)

    shared, alone = batches(), batches()
    found = together(lambda _: [epoch(shared) for _ in range(3)])
    assert sorted(sum(found, [])) == sorted(epoch(alone) for _ in range(3 * THREADS))  # noqa: RUF017


def test_one_view_from_all_threads():
    images = pixels(600, 9, 9)
    view = idxmap.Dataset(images, np.arange(600) % 5)[[*range(0, 600, 3)]]
    for found, labels, mean in together(lambda _: (view.images, view.labels, view.stats().mean)):
        assert_same(found, images[::3])
        assert labels.tolist() == [row % 5 for row in range(0, 600, 3)]
        assert mean == pytest.approx(images[::3].mean() / 255)


@pytest.mark.parametrize("suffix", ["", ".gz"])
def test_one_writer_takes_each_append_whole(tmp_path, suffix):
    with idxmap.Writer(tmp_path / f"a{suffix}") as out:
        together(lambda n: [out.append(np.full((3, 50_000), n, "u1")) for _ in range(5)])
    appends = idxmap.load(tmp_path / f"a{suffix}").reshape(5 * THREADS, -1)
    assert sorted(appends.min(axis=1)) == sorted(appends.max(axis=1)) == sorted([*range(8)] * 5)
