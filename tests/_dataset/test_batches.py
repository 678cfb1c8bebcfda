"""Batches: their values, their order, and the ranks' shards."""

import itertools
import pickle
import threading

import numpy as np
import pytest
from helpers import assert_same, pixels

from idxmap import Dataset


def numbered(count, images=None):
    """A dataset whose labels are the row numbers."""
    return Dataset(pixels(count, 2, 2) if images is None else images, np.arange(count))


def order(batches):
    return [int(label) for _, labels in batches for label in labels]


@pytest.mark.parametrize("width", [1, 7, 8, 9, 33, 784, 1031])
def test_scaling_is_exact_division_for_every_byte(kernel, width):
    images = (np.arange(256)[:, None] + np.arange(width)).astype("u1")
    for x, rows in numbered(256, images).batches(37, seed=0):
        assert_same(x, images[rows] / np.float32(255))


@pytest.mark.parametrize(
    "kind", ["u1", "i1", "u2", ">i2", "i4", ">u4", "i8", "u8", ">f4", "f8", "?"]
)
@pytest.mark.parametrize("dtype", ["float32", "float64", "native"])
def test_types_and_layouts(kernel, kind, dtype):
    values = (np.random.default_rng(0).integers(-(2**40), 2**40, (9, 24, 25))).astype(kind)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), kind, offset=1).reshape(values.shape)
    for images in values, unaligned, values[::-1, ::2], values.swapaxes(1, 2), values.T:
        for x, rows in numbered(len(images), images).batches(4, True, normalize=False, dtype=dtype):
            assert x.dtype.isnative
            assert_same(x, images[rows].astype(kind if dtype == "native" else dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("mean", "std"), [(0.13, 0.31), ([0.4, 0.5, 0.6], [0.2, 0.3, 0.7]), (0.5, None)]
)
def test_mean_and_std_match_numpy_bit_for_bit(kernel, dtype, mean, std):
    images = pixels(10, 5, 7, 3)
    expected = (images / dtype(255) - np.array(mean, dtype)) / np.array(std or 1, dtype)
    options = {"mean": mean, "std": std, "dtype": dtype, "flatten": True}
    assert_same(numbered(10, images).arrays(**options)[0], expected.reshape(10, -1))
    for x, one_hot in numbered(10, images).batches(4, True, one_hot=True, **options):
        assert_same(x, expected.reshape(10, -1)[one_hot.argmax(axis=1)])
        assert_same(one_hot, np.eye(10, dtype=dtype)[one_hot.argmax(axis=1)])


def test_batches_are_fresh_and_the_last_may_be_short():
    images = pixels(10, 2, 2)
    batches = numbered(10, images).batches(4, shuffle=False, dtype="uint8")
    kept = list(batches)
    assert len(batches) == 3
    assert [(len(x), y.dtype) for x, y in kept] == [(4, "i8"), (4, "i8"), (2, "i8")]
    assert all(x.flags.owndata and x.flags.writeable for x, _ in kept)
    assert_same(np.concatenate([x for x, _ in kept]), images)
    assert len(list(numbered(10).batches(4, True, drop_last=True))) == 2


def test_the_order_that_a_seed_gives_never_changes():
    dataset = numbered(10)
    batches = dataset.batches(4, seed=0)
    assert order(batches) == [5, 9, 0, 8, 3, 1, 2, 7, 6, 4]
    assert order(batches) == [3, 9, 7, 4, 5, 8, 0, 1, 2, 6]
    assert order(dataset.batches(4, seed=1)) == [8, 9, 3, 5, 1, 7, 2, 4, 0, 6]
    assert order(dataset.batches(2, seed=0, rank=1, world_size=2)) == [9, 8, 1, 7, 4]
    assert dataset.split(0.7, seed=0)[0].indices.tolist() == [6, 3, 0, 5, 8, 4, 1]
    three = Dataset(pixels(10, 2, 2), np.arange(10) % 3)
    assert three.split(0.5, seed=0, stratify=True)[0].indices.tolist() == [6, 3, 5, 4, 1]
    assert order(numbered(70_000).batches(999, "blocks", 0))[::12_000] == [
        65057,
        38625,
        33266,
        52951,
        32535,
        65781,
    ]


def test_the_order_is_the_documented_one():
    count, seed, epoch = 70_000, 2**70 + 5, 3
    draws = np.random.PCG64(np.random.SeedSequence(seed, spawn_key=(0, epoch))).random_raw(count)
    expected = list(range(count))
    for at, draw in enumerate(draws.tolist()):
        other = at + (draw * (count - at) >> 64)
        expected[at], expected[other] = expected[other], expected[at]
    assert order(numbered(count).batches(1000, seed=seed, epoch=epoch)) == expected


def test_epochs_and_resuming():
    dataset = numbered(50)
    batches = dataset.batches(8, seed=4)
    epochs = [order(batches) for _ in range(3)]
    assert len({tuple(epoch) for epoch in epochs}) == 3
    batches.set_epoch(1)
    assert order(batches) == epochs[1]
    resumed = dataset.batches(8, seed=4, epoch=1, start=2)
    assert [order(resumed), order(resumed)] == [epochs[1][16:], epochs[2]]
    assert order(dataset.batches(8, True, start=7)) == []
    assert order(dataset.batches(8, True)) != order(dataset.batches(8, True))


def test_ranks_see_each_sample_once_in_equally_many_batches():
    for count, size, world in itertools.product(range(26), range(1, 5), range(1, 5)):
        dataset = numbered(count)

        def shards(dataset=dataset, size=size, world=world, **options):
            ranks = range(world)
            return [
                dataset.batches(size, seed=1, rank=r, world_size=world, **options) for r in ranks
            ]

        if 0 < count < size * world:
            with pytest.raises(ValueError, match="no batch"):
                shards(drop_last=True)
        else:
            full = [[len(y) for _, y in shard] for shard in shards(drop_last=True)]
            assert full == [[size] * (count // (size * world))] * world
        if not any(world * steps <= count <= world * steps * size for steps in range(count + 1)):
            with pytest.raises(ValueError, match="cannot give each"):
                shards()
            continue
        seen = [list(shard) for shard in shards()]
        assert {len(shard) for shard in seen} == {len(shard) for shard in shards()}
        assert len({len(shard) for shard in seen}) == 1
        assert all(0 < len(y) <= size for shard in seen for _, y in shard)
        assert sorted(order(itertools.chain(*seen))) == list(range(count))


def test_block_shuffle_mixes_within_windows_of_few_blocks(write):
    count = 200 * 1024
    paths = write(pixels(count, 2, 2), "images"), write(np.arange(count, dtype="i4"), "labels")
    dataset = Dataset(*paths).split(0.999)[0]
    batches = dataset.batches(4096, "blocks", seed=0)
    first, second = np.array(order(batches), "i8"), np.array(order(batches), "i8")
    assert_same(np.sort(first), np.sort(dataset.indices))
    block = np.searchsorted(np.sort(first), first) // 1024
    assert len({*block[:65536]}) <= 65
    assert len({*block[:256]}) > 50
    assert {*first[:65536]} != {*second[:65536]}


def test_passes_begun_at_once_get_an_epoch_each():
    dataset, gate, firsts = numbered(500_000), threading.Barrier(4), set()
    batches = dataset.batches(8, seed=0)

    def begin():
        gate.wait()
        firsts.add(next(iter(batches))[1].tobytes())

    threads = [threading.Thread(target=begin) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    alone = (dataset.batches(8, seed=0, epoch=epoch) for epoch in range(4))
    assert firsts == {next(iter(batches))[1].tobytes() for batches in alone}


@pytest.mark.parametrize("count", [1, 2, 7, 1024, 70_000])
@pytest.mark.parametrize("spread", [1, 40])
def test_weighted_draws_are_the_documented_ones(count, spread):
    rng = np.random.default_rng(count)
    weights = rng.random(count) ** spread * (rng.random(count) < 0.7)
    weights[count // 2] = 1
    raw = np.random.PCG64(np.random.SeedSequence(5, spawn_key=(0, 2))).random_raw(count)
    sums = np.cumsum(weights)
    expected = np.searchsorted(sums / sums[-1], (raw >> np.uint64(11)) / 2.0**53, "right")
    for scale in 1, 2.0**1020:
        drawn = order(numbered(count).batches(999, seed=5, epoch=2, weights=weights * scale))
        assert drawn == expected.tolist()
    assert weights[drawn].all()


@pytest.mark.parametrize("labels", [[0, 1, 3], [0, 10**12, 5]])
def test_balanced_weights(labels):
    dataset = Dataset(pixels(10_000, 1, 1), np.repeat([*labels, -1], [9000, 490, 10, 500]))
    drawn = np.array(order(dataset.batches(500, seed=0, weights="balanced")))
    assert len(drawn) == 10_000
    assert [(drawn == label).mean() for label in labels] == pytest.approx([1 / 3] * 3, abs=0.02)
    assert -1 not in drawn
    with pytest.raises(ValueError, match="needs labels"):
        Dataset(pixels(3, 1, 1)).batches(weights="balanced")


def test_weights_with_ranks_start_and_drop_last():
    def drawn(**options):
        return order(numbered(23).batches(4, seed=1, weights=np.arange(23), **options))

    whole = drawn()
    assert [drawn(rank=rank, world_size=2) for rank in (0, 1)] == [whole[::2], whole[1::2]]
    assert drawn(start=2) == whole[8:]
    assert drawn(rank=1, world_size=2, drop_last=True, start=1) == whole[1::2][4:8]


@pytest.mark.parametrize("options", [{}, {"shuffle": "blocks"}, {"weights": "balanced"}])
def test_positions_are_those_in_the_view(options):
    view = numbered(30)[::-1][[4, 4, 9, 0, 17]]
    batches = list(view.batches(2, seed=0, positions=True, **options))
    assert sum(len(positions) for *_, positions in batches) == 5
    for x, y, positions in batches:
        assert (positions.dtype, positions.flags.owndata) == (np.int64, True)
        assert_same(y, view.labels[positions])
        assert_same(x, view.images[positions] / np.float32(255))


def test_batches_describe_themselves_and_pickle_where_they_stand():
    batches = numbered(50).batches(8, seed=3, rank=1, world_size=2, weights="balanced")
    order(batches)
    assert repr(batches) == (
        "<Batches: 4 batches of 8 x 2 x 2 float32, 50 samples, drawn by weight, seed 3, "
        "next epoch 1, rank 1 of 2>"
    )
    assert order(pickle.loads(pickle.dumps(batches))) == order(batches)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"world_size": 2},
        {"seed": 0, "rank": 2, "world_size": 2},
        {"seed": -1},
        {"epoch": -1},
        {"start": 2},
        {"shuffle": "yes"},
        {"dtype": "int16"},
        {"std": 0},
        {"mean": [0.1, 0.2]},
        {"mean": float("nan")},
        {"mean": 0.5, "dtype": "native"},
        {"weights": [1] * 9},
        {"weights": [-1] + [1] * 9},
        {"weights": [float("nan")] + [1] * 9},
        {"weights": [float("inf")] + [1] * 9},
        {"weights": [0] * 10},
        {"weights": "equal"},
        {"weights": "balanced", "shuffle": False},
        {"weights": "balanced", "shuffle": "blocks"},
        {"weights": "balanced", "world_size": 2},
    ],
    ids=str,
)
def test_wrong_options_fail_at_the_call(options):
    with pytest.raises(ValueError, match=r"must|need|seed|start"):
        numbered(10).batches(**{"shuffle": True} | options)
