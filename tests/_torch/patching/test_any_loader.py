"""Random programs of loaders give the same under the patch as with torch's own iterator.

IDXMAP_TEST_SCALE=20 runs twenty times as many.
"""

import multiprocessing
import os
import random

import numpy as np
import pytest
from loaders import (
    Backwards,
    Numbered,
    T,
    assert_same_outcome,
    data,
    drawing,
    mnist,
    own_data,  # noqa: F401 (a fixture)
    plain,
    quiet_loaders,
    torch,
)

pytestmark = quiet_loaders
SCALE = int(os.environ.get("IDXMAP_TEST_SCALE", "1"))


class Program:
    """With `stays_native`, it does nothing for which torch's fetcher or a worker must run."""

    def __init__(self, seed, method, stays_native):
        self.rng = random.Random(seed)
        self.method = method
        self.stays_native = stays_native
        self.is_persistent = method and self.rng.random() < 0.4
        kinds = [plain] if self.is_persistent and stays_native else [plain, drawing]
        self.leaves = [mnist(self.rng.choice(kinds)(), train) for train in (True, False)]
        self.cuts = []
        self.samplers = []
        self.generator = self.rng.choice([None, torch.Generator().manual_seed(1)])
        # A worker sees an edit of shared memory within a pass sooner or later, by chance.
        self.may_race = method not in (None, "fork")
        self.freed = []

    def nest(self, depth):
        rng = self.rng
        if depth == 0:
            return rng.choice(self.leaves)
        if rng.random() < 0.35:
            return data.ConcatDataset([self.nest(depth - 1) for _ in range(2)])
        inner = self.nest(depth - 1)
        span = range(rng.choice([0, -len(inner)]), len(inner))
        kind = rng.choice([list, tuple, np.int64, torch.tensor, lambda _: range(len(inner))[::-1]])
        cut = rng.choice([data.Subset, data.Subset, Numbered])
        self.cuts.append(cut(inner, kind(rng.choices(span, k=rng.randint(9, 70)))))
        return self.cuts[-1]

    def sampler(self, dataset):
        count = len(dataset)
        own = self.generator
        makers = [
            lambda: data.SequentialSampler(dataset),
            lambda: data.RandomSampler(dataset),
            lambda: data.RandomSampler(dataset, True),
            lambda: data.RandomSampler(dataset, generator=own),
            lambda: data.RandomSampler(dataset, True, 70, own),
            lambda: data.RandomSampler(dataset, num_samples=2 * count + 3),
            lambda: data.SubsetRandomSampler(list(range(-2, count - 2)), own),
            lambda: data.WeightedRandomSampler(range(1, count + 1), 20),
            lambda: data.DistributedSampler(dataset, 2, 1),
        ]
        if not (self.method and self.stays_native):
            makers.append(lambda: Backwards(dataset))
        self.samplers.append(self.rng.choice(makers)())
        return self.samplers[-1]

    def loader(self, has_workers):
        rng = self.rng
        dataset = self.nest(rng.randrange(4))
        options = {"drop_last": rng.random() < 0.3, "generator": self.generator}
        if has_workers:
            options["num_workers"] = 1 if self.method == "spawn" else rng.randint(1, 3)
            options["multiprocessing_context"] = self.method
            options["persistent_workers"] = self.is_persistent
            options["prefetch_factor"] = rng.randint(1, 3)
        size = rng.choice([1, 4, 5, 40])
        return data.DataLoader(dataset, size, sampler=self.sampler(dataset), **options)

    def edit_in_place(self):
        leaf = self.rng.choice(self.leaves)
        match self.rng.randrange(3):
            case 0:
                leaf.data[::2] //= 2
            case 1:
                leaf.targets[::3] += 1
            case 2:
                for cut in self.cuts:
                    if isinstance(cut.indices, list | np.ndarray | torch.Tensor):
                        cut.indices[1:3] = cut.indices[4:6]

    def edit(self):
        rng = self.rng
        leaf = rng.choice(self.leaves)
        sampler = rng.choice(self.samplers)
        match rng.randrange(9):
            case 0:
                leaf.targets = leaf.targets.flip(0)
            case 1 if self.cuts:
                cut = rng.choice(self.cuts)
                cut.indices = [int(index) for index in cut.indices][::-1]
            case 2 if hasattr(sampler, "indices"):
                sampler.indices.reverse()
            case 3 if hasattr(sampler, "set_epoch"):
                sampler.set_epoch(rng.randrange(9))
            case 4:
                tensor = rng.choice([leaf.data, leaf.targets]).share_memory_()
                self.freed += [torch.ones_like(tensor) for _ in range(5)]
                self.may_race = bool(self.method)
            case 5 if not self.stays_native:
                leaf.data = leaf.data.flip(1)
            case 6 if not self.stays_native:
                leaf.transform = rng.choice([plain, drawing])()
            case 7 if not self.stays_native:
                leaf.transform.transforms.append(T.Normalize([1], [2]))
            case 8 if not self.stays_native:
                leaf.target_transform = rng.choice([None, abs])

    def one_pass(self, loader, second):
        rng = self.rng
        batches = iter(loader)
        yield len(batches), torch.rand(1)
        for batch in batches:
            yield batch, self.generator.get_state() if self.generator else 0
            if rng.random() < 0.2:
                self.edit()
            if rng.random() < 0.15 and not self.may_race:
                self.edit_in_place()
            if second and rng.random() < 0.04:
                yield from self.one_pass(second, None)
            if rng.random() < 0.08:
                break

    def run(self):
        loader = self.loader(has_workers=self.method)
        second = self.loader(has_workers=self.method not in (None, "spawn"))
        for _ in range(2 if self.method == "spawn" else 3):
            yield from self.one_pass(loader, second)
            self.edit_in_place()
            self.edit()
        yield from self.one_pass(second, None)


@pytest.mark.parametrize("stays_native", [True, False])
@pytest.mark.parametrize(
    ("method", "programs"), [(None, 50), ("fork", 8), ("forkserver", 3), ("spawn", 1)]
)
def test_any_nest_sampler_break_and_edit(method, programs, stays_native, monkeypatch):
    if method not in (None, *multiprocessing.get_all_start_methods()):
        pytest.skip(f"this system has no {method}")
    if method == "forkserver":  # Or each worker would take seconds to import them.
        multiprocessing.set_forkserver_preload(["torch", "torchvision"])
    if stays_native:  # These programs edit so often that plans would not pay.
        monkeypatch.setattr("idxmap._torch.serving.budget.has_credit", lambda: True)
    for number in range(programs * SCALE):
        seed = 2 * number + stays_native
        print("seed", seed)
        assert_same_outcome(lambda s=seed: Program(s, method, stays_native).run(), stays_native)
