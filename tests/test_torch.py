import json
import multiprocessing
import pickle
import sys
import warnings

import numpy as np
import pytest
from helpers import (
    FASHION,
    assert_same,
    files_in,
    finish,
    linux_only,
    needs_fashion,
    pixels,
    put,
    put_pair,
    read_fashion,
    start_python,
)

import idxmap

torch = pytest.importorskip("torch")
adapter = pytest.importorskip("idxmap.torch")


def test_loader_gives_the_batches_channels_first():
    grey, colour = pixels(10, 4, 5), pixels(10, 4, 5, 3)
    mean = np.array([0.1, 0.2, 0.3], "f4")
    cases = [
        (grey, {}, grey[:, None] / np.float32(255)),
        (colour, {"mean": mean}, (colour / np.float32(255) - mean).transpose(0, 3, 1, 2)),
        (grey[:, None].repeat(2, 3), {}, grey[:, None].repeat(2, 3) / np.float32(255)),
        (grey, {"flatten": True, "dtype": "native"}, grey.reshape(10, 20)),
    ]
    for images, options, expected in cases:
        dataset = idxmap.Dataset(images, np.arange(10))
        loader = adapter.Loader(dataset, 4, seed=1, **options)
        loader.set_epoch(2)
        with warnings.catch_warnings(action="error"):
            batches = list(loader)
        assert len(loader) == len(batches) == 3
        assert f"Loader: 3 batches of 4 x {expected.shape[1]}" in repr(loader)
        for (x, y), (_, rows) in zip(batches, dataset.batches(4, seed=1, epoch=2), strict=True):
            assert x.is_contiguous()
            assert_same(y.numpy(), rows)
            assert_same(x.numpy(), expected[rows])


def test_mnist_downloads_into_torchvisions_folder(published_mnist, tmp_path):
    with pytest.raises(RuntimeError, match="download=True"):
        adapter.MNIST(tmp_path)
    images, labels = published_mnist["test"]
    with warnings.catch_warnings(action="error"):
        dataset = adapter.MNIST(str(tmp_path), False, np.array, str, download=True)
    assert len(files_in(tmp_path / "MNIST" / "raw")) == 2
    assert_same(dataset.data.numpy(), images)
    assert_same(dataset.targets.numpy(), labels.astype("i8"))
    assert_same(dataset[3][0], images[3])
    assert dataset[3][1] == str(labels[3])
    assert dataset.class_to_idx["7 - seven"] == 7


def test_a_subclass_reads_the_folder_of_its_name(tmp_path):
    class Mine(adapter.MNIST):
        resources = ()

    put_pair(tmp_path / "MNIST" / "raw")
    with pytest.raises(RuntimeError, match="not found"):
        Mine(tmp_path)
    images, _ = put_pair(tmp_path / "Mine" / "raw", seed=1)
    assert_same(Mine(tmp_path).train_data.numpy(), images)


def test_a_pickle_holds_data_only_if_the_program_altered_it(tmp_path):
    images = pixels(2000, 28, 28)
    path = put(tmp_path / "KMNIST/raw/train-images-idx3-ubyte", images)
    put(tmp_path / "KMNIST/raw/train-labels-idx1-ubyte", pixels(2000) % 10)
    dataset = adapter.KMNIST(tmp_path)
    assert len(pickle.dumps(dataset)) < 30_000
    dataset.data.numpy()[1500] = 0
    assert not pickle.loads(pickle.dumps(dataset)).data[1500].any()
    dataset.data, dataset.targets = dataset.data[:5], dataset.targets[:5]
    assert len(pickle.loads(pickle.dumps(dataset))) == 5
    assert_same(idxmap.load(path), images)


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
        num_workers=2,
        collate_fn=collate_with_origin,
        multiprocessing_context=multiprocessing.get_context(method),
    )
    batches, origins = zip(*loader, strict=True)
    assert_same(np.concatenate(batches), images)
    (origin,) = set(origins)
    assert origin.startswith(str(cache_dir))


def test_two_gloo_ranks_on_a_cold_cache(tmp_path, monkeypatch):
    put(tmp_path / "train-images.gz", pixels(33, 4, 4))
    put(tmp_path / "train-labels.gz", np.arange(33, dtype="u1"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    code = """
        import sys, torch, idxmap, idxmap.torch
        from torch import distributed
        distributed.init_process_group("gloo", sys.argv[2], rank=int(sys.argv[3]), world_size=2)
        seen, total = [], 0
        for _, labels in idxmap.torch.Loader(idxmap.open_dataset(sys.argv[1]), 8, seed=0):
            seen += labels.tolist()
            distributed.all_reduce(count := torch.tensor(len(labels)))
            total += count.item()
        print([seen, total])
        distributed.destroy_process_group()
    """
    meeting = (tmp_path / ".meeting").as_uri()
    ranks = [start_python(code, tmp_path, meeting, rank) for rank in range(2)]
    seen, totals = zip(*(json.loads(finish(rank).splitlines()[-1]) for rank in ranks), strict=True)
    assert sorted(seen[0] + seen[1]) == list(range(33))
    assert totals == (33, 33)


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
        for (image, target), (their_image, their_target) in zip(ours, theirs, strict=True):
            assert image == their_image
            assert repr(target) == repr(their_target)
