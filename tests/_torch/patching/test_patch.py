"""Under `patch()`, torchvision's classes stay as they are in all but speed."""

import contextlib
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
from helpers import encode, gz, patched, pixels, put

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
adapter = pytest.importorskip("idxmap.torch")
datasets, T, DataLoader = vision.datasets, vision.transforms, torch.utils.data.DataLoader
NAMES = "MNIST", "FashionMNIST", "EMNIST", "QMNIST", "CIFAR10", "CIFAR100", "SVHN", "USPS"
CLASSES = [getattr(datasets, name) for name in NAMES]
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
        assert vars(datasets) == names
        assert [inspect.signature(cls.__getitem__) for cls in CLASSES] == signatures
        for cls, old in zip(CLASSES, before, strict=True):
            changed = {name for name, value in vars(cls).items() if old.get(name, ...) is not value}
            assert changed <= {"__getitem__", "__getitems__"}
    assert [dict(vars(cls)) for cls in CLASSES] == before
    assert (gc.callbacks, vars(DataLoader)) == (callbacks, loader)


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


def test_a_dataset_is_freed_even_if_its_transform_refers_to_it():
    with patched():
        plain, circular = (datasets.MNIST("root", transform=T.ToTensor()) for _ in range(2))
        circular.transform = T.Compose([T.ToTensor(), lambda x, owner=circular: x])
        assert torch.equal(plain[0][0], circular[0][0])
        kept = weakref.ref(plain), weakref.ref(circular)
        del plain, circular
        assert kept[0]() is None
        gc.collect()
        assert kept[1]() is None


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
