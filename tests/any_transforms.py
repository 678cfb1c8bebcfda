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
from idxmap._dataset.batch.seeds import Draws
from idxmap._torch.transforms.chain import Chain
from idxmap._torch.transforms.draws import choices_for
from idxmap._torch.transforms.forms import TensorForm, as_array, as_pillow
from idxmap._torch.transforms.trial import assembler_for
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

    def chance(self):
        return self.pick([0, 1, 1, 0.5, 0.8, self.real(0, 1)])

    def jitter(self, version, image):
        factors = [self.pick([0, 0.4, self.span(0, 3, [0, 0.8, 1.5, 300])]) for _ in range(3)]
        hue = self.pick([0, 0.1, 0.5, self.span(-0.5, 0.5, [-0.5, 0.5, -0.001, 1 / 3])])
        return version.ColorJitter(*factors, hue)

    def random_grey(self, version, image):
        return version.RandomGrayscale(self.chance())

    def erasing_arguments(self, value):
        scale = self.pick([(0.02, 0.33), (0, 0.01), (0.7, 1), (1, 1)])
        ratio = self.pick([(0.3, 3.3), (1, 1), (0.1, 9), (2, 3)])
        return self.chance(), scale, ratio, value

    def erasing(self, version, image):
        return v2.RandomErasing(*self.erasing_arguments(self.fill(image)))  # v1 takes only tensors.

    def random_apply(self, version, image):
        kinds = [self.jitter, self.random_grey, self.flip, self.erasing, self.rotation]
        steps = [self.pick(kinds)(version, image) for _ in range(self.pick([1, 1, 2, 4]))]
        there_and_back = [version.Pad(3), version.RandomCrop(image.size[::-1])]
        nested = [version.RandomApply(steps), version.Compose(there_and_back)]
        steps = self.pick([steps, torch.nn.ModuleList(steps), there_and_back + steps, nested])
        return version.RandomApply(steps, self.chance())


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
    Speller.jitter,
    Speller.random_grey,
    Speller.erasing,
    Speller.random_apply,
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


def through_torch(steps, images):
    """`images` have their channels first."""
    torch.manual_seed(0)
    return [v1.Compose(steps)(as_pillow(planes)) for planes in images]


def assert_exact_chain(steps, images):
    """The steps' chain gives torchvision's bits and draws. Return it, or raise NotNative."""
    theirs = through_torch(steps, images)
    state = torch.get_rng_state()
    chain = Chain(steps, images.shape[1:])
    assert len(chain.choosers) == len(steps)
    torch.manual_seed(0)
    draws = Draws(choices=choices_for(sum(chain.choosers, ()), len(images)))
    assert torch.equal(state, torch.get_rng_state())
    batch = assembler_for(images, chain.spec()).images(np.arange(len(images)), draws)
    for step in chain.on_batch:
        batch = as_array(step(torch.from_numpy(batch)))
    form = TensorForm(theirs[:1])
    batch = batch.reshape(len(images), *form.shape)
    for found, expected in zip(form.samples(batch), theirs, strict=True):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert as_array(found).tobytes() == as_array(expected).tobytes(), steps
    assert form.stacked(batch).dtype == theirs[0].dtype
    return chain


def check_colours_of_tensors(data):
    """The same for the steps on tensors that these bytes spell."""
    speller = Speller(data)
    channels = speller.pick([1, 3, 3])
    version = speller.pick([v1, v2])
    width = speller.side() if version is v1 else speller.pick([16, 32, 48])  # For its contrast.
    images = pixels(7, channels, speller.side(), width, seed=speller.pick(range(256)))
    images[0] &= 0xC0  # Equal channels, black and grey take other paths.
    has_floats = speller.pick([True, False])
    steps = [v1.ToTensor() if has_floats else v1.PILToTensor()]
    if has_floats and speller.pick([False, False, True]):
        steps.append(v1.Normalize(0.45, 0.25))
    values = [speller.real(0, 2 if has_floats else 255) for _ in range(channels)]
    jitter = speller.jitter(version, None)
    grey = speller.random_grey(version, None)
    erasing = version.RandomErasing(*speller.erasing_arguments(speller.pick([0, values])))
    together = version.RandomApply([jitter, grey, erasing], speller.chance())
    steps += speller.pick([[jitter], [grey], [erasing], [jitter, grey, erasing], [together]])
    # Whichever steps act, this leaves one layout.
    steps.append(version.Pad(1, padding_mode="edge"))
    assert_exact_chain(steps, images)


def check_transforms(data, first_kind=None):
    """The transforms that these bytes spell run natively, with torchvision's bits and draws."""
    speller = Speller(data)
    channels = speller.pick([(), (3,)])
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
