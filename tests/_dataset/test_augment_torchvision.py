"""The steps against torchvision: values where the parameters are fixed, else distributions."""

import numpy as np
import pytest
from helpers import assert_same, pixels

from idxmap import Dataset
from idxmap.augment import Affine, Crop, Elastic, Erase, Flip, Pad, Resize, ResizedCrop

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
Loader = pytest.importorskip("idxmap.torch").Loader
F, BILINEAR = v2.functional, v2.InterpolationMode.BILINEAR
IMAGES = [pixels(6, 1, 28, 28), pixels(6, 3, 21, 34)]


def ours(images, step):
    dataset = Dataset(images, channels="first")
    ((found, _),) = Loader(
        dataset, len(images), shuffle=False, seed=0, dtype="native", augment=[step]
    )
    return found.numpy()


def theirs(images, transform):
    torch.manual_seed(0)
    return np.stack([transform(torch.tensor(image)).numpy() for image in images])


@pytest.mark.parametrize(
    ("step", "transform"),
    [
        (Pad(3), v2.Pad(3)),
        (Pad((1, 4), 9), v2.Pad((1, 4), 9)),
        (Pad((1, -2, 3, 4)), v2.Pad((1, -2, 3, 4))),
        *((Crop(n, center=True), v2.CenterCrop(n)) for n in (16, 17, 18, 19, (5, 20))),
        (Flip(1), v2.RandomHorizontalFlip(1)),
        (Flip(1, vertical=True), v2.RandomVerticalFlip(1)),
    ],
    ids=str,
)
def test_exactly_the_same(step, transform):
    for images in IMAGES:
        assert_same(ours(images, step), theirs(images, transform))


def test_a_crop_has_the_same_windows():
    images = pixels(1, 3, 6, 7).repeat(1500, axis=0)
    found = ours(images, Crop((5, 6), (1, 2, 0, 1), 9))
    expected = theirs(images, v2.RandomCrop((5, 6), (1, 2, 0, 1), fill=9))
    windows, counts = np.unique(found, axis=0, return_counts=True)
    assert_same(windows, np.unique(expected, axis=0))
    assert counts == pytest.approx(100, abs=40)


@pytest.mark.parametrize("size", [32, 14, 5, 100, (28, 9), (40, 17)], ids=str)
def test_resize_within_one_level(kernel, size):
    for images in IMAGES:
        expected = theirs(images, v2.Resize(size))
        assert abs(ours(images, Resize(size)).astype(int) - expected).max() <= 1


@pytest.mark.parametrize(
    ("angle", "scale", "shear"),
    [(17, 1, (0, 0)), (-130, 1.4, (0, 0)), (0, 0.6, (21, 0)), (33, 1.1, (-12, 25))],
)
def test_affine_within_one_level(kernel, angle, scale, shear):
    fixed = (angle, angle), None, (scale, scale), np.repeat(shear, 2)
    for images in IMAGES:
        arguments = torch.tensor(images), angle, [0, 0], scale, list(shear)
        expected = F.affine(*arguments, BILINEAR).numpy()
        assert abs(ours(images, Affine(*fixed)).astype(int) - expected).max() <= 1
        differing = (
            ours(images, Affine(*fixed, "nearest", 9)) != F.affine(*arguments, fill=9).numpy()
        )
        assert differing.mean() < 0.01  # Ties fall as each side's rounding has it.


def assert_same_distribution(found, expected):
    """Two-sample Kolmogorov-Smirnov on each column, at a level of about 1 in 10,000."""
    for one, other in zip(found.T, expected.T, strict=True):
        one, other = np.sort(one.round(3)), np.sort(other.round(3))
        points = np.concatenate([one, other])
        gap = np.searchsorted(one, points, "right") - np.searchsorted(other, points, "right")
        assert abs(gap).max() / len(one) < 2.2 * (2 / len(one)) ** 0.5


@pytest.mark.parametrize(
    ("step", "transform"),
    [
        (Flip(0.3), v2.RandomHorizontalFlip(0.3)),
        (Affine(translate=(0.1, 0.2)), v2.RandomAffine(0, (0.1, 0.2), interpolation=BILINEAR)),
        (
            Affine((-5, 25), (0.1, 0.05), (0.8, 1.3), (0, 15, -10, 0)),
            v2.RandomAffine((-5, 25), (0.1, 0.05), (0.8, 1.3), (0, 15, -10, 0), BILINEAR),
        ),
        (Affine(shear=20), v2.RandomAffine(0, shear=20, interpolation=BILINEAR)),
        (Elastic(34, 4), v2.ElasticTransform(34, 4)),
        (Elastic((4, 12), (1, 2)), v2.ElasticTransform((4, 12), (1, 2))),
    ],
    ids=str,
)
def test_pixels_move_alike(step, transform):
    # In these images, a pixel's values say where it was read from.
    images = np.indices((28, 36), "f4")[None].repeat(1500, axis=0)

    def probes(moved):
        points = moved[:, :, [14, 14, 10, 17], [18, 19, 13, 22]].reshape(len(moved), -1)
        return np.hstack([points, np.diff(points)])

    assert_same_distribution(probes(ours(images, step)), probes(theirs(images, transform)))


@pytest.mark.parametrize("arguments", [(), (0.9, (0.3, 0.9), (0.2, 1.5))], ids=str)
def test_rectangles_are_erased_alike(arguments):
    images = np.ones((3000, 1, 20, 30), "u1")

    def rectangles(erased):
        rows, columns = (erased[:, 0] == 0).any(axis=2), (erased[:, 0] == 0).any(axis=1)
        return np.transpose([rows.argmax(1), columns.argmax(1), rows.sum(1), columns.sum(1)])

    found, expected = ours(images, Erase(*arguments)), theirs(images, v2.RandomErasing(*arguments))
    assert_same_distribution(rectangles(found), rectangles(expected))


@pytest.mark.parametrize("arguments", [(), ((0.6, 1), (0.4, 1))], ids=str)
def test_resized_crops_are_drawn_alike(arguments):
    coordinates = np.broadcast_to(np.indices((20, 30), "f4"), (2000, 2, 20, 30))
    found = ours(coordinates, ResizedCrop(64, *arguments))
    expected = theirs(coordinates, v2.RandomResizedCrop(64, *arguments))
    corners = np.s_[:, [0, 1, 0, 1], [0, 0, -1, -1], [0, 0, -1, -1]]
    assert_same_distribution(found[corners].round(), expected[corners].round())
