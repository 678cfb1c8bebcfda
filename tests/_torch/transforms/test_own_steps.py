"""Chains with a program's own changes of values and of shape, against torch."""

import random

import numpy as np
import pytest
from helpers import pixels

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
v1 = vision.transforms

from any_transforms import assert_exact_chain, through_torch  # noqa: E402

from idxmap._torch.transforms.chain import Chain  # noqa: E402
from idxmap._torch.transforms.draws import choices_for  # noqa: E402
from idxmap._torch.transforms.own import OwnStep  # noqa: E402
from idxmap._torch.transforms.reading import Kind, NotNative  # noqa: E402


def values(function):
    return OwnStep(Kind.VALUES, function, "values", function)


def shape(function):
    return OwnStep(Kind.SHAPE, function, "shape", function)


def shuffled(x):
    order = torch.randperm(x.numel(), generator=torch.Generator().manual_seed(1))
    return x.reshape(-1)[order].view(x.shape)


NORMALIZE = v1.Normalize((0.1, 0.2, 0.3), (0.4, 0.5, 0.6))
REPEAT = shape(lambda x: x.repeat(3, 1, 1))
LAST = shape(lambda x: x.permute(1, 2, 0))
DOUBLE = values(lambda x: x * 2)
FLAT = shape(torch.flatten)


@pytest.mark.parametrize(
    ("channels", "steps"),
    [
        (1, [DOUBLE, values(lambda x: x.sub_(1)), FLAT]),
        (1, [values(lambda x: x > 0.5), v1.RandomCrop(9, 2)]),
        (1, [values(lambda x: x > 0.5), shape(shuffled), values(lambda x: x.float())]),
        (1, [values(lambda x: x.half()), v1.Pad(1, 0.3), DOUBLE]),
        (1, [values(lambda x: x.bfloat16()), v1.Pad(1, 0.3), LAST]),
        (1, [REPEAT, NORMALIZE, v1.RandomCrop(9, 2), v1.RandomHorizontalFlip(), DOUBLE]),
        (1, [REPEAT, v1.RandomRotation(30), NORMALIZE, DOUBLE, LAST, DOUBLE]),
        (1, [v1.Pad(1, 0.123), REPEAT, NORMALIZE]),
        (1, [shape(lambda x: x.expand(3, -1, -1))]),
        (1, [shape(lambda x: x[0]), v1.RandomVerticalFlip(), shape(lambda x: x[1])]),
        (1, [values(lambda x: (x * 99).byte()), v1.RandomRotation(9), DOUBLE]),
        (3, [NORMALIZE, LAST, DOUBLE]),
        (3, [LAST, v2.ToDtype(torch.float64)]),
        (3, [NORMALIZE, shape(shuffled), NORMALIZE]),
        (3, [NORMALIZE, shape(lambda x: x[[2, 0, 0]]), NORMALIZE]),
        (3, [NORMALIZE, shape(lambda x: x[1, 2, 3]), DOUBLE]),
        (3, [NORMALIZE, v1.Pad(2), v2.ToDtype(torch.float64), NORMALIZE, FLAT]),
        (3, [shape(lambda x: torch.stack([x, x])), DOUBLE]),
    ],
)
def test_usual_steps(channels, steps, kernel):
    assert_exact_chain([v1.ToTensor(), *steps], pixels(6, channels, 11, 18))


def test_any_order_of_steps_is_exact_or_refused():
    choices = [NORMALIZE, REPEAT, LAST, DOUBLE, FLAT, shape(shuffled), shape(lambda x: x[:1])]
    choices += [values(lambda x: x > 0.4), values(lambda x: x.float()), values(lambda x: x - 0.25)]
    choices += [shape(lambda x: x[None]), shape(lambda x: x.transpose(-1, -2))]
    choices += [v1.Pad(1), v1.Pad(1, 1), v1.RandomHorizontalFlip(), v1.Resize((7, 6))]
    choices += [v1.RandomErasing(0.7), v2.RandomErasing(value=0.3)]
    numbers = random.Random(0)
    native = 0
    for _ in range(300):
        start = numbers.choice([v1.ToTensor(), v1.ToTensor(), v1.PILToTensor()])
        steps = [start, *numbers.choices(choices, k=numbers.randint(1, 5))]
        images = pixels(3, numbers.choice([1, 3]), 5, 8)
        try:
            through_torch(steps, images)
        except (RuntimeError, TypeError, ValueError, IndexError):
            continue
        try:
            assert_exact_chain(steps, images)
        except NotNative:
            continue
        native += 1
    assert native > 150


def test_a_change_of_shape_that_keeps_the_order_is_no_step():
    steps = [v1.ToTensor(), NORMALIZE, LAST, shape(lambda x: x.permute(2, 0, 1)), FLAT]
    assert assert_exact_chain(steps, pixels(2, 3, 4, 5)).spec().augment == ()


def test_an_own_step_on_a_pillow_image_raises_as_it_would():
    with pytest.raises(TypeError, match="unsupported operand"):
        Chain([DOUBLE], (1, 4, 4))


def test_a_chooser_draws_only_for_the_samples_that_take_it():
    steps = [v1.RandomResizedCrop(4, (0.9, 1.2)), v1.RandomHorizontalFlip()]
    choosers = sum(Chain(steps, (1, 9, 9)).choosers, ())
    taken = pixels(30, 2) > 100
    torch.manual_seed(0)
    expected = np.zeros((30, 5))
    for row, (crops, flips) in zip(expected, taken, strict=True):
        if crops:
            row[:4] = steps[0].get_params(torch.empty(1, 9, 9), steps[0].scale, steps[0].ratio)
        if flips:
            row[4] = 0.5 - torch.rand(1).item()
    generator = torch.Generator().manual_seed(0)
    assert np.array_equal(choices_for(choosers, 30, generator, taken), expected)
    assert torch.equal(generator.get_state(), torch.get_rng_state())
