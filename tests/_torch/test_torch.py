"""Loader and TorchDataset."""

import json
import pickle
import sys
import warnings

import numpy as np
import pytest
from helpers import (
    assert_same,
    finish,
    pixels,
    posix_only,
    put,
    put_pair,
    run_python,
    start_python,
)

import idxmap
from idxmap.augment import Crop, Flip, Pad

torch = pytest.importorskip("torch")
adapter = pytest.importorskip("idxmap.torch")
data = torch.utils.data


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


def order(loader):
    return torch.cat([labels for _, labels in loader]).tolist()


NUMBERED = idxmap.Dataset(pixels(40, 6, 6), np.arange(40))


def test_a_loader_without_a_seed_follows_torchs():
    def seeded_before(seed):
        torch.manual_seed(seed)
        return order(adapter.Loader(NUMBERED, 8, shuffle=True))

    def seeded_after(seed):
        loader = adapter.Loader(NUMBERED, 8, shuffle=True)
        torch.manual_seed(seed)
        return order(loader)

    for seeded in seeded_before, seeded_after:
        assert seeded(1) == seeded(1) != seeded(2)
    assert order(adapter.Loader(NUMBERED, shuffle=True)) != order(
        adapter.Loader(NUMBERED, shuffle=True)
    )
    state = torch.get_rng_state()
    for options in {"seed": 0}, {"shuffle": False}:
        order(adapter.Loader(NUMBERED, **options))
    adapter.Loader(NUMBERED, shuffle=True)
    assert torch.equal(state, torch.get_rng_state())


def test_loader_options():
    for dtype in torch.float32, torch.float64, torch.uint8:
        assert next(iter(adapter.Loader(NUMBERED, seed=0, dtype=dtype)))[0].dtype == dtype
    for dtype in torch.float16, torch.bfloat16:
        with pytest.raises(ValueError, match="dtype must be"):
            adapter.Loader(NUMBERED, seed=0, dtype=dtype)
    with pytest.raises(TypeError, match=r"no num_workers, pin_memory.*TorchDataset"):
        adapter.Loader(NUMBERED, pin_memory=True, num_workers=2)
    x, y, at = next(iter(adapter.Loader(NUMBERED, 5, seed=0, augment=[Pad(1)], positions=True)))
    assert (x.shape, y.tolist()) == ((5, 1, 8, 8), at.tolist())


def test_the_sampler_of_a_loader():
    epochs = [order(adapter.Loader(NUMBERED, 8, seed=0, epoch=n)) for n in range(6)]
    loader = adapter.Loader(NUMBERED, 8, seed=0)
    assert (loader.batch_size, len(loader.sampler), list(loader.sampler)) == (8, 40, epochs[0])
    first, second = iter(loader), iter(loader)
    loader.set_epoch(5)
    assert [order(second), order(first), order(loader)] == [epochs[1], epochs[0], epochs[5]]
    waiting = iter(loader)
    loader.sampler.set_epoch(3)
    assert [order(waiting), order(loader)] == epochs[3:5]


@pytest.mark.parametrize(
    "options",
    [{}, {"mean": 0.3, "std": 0.2, "flatten": True}, {"one_hot": True, "normalize": False}],
    ids=str,
)
def test_torch_dataset_gives_what_a_loader_does(options):
    colour = idxmap.Dataset(pixels(20, 5, 6, 3), np.arange(20) % 3)
    for view in idxmap.concat([colour[::-2], colour]), NUMBERED:
        dataset = adapter.TorchDataset(view, **options)
        expected = list(adapter.Loader(view, 7, shuffle=False, **options))
        for wrapped, collate in (
            (dataset, None),
            (dataset, lambda x: data.default_collate(x)),
            (dataset + dataset, None),
        ):
            loader = data.DataLoader(wrapped, 7, sampler=range(len(view)), collate_fn=collate)
            for found, batch in zip(loader, expected, strict=True):
                for tensor, wanted in zip(found, batch, strict=True):
                    assert_same(tensor.numpy(), wanted.numpy())
    assert dataset[-1][1] == 39 if "one_hot" not in options else dataset[-1][1].argmax() == 39
    with pytest.raises(IndexError, match="index 40 is outside"):
        list(data.DataLoader(dataset, 2, sampler=[0, 40]))


@pytest.mark.parametrize("context", [None, "spawn"])
def test_torch_dataset_draws_from_torchs_generator(context):
    dataset = adapter.TorchDataset(NUMBERED[[0] * 40], augment=[Crop(4, 1), Flip()])
    workers = {"num_workers": 2, "multiprocessing_context": context} if context else {}
    loader = data.DataLoader(dataset, 10, **workers)

    def epoch(seed):
        torch.manual_seed(seed)
        return [x.numpy().tobytes() for x, _ in loader]

    first = epoch(0)
    assert first == epoch(0)
    assert len({*first, *epoch(1)}) == 8


def test_a_later_edit_of_the_mean_reaches_no_worker():
    dataset = adapter.TorchDataset(NUMBERED, mean=(mean := np.array([0.5])))
    mean[0] = 0
    assert torch.equal(pickle.loads(pickle.dumps(dataset))[0][0], dataset[0][0])


def test_a_subclass_of_torch_dataset_keeps_its_samples():
    class Indexed(adapter.TorchDataset):
        def __getitem__(self, index):
            return (*super().__getitem__(index), -index)

    assert next(iter(data.DataLoader(Indexed(NUMBERED), 3)))[2].tolist() == [0, -1, -2]


@pytest.mark.parametrize("channels", ["first", "last"])
def test_a_transform_of_colour_images(channels):
    steps = pytest.importorskip("torchvision.transforms")
    pillow = pytest.importorskip("PIL.Image")
    colour = pixels(9, 7, 8, 3)
    stored = colour if channels == "last" else colour.transpose(0, 3, 1, 2)
    scaling = steps.Normalize((0.1, 0.2, 0.3), (0.4, 0.5, 0.6))
    transform = steps.Compose([steps.Resize(10), steps.ToTensor(), scaling])
    dataset = adapter.TorchDataset(
        idxmap.Dataset(stored, range(9), channels=channels), transform=transform
    )
    assert "batches: native" in repr(dataset)
    for mean in (0.1, 0.2, 0.3), (3, 2, 1):
        scaling.mean = mean
        expected = torch.stack([transform(pillow.fromarray(image)) for image in colour])
        assert torch.equal(dataset[4][0], expected[4])
        for each in dataset, pickle.loads(pickle.dumps(dataset)):
            assert torch.equal(next(iter(data.DataLoader(each, 9)))[0], expected)


def test_a_target_transform_alone():
    dataset = adapter.TorchDataset(NUMBERED, flatten=True, target_transform=lambda y: y % 2)
    x, y = next(iter(data.DataLoader(dataset, 4)))
    assert (x.shape, y.tolist(), dataset[3][1]) == ((4, 36), [0, 1, 0, 1], 1)


def test_what_a_transform_cannot_go_with():
    for options in {"mean": 0}, {"normalize": False}, {"augment": [Flip()]}, {"one_hot": True}:
        with pytest.raises(ValueError, match="transform cannot be combined"):
            adapter.TorchDataset(NUMBERED, transform=np.array, **options)
    for images in np.zeros((2, 5, 5), "f4"), pixels(2, 5, 5, 2), pixels(2, 5):
        with pytest.raises(ValueError, match="Pillow images, which need uint8"):
            adapter.TorchDataset(idxmap.Dataset(images, [0, 1]), transform=np.array)


def test_torch_dataset_imports_no_torchvision():
    code = "import sys; from idxmap.torch import TorchDataset, Loader; print(*sys.modules)"
    assert "torchvision" not in run_python(code).split()


@posix_only
def test_a_file_rewritten_under_a_data_loader(tmp_path):
    put_pair(tmp_path / "MNIST/raw")
    stand_in = idxmap.torch.MNIST(tmp_path, transform=np.array)
    ours = idxmap.torch.TorchDataset(idxmap.open_dataset(tmp_path))
    stand_in[0]
    put_pair(tmp_path / "MNIST/raw", seed=1)
    for dataset in stand_in, ours:
        with pytest.raises(idxmap.ChangedError):
            next(iter(torch.utils.data.DataLoader(dataset, 4)))
        with pytest.raises(idxmap.ChangedError):
            dataset[0]


def test_a_loader_takes_its_rank_when_it_is_used():
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dataset = idxmap.Dataset(pixels(16, 2, 2), range(16))
    loader = idxmap.torch.Loader(dataset, 4, seed=0)
    unseeded = idxmap.torch.Loader(dataset, 4, shuffle=True)
    torch.distributed.init_process_group("fake", rank=1, world_size=2, store=FakeStore())
    try:
        assert len(loader) == 2
        expected = dataset.batches(4, seed=0, rank=1, world_size=2)
        assert [y.tolist() for _, y in loader] == [y.tolist() for _, y in expected]
        with pytest.raises(ValueError, match="pass a seed"):
            iter(unseeded)
    finally:
        torch.distributed.destroy_process_group()
    assert len(loader) == 4
