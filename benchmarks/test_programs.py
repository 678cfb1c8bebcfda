"""An epoch of each kind of pipeline of MNIST and CIFAR programs, with and without `patch`."""

import random
from collections import deque

import numpy as np
import pytest
import report

import idxmap

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
adapter = pytest.importorskip("idxmap.torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
pytestmark = pytest.mark.filterwarnings("ignore:.*but is opened as mnist")  # As any corpus is.
Image = pytest.importorskip("PIL.Image")
T = vision.transforms
data = torch.utils.data

IMAGES = 4000
IMAGES_FOR_WORKERS = 20_000  # On fewer, starting the processes would be most of the epoch.
PROGRAMS = {}  # Name: (a function from the root to the batches, the number of images, their kind).


def program(name, images=IMAGES, kind="grey"):
    def register(function):
        PROGRAMS[name] = function, images, kind
        return function

    return register


def mnist(root, *steps, **options):
    transform = T.Compose(steps) if steps else None
    return vision.datasets.MNIST(root, transform=transform, **options)


def standardized():
    return T.Compose([T.ToTensor(), T.Normalize([0.286], [0.353])])


def shuffled(dataset, batch_size=64, **options):
    return data.DataLoader(dataset, batch_size, shuffle=True, **options)


# Nothing but conversion.


@program("ToTensor, batch 128")
def _to_tensor(root):
    return shuffled(mnist(root, T.ToTensor()), 128)


@program("ToTensor and Normalize, random_split")
def _split(root):
    training, _ = data.random_split(mnist(root, standardized()), [0.9, 0.1])
    return shuffled(training)


@program("evaluation in order, batch 1,000")
def _evaluation(root):
    return data.DataLoader(mnist(root, standardized()), 1000)


@program("weighted sampler, batch 32")
def _weighted(root):
    dataset = mnist(root, T.ToTensor())
    sampler = data.WeightedRandomSampler(1.0 + dataset.targets, len(dataset))
    return data.DataLoader(dataset, 32, sampler=sampler)


@program("v2: ToImage, ToDtype and Normalize")
def _v2_plain(root):
    steps = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.5])
    return shuffled(mnist(root, v2.Compose(steps)))


# Geometry.


@program("Resize to 32")
def _resize(root):
    return shuffled(mnist(root, T.Resize((32, 32)), standardized()))


@program("Resize to 64, three channels")
def _three_channels(root):
    return shuffled(mnist(root, T.Resize(64), T.Grayscale(3), T.ToTensor()))


@program("RandomCrop and a flip")
def _crop(root):
    steps = T.RandomCrop(28, padding=4), T.RandomHorizontalFlip(), standardized()
    return shuffled(mnist(root, *steps), 128)


@program("RandomRotation")
def _rotation(root):
    return shuffled(mnist(root, T.RandomRotation(10), standardized()))


@program("RandomAffine, bilinear")
def _affine(root):
    bilinear = T.InterpolationMode.BILINEAR
    warp = T.RandomAffine(12, (0.08, 0.08), (0.9, 1.1), interpolation=bilinear)
    return shuffled(mnist(root, warp, T.ToTensor()))


@program("v2: RandomResizedCrop")
def _v2_crop(root):
    steps = v2.RandomResizedCrop(28, (0.6, 1)), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)
    return shuffled(mnist(root, v2.Compose(steps)))


@program("RandomAffine after ToTensor")
def _tensor_affine(root):
    return shuffled(mnist(root, T.ToTensor(), T.RandomAffine(12, (0.08, 0.08), (0.9, 1.1))))


@program("v2: Resize to 32 after ToDtype")
def _tensor_resize(root):
    steps = v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Resize(32)
    return shuffled(mnist(root, v2.Compose(steps)))


@program("ColorJitter before ToTensor")
def _jitter(root):
    return shuffled(mnist(root, T.ColorJitter(0.2, 0.2), T.ToTensor()))


# The program's own code, which is traced.


@program("Lambda that flattens")
def _flatten(root):
    return shuffled(mnist(root, T.ToTensor(), T.Lambda(torch.flatten)), 100)


@program("Lambda for 2 * x - 1")
def _centre(root):
    return shuffled(mnist(root, T.ToTensor(), T.Lambda(lambda x: 2 * x - 1)))


class Views:
    def __init__(self, *steps):
        self.base = T.Compose(steps)
        self.count = 2

    def __call__(self, image):
        return [self.base(image) for _ in range(self.count)]


@program("two views")
def _two_views(root):
    views = Views(T.RandomResizedCrop(28, (0.5, 1)), T.RandomRotation(15), standardized())
    return shuffled(mnist(root, views), 256)


@program("target_transform")
def _parity(root):
    return shuffled(mnist(root, T.ToTensor(), target_transform=lambda label: label % 2))


class Numbered(data.Dataset):
    def __init__(self, dataset):
        self.dataset = dataset

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        image, label = self.dataset[index]
        return {"image": image, "label": label, "index": index}


@program("a wrapper dataset")
def _wrapper(root):
    return shuffled(Numbered(mnist(root, standardized())))


class Transformed(Numbered):
    transform = standardized()

    def __getitem__(self, index):
        image, label = self.dataset[index]
        return self.transform(image), label


@program("a wrapper that applies the transform itself")
def _transforming_wrapper(root):
    return shuffled(Transformed(mnist(root)))


class Client(Numbered):
    def __init__(self, dataset):
        super().__init__(dataset)
        self.rows = np.random.permutation(len(dataset)).tolist()

    def __getitem__(self, index):
        image, label = self.dataset[self.rows[index]]
        return torch.as_tensor(image), torch.tensor(label)


@program("a federated client, batch 10")
def _client(root):
    return shuffled(Client(mnist(root, standardized())), 10)


@program("ConcatDataset")
def _joined(root):
    halves = data.random_split(mnist(root, standardized()), [0.5, 0.5])
    return shuffled(data.ConcatDataset(halves))


# What gains little.


@program("a function that draws: binarizing")
def _binarize(root):
    return shuffled(mnist(root, T.ToTensor(), torch.bernoulli), 100)


@program("a loop over the dataset")
def _by_hand(root):
    return mnist(root, T.ToTensor())


@program("batches of one")
def _batches_of_one(root):
    return data.DataLoader(mnist(root, standardized()))


# Workers.


@program("two workers", IMAGES_FOR_WORKERS)
def _workers(root):
    return shuffled(mnist(root, standardized()), num_workers=2)


@program("two workers, RandomCrop and a flip", IMAGES_FOR_WORKERS)
def _drawing_workers(root):
    steps = T.RandomCrop(28, padding=4), T.RandomHorizontalFlip(), standardized()
    return shuffled(mnist(root, *steps), 128, num_workers=2)


@program("two persistent workers, random_split", IMAGES_FOR_WORKERS)
def _persistent_workers(root):
    training, _ = data.random_split(mnist(root, standardized()), [0.9, 0.1])
    return shuffled(training, num_workers=2, persistent_workers=True)


@program("two workers and a Lambda", IMAGES_FOR_WORKERS)
def _real_workers(root):
    return shuffled(mnist(root, T.ToTensor(), T.Lambda(torch.flatten)), num_workers=2)


# Colour.


def cifar(root, *steps, cls=vision.datasets.CIFAR10):
    """Three grey images make one in colour. They lie in memory as CIFAR10 leaves them."""
    grey = mnist(root)
    planes = np.pad(grey.data.numpy(), [(0, 0), (2, 2), (2, 2)])
    dataset = cls.__new__(cls)
    dataset.data = np.stack([np.roll(planes, by, 0) for by in range(3)], 1).transpose(0, 2, 3, 1)
    dataset.targets = grey.targets.tolist()
    dataset.transform = T.Compose(steps) if steps else None
    dataset.target_transform = None
    return dataset


def in_colour(name, images=IMAGES):
    return program(name, images, "colour")


def scaled():
    return T.Compose([T.ToTensor(), T.Normalize([0.49, 0.48, 0.45], [0.25, 0.24, 0.26])])


def shifted():
    return T.Compose([T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()])


@in_colour("ToTensor and Normalize")
def _colour_plain(root):
    return shuffled(cifar(root, scaled()))


@in_colour("crop and flip, two workers", IMAGES_FOR_WORKERS)
def _colour_workers(root):
    return shuffled(cifar(root, shifted(), scaled()), 128, num_workers=2)


@in_colour("crop, flip, ColorJitter and RandomErasing")
def _colour_jitter(root):
    steps = shifted(), T.ColorJitter(0.3, 0.3, 0.3), scaled(), T.RandomErasing()
    return shuffled(cifar(root, *steps), 128)


@in_colour("SimCLR's two views", 2000)
def _simclr(root):
    jitter = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    cropped = T.RandomResizedCrop(32), T.RandomHorizontalFlip()
    return shuffled(cifar(root, Views(*cropped, jitter, T.RandomGrayscale(0.2), scaled())), 256)


class WithIndex(vision.datasets.CIFAR10):
    def __getitem__(self, index):
        image = Image.fromarray(self.data[index])
        return self.transform(image), self.targets[index], index


@in_colour("a subclass that adds the index")
def _subclass(root):
    return shuffled(cifar(root, shifted(), scaled(), cls=WithIndex), 128)


def cutout(image):
    top, left = np.random.randint(24, size=2)
    image[:, top : top + 8, left : left + 8] = 0
    return image


@in_colour("a cutout that draws its own numbers")
def _cutout(root):
    return shuffled(cifar(root, shifted(), scaled(), cutout), 128)


@in_colour("AutoAugment")
def _auto_augment(root):
    return shuffled(cifar(root, T.AutoAugment(T.AutoAugmentPolicy.CIFAR10), scaled()), 128)


def write_root(corpus, root, count):
    for prefix in "train", "t10k":
        stem = root / "MNIST" / "raw" / prefix
        stem.parent.mkdir(parents=True, exist_ok=True)
        idxmap.save(f"{stem}-images-idx3-ubyte", corpus.pixels[:count])
        idxmap.save(f"{stem}-labels-idx1-ubyte", corpus.labels[:count].astype("u1"))


def comparable(value):
    """The types, shapes and bytes of a batch."""
    if isinstance(value, dict):
        return {key: comparable(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [comparable(part) for part in value]
    array = np.asarray(value)
    return type(value), array.dtype, array.shape, array.tobytes()


def first_epoch(make, root):
    """Return the batches, and all that an epoch of them gives and leaves in the generators."""
    torch.manual_seed(0)
    np.random.seed(0)
    random.seed(0)
    batches = make(root)
    seen = [comparable(batch) for batch in batches]
    seen.append(comparable([torch.get_rng_state(), np.random.random(), random.random()]))
    return batches, seen


@pytest.fixture(autouse=True)
def _unpatched_afterwards():
    yield
    adapter.unpatch()


def their_epoch(batches):
    adapter.unpatch()  # The patch reaches every dataset.
    return lambda: deque(batches, 1)


def our_epoch(batches):
    adapter.patch()
    next(iter(batches))  # A program plans once, and not for each epoch.
    return lambda: deque(batches, 1)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(race, corpus, tmp_path, name):
    if corpus.shape[1:] != (28, 28) or corpus.labels.max() > 9:
        pytest.skip("needs images of 28 x 28 in ten classes")
    make, images, kind = PROGRAMS[name]
    write_root(corpus, tmp_path, images)
    theirs, expected = first_epoch(make, tmp_path)
    adapter.patch()
    ours, seen = first_epoch(make, tmp_path)
    is_same = seen == expected  # Apart from the assert, or pytest would compare megabytes of text.
    assert is_same
    result = race(
        name,
        "torchvision",
        lambda: their_epoch(theirs),
        lambda: our_epoch(ours),
        seconds=2,
        record=False,
    )
    if result:
        report.PROGRAMS[f"{corpus.name}, {kind}"][name] = result
