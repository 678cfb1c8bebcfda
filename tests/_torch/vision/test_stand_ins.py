"""The stand-ins as datasets: their files, attributes, subclasses and pickles."""

import copy
import hashlib
import multiprocessing
import pickle
import re
import shlex
import shutil
import warnings

import numpy as np
import pytest
from helpers import (
    FASHION,
    ROOT,
    assert_same,
    files_in,
    gz,
    linux_only,
    needs_fashion,
    pixels,
    put,
    put_pair,
    read_fashion,
    run_command,
    run_python,
)

import idxmap

torch = pytest.importorskip("torch")
adapter = pytest.importorskip("idxmap.torch")


def test_mnist_downloads_into_torchvisions_folder(published_mnist, tmp_path):
    with pytest.raises(RuntimeError, match="download=True"):
        adapter.MNIST(tmp_path)
    images, labels = published_mnist["test"]
    with warnings.catch_warnings(action="error"):
        dataset = adapter.MNIST(str(tmp_path), False, np.array, str, download=True)
    assert len(files_in(tmp_path / "MNIST" / "raw")) == 4
    assert_same(dataset.data.numpy(), images)
    assert_same(dataset.targets.numpy(), labels.astype("i8"))
    assert_same(dataset[3][0], images[3])
    assert dataset[3][1] == str(labels[3])
    assert dataset.class_to_idx["7 - seven"] == 7
    assert len(adapter.MNIST(tmp_path)) == 20  # As in PyTorch's own example, without download=True.


def test_a_subclass_reads_the_folder_of_its_name(tmp_path):
    class Mine(adapter.MNIST):
        resources = ()

    put_pair(tmp_path / "MNIST" / "raw")
    with pytest.raises(RuntimeError, match="not found"):
        Mine(tmp_path)
    images, _ = put_pair(tmp_path / "Mine" / "raw", seed=1)
    assert_same(Mine(tmp_path).train_data.numpy(), images)


def test_a_subclass_that_makes_its_own_files_gets_those(tmp_path):
    class Inverted(adapter.MNIST):
        def download(self):
            if not self._check_exists():
                put(tmp_path / "Inverted/raw/train-images-idx3-ubyte", ~images)
                put(tmp_path / "Inverted/raw/train-labels-idx1-ubyte", labels)

    put_pair(tmp_path / "mnist")
    images, labels = put_pair(tmp_path / "MNIST" / "raw")
    assert_same(Inverted(tmp_path, download=True).data.numpy(), ~images)


def test_a_subclass_reads_its_own_images_file_and_labels_file(tmp_path):
    class Noisy(adapter.EMNIST):
        labels_file = str(put(tmp_path / "noisy", np.full(12, 3, "u1")))

    class Own(Noisy):
        images_file = put(tmp_path / "own", pixels(12, 2, 2))

    images, _ = put_pair(tmp_path / "Noisy/raw", "emnist-digits-train", suffix=".gz")
    for cls, expected in (Noisy, images), (Own, pixels(12, 2, 2)):
        dataset = cls(tmp_path, "digits")
        assert_same(dataset.data.numpy(), expected)
        assert dataset.targets.tolist() == [3] * 12


def test_replaced_data_keeps_its_values(tmp_path):
    images, _ = put_pair(tmp_path / "MNIST" / "raw")
    dataset = adapter.MNIST(tmp_path)
    for changed in images / np.float32(255), images > 127, images[..., None].repeat(3, 3):
        dataset.data = torch.from_numpy(changed)
        assert np.asarray(dataset[0][0]).tolist() == changed[0].tolist()


def test_changed_mirrors_are_used(published_mnist, mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("IDXMAP_MIRROR", mirror.url("404"))
    monkeypatch.setattr(adapter.MNIST, "mirrors", [mirror.url("cut"), *adapter.MNIST.mirrors])
    with pytest.raises(RuntimeError, match=r"(?s)/cut/.*/404/") as caught:
        adapter.MNIST(tmp_path, download=True)
    assert "download=True" not in str(caught.value)
    adapter.MNIST.mirrors[:] = mirror.url("wrong", "good").split()
    assert_same(adapter.MNIST(tmp_path, download=True).data.numpy(), published_mnist["train"][0])


def test_a_subclass_downloads_its_own_resources(mirror, tmp_path):
    images, _ = put_pair(tmp_path / "site", suffix=".gz")
    mirror.files.update({path.name: path.read_bytes() for path in (tmp_path / "site").iterdir()})

    class Mine(adapter.MNIST):
        mirrors = [mirror.url("wrong"), mirror.url("good")]
        resources = [(name, hashlib.md5(data).hexdigest()) for name, data in mirror.files.items()]

    with pytest.raises(RuntimeError, match="download=True") as caught:
        Mine(tmp_path)
    assert "idxmap download" not in str(caught.value)
    with pytest.warns(idxmap.IdxWarning, match="other split"):
        assert_same(Mine(tmp_path, download=True).data.numpy(), images)


def test_a_subclass_downloads_files_of_other_names(mirror, tmp_path):
    pytest.importorskip("torchvision")
    mirror.files["own.gz"] = gz(bytes(range(8)))

    class Own(adapter.MNIST):
        mirrors, resources = [mirror.url("good")], [("own.gz", None)]

        def _load_data(self):
            return torch.from_numpy(np.fromfile(f"{self.raw_folder}/own", "u1")).view(2, 2, 2), [
                0,
                1,
            ]

    for _ in range(2):
        assert Own(tmp_path, download=True).data.flatten().tolist() == list(range(8))
    assert len(mirror.requests) == 1


def test_the_advised_command_downloads_where_the_class_looks(published_mnist, tmp_path):
    with pytest.raises(RuntimeError) as caught:
        adapter.MNIST(tmp_path)
    assert run_command(*shlex.split(re.search("`idxmap (.*)`", str(caught.value))[1])) == 0
    assert len(adapter.MNIST(tmp_path)) == 20


def test_a_subclass_may_load_its_own_data(published_mnist, tmp_path):
    class Noisy(adapter.MNIST):
        def _load_data(self):
            data, targets = super()._load_data()
            return data[:5], 9 - targets[:5]

    class ByHand(adapter.MNIST):
        def _load_data(self):
            raw = np.fromfile(f"{self.raw_folder}/t10k-labels-idx1-ubyte", "u1", offset=8)
            return torch.zeros(len(raw), 2, 2, dtype=torch.uint8), raw.tolist()

    noisy = Noisy(tmp_path, download=True)
    assert [target for _, target in noisy] == (9 - published_mnist["train"][1][:5]).tolist()
    assert ByHand(tmp_path, download=True).targets == published_mnist["test"][1].tolist()


def test_what_is_saved_opens_without_the_files(tmp_path):
    images, labels = put_pair(tmp_path / "root/KMNIST/raw", suffix=".gz")
    dataset = adapter.KMNIST(tmp_path / "root")
    torch.save(dataset, saved := tmp_path / "saved.pt")
    stored = pickle.dumps(dataset)
    modules = set(re.findall(rb"idxmap[\w.]+", stored))
    assert modules == {adapter.KMNIST.__module__.encode()}  # The others stay free to move.
    copies = [copy.deepcopy(dataset), copy.copy(dataset)]
    del dataset
    shutil.rmtree(tmp_path / "root")
    for opened in torch.load(saved, weights_only=False), pickle.loads(stored), *copies:
        assert_same(opened.data.numpy(), images)
        assert opened.targets.tolist() == labels.tolist()


def test_saved_format_2_keeps_opening():
    dataset = torch.load(ROOT / "tests/stored/stand-in-v2-EMNIST.pt", weights_only=False)
    assert_same(dataset.data.numpy(), np.arange(24, dtype="u1").reshape(4, 2, 3))
    assert ([target for _, target in dataset], dataset.classes[1]) == ([1, 2, 3, 4], "a")
    assert "fuse=False" in repr(dataset)


def mapped_file(dataset):
    address = dataset.data.data_ptr()
    with open("/proc/self/maps") as maps:
        for fields in map(str.split, maps):
            start, end = (int(part, 16) for part in fields[0].split("-"))
            if start <= address < end:
                return fields[-1]


def collate_with_origin(items):
    origin = mapped_file(torch.utils.data.get_worker_info().dataset)
    return np.stack([image for image, _ in items]), origin


@linux_only
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_share_the_map(tmp_path, cache_dir, method):
    images, _ = put_pair(tmp_path / "MNIST" / "raw", suffix=".gz")
    loader = torch.utils.data.DataLoader(
        adapter.MNIST(tmp_path),
        batch_size=5,
        num_workers=1,
        collate_fn=collate_with_origin,
        multiprocessing_context=multiprocessing.get_context(method),
    )
    batches, origins = zip(*loader, strict=True)
    assert_same(np.concatenate(batches), images)
    (origin,) = set(origins)
    assert origin.startswith(str(cache_dir))
    loader.dataset.data[7] = images[7] = 0
    assert_same(np.concatenate([batch for batch, _ in loader]), images)


def test_qmnist_with_only_its_classes(tmp_path):
    _, labels = put_pair(tmp_path / "QMNIST/raw", "qmnist-train")
    assert [target for _, target in adapter.QMNIST(tmp_path)] == labels.tolist()
    with pytest.raises(idxmap.DatasetError, match=r"idx1-ubyte: .*idx2-int.*compat=True"):
        adapter.QMNIST(tmp_path, compat=False)


def test_without_torchvision(tmp_path):
    images, _ = put_pair(tmp_path / "EMNIST/raw", "emnist-digits-train")
    code = """
        import sys; sys.modules["torchvision"] = None
        import numpy, torch, idxmap.torch
        dataset = idxmap.torch.EMNIST(sys.argv[1], "digits", transform=numpy.array)
        print(sum(int(x.sum()) for x, _ in torch.utils.data.DataLoader(dataset, 5)), dataset)
    """
    assert run_python(code, tmp_path).startswith(f"{images.sum()} Dataset EMNIST")


def test_attribute_by_attribute(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    for name, options in put_all_of_torchvisions(tmp_path):
        ours, theirs = (
            getattr(module, name)(tmp_path, transform=str, **options)
            for module in (adapter, datasets)
        )
        assert isinstance(ours, type(theirs))
        assert {*dir(theirs)} <= {*dir(ours)}
        assert ours._check_exists()
        differing = {
            "mirrors",
            "transforms",
            "train_data",
            "test_data",
            "train_labels",
            "test_labels",
        }
        for attribute in {name for name in dir(theirs) if name[0] != "_"} - differing:
            found, expected = getattr(ours, attribute), getattr(theirs, attribute)
            if isinstance(expected, torch.Tensor):
                assert torch.equal(found, expected)
            elif not callable(expected):
                assert found == expected, (name, attribute)
        assert (ours.transforms(1, 2), ours.extra_repr()) == (("1", 2), theirs.extra_repr())


def test_wrapped_for_the_second_transforms(tmp_path):
    vision, v2 = map(pytest.importorskip, ["torchvision", "torchvision.transforms.v2"])
    put_all_of_torchvisions(tmp_path)
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    ours, theirs = (
        vision.datasets.wrap_dataset_for_transforms_v2(module.MNIST(tmp_path, transform=transform))
        for module in (adapter, vision.datasets)
    )
    for dataset in ours, pickle.loads(pickle.dumps(ours)):
        batches = (next(iter(torch.utils.data.DataLoader(each, 8))) for each in (dataset, theirs))
        assert all(map(torch.equal, *batches))


def put_all_of_torchvisions(root):
    """Small files for every dataset; the arguments of each class."""
    for name in "MNIST", "KMNIST":
        put_pair(root / name / "raw")
        put_pair(root / name / "raw", "t10k", seed=1)
    for split in adapter.EMNIST.splits:
        put_pair(root / "EMNIST" / "raw", f"emnist-{split}-test", classes=range(1, 10))
    put(root / "QMNIST/raw/qmnist-test-images-idx3-ubyte", pixels(10_003, 2, 3))
    put(root / "QMNIST/raw/qmnist-test-labels-idx2-int", pixels(10_003, 8).astype("i4") % 10)
    return [
        ("MNIST", {}),
        ("KMNIST", {"train": False}),
        *(("EMNIST", {"split": split, "train": False}) for split in adapter.EMNIST.splits),
        ("QMNIST", {"train": False}),
        ("QMNIST", {"what": "test50k", "compat": False}),
    ]


def test_emnist_stays_as_stored_and_qmnist_keeps_its_table(tmp_path):
    put_all_of_torchvisions(tmp_path)
    images, labels = put_pair(tmp_path / "EMNIST/raw", "emnist-letters-train", classes=[1, 26])
    letters = adapter.EMNIST(tmp_path, "letters")
    assert_same(np.array(letters[0][0]), images[0])
    assert (letters.targets.tolist(), letters.classes[:2]) == (labels.tolist(), ["N/A", "a"])
    table = pixels(10_003, 8) % 10
    assert adapter.QMNIST(tmp_path, "test50k", False)[1][1].tolist() == table[10_001].tolist()
    assert adapter.QMNIST(tmp_path, train=False)[1][1] == table[1, 0]


@needs_fashion
def test_same_as_torchvision_item_by_item(tmp_path):
    datasets = pytest.importorskip("torchvision.datasets")
    for path in FASHION.iterdir():
        put(tmp_path / "FashionMNIST" / "raw" / path.stem, read_fashion(path.name))
    fashion = [("FashionMNIST", {"train": train}) for train in (True, False)]
    for name, options in put_all_of_torchvisions(tmp_path) + fashion:
        ours, theirs = (
            getattr(module, name)(tmp_path, **options) for module in (adapter, datasets)
        )
        assert (ours.classes, ours.raw_folder) == (theirs.classes, theirs.raw_folder)
        assert_same(ours.data.numpy(), theirs.data.numpy())
        assert_same(ours.targets.numpy(), theirs.targets.numpy())
        assert len(ours) == len(theirs)
        for row in range(0, len(ours), 1 + len(ours) // 500):
            image, target = ours[row]
            their_image, their_target = theirs[row]
            assert image == their_image
            assert repr(target) == repr(their_target)
