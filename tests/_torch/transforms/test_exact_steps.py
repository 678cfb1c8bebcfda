"""The native forms of torchvision's transforms of Pillow images, against the real ones."""

import random

import pytest
from helpers import pixels, put

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
adapter = pytest.importorskip("idxmap.torch")
any_transforms = pytest.importorskip("any_transforms")
v1 = vision.transforms

both_versions = pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])


@pytest.fixture
def datasets(tmp_path):
    """Makes our MNIST and torchvision's, with these steps and then `ToTensor`."""

    def make(*steps, after=(), shape=(40, 28, 28)):
        for split in "train", "t10k":
            put(tmp_path / f"MNIST/raw/{split}-images-idx3-ubyte", pixels(*shape))
            put(tmp_path / f"MNIST/raw/{split}-labels-idx1-ubyte", pixels(shape[0]) % 10)
        transform = v1.Compose([*steps, v1.ToTensor(), *after])
        ours = adapter.MNIST(tmp_path, transform=transform)
        return ours, vision.datasets.MNIST(tmp_path, transform=transform)

    return make


def assert_same_epoch(ours, theirs):
    found = any_transforms.epoch(ours, 16, seed=0)
    expected = any_transforms.epoch(theirs, 16, seed=0)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)


@pytest.mark.parametrize("kind", any_transforms.KINDS, ids=lambda kind: kind.__name__)
def test_any_arguments_give_torchvisions_bits_and_draws(kind, kernel):
    numbers = random.Random(kind.__name__)
    for _ in range(25):
        any_transforms.check_transforms(numbers.randbytes(200), kind)


@both_versions
@pytest.mark.parametrize("batch_size", [1, 7, 40])
def test_a_usual_chain(datasets, version, batch_size):
    pair = datasets(
        version.RandomCrop(28, 4, padding_mode="reflect"),
        version.RandomHorizontalFlip(),
        version.RandomResizedCrop(32, (0.5, 1)),
        version.RandomAffine(15, (0.1, 0.1), (0.9, 1.1), 5),
        version.Grayscale(3),
        after=[version.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))],
    )
    any_transforms.assert_exact_and_native(*pair, batch_size)


@both_versions
@pytest.mark.parametrize("angle", [0, 90, 180, 270, -90, 360])
@pytest.mark.parametrize("shape", [(3, 9, 9), (3, 9, 12)])
@pytest.mark.parametrize("mode", any_transforms.NATIVE_WARPS)
def test_right_angles_for_which_pillow_has_shortcuts(datasets, version, angle, shape, mode):
    turn = version.RandomRotation((angle, angle), mode, fill=7)
    any_transforms.assert_exact_and_native(*datasets(turn, shape=shape), 3)


@pytest.mark.parametrize("ratio", [2, 0.5, 1.25, 1.5, 0.75, 3])
@pytest.mark.parametrize("width", [10.5, 11.5])
def test_a_crop_whose_width_rounds_by_the_last_bit_of_torchs_exponential(datasets, ratio, width):
    share = width**2 / ratio / 32**2
    crop = v1.RandomResizedCrop(16, (share, share), (ratio, ratio))
    any_transforms.assert_exact_and_native(*datasets(crop, shape=(4, 32, 32)), 4)


@both_versions
def test_crops_that_often_use_up_their_attempts_take_no_word_too_many(datasets, version):
    ours, theirs = datasets(version.RandomResizedCrop(8, (0.9, 1.4)), shape=(150, 12, 12))
    for batch_size in 1, 2, 150:
        any_transforms.assert_exact_and_native(ours, theirs, batch_size)


def test_a_range_so_narrow_that_draws_round_to_its_end(datasets):
    turn = v1.RandomRotation((2.0**27, 2.0**27 + 16))  # These are neighbours among float32s.
    any_transforms.assert_exact_and_native(*datasets(turn), 40)


def test_draws_in_float64_are_left_to_torchvision(datasets):
    torch.set_default_dtype(torch.float64)
    try:
        assert_same_epoch(*datasets(v1.RandomRotation(30)))
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (v1.Resize(32, v1.InterpolationMode.BICUBIC), "interpolation=bicubic"),
        (v2.RandomRotation((30, 30), expand=True), "expand=True"),
        (v1.Pad(2, fill=300), "fill=300"),
        (v2.Pad(2, fill={"others": 3, torch.Tensor: 4}), "fill"),
    ],
)
def test_other_arguments_are_named_and_left_to_torchvision(datasets, step, reason):
    ours, theirs = datasets(step)
    assert_same_epoch(ours, theirs)
    assert reason in repr(ours)


@both_versions
def test_a_crop_larger_than_the_image_raises_as_in_torchvision(datasets, version):
    ours, _ = datasets(version.RandomCrop(40))
    with pytest.raises(ValueError, match="Required crop size"):
        any_transforms.epoch(ours, 16, seed=0)
