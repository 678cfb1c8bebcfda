"""In place of workers, heavy batches are made while the program does other work."""

import contextlib
import threading

import pytest
from helpers import patched, posix_only, run_python, wait_for
from loaders import (
    FORK,
    T,
    assert_same_outcome,
    data,
    mnist,
    only_native,
    own_data,  # noqa: F401 (a fixture)
    quiet_loaders,
    torch,
)

pytestmark = [quiet_loaders, posix_only]


def heavy_loader(*first, **options):
    steps = T.Compose([*first, T.Resize(900), T.Grayscale(3), T.ToTensor()])
    return data.DataLoader(mnist(steps), 5, True, num_workers=2, **FORK, **options)


@pytest.fixture
def makers(monkeypatch):
    """The thread on which each batch of images becomes a tensor."""
    threads = []
    from_numpy = torch.from_numpy

    def noting(array):
        if array.shape == (5, 3, 900, 900):
            threads.append(threading.current_thread())
        return from_numpy(array)

    monkeypatch.setattr(torch, "from_numpy", noting)
    return threads


def test_they_are_ready_before_the_program_asks(makers):
    with patched(), only_native():
        batches = iter(heavy_loader())
        wait_for(lambda: len(makers) == 4)  # As many as torch's two workers prefetch.
        assert len(list(batches)) == len(makers) == 8
    assert threading.current_thread() not in makers


@pytest.mark.parametrize("is_persistent", [False, True])
def test_a_pass_that_is_left_early_changes_no_draw(is_persistent):
    def program():
        first = [] if is_persistent else [T.RandomRotation(20)]
        loader = heavy_loader(*first, persistent_workers=is_persistent)
        yield next(iter(loader))
        yield from loader

    before = threading.active_count()
    assert_same_outcome(program)
    wait_for(lambda: threading.active_count() <= before)


def test_without_threads_they_are_made_when_asked_for(monkeypatch):
    def refuse(self):
        raise RuntimeError("can't start new thread")

    def labels():
        torch.manual_seed(0)
        return [(x.sum().item(), y.tolist()) for x, y in heavy_loader(T.RandomRotation(20))]

    expected = labels()
    monkeypatch.setattr(threading.Thread, "start", refuse)
    with patched(), only_native():
        assert labels() == expected


def test_they_are_pinned_ahead_too_for_the_programs_device(monkeypatch):
    pinned = []

    def pin(batch, device):
        pinned.append(threading.current_thread())
        return batch

    devices = []
    monkeypatch.setattr(data._utils.pin_memory, "pin_memory", pin)
    with patched(), only_native():
        loader = heavy_loader(persistent_workers=True)
        batches = iter(loader)
        batches._pin_memory = True  # As on a machine with GPUs.
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
        monkeypatch.setattr(
            torch.cuda, "device", lambda n: contextlib.nullcontext(devices.append(n))
        )
        assert len(list(loader)) == 8
    assert devices == [3] * 8
    assert len(set(pinned) - {threading.current_thread()}) == 8


FORK_AND_EXIT = """
    import atexit, os, torch, idxmap.torch
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms as T
    idxmap.torch.patch()
    torch.set_num_threads(1)
    steps = T.Compose([T.RandomRotation(20), T.Resize(900), T.Grayscale(3), T.ToTensor()])
    loader = DataLoader(datasets.MNIST(".", transform=steps), 5, num_workers=2)

    def sums(batches):
        return [x.numpy().sum() for x, _ in batches]

    for attempt in range(5):
        torch.manual_seed(0)
        expected = sums(loader)
        torch.manual_seed(0)
        batches = iter(loader)
        if os.fork() == 0:
            os._exit(int(sums(batches) != expected))
        assert os.wait()[1] == 0 and sums(batches) == expected
    atexit.register(lambda: print(len(sums(loader))))
    under_way = iter(loader)
"""


def test_a_fork_and_the_exit_do_not_hang():
    assert run_python(FORK_AND_EXIT) == "8\n"
