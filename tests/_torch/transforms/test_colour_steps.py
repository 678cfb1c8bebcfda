"""Jitter, random grey, erasing and RandomApply, against torchvision's."""

import random
import sys

import numpy as np
import pytest
from helpers import pixels, run_python

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
v1 = vision.transforms

from any_transforms import assert_exact_chain, check_colours_of_tensors  # noqa: E402

from idxmap._torch.transforms.chain import Chain  # noqa: E402
from idxmap._torch.transforms.reading import Kind, NotNative, kind_of, leaves, walk  # noqa: E402

both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
NORMALIZE = v1.Normalize((0.49, 0.48, 0.45), (0.2, 0.19, 0.21))
CIFAR = pixels(40, 3, 32, 32)


def test_any_colour_steps_on_tensors(kernel):
    numbers = random.Random(0)
    for _ in range(60):
        check_colours_of_tensors(numbers.randbytes(60))


@both_versions
def test_simclr(version, kernel):
    steps = [
        version.RandomResizedCrop(32),
        version.RandomHorizontalFlip(),
        version.RandomApply([version.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
        version.RandomGrayscale(0.2),
    ]
    assert_exact_chain([*steps, v1.ToTensor(), NORMALIZE], CIFAR)


@pytest.mark.parametrize("turn", [0.001, -0.27])
def test_the_hue_of_a_lattice_of_colours(turn, kernel):
    levels = np.arange(0, 256, 3, np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels)).reshape(1, 3, len(levels), -1)
    assert_exact_chain([v1.ColorJitter(hue=(turn, turn)), v1.PILToTensor()], colours)


@pytest.mark.parametrize("side", [1, 2, 5, 23, 91, 181])
def test_the_mean_of_floats_is_summed_in_torchs_order(side):
    assert_exact_chain([v1.ToTensor(), v1.ColorJitter(contrast=1)], pixels(8, 1, side, side))


@both_versions
def test_a_hue_beyond_the_range_of_colours_has_torchvisions_nans(version):
    steps = [v1.ToTensor(), v1.Normalize(0.2, 0.5), version.ColorJitter(hue=0.5)]
    assert_exact_chain(steps, pixels(4, 3, 9, 9) // 64 * 51)


def test_tensors_round_as_a_torch_without_vector_code(monkeypatch):
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    program = """
        import random, sys
        sys.path[:] = sys.argv[1:]
        from any_transforms import check_colours_of_tensors
        for seed in range(25):
            check_colours_of_tensors(random.Random(seed).randbytes(60))
        print("alike")
    """
    assert run_python(program, *sys.path).strip() == "alike"


@both_versions
@pytest.mark.parametrize("value", [0, 0.3, (1, -2, 3)])
@pytest.mark.parametrize("inplace", [False, True])
def test_erasing_before_and_after_normalize(version, value, inplace):
    erasing = version.RandomErasing(0.7, value=value, inplace=inplace)
    assert_exact_chain([v1.ToTensor(), erasing, NORMALIZE], CIFAR)
    assert_exact_chain(
        [v1.ToTensor(), NORMALIZE, erasing, version.RandomCrop(32, 4, fill=2)], CIFAR
    )


@both_versions
def test_erasing_that_often_uses_up_its_attempts_takes_no_word_too_many(version):
    for count in 1, 2, 150:
        steps = [v1.ToTensor(), version.RandomErasing(0.9, (0.8, 1))]
        assert_exact_chain(steps, pixels(count, 1, 12, 12))


@both_versions
def test_a_coin_that_equals_p(version):
    torch.manual_seed(0)
    sometimes = version.RandomApply([version.RandomVerticalFlip(1)], torch.rand(1).item())
    assert_exact_chain([sometimes, v1.ToTensor()], CIFAR[:1])


def test_a_rare_branch_that_differs_is_found(monkeypatch):
    monkeypatch.setattr(v1.functional, "vflip", v1.functional.hflip)
    for rare in v1.RandomVerticalFlip(1e-6), v1.RandomApply([v1.RandomVerticalFlip(1e-3)], 1e-3):
        with pytest.raises(NotNative, match="other values"):
            Chain([v1.RandomHorizontalFlip(), rare], (1, 9, 9))


def test_a_rare_branch_that_raises_is_found():
    with pytest.raises(AttributeError, match="shape"):
        Chain([v1.RandomErasing(1e-6)], (1, 9, 9))


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v1.RandomApply([v1.Pad(1)])], "change the size"),
        ([v1.RandomApply([v1.Grayscale()])], "or the channels"),
        ([v1.RandomApply([v1.ToTensor()])], "ToTensor, with a Pillow image"),
        ([v1.ColorJitter((0, 1e7))], "a factor above"),
        ([v1.ToTensor(), v2.RandomErasing(value="random")], "value=random"),
        ([v1.Grayscale(), v1.ToTensor(), v1.CenterCrop(5), v1.ColorJitter(0, 1)], "contiguous"),
        ([v1.Resize(200), v1.ToTensor(), v1.ColorJitter(0, 1)], "32,767 pixels"),
        ([v1.ToTensor(), v2.ColorJitter(0, 1)], "243 values"),
        ([v1.ElasticTransform()], "idxmap.augment.Elastic"),
    ],
)
def test_what_is_not_native_is_named(steps, reason):
    with pytest.raises(NotNative, match=reason):
        Chain(steps, (3, 9, 9))


@both_versions
@pytest.mark.parametrize("holder", [list, torch.nn.ModuleList])
def test_random_apply_is_one_leaf_whose_steps_are_walked(version, holder):
    flip = version.RandomHorizontalFlip()
    sometimes = version.RandomApply(holder([flip]))
    assert leaves(version.Compose([sometimes])) == [sometimes]
    assert (flip, Kind.MOVES) in walk(sometimes)
    assert kind_of(sometimes) is Kind.MOVES
    sometimes.transforms.append(version.GaussianBlur(3))
    assert kind_of(sometimes) is None


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 1, 3, 2), (0, 3, 2, 1), (1, 2, 3, 0)])
@pytest.mark.parametrize("shape", [(3, 32, 32), (3, 17, 45), (1, 40, 16), (3, 15, 20), (3, 1, 7)])
def test_pixels_that_lie_in_any_order(order, shape, kernel):
    """The first order is what `data[rows]` makes of CIFAR, and the second is SVHN's."""
    images = pixels(3, *shape).transpose(order).copy().transpose(np.argsort(order))
    assert_exact_chain([v1.ToTensor()], images)
    assert_exact_chain([v1.RandomHorizontalFlip(), v1.ToTensor()], images[::-1])
