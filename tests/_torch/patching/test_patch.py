"""Under `patch()`, torchvision's classes stay as they are in all but speed."""

import contextlib
import copy
import gc
import hashlib
import inspect
import os
import pickle
import urllib.request
import weakref
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import encode, gz, linux_only, patched, pixels, posix_only, put, run_python

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
adapter = pytest.importorskip("idxmap.torch")
datasets, T, DataLoader = vision.datasets, vision.transforms, torch.utils.data.DataLoader
NAMES = "MNIST", "FashionMNIST", "EMNIST", "QMNIST", "CIFAR10", "CIFAR100", "SVHN", "USPS"
CLASSES = [getattr(datasets, name) for name in NAMES]
FORKED = {"num_workers": 1, "multiprocessing_context": "fork"}
IMAGES = pixels(48, 28, 28)


@pytest.fixture(autouse=True)
def _own_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for split in "train", "t10k":
        put(Path(f"root/MNIST/raw/{split}-images-idx3-ubyte"), IMAGES)
        put(Path(f"root/MNIST/raw/{split}-labels-idx1-ubyte"), pixels(48) % 10)


def assert_native(dataset):
    dataset[0]  # Planning tries the transform.
    with mock.patch.object(T.functional, "to_tensor", side_effect=AssertionError("not native")):
        ((images, _),) = DataLoader(dataset, 48)
        assert torch.equal(images[7], dataset[7][0])
    assert np.array_equal(images[:, 0], IMAGES / np.float32(255))


def test_it_reaches_subclasses_and_datasets_from_before():
    class MNIST(datasets.MNIST):
        __hash__ = None

        def __eq__(self, other):
            return True

    earlier = [cls("root", transform=T.ToTensor()) for cls in (datasets.MNIST, MNIST)]
    with patched():
        for dataset in earlier:
            assert_native(dataset)
    with pytest.raises(AssertionError, match="not native"):
        assert_native(earlier[0])


def test_it_changes_two_methods_and_unpatch_restores_them():
    before = [dict(vars(cls)) for cls in CLASSES]
    signatures = [inspect.signature(cls.__getitem__) for cls in CLASSES]
    loader = dict(vars(DataLoader))
    names, callbacks = dict(vars(datasets)), list(gc.callbacks)
    with patched():
        adapter.patch()
        assert gc.callbacks == callbacks
        assert vars(datasets) == names
        assert [inspect.signature(cls.__getitem__) for cls in CLASSES] == signatures
        for cls, old in zip(CLASSES, before, strict=True):
            changed = {name for name, value in vars(cls).items() if old.get(name, ...) is not value}
            assert changed <= {"__getitem__", "__getitems__"}
    assert [dict(vars(cls)) for cls in CLASSES] == before
    assert vars(DataLoader) == loader


def test_attributes_repr_and_pickles_are_torchvisions():
    def seen():
        dataset = datasets.MNIST("root", transform=T.ToTensor())
        list(DataLoader(dataset, 8))
        assert b"idxmap" not in pickle.dumps(dataset)
        return list(vars(dataset)), repr(dataset), type(pickle.loads(pickle.dumps(dataset)))

    expected = seen()
    with patched():
        assert seen() == expected


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "after"])
def test_the_programs_own_patch_stays(is_first):
    own = mock.patch.object(datasets.MNIST, "__getitem__", lambda self, index: index)
    dataset = datasets.MNIST("root", transform=T.ToTensor())
    with contextlib.ExitStack() as stack:
        for context in [own, patched()] if is_first else [patched(), own]:
            stack.enter_context(context)
        assert next(iter(DataLoader(dataset, 3))).tolist() == [0, 1, 2]


@pytest.mark.parametrize("compose", [T.Compose, v2.Compose])
def test_a_dataset_is_freed_even_if_its_transform_refers_to_it(compose):
    with patched():
        circular = datasets.MNIST("root")
        step = compose([lambda x, owner=circular: x])
        circular.transform = compose([T.ToTensor(), step])
        assert torch.equal(circular[0][0], next(iter(DataLoader(circular, 8)))[0][0])
        kept = weakref.ref(circular)
        del circular, step
        gc.collect()
        assert kept() is None


@pytest.mark.parametrize("workers", [{}, pytest.param(FORKED, marks=posix_only)], ids=["0", "1"])
@pytest.mark.parametrize("tail", [[], [lambda x: 2 * x], [torch.bernoulli]], ids=range(3))
def test_a_dataset_is_freed_without_the_collector(tail, workers):
    gc.disable()
    try:
        with patched():
            dataset = datasets.MNIST("root", transform=T.Compose([T.ToTensor(), *tail]))
            dataset[0]
            list(DataLoader(dataset, 8, **workers))
            kept = weakref.ref(dataset), weakref.ref(dataset.data)
            del dataset
            assert [reference() for reference in kept] == [None, None]
    finally:
        gc.enable()


def test_a_transform_that_is_a_method_of_the_class():
    class MNIST(datasets.MNIST):
        def transform(self, image):
            return np.array(image) + np.random.randint(1)

    with patched():
        dataset = MNIST("root")
        del dataset.transform
        for index in range(20):
            assert np.array_equal(dataset[index][0], IMAGES[index])


def test_many_datasets_with_one_transform_need_one_trial():
    dataset = datasets.MNIST("root")
    with patched(), mock.patch.object(T.functional, "pad", wraps=T.functional.pad) as pad:
        calls = []
        for _ in range(30):
            task = copy.copy(dataset)
            task.transform = T.Compose([T.Pad(2), T.ToTensor()])
            assert len(list(DataLoader(task, 48))) == 1
            calls.append(pad.call_count)
        assert 0 < calls[0] == calls[-1] < 48


def test_transforms_that_never_repeat_are_seldom_tried():
    dataset = datasets.MNIST("root")
    with patched(), mock.patch.object(T.functional, "rotate", wraps=T.functional.rotate) as rotate:
        for angle in range(200):
            task = copy.copy(dataset)
            task.transform = T.Compose([T.RandomRotation(angle + 1), T.ToTensor()])
            next(iter(DataLoader(task, 2)))
        assert rotate.call_count < 1.25 * 400
        rotate.reset_mock()
        for _ in range(200):  # One that stays is worth it in the end.
            list(DataLoader(task, 48))
        assert rotate.call_count < 0.5 * 200 * 48


INTERRUPTED = """
    import gc, signal, sys, time
    import idxmap.torch
    idxmap.torch.patch()

    def leave(*_):
        sys.exit(3)

    for handler, error in (signal.default_int_handler, KeyboardInterrupt), (leave, SystemExit):
        signal.signal(signal.SIGALRM, handler)
        for attempt in range(10):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.02)
                kept, end = [], time.monotonic() + 5
                while time.monotonic() < end:
                    kept.append([[[]] for _ in range(50)])
            except error:
                continue
            raise AssertionError("the signal was lost")
"""


@posix_only
def test_ctrl_c_and_an_exit_from_a_handler_arrive_in_a_program_that_allocates():
    assert run_python(INTERRUPTED) == ""


COMPILED = """
    import sys, torch, idxmap, idxmap.torch
    from torch.utils.data import DataLoader
    view = idxmap.open_dataset("root/MNIST/raw")
    steps = [idxmap.augment.Crop(28, 2)]

    def train(make):
        batches = make()
        total = len(batches)
        for images, labels in batches:
            total = total + images.sum() * labels.sum()
        return total + batches.dataset[3][1]

    def check(make):
        torch.manual_seed(0)
        expected = train(make)
        torch.compiler.reset()
        torch.manual_seed(0)
        print(bool(torch.compile(train, backend="eager")(make) == expected))

    assert "torch._dynamo" not in sys.modules
    check(lambda: idxmap.torch.Loader(view, 16, augment=steps))
    check(lambda: DataLoader(idxmap.torch.TorchDataset(view, augment=steps), 16, True))
    from torchvision import datasets, transforms as T
    from idxmap.torch import MNIST
    crop = T.Compose([T.RandomCrop(28, 2), T.ToTensor()])
    check(lambda: DataLoader(MNIST("root", transform=crop), 16, True))
    idxmap.torch.patch()
    dataset = datasets.MNIST("root", transform=crop)
    check(lambda: DataLoader(dataset, 16, True, num_workers=1))
    check(lambda: DataLoader(dataset, 16, collate_fn=lambda b: torch.utils.data.default_collate(b)))
    doubled = datasets.MNIST("root", transform=T.Compose([crop, lambda x: 2 * x]))
    check(lambda: DataLoader(doubled, 16, True))
"""


def test_a_whole_training_function_can_be_compiled():
    assert run_python(COMPILED).split() == ["True"] * 6


THREADS = """
    import time, torch, idxmap, idxmap.torch
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms as T
    idxmap.torch.patch()
    large = T.Compose([T.RandomRotation(9), T.Resize(400), T.ToTensor()])
    view = idxmap.open_dataset("root/MNIST/raw")
    steps = [idxmap.augment.Resize(400)]
    for threads in 1, 2:
        torch.set_num_threads(threads)
        for batches in [
            DataLoader(datasets.MNIST("root", transform=large), 48),
            DataLoader(idxmap.torch.TorchDataset(view, augment=steps), 48),
            idxmap.torch.Loader(view, 48, views=[steps, steps]),
        ]:
            list(batches)
            time.sleep(0.3)  # torch's own threads spin for a while after the trial.
            before = time.process_time() - time.thread_time()
            for _ in range(20):
                list(batches)
            print(time.process_time() - time.thread_time() - before > 0.002)
"""


@linux_only
def test_torchs_count_of_threads_limits_idxmaps(monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("needs two cores")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    have_others_worked = run_python(THREADS).split()
    assert have_others_worked[:3] == ["False"] * 3
    assert "True" in have_others_worked[3:]


@pytest.mark.parametrize(
    "change",
    [lambda x: x / 255, lambda x: x > 127, lambda x: x.numpy()],
    ids=["floats", "booleans", "array"],
)
def test_other_data_gives_what_torchvision_makes_of_it(change):
    def first_image():
        dataset = datasets.MNIST("root")
        dataset.data = change(dataset.data)
        try:
            return dataset[0][0].tobytes()
        except AttributeError as error:
            return str(error)

    expected = first_image()
    with patched():
        assert first_image() == expected


def test_edited_data_can_be_written_back_into_its_file():
    path = Path("root/MNIST/raw/train-images-idx3-ubyte")
    with patched():
        dataset = datasets.MNIST("root", transform=T.ToTensor())
        assert_native(dataset)
        dataset.data[:20] = 255
        with open(path, "wb") as file:
            file.write(encode(dataset.data.numpy()))
    assert path.read_bytes()[16 + 20 * 784 :] == IMAGES[20:].tobytes()


def test_a_download_goes_through_the_programs_own_opener(mirror, monkeypatch):
    class Noting(urllib.request.BaseHandler):
        def http_request(self, request):
            asked.add(os.path.basename(request.full_url))
            return request

    asked = set()
    for path in Path("root/MNIST/raw").iterdir():
        mirror.files[f"{path.name}.gz"] = gz(path.read_bytes())
    resources = [(name, hashlib.md5(data).hexdigest()) for name, data in mirror.files.items()]
    opener = urllib.request.build_opener(Noting, urllib.request.ProxyHandler({}))
    monkeypatch.setattr(urllib.request, "_opener", opener)
    monkeypatch.setattr(datasets.MNIST, "resources", resources)
    monkeypatch.setattr(datasets.MNIST, "mirrors", [mirror.url("good")])
    with patched():
        assert_native(datasets.MNIST("fetched", transform=T.ToTensor(), download=True))
    assert asked == set(mirror.files)
