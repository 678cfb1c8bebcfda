"""The steps of augmentation against NumPy, their draws, and their errors."""

import dataclasses
import hashlib
import pickle
import re
import tracemalloc

import numpy as np
import pytest
from helpers import assert_same, pixels, put_pair
from reference_steps import augmented

import idxmap
from idxmap import Dataset
from idxmap.augment import Affine, Crop, Elastic, Erase, Flip, Pad, Resize, ResizedCrop

EXACT = [
    Pad(2),
    Pad((3, 0), 1),
    Pad((1, 2, -1, 4), 1),
    Crop(3),
    Crop((9, 12), (4, 5), 1),
    Crop(2, 40, 1),
    Crop((4, 3), 1, center=True),
    Flip(),
    Flip(0.7, vertical=True),
    Erase(0.8, value=1),
    Erase(1, (0.5, 1), (0.1, 9)),
]
INTERPOLATING = [
    Resize(32),
    Resize(3),
    Resize((9, 50)),
    ResizedCrop(28),
    ResizedCrop((3, 11), (0.7, 1.4), (1, 1.7)),
    Affine(15, (0.1, 0.1), (0.9, 1.1)),
    Affine((100, 170), (0.5, 0.2), (0.4, 2), (-20, 30, 5, 25), fill=1),
    Elastic(34, 4),
    Elastic((5, 9), (0.7, 1.6), 1),
    Elastic(3, 0),
]
ALL = [
    Affine(20, (0.1, 0.1), (0.8, 1.2), 9),
    Elastic(8, 2),
    Resize(14),
    Crop(12, 2),
    Flip(),
    Erase(),
    Pad(1),
]
SHAPES = [(28, 28), (5, 4), (9, 41), (33, 16, 3), (7, 9, 1), (6, 17, 5)]
KINDS = ["i1", "u2", ">i2", "i4", "u4", "i8", ">u8", ">f4", "f8", "?"]


def run(images, steps, seed=0, channels="last", **options):
    options = {"dtype": "native", "shuffle": False, **options}
    channels = channels if images.ndim > 3 else None
    batches = Dataset(images, channels=channels).batches(7, seed=seed, augment=steps, **options)
    return np.concatenate([x for x, _ in batches])


def assert_rounds(found, exact, slack=0.1):
    assert found.shape == exact.shape
    assert abs(found - exact).max() <= slack + 0.5 * (found.dtype.kind != "f")


@pytest.mark.parametrize("step", EXACT, ids=repr)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_exact_steps(step, shape):
    images = pixels(20, *shape)
    assert_same(run(images, [step]), augmented(images, [step], 0))


@pytest.mark.parametrize("step", INTERPOLATING, ids=repr)
@pytest.mark.parametrize("shape", [*SHAPES, (1, 1), (1, 19), (8, 1)], ids=str)
def test_interpolating_steps(kernel, step, shape):
    images = pixels(4, *shape)
    assert_rounds(run(images, [step]), augmented(images, [step], 0))


@pytest.mark.parametrize("kind", ["u1", "f4", "i8"])
def test_nearest(kernel, kind):
    images, step = (
        pixels(9, 13, 22, 2).astype(kind),
        Affine(40, (0.2, 0.2), (0.7, 1.3), 10, "nearest", (7, 9)),
    )
    # The kernel's coordinates are float32, which may tip a near tie.
    assert (run(images, [step]) != augmented(images, [step], 0)).mean() < 0.001
    square = images[:, :, :13]
    turned = run(square, [Affine((90, 90), interpolation="nearest")])
    assert_same(turned, np.rot90(square, -1, (1, 2)))


@pytest.mark.parametrize("kind", KINDS)
def test_every_stored_type(kind):
    wild = np.random.default_rng(0).integers(-(2**63), 2**63, (6, 9, 11, 2)).astype(kind)
    for step in EXACT:
        assert_same(run(wild, [step]), augmented(wild, [step], 0))
    tame = (pixels(3, 9, 11, 2) // (128 if kind == "?" else 2)).astype(kind)
    unaligned = np.frombuffer(b"\0" + tame.tobytes(), kind, offset=1).reshape(tame.shape)
    for step in INTERPOLATING:
        found = run(unaligned, [step])
        assert found.dtype == tame.dtype.newbyteorder("=")
        assert_rounds(found, augmented(tame, [step], 0), 0.01)


@pytest.mark.parametrize("kind", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
def test_the_ends_of_a_type_do_not_wrap(kernel, kind):
    for end in np.iinfo(kind).min, np.iinfo(kind).max:
        images = np.full((3, 9, 9), end, kind)
        found = run(images, [Affine(30, fill=end), Elastic(fill=end), Resize(13), Resize(5)])
        assert found.astype("f8") == pytest.approx(float(end), rel=1e-14)


def test_a_nan_spreads_only_to_pixels_that_it_has_a_share_in():
    images = np.ones((1, 9, 9), "f4")
    images[0, 4, 4] = np.nan
    assert_same(run(images, [Affine(), Elastic(0), Resize(9)]), images)
    assert np.isnan(run(images, [Resize(18)])).sum() == 16


def test_both_channel_orders_and_a_fill_for_each_channel():
    images = pixels(8, 12, 15, 3)
    steps = [Pad(2, (1, 2, 3)), Crop(14, 3, (4, 5, 6)), Erase(1, value=(7, 8, 9))]
    assert_same(run(images, steps), augmented(images, steps, 0))
    first = run(np.moveaxis(images, -1, 1).copy(), steps + ALL, channels="first")
    assert_same(np.moveaxis(first, 1, -1), run(images, steps + ALL))


def test_steps_run_in_order_and_before_scaling():
    images, mean, std = pixels(8, 12, 15, 3), np.float32([0.1, 0.2, 0.3]), np.float32(0.7)
    steps = [Affine(25, fill=200), Crop(10), Pad(2, 51)]
    stored = run(images, steps)
    assert_rounds(stored, augmented(images, steps, 0))
    scaled = run(images, steps, dtype="float32", mean=mean, std=std, flatten=True)
    assert_same(scaled, ((stored / np.float32(255) - mean) / std).reshape(8, -1))


def test_emnist_and_joined_views(tmp_path):
    stored, _ = put_pair(tmp_path / "emnist", "emnist-mnist-train", suffix=".gz")
    upright = idxmap.open_dataset("emnist-mnist", root=tmp_path)
    view = idxmap.concat([upright, Dataset(other := pixels(4, 5, 6))])[::-1]
    ((found, _),) = view.batches(16, False, 0, dtype="native", augment=ALL)
    assert_same(found, run(np.concatenate([stored.swapaxes(1, 2), other])[::-1].copy(), ALL))


def test_the_draws_of_a_seed_never_change(kernel):
    assert (
        hashlib.sha256(run(pixels(50, 20, 23), ALL, 7, epoch=1)).hexdigest()[:16]
        == "99b53c9611bcbe8d"
    )


def test_draws_follow_the_place_in_the_epoch_alone():
    images = pixels(23, 14, 14)
    dataset, steps = Dataset(images, np.arange(23)), [Crop(9, 3), Flip(), Erase()]

    def epoch(size, **options):
        batches = dataset.batches(size, seed=3, dtype="native", augment=steps, **options)
        return [np.concatenate(parts) for parts in zip(*batches, strict=True)]

    whole, order = epoch(4, epoch=2)
    assert_same(order, next(iter(dataset.batches(23, seed=3, epoch=2)))[1])
    assert_same(whole, augmented(images[order], steps, 3, 2))
    assert_same(epoch(9, epoch=2)[0], whole)
    assert_same(epoch(4, epoch=2, start=2)[0], whole[8:])
    assert_same(epoch(2, epoch=2, rank=1, world_size=3, start=1)[0], whole[1::3][2:])
    repeats, order = epoch(5, weights=np.arange(23) == 6)
    assert_same(repeats, augmented(images[order], steps, 3))
    assert len(np.unique(repeats, axis=0)) > 20


def test_no_temporary_is_as_large_as_a_batch():
    batches = Dataset(pixels(3000, 28, 28)).batches(
        3000, dtype="native", augment=[*ALL, Resize(28)]
    )
    tracemalloc.start()
    try:
        x, _ = next(iter(batches))
        assert tracemalloc.get_traced_memory()[1] < 1.2 * x.nbytes
    finally:
        tracemalloc.stop()


def test_steps_are_frozen_values():
    step = Affine(np.int64(15), [0.1, 0.2], fill=np.array([1, 2]))
    assert repr(step) == "Affine(degrees=15, translate=(0.1, 0.2), fill=(1, 2))"
    assert len({step, eval(repr(step)), pickle.loads(pickle.dumps(step))}) == 1
    assert b"idxmap._" not in pickle.dumps(ALL)
    with pytest.raises(dataclasses.FrozenInstanceError):
        step.degrees = 3
    batches = Dataset(pixels(3, 9, 9)).batches(augment=iter(ALL))
    assert_same(next(iter(pickle.loads(pickle.dumps(batches))))[0], next(iter(batches))[0])


NAN = float("nan")


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (Crop(10), "10 x 10 is larger than the image, which is 9 x 12"),
        (Crop((3, 15), 1, center=True), "larger"),
        (Crop(0), "size must"),
        (Crop(2.5), "size must"),
        (Pad((1, 2, 3)), "padding must"),
        (Pad(-5), "outside the limits"),
        (Pad(200_000), "outside the limits"),
        (Pad(1, 256), "stored uint8.*0 to 255"),
        (Pad(1, 0.5), "stored uint8"),
        (Pad(1, (1, 2)), r"each channel \(1 here\)"),
        (Flip(NAN), "p must"),
        (Flip(1.5), "p must"),
        (Flip(vertical=NAN), "vertical must"),
        (Crop(2, center="no"), "center must"),
        (Resize(()), "size must"),
        (Resize(100_000), "outside the limits"),
        (Affine(NAN), "degrees must"),
        (Affine(-5), "degrees must"),
        (Affine("15"), "degrees must"),
        (Affine((5, -5)), "degrees is reversed"),
        (Affine(translate=(0.1, 2)), "translate must"),
        (Affine(translate=0.1), "translate must"),
        (Affine(scale=(1.1, 0.9)), "scale is reversed"),
        (Affine(scale=(0, 1)), "scale must"),
        (Affine(shear=(0, 1, 3, 2)), "shear is reversed"),
        (Affine(shear=(0, float("inf"))), "shear must"),
        (Affine(interpolation="bicubic"), "interpolation must"),
        (Affine(fill=NAN), "fill must"),
        (Elastic(NAN), "alpha must"),
        (Elastic(sigma=-1), "sigma must"),
        (Elastic(sigma=250_000), "sigma is too large"),
        (Erase(scale=(0.3, 0.1)), "scale is reversed"),
        (ResizedCrop(8, scale=(0.3, 0.1)), "scale is reversed"),
        (ResizedCrop(8, ratio=(900, 1000)), "ratio leaves nothing"),
        (Erase(ratio=(0, 1)), "ratio must"),
        (Erase(ratio=(2, 1)), "ratio is reversed"),
        (Erase(value="random"), "value must"),
    ],
    ids=str,
)
def test_a_wrong_step_is_named_at_the_call(step, cause):
    with pytest.raises(ValueError, match=f"^{re.escape(repr(step))}: .*{cause}"):
        Dataset(pixels(2, 9, 12)).batches(augment=[Flip(), step])


@pytest.mark.parametrize("shape", [(784,), (3, 4, 5, 6), (0, 5)], ids=str)
def test_data_without_two_image_axes(shape):
    with pytest.raises(ValueError, match=r"^Flip\(\): .*(height x width|limits)"):
        Dataset(pixels(2, *shape)).batches(augment=[Flip()])


@pytest.mark.parametrize("wrong", [[Flip], "flip", [np.fliplr]])
def test_what_is_not_a_step(wrong):
    with pytest.raises(TypeError, match=r"steps from idxmap\.augment"):
        Dataset(pixels(2, 3, 3)).batches(augment=wrong)


def test_show_draws_what_a_batch_holds(capsys):
    images = pixels(5, 12, 12)
    expected = Dataset(run(images, ALL, 4))
    assert Dataset(images).show(3, augment=ALL, seed=4) == expected.show(3)
    assert Dataset(images[:, None]).show(-1, augment=ALL, seed=4) == expected.show(-1)


def test_a_notebook_shows_the_next_batch_and_leaves_it_the_next():
    def pictures(shown):
        return re.findall(r'base64,(.*?)"><figcaption>(.*?)<', shown._repr_html_())

    dataset = Dataset(pixels(20, 12, 12), np.arange(20))
    options = {"seed": 1, "augment": ALL, "start": 1, "epoch": 2}
    batches = dataset.batches(6, **options)
    shown = pictures(dataset.batches(6, mean=0.5, flatten=True, one_hot=True, **options))
    assert pictures(batches) == shown
    assert shown == pictures(Dataset(*next(iter(dataset.batches(6, dtype="u1", **options)))))
    assert next(iter(batches))[1].tolist() == [int(label) for _, label in shown]
    assert pictures(dataset[:0].batches()) == pictures(dataset.batches(seed=0, start=1)) == []


def test_flipping_every_width():
    for width in range(1, 70):
        images = pixels(3, 5, width)
        flipped, _ = next(iter(Dataset(images).batches(3, augment=[Flip(1)], dtype="native")))
        assert np.array_equal(flipped, images[:, :, ::-1])
