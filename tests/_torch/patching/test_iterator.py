"""Under `patch()`, a DataLoader gives torch's batches and draws, and starts no workers."""

import mmap
import warnings

import numpy as np
import pytest
from helpers import patched, posix_only
from loaders import (
    COUNT,
    FORK,
    Backwards,
    Numbered,
    T,
    assert_same_outcome,
    data,
    drawing,
    made_up,
    mnist,
    only_native,
    own_data,  # noqa: F401 (a fixture)
    plain,
    quiet_loaders,
    torch,
    v2,
    with_and_without_workers,
)

import idxmap
from idxmap import augment

adapter = pytest.importorskip("idxmap.torch")
pytestmark = quiet_loaders


def overwrite_freed_memory(like):
    return [torch.ones_like(like) for _ in range(20)]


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
        for transform in None, T.Compose([T.GaussianBlur(3), plain()]), plain():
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
        dataset.data.share_memory_()
        _others = overwrite_freed_memory(dataset.data)
        yield from loader
        dataset.data.transpose_(1, 2)  # A worker's tensor keeps its own strides.
        yield from loader

    assert_same_outcome(program)


@posix_only
@pytest.mark.parametrize("cut", [data.Subset, Numbered])
def test_a_forked_worker_shares_what_is_in_shared_memory(cut):
    def program():
        dataset = mnist()
        indices = torch.arange(9)
        for tensor in dataset.data, dataset.targets, indices:
            tensor.share_memory_()
        part = cut(dataset, indices)
        loader = data.DataLoader(part, 4, num_workers=1, persistent_workers=True, **FORK)
        for edited in dataset.data, dataset.targets, indices:
            yield from loader
            edited += 20
        yield from loader

    assert_same_outcome(program)


@posix_only
@pytest.mark.parametrize("kind", ["tensor", "mmap", "private mmap"])
def test_a_forked_worker_shares_an_array_over_shared_memory(kind):
    def program():
        dataset = made_up("USPS", plain())
        if kind == "tensor":
            dataset.data = torch.tensor(dataset.data).share_memory_().numpy()
        else:
            access = mmap.ACCESS_WRITE if kind == "mmap" else mmap.ACCESS_COPY
            memory = mmap.mmap(-1, dataset.data.nbytes, access=access)
            memory.write(dataset.data.tobytes())
            dataset.data = np.ndarray(dataset.data.shape, "u1", memory)
        loader = data.DataLoader(dataset, 16, num_workers=1, persistent_workers=True, **FORK)
        yield from loader
        dataset.data //= 2
        yield from loader

    assert_same_outcome(program)


@posix_only
def test_a_forked_worker_shares_a_tensor_over_shared_memory():
    def program():
        dataset = mnist()
        dataset.targets = torch.frombuffer(mmap.mmap(-1, 8 * COUNT), dtype=torch.int64)
        loader = data.DataLoader(dataset, 16, num_workers=1, persistent_workers=True, **FORK)
        yield from loader
        dataset.targets += 1
        yield from loader

    assert_same_outcome(program)


@with_and_without_workers
def test_indices_that_are_rows(workers):
    def program():
        dataset = made_up("CIFAR10", plain())
        dataset.targets = torch.tensor(dataset.targets)
        return data.DataLoader(data.Subset(dataset, (dataset.targets > 3).nonzero()), 8, **workers)

    assert_same_outcome(program, native=False)


@posix_only
def test_workers_run_if_they_share_a_setting_of_a_step():
    def program():
        mean = torch.tensor([0.5]).share_memory_()
        dataset = mnist(T.Compose([T.ToTensor(), T.Normalize(mean, [1])]))
        loader = data.DataLoader(dataset, 16, num_workers=1, persistent_workers=True, **FORK)
        yield from loader
        mean += 1
        yield from loader

    assert_same_outcome(program, native=False)


@with_and_without_workers
def test_tensors_that_move_to_shared_memory_within_a_pass(workers):
    def program():
        dataset = mnist()
        indices = torch.arange(COUNT)
        tensors = [dataset.data, dataset.targets, indices]
        others = []
        for batch in data.DataLoader(Numbered(dataset, indices), 8, **workers):
            yield batch
            if tensors:
                others += overwrite_freed_memory(tensors.pop().share_memory_())

    assert_same_outcome(program)


def test_a_sampler_with_replacement():
    dataset = mnist()
    sampler = data.RandomSampler(dataset, replacement=True)
    assert_same_outcome(lambda: data.DataLoader(dataset, 8, sampler=sampler))


@posix_only
def test_loaders_share_a_large_copy_only_while_it_is_equal():
    def program():
        dataset = mnist()
        dataset.data = dataset.data.repeat(4000, 1, 1)
        dataset.targets = dataset.targets.repeat(4000)
        options = {"num_workers": 1, "persistent_workers": True, **FORK}
        loaders = []
        for edit in 0, 0, 1:
            dataset.data[77] += edit
            sampler = data.SubsetRandomSampler([77, 5])
            loaders.append(data.DataLoader(dataset, 2, sampler=sampler, **options))
            for loader in loaders:
                yield from loader

    assert_same_outcome(program)


@with_and_without_workers
def test_parts_with_other_transforms(workers):
    def program():
        turning = T.Compose([T.RandomRotation(30), T.ToTensor()])
        parts = [mnist(drawing()), mnist(plain(), train=False), mnist(turning)]
        for size in 1, 7, 100:
            yield from data.DataLoader(data.ConcatDataset(parts), size, True, **workers)

    assert_same_outcome(program)


@pytest.mark.parametrize(
    "steps",
    [
        [T.ToTensor(), T.RandomCrop(6, 2), T.RandomHorizontalFlip()],
        [T.ToTensor(), T.RandomGrayscale(0.3)],
        [v2.ToImage(), v2.RandomGrayscale(0.3), v2.ToDtype(torch.float32, scale=True)],
    ],
    ids=range(3),
)
def test_steps_whose_results_lie_in_memory_in_several_ways(steps):
    assert_same_outcome(lambda: data.DataLoader(made_up("CIFAR10", T.Compose(steps)), 16, True))


def own_dataset(**options):
    return adapter.TorchDataset(idxmap.open_dataset("MNIST/raw")[::-1], **options)


STEPS = [augment.Crop(8, 2), augment.Flip()]
OWN_CLASSES = {
    "stand-in": lambda: adapter.MNIST(".", transform=drawing()),
    "fused": lambda: adapter.MNIST(".", transform=drawing(), fuse=True),
    "transform": lambda: own_dataset(transform=drawing()),
    "plain": lambda: own_dataset(mean=0.3, std=0.4, flatten=True, one_hot=True),
    "augment": lambda: own_dataset(augment=STEPS),
    "views": lambda: own_dataset(views=[STEPS, [], STEPS]),
    "arrays": lambda: adapter.TorchDataset(idxmap.Dataset(np.eye(COUNT)[:, None], range(COUNT))),
}


@with_and_without_workers
@pytest.mark.parametrize("name", OWN_CLASSES)
def test_idxmaps_own_classes_get_the_native_iterator(name, workers):
    def program(cut):
        return data.DataLoader(cut(OWN_CLASSES[name]()), 8, True, **workers)

    for cut in (lambda whole: whole), (lambda whole: data.Subset(whole, range(3, 30))):
        assert_same_outcome(lambda cut=cut: program(cut))
    # Asked for single samples, idxmap's own steps take a key for each.
    has_steps = name in ("augment", "views")
    for cut in (lambda whole: whole + whole), (lambda whole: Numbered(whole, [4, -1, 4])):
        assert_same_outcome(lambda cut=cut: program(cut), native=not has_steps)
    assert_same_outcome(lambda: program(lambda whole: data.Subset(whole, [-1, 2])), not has_steps)


@pytest.mark.parametrize("name", ["stand-in", "plain"])
def test_the_native_iterator_notices_a_rewritten_file(name):
    with patched():
        batches = iter(data.DataLoader(OWN_CLASSES[name](), 8))
        next(batches)
        with open("MNIST/raw/train-images-idx3-ubyte", "r+b") as file:
            file.seek(100)
            file.write(bytes(100))
        with pytest.raises(idxmap.ChangedError):
            next(batches)


def reseed(worker):
    torch.manual_seed(7)


@posix_only
@pytest.mark.parametrize(
    "options",
    [
        {"worker_init_fn": reseed},
        {"persistent_workers": True},
        {"collate_fn": list},
        {"sampler": Backwards(range(COUNT))},
    ],
    ids=lambda options: min(options),
)
def test_in_doubt_the_workers_run(options):
    def program():
        loader = data.DataLoader(mnist(drawing()), 8, num_workers=2, **FORK, **options)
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
