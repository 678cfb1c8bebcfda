"""Any transforms that have exact steps, for the property test and the fuzz target."""

import platform
from unittest import mock

import numpy as np
import torch
import torchvision
from helpers import pixels
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms as v1
from torchvision.transforms import v2

from idxmap import Dataset
from idxmap.torch import TorchDataset

# Elsewhere Pillow is built with fused arithmetic, and bilinear warps are left to it.
NATIVE_WARPS = [v1.InterpolationMode.NEAREST]
if platform.machine() in ("x86_64", "AMD64"):
    NATIVE_WARPS.append(v1.InterpolationMode.BILINEAR)


class Speller:
    """Spells valid arguments with the bytes that it is given. Each transform has a method."""

    def __init__(self, data):
        self.numbers = iter(data)

    def pick(self, options):
        return options[next(self.numbers, 0) % len(options)]

    def real(self, low, high):
        return low + self.pick(range(256)) / 255 * (high - low)

    def span(self, low, high, notable):
        if self.pick(range(3)) == 0:
            return [self.pick(notable)] * 2
        return sorted([self.real(low, high), self.real(low, high)])

    def side(self):
        return self.pick(self.pick([range(1, 10), range(8, 41), [28], range(30, 100)]))

    def size(self):
        return self.pick([self.side(), [self.side()], (self.side(), self.side())])

    def fill(self, image):
        for_each_channel = tuple(self.pick(range(256)) for _ in image.getbands())
        return self.pick([0, 255, self.real(0, 255), for_each_channel])

    def padding(self, image):
        least = -min((min(image.size) - 1) // 2, 3)
        amounts = self.pick([range(5), range(least, 45)])
        sides = [self.pick(amounts) for _ in range(4)]
        mode = self.pick(["constant", "edge", "reflect", "symmetric"])
        padding = self.pick([sides[0], sides[:1], sides[:2], sides])
        return {"padding": padding, "fill": self.fill(image), "padding_mode": mode}

    def warping(self, image):
        centres = [None, None, (3, 20), (self.real(-9, 40), self.real(-9, 40)), (40_000, 1)]
        return {
            "degrees": self.span(-400, 400, [0, 0, 90, 180, -90, 360, 45, 30, -1e-30]),
            "interpolation": self.pick(NATIVE_WARPS),
            "center": self.pick(centres),
            "fill": self.fill(image),
        }

    def resize(self, version, image):
        if max(image.size) > 4 * min(image.size):  # In proportion, it could grow huge.
            return version.Resize((self.side(), self.side()))
        short = self.side()
        limited = version.Resize(short, max_size=short + self.pick(range(4, 30)))
        by_long_side = limited
        if torchvision.__version__ >= "0.19":
            by_long_side = v2.Resize(None, max_size=short + 4)
        return self.pick([version.Resize(self.size())] * 3 + [limited, by_long_side])

    def recolour(self, version, image):
        return self.pick([version.Grayscale(1), version.Grayscale(3), v2.RGB()])

    def pad(self, version, image):
        return version.Pad(**self.padding(image))

    def center_crop(self, version, image):
        return version.CenterCrop(self.size())

    def random_crop(self, version, image):
        inside = [self.pick([side, side, side // 2 + 1]) for side in reversed(image.size)]
        padded = version.RandomCrop(self.size(), pad_if_needed=True, **self.padding(image))
        return self.pick([version.RandomCrop(inside), padded, padded])

    def flip(self, version, image):
        kind = self.pick([version.RandomHorizontalFlip, version.RandomVerticalFlip])
        return kind(self.pick([0, 1, 0.5, self.real(0, 1)]))

    def resized_crop(self, version, image):
        scale = self.pick([(0.08, 1), (0, 0.01), (0.9, 1.5), (2, 3)])
        ratio = self.pick([(3 / 4, 4 / 3), (1, 1), (0.1, 9), (1.5, 3), (0.3, 0.6)])
        return version.RandomResizedCrop(self.size(), scale, ratio)

    def rotation(self, version, image):
        return version.RandomRotation(**self.warping(image))

    def affine(self, version, image):
        translate = self.pick([None, (self.real(0, 1), self.real(0, 0.3))])
        scale = self.pick([None, self.span(0.3, 3, [0.5, 2, 1.5, 1 / 3, 1e-4])])
        shear_x = self.span(-100, 100, [0, 45, 90])
        shear = self.pick([None, None, shear_x, shear_x + self.span(-60, 60, [0, 45])])
        return version.RandomAffine(
            translate=translate, scale=scale, shear=shear, **self.warping(image)
        )


KINDS = [
    Speller.resize,
    Speller.recolour,
    Speller.pad,
    Speller.center_crop,
    Speller.random_crop,
    Speller.flip,
    Speller.resized_crop,
    Speller.rotation,
    Speller.affine,
]


def epoch(dataset, batch_size, seed):
    """The images of an epoch, and the state in which it leaves torch's generator."""
    torch.default_generator.manual_seed(seed)
    batches = [images for images, _ in DataLoader(dataset, batch_size)]
    return torch.cat(batches), torch.get_rng_state()


def assert_exact_and_native(ours, theirs, batch_size, seed=0):
    expected, expected_state = epoch(theirs, batch_size, seed)
    ours[0]  # Planning tries the transform on Pillow images.
    with mock.patch.object(Image.Image, "__init__", side_effect=AssertionError(repr(ours))):
        found, state = epoch(ours, batch_size, seed)
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert torch.equal(state, expected_state)


class ThroughPillow:
    def __init__(self, images, transform):
        self.images = images
        self.transform = transform

    def __len__(self):
        return len(self.images)

    def __getitem__(self, at):
        return self.transform(Image.fromarray(self.images[at])), 0


def check_transforms(data, first_kind=None):
    """The transforms that these bytes spell run natively, with torchvision's bits and draws."""
    speller = Speller(data)
    channels = speller.pick([(), (), (3,)])
    images = pixels(7, speller.side(), speller.side(), *channels, seed=speller.pick(range(256)))
    kinds = [speller.pick(KINDS) for _ in range(speller.pick([1, 1, 2, 3]))]
    kinds[0] = first_kind or kinds[0]
    steps = []
    image = Image.fromarray(images[0])
    for kind in kinds:
        steps.append(kind(speller, speller.pick([v1, v2]), image))
        if kind is Speller.resized_crop and min(image.size) == 1:
            steps[-1] = v1.RandomResizedCrop(9)  # With other ratios, its fallback may be empty.
        image = steps[-1](image)
    transform = v1.Compose([*steps, v1.PILToTensor()])
    dataset = Dataset(images, np.zeros(len(images), "u1"), channels="last" if channels else None)
    assert_exact_and_native(
        TorchDataset(dataset, transform=transform),
        ThroughPillow(images, transform),
        batch_size=speller.pick([1, 3, 7]),
        seed=speller.pick(range(256)),
    )
