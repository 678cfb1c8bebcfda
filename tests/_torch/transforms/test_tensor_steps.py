"""The native forms of torchvision's warps and resizing of tensors, against the real ones."""

import pickle
import random

import numpy as np
import pytest
from helpers import pixels, run_python

from idxmap import Dataset

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
adapter = pytest.importorskip("idxmap.torch")
any_transforms = pytest.importorskip("any_transforms")
v1 = vision.transforms

NEAREST = v1.InterpolationMode.NEAREST
BILINEAR = v1.InterpolationMode.BILINEAR
both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
both_modes = pytest.mark.parametrize("mode", [NEAREST, BILINEAR], ids=["nearest", "bilinear"])


def datasets(steps, shape=(20, 28, 28)):
    images = pixels(*shape)
    channels = "last" if len(shape) == 4 else None
    dataset = Dataset(images, np.zeros(len(images), "u1"), channels=channels)
    transform = v1.Compose(steps)
    ours = adapter.TorchDataset(dataset, transform=transform)
    return ours, any_transforms.ThroughPillow(images, transform)


def assert_same_samples(ours, theirs):
    for at in range(3):
        torch.manual_seed(at)
        found = ours[at][0]
        torch.manual_seed(at)
        expected = theirs[at][0]
        assert (type(found), found.dtype) == (type(expected), expected.dtype)
        assert found.stride() == expected.stride() or (
            found.is_contiguous() and expected.is_contiguous()
        )
        assert torch.equal(found, expected)


def assert_exact_and_native(steps, shape=(20, 28, 28), batch_size=7):
    ours, theirs = datasets(steps, shape)
    assert "batches: native" in repr(ours), repr(ours)
    found, state = any_transforms.epoch(ours, batch_size, seed=0)
    expected, expected_state = any_transforms.epoch(theirs, batch_size, seed=0)
    assert found.numpy().tobytes() == expected.numpy().tobytes(), steps
    assert torch.equal(state, expected_state)
    assert_same_samples(ours, theirs)


def any_step(speller, version, channels, has_floats):
    low, high = (-2, 2) if has_floats else (0, 255)
    fill = speller.pick([0, 1, speller.real(low, high)])
    for_each_channel = [speller.real(low, high) for _ in range(channels)]
    warping = {
        "degrees": speller.span(-400, 400, [0, 90, 180, -90, 360, 45, 30, -1e-30]),
        "interpolation": speller.pick([NEAREST, BILINEAR]),
        "center": speller.pick([None, None, (3, 20), (speller.real(-9, 40), 1), (40_000, 1)]),
        "fill": speller.pick([fill, for_each_channel, None]),
    }
    shear = speller.span(-100, 100, [0, 45, 90])
    affine = version.RandomAffine(
        translate=speller.pick([None, (speller.real(0, 1), 0.2)]),
        scale=speller.pick([None, speller.span(0.3, 3, [0.5, 2, 1 / 3, 1e-4])]),
        shear=speller.pick([None, shear, shear + speller.span(-60, 60, [0, 45])]),
        **warping,
    )
    size = speller.side(), speller.side() + 1  # torch resizes to a width of 1 in another way.
    mixing = [
        affine,
        version.RandomRotation(**warping),
        version.Resize(size, speller.pick([BILINEAR, BILINEAR, NEAREST])),
    ]
    others = [version.RandomHorizontalFlip(), version.Pad([1, 2], padding_mode="edge")]
    if has_floats:
        others += [
            version.Normalize([0.4, 0.5, 0.1][:channels], [0.3, 0.2, 2][:channels]),
            version.Pad([2, 1], fill),
            version.RandomCrop(size, 2, pad_if_needed=True, fill=fill),
            version.CenterCrop(size),
        ]
    return speller.pick(mixing), speller.pick(others)


def check_any_pipeline(data, count=7):
    speller = any_transforms.Speller(data)
    version = speller.pick([v1, v2])
    channels = speller.pick([1, 3])
    has_floats = speller.pick([True, True, False])
    steps = speller.pick([[], [version.RandomRotation(20), version.RandomVerticalFlip()]])
    scaling = v1.ConvertImageDtype(torch.float32)
    if version is v1:
        steps += [v1.ToTensor() if has_floats else v1.PILToTensor()]
    else:
        scaling = v2.ToDtype(torch.float32, scale=True)
        steps += [v2.ToImage(), scaling] if has_floats else [v2.ToImage()]
    for _ in range(speller.pick([1, 1, 2, 3])):
        mixing, other = any_step(speller, version, channels, has_floats)
        steps += speller.pick([[mixing], [mixing, other], [other, mixing]])
    steps += speller.pick([[], [scaling]])
    shape = count, speller.side(), speller.side(), *[3] * (channels == 3)
    assert_exact_and_native(steps, shape, speller.pick([1, 3, 7]))


def test_any_pipeline_gives_torchvisions_bits_and_draws(kernel):
    numbers = random.Random(0)
    for _ in range(20):
        check_any_pipeline(numbers.randbytes(300))


@both_versions
@both_modes
@pytest.mark.parametrize("angle", [0, 90, 180, -90, 360, 45])
@pytest.mark.parametrize("shape", [(3, 9, 9), (3, 9, 12, 3)])
def test_right_angles_and_ties(version, mode, angle, shape):
    turn = version.RandomRotation((angle, angle), mode, fill=0.3)
    assert_exact_and_native([v1.ToTensor(), turn], shape)


BYTES_RESIZED = """
import numpy as np, torch, idxmap, idxmap.torch
from torchvision import transforms as v1
from torchvision.transforms import v2

images = np.random.default_rng(1).integers(0, 256, (4000, 28, 28), np.uint8)
dataset = idxmap.Dataset(images, np.zeros(len(images), "u1"))
for version in v1, v2:
    for side in 9, 22:
        resize = version.Resize(side)
        ours = idxmap.torch.TorchDataset(dataset, transform=v1.Compose([v1.PILToTensor(), resize]))
        found, _ = next(iter(torch.utils.data.DataLoader(ours, len(images))))
        expected = resize(torch.from_numpy(images)[:, None])
        print(int((found != expected).sum()))
"""


@pytest.mark.parametrize("capability", ["default", None])
def test_resized_bytes_round_as_this_torch_does(capability, monkeypatch):
    """A wrong last bit changes one byte in many thousands."""
    if capability:
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", capability)
    assert run_python(BYTES_RESIZED).split() == ["0"] * 4


@both_versions
def test_a_normalize_that_works_in_place(version):
    normalize = version.Normalize([0.1], [0.3], inplace=True)
    assert_exact_and_native([v1.ToTensor(), normalize, version.Resize(32), normalize])


@pytest.mark.parametrize("is_planned_inside", [False, True])
def test_autocast_changes_warps_as_in_torchvision(is_planned_inside):
    ours, theirs = datasets([v1.ToTensor(), v1.RandomRotation(30)])
    if not is_planned_inside:
        ours[0]
    with torch.autocast("cpu"):
        assert_same_samples(ours, theirs)
    assert_same_samples(ours, theirs)


def test_a_planned_dataset_can_be_pickled():
    ours, theirs = datasets([v1.ToTensor(), v1.RandomRotation(30)])
    ours[0]
    assert_same_samples(pickle.loads(pickle.dumps(ours)), theirs)


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([v1.Resize(32, v1.InterpolationMode.BICUBIC)], "interpolation=bicubic"),
        ([v1.Resize(32, antialias=False)], "antialias=False"),
        ([v2.RandomRotation((30, 30), expand=True)], "expand=True"),
        ([v2.ToDtype(torch.float64), v2.RandomRotation(30)], "float64"),
        ([v2.RandomRotation(30), v2.ToDtype(torch.float16)], "changes the type"),
    ],
)
def test_other_arguments_are_named_and_left_to_torchvision(steps, reason):
    ours, theirs = datasets([v1.ToTensor(), *steps])
    assert_same_samples(ours, theirs)
    assert reason in repr(ours)
