"""A shuffled, augmented epoch of float32 images scaled to 0..1, with labels, at batch 256.

idxmap and its peers get every core. Whatever a peer can prepare is left out of the time.
Each case returns a function that starts an epoch. The first of each job is its baseline.
"""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import idxmap
from idxmap.augment import Affine, Crop, Elastic, Flip, Resize, ResizedCrop

SIZE = 256
CORES = os.cpu_count()
AFFINE = 15, (0.1, 0.1), (0.9, 1.1)


def ours(steps, corpus):
    return idxmap.Dataset(corpus.gz, corpus.gz_labels).batches(SIZE, augment=steps).__iter__


def _numpy_epoch(corpus, make, threads=1):
    """`make(rows, rng)` gives the images of a batch."""

    def batch(rows):
        return make(rows, np.random.default_rng(rows[0])), corpus.labels[rows]

    def epoch():
        order = np.random.default_rng().permutation(len(corpus.labels))
        parts = np.split(order, range(SIZE, len(order), SIZE))
        if threads == 1:
            yield from map(batch, parts)
            return
        with ThreadPoolExecutor(threads) as pool:  # A few at a time, as a prefetcher would.
            for start in range(0, len(parts), 4 * threads):
                yield from pool.map(batch, parts[start : start + 4 * threads])

    return epoch


def _torch_epoch(corpus, transform):
    torch = pytest.importorskip("torch")
    x, y = torch.from_numpy(corpus.normalized[:, None]), torch.from_numpy(corpus.labels)
    return lambda: (
        (transform(x.index_select(0, rows)), y[rows]) for rows in torch.randperm(len(y)).split(SIZE)
    )


def _scaled(images):
    return np.divide(images, np.float32(255), dtype=np.float32)


def _inverse_matrices(count, rng, shape):
    """About the centre, in pixels."""
    angle, scale = (
        np.radians(rng.uniform(-AFFINE[0], AFFINE[0], count)),
        rng.uniform(*AFFINE[2], count),
    )
    cos, sin = np.cos(angle) / scale, np.sin(angle) / scale
    linear = np.stack([cos, sin, -sin, cos], 1).reshape(-1, 2, 2)
    shift = (rng.uniform(-1, 1, (count, 2)) * AFFINE[1] * shape[::-1]).round()
    return np.concatenate([linear, -linear @ shift[..., None]], 2)


def opencv_affine(corpus, threads=1):
    cv2, shape = pytest.importorskip("cv2"), corpus.shape[1:]
    centre, flags = (np.array(shape[::-1]) - 1) / 2, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    def make(rows, rng):
        matrices = _inverse_matrices(len(rows), rng, shape)
        matrices[:, :, 2] += centre - matrices[:, :, :2] @ centre
        images = corpus.pixels[rows]
        warped = np.empty_like(images)
        for image, matrix, out in zip(images, matrices, warped, strict=True):
            cv2.warpAffine(image, matrix, shape[::-1], out, flags)
        return _scaled(warped)

    return _numpy_epoch(corpus, make, threads)


def grid_sample(corpus):
    torch, rng = pytest.importorskip("torch"), np.random.default_rng()
    height, width = shape = corpus.shape[1:]
    # One product with a fixed grid is quicker than affine_grid.
    base = torch.nn.functional.affine_grid(torch.eye(2, 3)[None], (1, 1, *shape), False)
    base = torch.cat([base.view(-1, 2).T, torch.ones(1, height * width)])
    half = np.array([width / 2, height / 2, 1])

    def transform(x):
        theta = _inverse_matrices(len(x), rng, shape) * half / half[:2, None]
        grid = (torch.from_numpy(theta).float() @ base).view(-1, 2, *shape).permute(0, 2, 3, 1)
        return torch.nn.functional.grid_sample(x, grid, align_corners=False)

    return _torch_epoch(corpus, transform)


def window_views(corpus, threads=1):
    padded = np.pad(corpus.pixels, ((0, 0), (4, 4), (4, 4)))
    both = np.stack([padded, padded[:, :, ::-1]])  # Flipped beforehand too.
    windows = np.lib.stride_tricks.sliding_window_view(both, corpus.shape[1:], (2, 3))

    def make(rows, rng):
        top, left = rng.integers(0, 9, (2, len(rows)))
        return _scaled(windows[rng.integers(0, 2, len(rows)), rows, top, left])

    return _numpy_epoch(corpus, make, threads)


def mlx_data(corpus):
    dx = pytest.importorskip("mlx.data")
    padded = np.pad(corpus.pixels, ((0, 0), (4, 4), (4, 4)))[..., None]
    samples = [{"x": x, "y": int(y)} for x, y in zip(padded, corpus.labels, strict=True)]
    buffer, (_, height, width) = dx.buffer_from_vector(samples), corpus.shape

    def epoch():
        drawn = buffer.shuffle().image_random_crop("x", width, height).image_random_h_flip("x", 0.5)
        return ((_scaled(b["x"]), b["y"]) for b in drawn.batch(SIZE).ordered_prefetch(4, CORES))

    return epoch


def kornia(make, corpus):
    return _torch_epoch(corpus, make(pytest.importorskip("kornia.augmentation")))


def interpolate(corpus):
    resize = pytest.importorskip("torch").nn.functional.interpolate
    return _torch_epoch(corpus, partial(resize, size=32, mode="bilinear"))


def interpolate_channels(corpus):
    """The batch as the channels of one image, where PyTorch has vector code."""
    torch = pytest.importorskip("torch")

    def transform(x):
        x = x.transpose(0, 1).contiguous(memory_format=torch.channels_last)
        return torch.nn.functional.interpolate(x, 32, mode="bilinear").transpose(0, 1).contiguous()

    return _torch_epoch(corpus, transform)


def torchvision(make, corpus):
    vision, torch = pytest.importorskip("torchvision"), pytest.importorskip("torch")
    transforms = vision.transforms
    transform = transforms.Compose([*make(transforms), transforms.ToTensor()])
    dataset = vision.datasets.MNIST(corpus.root, transform=transform)
    options = {"shuffle": True, "num_workers": CORES, "persistent_workers": True}
    return torch.utils.data.DataLoader(dataset, SIZE, **options).__iter__


JOBS = {
    "affine": {
        "grid_sample": grid_sample,
        "idxmap": partial(ours, [Affine(*AFFINE)]),
        "OpenCV loop": opencv_affine,
        "OpenCV loop, on threads": partial(opencv_affine, threads=CORES),
        "kornia": partial(kornia, lambda k: k.RandomAffine(*AFFINE, p=1)),
        "torchvision": partial(
            torchvision,
            lambda t: [t.RandomAffine(*AFFINE, interpolation=t.InterpolationMode.BILINEAR)],
        ),
    },
    "crop and flip": {
        "NumPy window views": window_views,
        "idxmap": partial(ours, [Crop(28, 4), Flip()]),
        "NumPy window views, on threads": partial(window_views, threads=CORES),
        "mlx-data": mlx_data,
        "torchvision": partial(
            torchvision, lambda t: [t.RandomCrop(28, 4), t.RandomHorizontalFlip()]
        ),
    },
    "elastic": {
        # kornia's alpha is in halves of the image.
        "kornia": partial(
            kornia, lambda k: k.RandomElasticTransform((33, 33), (4, 4), (34 / 28, 34 / 28), p=1)
        ),
        "idxmap": partial(ours, [Elastic(34, 4)]),
        "torchvision": partial(torchvision, lambda t: [t.ElasticTransform(34.0, 4.0)]),
    },
    "resize": {
        "interpolate": interpolate,
        "idxmap": partial(ours, [Resize(32)]),
        "interpolate, batch as channels": interpolate_channels,
        "torchvision": partial(torchvision, lambda t: [t.Resize(32)]),
    },
    "resized crop": {
        "kornia": partial(
            kornia, lambda k: k.RandomResizedCrop((28, 28), cropping_mode="resample")
        ),
        "idxmap": partial(ours, [ResizedCrop(28)]),
        "torchvision": partial(torchvision, lambda t: [t.RandomResizedCrop(28)]),
    },
}


def _profile(epoch):
    """The mean image and the mean square of the first batches, which tell the jobs apart."""
    batches = iter(epoch())
    images = np.concatenate([np.asarray(next(batches)[0]).squeeze() for _ in range(16)])
    assert images.dtype == np.float32
    return np.stack([images.mean(0), (images**2).mean(0)])


@pytest.mark.parametrize(
    ("job", "name"), [(job, name) for job in JOBS for name in JOBS[job] if name != "idxmap"]
)
def test_augmented_epoch(race, corpus, job, name):
    if corpus.shape[1:] != (28, 28) or len(corpus.labels) < 16 * SIZE:
        pytest.skip("needs 4,096 images of 28 x 28")
    epoch, our_epoch = JOBS[job][name](corpus), JOBS[job]["idxmap"](corpus)
    assert abs(_profile(epoch) - _profile(our_epoch)).mean() < 0.012
    race(
        f"augmented, {job}",
        name,
        lambda: lambda: deque(epoch(), 1),
        lambda: lambda: deque(our_epoch(), 1),
    )


def test_two_views(race, corpus):
    def epoch(**options):
        batches = dataset.batches(SIZE, **options)
        return lambda: lambda: deque(batches, 1)

    dataset = idxmap.Dataset(corpus.gz, corpus.gz_labels)
    steps = [ResizedCrop(28), Affine(20)]
    race("augmented, two views", "one view", epoch(augment=steps), epoch(views=[steps, steps]))
