"""Joining, choosing, relabelling and splitting, against the same steps on plain arrays."""

import pickle
import tracemalloc

import numpy as np
import pytest
from helpers import FASHION, assert_same, needs_fashion, pixels, put_pair, read_fashion
from hypothesis import given
from hypothesis import strategies as st

import idxmap
from idxmap import Dataset, DatasetError, concat

IMAGES, LABELS = pixels(20, 6, 5), np.arange(20) % 4


def assert_holds(dataset, images, labels):
    """Through every way of reading a dataset."""
    labels = np.asarray(labels, "i8")
    assert_same(dataset.images, images)
    assert_same(dataset.labels, labels)
    assert [(x.tolist(), y) for x, y in dataset] == [
        *zip(images.tolist(), labels.tolist(), strict=True)
    ]
    for shuffle in True, "blocks":
        seen = []
        for x, y, at in dataset.batches(7, shuffle, dtype="native", positions=True):
            assert_same(x, images[at])
            assert_same(y, labels[at])
            seen += at.tolist()
        assert sorted(seen) == list(range(len(labels)))
    counts = np.bincount(labels[labels >= 0], minlength=dataset.num_classes)
    assert dataset.stats().class_counts.tolist() == counts.tolist()


@given(st.data())
def test_views_nest_in_any_order(data):
    stored = [pixels(count, 3, 3, seed=count).astype("i2") for count in (9, 0, 5, 7)]
    stored[2:] = stored[2].astype(">i2"), stored[3].swapaxes(1, 2)
    made = [(Dataset(x, y := np.arange(len(x)) % 4 - 1), x, y) for x in stored]
    for _ in range(data.draw(st.integers(1, 6))):
        dataset, x, y = data.draw(st.sampled_from(made[::-1]))
        match data.draw(st.sampled_from(["slice", "list", "concat", "labels", "select", "pickle"])):
            case "slice":
                chosen = data.draw(st.slices(len(x)))
                made.append((dataset[chosen], x[chosen], y[chosen]))
            case "list" if len(x):
                chosen = data.draw(st.lists(st.integers(-len(x), len(x) - 1), max_size=9))
                made.append((dataset[chosen], x[chosen], y[chosen]))
            case "concat":
                parts, xs, ys = zip(
                    *data.draw(st.lists(st.sampled_from(made), min_size=1, max_size=4)), strict=True
                )
                made.append((concat(parts), np.concatenate(xs), np.concatenate(ys)))
            case "labels":
                made.append((dataset.with_labels(new := np.arange(len(x)) % 3), x, new))
            case "select" if dataset.num_classes:
                made.append((dataset.select([0], relabel=False), x[y == 0], y[y == 0]))
            case "pickle":
                made.append((pickle.loads(pickle.dumps(dataset)), x, y))
        assert_holds(*made[-1])


def test_views_of_files_pickle_as_paths_rows_and_their_own_labels(tmp_path):
    train, test = put_pair(tmp_path, count=3000), put_pair(tmp_path, "t10k", 2000, 1, ".gz")
    images, labels = map(np.concatenate, zip(train, test, strict=True))
    both = concat(idxmap.open_dataset(tmp_path, split) for split in ("train", "test"))
    assert_holds(both, images, labels)
    assert len(pickle.dumps(both)) < 2000
    assert both.indices.tolist() == list(range(5000))
    assert concat([both[4000:], both[:2]]).indices.tolist() == [*range(4000, 5000), 0, 1]
    view = both[2990:3010].with_labels(np.arange(20))[::-2]
    stored = pickle.dumps(view)
    assert len(stored) < 2000
    assert_holds(pickle.loads(stored), images[2990:3010][::-2], np.arange(20)[::-2])


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (Dataset(IMAGES[:, :5], LABELS), r"image shapes differ.*\(5, 5\).*\(6, 5\)"),
        (Dataset(IMAGES.astype("i2"), LABELS), "types differ.*int16.*uint8"),
        (Dataset(IMAGES, LABELS, classes="abdc"), "class names differ.*'d', 'c'.*'c', 'd'"),
        (Dataset(IMAGES, LABELS), "class names differ.*'0'.*'a'"),
    ],
    ids=range(4),
)
def test_concat_says_what_differs(other, cause):
    with pytest.raises(DatasetError, match=cause):
        concat([Dataset(IMAGES, LABELS, classes="abcd"), other])


def test_the_classes_of_joined_datasets():
    named, digits = (Dataset(IMAGES, LABELS, classes=names) for names in ("abcd", "01234"))
    assert concat([Dataset(IMAGES, LABELS), Dataset(IMAGES, LABELS * 2)]).num_classes == 7
    assert concat([Dataset(IMAGES), named]).classes == list("abcd")
    assert concat([Dataset(IMAGES, LABELS), digits]).classes == list("01234")
    cubes = [Dataset(pixels(2, 3, 3, 3), channels=order) for order in ("first", "last")]
    for parts in [digits, Dataset(IMAGES, LABELS * 2)], cubes:
        with pytest.raises(DatasetError, match="differ"):
            concat(parts)
    for wrong, error in ([], ValueError), (named, TypeError), ([named, IMAGES], TypeError):
        with pytest.raises(error, match="expected"):
            concat(wrong)


def test_select():
    dataset, chosen = Dataset(IMAGES, LABELS, classes="abcd"), np.isin(LABELS, [1, 3])
    for classes in [3, 1], ["d", np.int8(1)]:
        view = dataset.select(classes, relabel=True)
        assert_holds(view, IMAGES[chosen], LABELS[chosen] == 1)
        assert view.classes == ["d", "b"]
    kept = dataset.select([3, 1], relabel=False)
    assert_holds(kept, IMAGES[chosen], LABELS[chosen])
    assert kept.classes == list("abcd")
    assert Dataset(IMAGES, LABELS).select(["2", 0, 3]).labels[:3].tolist() == [1, 0, 2]
    for wrong in [4], [-1], ["e"], ["1"]:
        with pytest.raises(ValueError, match=r"unknown class.*0 to 3, or one of \['a'"):
            dataset.select(wrong)
    for wrong in [], [1, "b"]:
        with pytest.raises(ValueError, match="each once"):
            dataset.select(wrong)
    with pytest.raises(ValueError, match="all named"):
        Dataset(IMAGES, LABELS, classes="aabc").select(["a"])
    with pytest.raises(TypeError, match="a list"):
        dataset.select("ab")


def test_with_labels():
    dataset, labels = Dataset(IMAGES, LABELS, classes="abcd"), LABELS % 2
    view = dataset.with_labels(labels, ["even", "odd"])
    labels[:] = 0
    assert_holds(view, IMAGES, LABELS % 2)
    assert_holds(dataset, IMAGES, LABELS)
    assert (view.classes, dataset.with_labels(LABELS > 2).classes) == (["even", "odd"], ["0", "1"])
    assert np.shares_memory(view.images, IMAGES)
    for wrong in LABELS[1:], LABELS / 2, LABELS - 2, np.eye(20), ["a"] * 20, LABELS + 1:
        with pytest.raises(DatasetError if np.ndim(wrong) > 1 else ValueError, match="labels: "):
            dataset.with_labels(wrong, "abcd")


@pytest.mark.parametrize("name", ["labels", "images", "classes"])
def test_assigning_is_refused_with_the_remedy(name):
    dataset = Dataset(IMAGES, LABELS)
    with pytest.raises(AttributeError, match="with_labels"):
        setattr(dataset, name, getattr(dataset, name)[::-1])
    assert_holds(dataset, IMAGES, LABELS)


def test_a_subclass_and_its_attributes_reach_its_views():
    class Mine(Dataset):
        pass

    dataset = Mine(IMAGES, LABELS)
    dataset.note = "kept"
    view = dataset.split()[0][:3].with_labels([0, 1, 0]).select([0])
    assert (type(view), view.note) == (Mine, "kept")


def test_unlabelled_samples(write, capsys):
    for images in IMAGES, write(IMAGES):
        dataset = Dataset(images)
        assert_holds(pickle.loads(pickle.dumps(dataset)), IMAGES, [-1] * 20)
        assert (dataset.classes, dataset.arrays(one_hot=True)[1].shape) == ([], (20, 0))
    partly = Dataset(IMAGES[:3], [1, -1, 0], classes="ab")
    assert partly.arrays(one_hot=True)[1].tolist() == [[0, 1], [0, 0], [1, 0]]
    assert partly.show(1).startswith("#1: label none\n")


def test_a_zero_among_emnists_letters_is_no_mark_for_unlabelled(tmp_path):
    put_pair(tmp_path / "emnist", "emnist-letters-train", classes=[0, 1])
    with pytest.raises(DatasetError, match="is 0, outside the classes, which are 1 to 26"):
        idxmap.open_dataset("emnist-letters", root=tmp_path)


def test_a_path_and_an_array_make_a_pair(write):
    for pair in (write(IMAGES, "x.gz"), LABELS), (IMAGES, write(LABELS.astype("u1"), "y")):
        assert_holds(pickle.loads(pickle.dumps(Dataset(*pair))), IMAGES, LABELS)


@pytest.mark.parametrize(
    ("ratio", "sizes"),
    [([500, 0, 101], [500, 0, 101]), ([0.8, 0.1, 0.1], [481, 60, 60]), ([1 / 7] * 7, None)],
)
@pytest.mark.parametrize("stratify", [False, True])
def test_split_into_several(ratio, sizes, stratify):
    counts = np.array([500, 0, 33, 7, 1, 60])
    dataset = Dataset(pixels(601, 2, 2), np.repeat(np.arange(6), counts))
    parts = dataset.split(ratio, 1, stratify)
    assert list(map(len, parts)) == (sizes or [86, 86, 86, 85, 86, 86, 86])
    assert sorted(np.concatenate([part.indices for part in parts])) == list(range(601))
    if stratify:
        for part in parts:
            assert (abs(part.stats().class_counts - counts * len(part) / 601) <= 1).all()
    for same in [0.7, 0.3], [421, 180]:
        assert_same(
            dataset.split(same, 1, stratify)[1].indices, dataset.split(0.7, 1, stratify)[1].indices
        )


@given(st.lists(st.integers(0, 9), min_size=1), st.lists(st.integers(0, 60), max_size=8))
def test_a_stratified_split_always_works_out(counts, cuts):
    total = sum(counts)
    dataset = Dataset(pixels(total, 1, 1), np.repeat(range(len(counts)), counts), classes=counts)
    sizes = np.diff([0, *sorted(min(cut, total) for cut in cuts), total]).tolist()
    parts = dataset.split(sizes, stratify=True)
    found = np.array([np.bincount(part.labels, minlength=len(counts)) for part in parts])
    assert (found.sum(axis=0).tolist(), found.sum(axis=1).tolist()) == (counts, sizes)
    assert (abs(found - np.outer(sizes, counts) / max(total, 1)) <= 1).all()


@pytest.mark.parametrize(
    ("ratio", "expected"),
    [
        ([10, 9], "add up to the 20 samples, not to 19"),
        ([0.5, 0.4], "add up to 1, not to 0.9"),
        ([25, -5], "negative"),
        ([np.nan, 1], "expected counts or fractions"),
        ([], "expected counts or fractions"),
        (15, "between 0 and 1"),
    ],
)
def test_a_wrong_split(ratio, expected):
    with pytest.raises(ValueError, match=expected):
        Dataset(IMAGES, LABELS).split(ratio)


@pytest.mark.parametrize(
    ("shape", "channels", "axis"),
    [
        ((3, 6, 7), None, 0),
        ((1, 6, 7), None, 0),
        ((6, 7, 3), None, 2),
        ((3, 6, 3), None, 2),
        ((3, 3, 7), "last", 2),
        ((5, 6, 7), "first", 0),
        ((3, 6, 3), "first", 0),
        ((3, 6, 7), "last", 2),
    ],
)
def test_channels(shape, channels, axis):
    images = pixels(5000, *shape) // np.arange(1, shape[0] + 1, dtype="u1")[:, None, None]
    dataset, values = Dataset(images, channels=channels)[::-1], images[::-1] / 255
    others = tuple({0, 1, 2, 3} - {axis + 1})
    mean, std = values.mean(others, keepdims=True), values.std(others, keepdims=True)
    stats = dataset.stats()
    assert stats.channel_mean == pytest.approx(mean.ravel(), rel=1e-10)
    assert stats.channel_std == pytest.approx(std.ravel(), rel=1e-10)
    assert (stats.mean, stats.std) == pytest.approx((values.mean(), values.std()), rel=1e-10)
    assert_same(
        dataset.arrays(mean=mean.ravel(), std=std.ravel(), dtype="f8")[0], (values - mean) / std
    )


@pytest.mark.parametrize("shape", [(8, 6, 7), (3, 3, 7), (5, 5, 6, 7)])
def test_only_a_call_that_needs_the_channels_asks_for_them(tmp_path, shape):
    volumes = pixels(4, *shape)
    Dataset(volumes, range(4)).save(tmp_path / "saved")
    idxmap.export_dataset(Dataset(volumes, range(4)), tmp_path / "a.npz")
    idxmap.import_dataset(tmp_path / "a.npz", tmp_path / "exported")
    idxmap.import_dataset((volumes, range(4)), tmp_path / "imported")
    opened = [idxmap.open_dataset(tmp_path / name) for name in ("saved", "exported", "imported")]
    for dataset in Dataset(volumes), concat(opened)[:4], *opened:
        assert_same(dataset.arrays(mean=0.5, dtype="f8")[0], volumes / 255 - 0.5)
        stats = dataset.stats()
        assert (stats.mean, stats.channel_mean.size) == (pytest.approx(volumes.mean() / 255), 0)
        flip = [idxmap.augment.Flip()]
        for options in (
            {"augment": flip},
            {"views": [flip]},
            {"std": np.ones(7)},
            {"mean": stats.channel_mean},
        ):
            with pytest.raises(ValueError, match=r"which axis holds the channels.*'first'"):
                dataset.batches(seed=0, **options)


def test_the_channels_that_were_asked_for_are_used_and_saved(tmp_path):
    bands = pixels(4, 8, 6, 7)
    ds = Dataset(bands, range(4))
    Dataset(ds.images, ds.labels, classes=ds.classes, channels="first").save(tmp_path)
    flip = [idxmap.augment.Flip(p=1)]
    ((x, _),) = idxmap.open_dataset(tmp_path).batches(shuffle=False, dtype="native", augment=flip)
    assert_same(x, bands[..., ::-1])


def test_pytorch_gets_no_volume_with_its_axes_moved():
    adapter = pytest.importorskip("idxmap.torch")
    volumes = pixels(4, 5, 6, 7)
    for make in adapter.TorchDataset, adapter.Loader:
        with pytest.raises(ValueError, match="which axis holds the channels"):
            make(Dataset(volumes))
    for images in volumes[:, None], volumes[..., None]:
        ((x, _),) = adapter.Loader(Dataset(images), dtype="native")
        assert_same(x.numpy(), volumes[:, None])


def test_channels_first_are_drawn_as_images(capsys):
    assert Dataset(IMAGES[:, None], LABELS).show(3) == Dataset(IMAGES, LABELS).show(3)
    with pytest.raises(ValueError, match="'first', 'last' or None"):
        Dataset(IMAGES, channels=1)
    with pytest.raises(ValueError, match="a third axis"):
        Dataset(pixels(4, 3, 100), channels="first")
    with pytest.raises(ValueError, match="channels='last'"):
        Dataset(pixels(4, 1, 100, 13)).batches(mean=np.zeros(13))


def test_other_values_are_not_in_doubt(recwarn):
    wide = IMAGES.astype("f4")
    for images in wide / 255, wide // 16, wide - 128, wide * 4, wide * 0.9, IMAGES > 9, wide[:0]:
        Dataset(images).batches()
    assert not recwarn


@needs_fashion
def test_all_of_fashion_mnist_joined_split_and_batched():
    parts = [idxmap.open_dataset(FASHION, split) for split in ("train", "test")]
    tracemalloc.start()
    try:
        views = concat(parts).split([55_000, 5_000, 10_000], seed=0)
        seen = [sum(len(y) for _, y in view.batches(256, True)) for view in views]
        assert tracemalloc.get_traced_memory()[1] < 70_000 * 784 / 8
    finally:
        tracemalloc.stop()
    assert seen == [55_000, 5_000, 10_000]
    images, labels = (
        np.concatenate([read_fashion(f"{split}-{kind}-ubyte.gz") for split in ("train", "t10k")])
        for kind in ("images-idx3", "labels-idx1")
    )
    for x, y, at in views[1].batches(256, True, positions=True):
        assert_same(x, images[views[1].indices[at]] / np.float32(255))
        assert_same(y, labels[views[1].indices[at]].astype("i8"))
