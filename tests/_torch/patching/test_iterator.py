"""Under `patch()`, a DataLoader gives torch's batches and draws, and starts no workers."""

import contextlib
import multiprocessing
import random
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import patched, pixels, posix_only, put

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
data, datasets, T = torch.utils.data, vision.datasets, vision.transforms
pytestmark = pytest.mark.filterwarnings("ignore:.*(This DataLoader will create|pin_memory|fork)")
COUNT = 40
FORK = {"multiprocessing_context": "fork"}


@pytest.fixture(autouse=True)
def _own_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, split in enumerate(["train", "t10k"]):
        put(Path(f"MNIST/raw/{split}-images-idx3-ubyte"), pixels(COUNT, 8, 8, seed=seed))
        put(Path(f"MNIST/raw/{split}-labels-idx1-ubyte"), pixels(COUNT, seed=seed))


def plain():
    return T.Compose([T.ToTensor(), T.Normalize([0.3], [0.4])])


def drawing():
    return T.Compose([T.RandomCrop(8, 2), T.RandomHorizontalFlip(), plain()])


def mnist(transform=None, train=True):
    return datasets.MNIST(".", train, transform or plain())


def made_up(name, transform):
    """One of torchvision's classes, with its data laid out as its own code leaves it."""
    dataset = getattr(datasets, name).__new__(getattr(datasets, name))
    dataset.transform, dataset.target_transform = transform, None
    labels = pixels(COUNT).astype("i8")
    if name == "SVHN":
        dataset.data = np.asfortranarray(pixels(8, 8, 3, COUNT)).transpose(3, 2, 0, 1)
        dataset.labels = labels
    else:
        in_colour = pixels(COUNT, 3, 8, 8).transpose(0, 2, 3, 1)
        dataset.data = pixels(COUNT, 8, 8) if name == "USPS" else in_colour
        dataset.targets = labels.tolist()
    return dataset


def described(value):
    if isinstance(value, list | tuple):
        return type(value), [described(part) for part in value]
    array = np.asarray(value)
    return type(value), array.dtype, array.shape, array.tobytes()


def outcome(program):
    """All that a program yields, each with the state of torch's generator at that moment."""
    torch.manual_seed(0)
    return [described([value, torch.get_rng_state()]) for value in program()]


@contextlib.contextmanager
def only_native():
    """Neither torch's fetcher nor a worker may run."""
    fetcher = data._utils.fetch._MapDatasetFetcher
    real = fetcher.__init__

    def disarm(self, *arguments):
        real(self, *arguments)
        self.fetch = mock.Mock(side_effect=AssertionError("torch fetched a batch"))

    start = mock.Mock(side_effect=AssertionError("a worker was started"))
    with (
        mock.patch.object(fetcher, "__init__", disarm),
        mock.patch.object(multiprocessing.process.BaseProcess, "start", start),
    ):
        yield


def assert_same_outcome(program, native=True):
    expected = outcome(program)
    with patched(), only_native() if native else contextlib.nullcontext():
        assert outcome(program) == expected
    assert expected


def nested(rng, leaves, subsets, depth):
    if depth == 0:
        return rng.choice(leaves)
    if rng.random() < 0.4:
        return data.ConcatDataset([nested(rng, leaves, subsets, depth - 1) for _ in range(2)])
    inner = nested(rng, leaves, subsets, depth - 1)
    indices = rng.choices(range(rng.choice([0, -len(inner)]), len(inner)), k=rng.randint(9, 30))
    kind = rng.choice([list, tuple, np.array, torch.tensor, lambda _: range(len(inner))[::-1]])
    subsets.append(data.Subset(inner, kind(indices)))
    return subsets[-1]


def any_sampler(rng, dataset, own):
    count = len(dataset)
    makers = [
        lambda: data.SequentialSampler(dataset),
        lambda: data.RandomSampler(dataset),
        lambda: data.RandomSampler(dataset, generator=own),
        lambda: data.RandomSampler(dataset, True, 70, own),
        lambda: data.RandomSampler(dataset, num_samples=2 * count + 3),
        lambda: data.SubsetRandomSampler(list(range(count)), own),
        lambda: data.WeightedRandomSampler(range(1, count + 1), 20),
        lambda: data.DistributedSampler(dataset, 2, 1),
    ]
    return rng.choice(makers)()


def edit(rng, leaves, subsets, sampler):
    """Each edit leaves the loader native."""
    leaf = rng.choice(leaves)
    match rng.randrange(7):
        case 0:
            leaf.data[::2] //= 2
        case 1:
            leaf.targets[::3] += 1
        case 2:
            leaf.targets = leaf.targets.flip(0)
        case 3 if subsets:
            subset = rng.choice(subsets)
            subset.indices = [int(index) for index in subset.indices][::-1]
        case 4:
            for subset in subsets:
                if isinstance(subset.indices, list | np.ndarray | torch.Tensor):
                    subset.indices[1:3] = subset.indices[4:6]
        case 5 if hasattr(sampler, "indices"):
            sampler.indices.reverse()
        case 6 if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(rng.randrange(9))


def edit_more(rng, leaves):
    """Each edit needs a new plan, or torch's own fetcher."""
    leaf = rng.choice(leaves)
    match rng.randrange(4):
        case 0:
            leaf.data = leaf.data.flip(1)
        case 1:
            leaf.transform = rng.choice([plain, drawing])()
        case 2:
            leaf.transform.transforms.append(T.Normalize([1], [2]))
        case 3:
            leaf.target_transform = rng.choice([None, abs])


def any_program(seed, workers, edits_plans):
    rng = random.Random(seed)
    is_persistent = workers and rng.random() < 0.4
    make = plain if is_persistent and not edits_plans else rng.choice([plain, drawing])
    leaves = [mnist(make(), train) for train in (True, False)]
    subsets = []
    dataset = nested(rng, leaves, subsets, rng.randrange(4))
    own = rng.choice([None, torch.Generator().manual_seed(1)])
    sampler = any_sampler(rng, dataset, own)
    options = {"drop_last": rng.random() < 0.3, "generator": own, "num_workers": workers}
    if workers:
        options |= FORK | {
            "persistent_workers": is_persistent,
            "prefetch_factor": rng.randint(1, 3),
        }
    loader = data.DataLoader(dataset, rng.choice([1, 4, 5]), sampler=sampler, **options)
    for _ in range(3):
        batches = iter(loader)
        yield len(batches), torch.rand(1)
        for batch in batches:
            yield batch, own.get_state() if own else 0
            if rng.random() < 0.3:
                edit(rng, leaves, subsets, sampler)
            if edits_plans and rng.random() < 0.15:
                edit_more(rng, leaves)
            if rng.random() < 0.08:
                break
        yield own.get_state() if own else 0


@pytest.mark.parametrize("edits_plans", [False, True])
@pytest.mark.parametrize(
    ("workers", "programs"),
    [(0, 60), pytest.param(1, 6, marks=posix_only), pytest.param(3, 10, marks=posix_only)],
)
def test_any_nest_sampler_break_and_edit(workers, programs, edits_plans):
    for seed in range(programs):
        assert_same_outcome(lambda s=seed: any_program(s, workers, edits_plans), not edits_plans)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=posix_only)])
@pytest.mark.parametrize("name", ["CIFAR10", "CIFAR100", "SVHN", "USPS"])
def test_datasets_in_colour_and_usps(name, workers):
    second = v2.Compose([v2.RandomRotation(20), v2.ToImage(), v2.ToDtype(torch.float32, True)])

    def program():
        for transform in drawing(), second:
            dataset = made_up(name, transform)
            labels = dataset.labels if name == "SVHN" else dataset.targets
            options = FORK if workers else {}
            for batch in data.DataLoader(dataset, 16, True, num_workers=workers, **options):
                yield batch
                dataset.data[:, 1] //= 2
                labels[::2] = labels[1::2]
            yield dataset[-3]

    assert_same_outcome(program)


@pytest.mark.parametrize("name", ["CIFAR10", "SVHN", "USPS"])
@pytest.mark.parametrize("labels", [np.array, torch.tensor, lambda y: [k / 2 for k in y]])
def test_other_labels_steps_and_data_of_those_datasets(name, labels):
    def program():
        for transform in None, T.Compose([T.ColorJitter(0.4), plain()]), plain():
            dataset = made_up(name, transform)
            setattr(dataset, "labels" if name == "SVHN" else "targets", labels(range(COUNT)))
            yield from data.DataLoader(dataset, 16, collate_fn=list)
        yield from data.DataLoader(dataset, 16)
        dataset.data = dataset.data[..., ::-1]
        yield from data.DataLoader(dataset, 16)
        if name == "CIFAR10":
            dataset.data = dataset.data[..., 0]
            yield dataset[1]

    assert_same_outcome(program, native=False)


def test_a_sampler_of_the_programs_own_and_a_set_of_one_step():
    def batches():
        for _ in range(3):
            yield torch.randint(COUNT, (5,)).tolist()

    dataset = mnist(T.Compose({T.ToTensor()}))
    assert_same_outcome(lambda: data.DataLoader(dataset, batch_sampler=batches()))


def test_a_spawned_worker_shares_the_tensors():
    def program():
        dataset = mnist()
        options = {"multiprocessing_context": "spawn", "persistent_workers": True}
        loader = data.DataLoader(dataset, 16, num_workers=1, **options)
        yield from loader
        dataset.targets[:] = 0
        dataset.data[:] //= 2
        yield from loader

    assert_same_outcome(program)


def reseed(worker):
    torch.manual_seed(7)


@posix_only
@pytest.mark.parametrize(
    "options",
    [{"worker_init_fn": reseed}, {"persistent_workers": True}, {"collate_fn": list}],
    ids=lambda options: min(options),
)
def test_in_doubt_the_workers_run(options):
    def program():
        loader = data.DataLoader(mnist(drawing()), 8, True, num_workers=2, **FORK, **options)
        yield next(iter(loader))
        yield from loader

    assert_same_outcome(program, native=False)
    with pytest.raises(AssertionError, match="a worker was started"):
        assert_same_outcome(program)


def test_the_programs_own_patches_of_torch_are_followed(monkeypatch):
    monkeypatch.setattr(data.RandomSampler, "__iter__", lambda self: iter([3, 1, 2]))
    monkeypatch.setattr(data.Subset, "__getitems__", lambda self, at: [self[0] for _ in at])
    part = data.Subset(mnist(), range(5, 20))
    assert_same_outcome(lambda: data.DataLoader(part, 2, True), native=False)


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=posix_only)])
def test_an_index_outside_the_data_is_an_index_error(workers):
    with patched(), pytest.raises(IndexError):
        list(data.DataLoader(data.Subset(mnist(), [0, COUNT]), 2, num_workers=workers))


def test_a_profiler_sees_torchs_own_iterator():
    with patched(), torch.autograd.profiler.profile() as profile:
        list(data.DataLoader(mnist(), 20))
    assert "_SingleProcessDataLoaderIter.__next__" in str(
        profile.key_averages().table(max_name_column_width=99)
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_pinning_goes_through_torchs_function(monkeypatch, workers):
    monkeypatch.setattr(data._utils.pin_memory, "pin_memory", lambda batch, _: ["pinned", *batch])
    with patched(), only_native(), warnings.catch_warnings(action="ignore"):
        batches = iter(data.DataLoader(mnist(), 20, num_workers=workers, pin_memory=True))
        batches._pin_memory = True  # As on a machine with a GPU.
        assert [batch[0] for batch in batches] == ["pinned"] * 2
