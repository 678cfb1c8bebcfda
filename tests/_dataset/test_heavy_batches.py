"""A heavy batch is shared among the cores."""

import os
from unittest import mock

import numpy as np
import pytest
from helpers import assert_same, linux_only, pixels, posix_only, run_python

from idxmap import Dataset
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap.augment import Affine, Elastic, Flip, Resize, ResizedCrop

DATASET = Dataset(pixels(700, 28, 28), np.arange(700))
several_cores = pytest.mark.skipif(
    hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) < 2, reason="needs two cores"
)


def epoch(steps):
    batches = DATASET.batches(331, seed=0, augment=steps, mean=0.1, std=0.3)
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


@pytest.mark.parametrize(
    "steps", [[Elastic(34, 4)], [Resize(64), Flip()], [ResizedCrop(20), Affine(20)]], ids=str
)
def test_the_bits_do_not_depend_on_the_threads(steps, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    expected = epoch(steps)
    for setting in "2", "64,2", "", "0", "many":
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        for found, wanted in zip(epoch(steps), expected, strict=True):
            assert_same(found, wanted)


SHARES_WORK = """
import time, numpy as np, idxmap
from idxmap.augment import Elastic

def shares_work(*_):
    ds = idxmap.Dataset(np.zeros((20_000, 28, 28), np.uint8))
    others = time.process_time() - time.thread_time()
    own = time.thread_time()
    list(ds.batches(10_000, dtype="native", augment=[Elastic()]))
    return time.process_time() - time.thread_time() - others > (time.thread_time() - own) / 20
"""


def quota(files):
    """Code that shows a process a container's files, by their names."""
    return f"""
import builtins, io, os
def fake(path, *rest, real=open, **options):
    if str(path).startswith("/sys/fs/cgroup/"):
        return io.StringIO({files}.get(os.path.basename(path), ""))
    return real(path, *rest, **options)
builtins.open = fake"""


@linux_only
@several_cores
@pytest.mark.parametrize(
    ("limit", "preparation", "shared"),
    [
        ("", "", True),
        ("1", "", False),
        ("", "import os; os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])", False),
        ("", quota({"cpu.max": "150000 100000"}), False),
        ("", quota({"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"}), False),
        (
            "",
            quota({"cpu.max": "max 100000", "cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "9"}),
            True,
        ),
    ],
)
def test_other_threads_work_if_they_may(limit, preparation, shared, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", limit)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    assert run_python(f"{SHARES_WORK}\n{preparation}\nprint(shares_work())").strip() == str(shared)


def test_a_further_limit_is_asked_only_for_heavy_batches():
    samples = Samples.of(Segment(pixels(700, 28, 28), None))
    limit = mock.Mock(return_value=1)
    assembler = Assembler(samples, BatchSpec(augment=(Elastic(),), thread_limit=limit))
    assembler.images(np.arange(2, dtype=np.int64))
    assert not limit.called
    assembler.images(np.arange(700, dtype=np.int64))
    assert limit.called


@linux_only
def test_a_worker_of_a_data_loader_keeps_to_one_thread(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    program = f"""{SHARES_WORK}
from torch.utils.data import DataLoader
print(*DataLoader([0], num_workers=1, collate_fn=shares_work, multiprocessing_context="fork"))"""
    assert run_python(program).strip() == "False"


@posix_only
def test_a_forked_child_and_an_interrupted_parent_go_on(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    program = """
import os, signal, threading, warnings, numpy as np, idxmap
from idxmap.augment import Elastic
warnings.simplefilter("ignore", DeprecationWarning)
signal.signal(signal.SIGINT, signal.default_int_handler)
ds = idxmap.Dataset(np.random.default_rng(0).integers(0, 256, (256, 28, 28), np.uint8))

def batch():
    return next(iter(ds.batches(256, seed=0, augment=[Elastic()])))[0].tobytes()

first = batch()
if os.fork() == 0:
    os._exit(batch() != first)
print(os.wait()[1])
try:
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    while True:
        batch()
except KeyboardInterrupt:
    print(batch() == first)
"""
    assert run_python(program).split() == ["0", "True"]
