"""A program's own small steps and wrappers: native where that is sure, and else as they are."""

import functools
import itertools
import multiprocessing
import random
import sys
import traceback
import types
import warnings

import numpy as np
import pytest
from helpers import patched, pixels, posix_only
from loaders import (
    COUNT,
    FORK,
    T,
    assert_same_outcome,
    batches_of,
    data,
    datasets,
    drawing,
    made_up,
    mnist,
    outcome,
    own_data,  # noqa: F401 (a fixture)
    plain,
    quiet_loaders,
    torch,
    v2,
    with_and_without_workers,
)

Image = pytest.importorskip("PIL.Image")
pytestmark = quiet_loaders
ORDER = np.random.default_rng(0).permutation(64)
SMALL, LARGE = np.float32(0.3), np.float64(2)
TENSOR_ORDER = torch.from_numpy(ORDER)
SETTINGS = types.SimpleNamespace(scale=3, shape=(4, 16), means=[0.25, 0.5], mean=torch.tensor(0.3))


class Wrapper(data.Dataset):
    def __init__(self, item, count=COUNT):
        self.item, self.count = item, count

    def __len__(self):
        return self.count

    def __getitem__(self, at):
        return self.item(at)


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.flatten = torch.nn.Flatten(0)
        self.register_buffer("factor", torch.tensor(0.7))

    def forward(self, x):
        return self.flatten(x) * self.factor


class Shift:
    by = 0.25

    def __call__(self, x, *, times=2):
        for _ in range(times):
            x = self.once(x)
        return x

    def once(self, x):
        return x - self.by


class Twice(Shift):
    def __call__(self, x):
        return super().__call__(x) * 2


def in_place(x):
    x -= 0.5
    x.mul_(3).clamp_(min=-1)
    return x


STEPS = [
    lambda x: 2 * x - 1,
    lambda x: (x > 0.5).float(),
    lambda x: x >= 0.5,
    lambda x: 1 / (abs(-x) * 3 + 1),
    lambda x: (x * 255).round().long(),
    lambda x: (x * 255).type(torch.LongTensor).to(torch.float64),
    lambda x: torch.clamp(x * x, 0.1, 0.8),
    lambda x: SMALL * x + LARGE,
    lambda x: (x - SETTINGS.mean) * SETTINGS.scale - SETTINGS.means[1],
    lambda x: x.view(-1),
    lambda x: x.view(x.size(0), x.shape[1] * x.shape[2]),
    lambda x: x.reshape(*SETTINGS.shape).t(),
    lambda x: x.permute(1, 2, 0),
    lambda x: x.squeeze()[None, ::2, 1:],
    lambda x: x.repeat(3, 1, 1),
    lambda x: x.expand(3, -1, -1),
    lambda x: torch.cat([x, x, x], dim=0),
    lambda x: x.view(-1)[ORDER].view(1, 8, 8),
    lambda x: x.view(1, -1)[:, TENSOR_ORDER],
    lambda x: x[0, 0, 0],
    lambda x: x.view(-1)[ORDER].view(x.size()).view(x.shape),
    lambda x: torch.where(x > 0.5, 1.0, -1.0),
    lambda x: torch.rot90(x, 1, (1, 2)).tile(2, 1, 1).repeat_interleave(2, axis=1),
    lambda x: (x, {"twice": 2 * x, "number": 2}),
    torch.flatten,
    T.Lambda(torch.flatten),
    v2.Lambda(lambda x: x + 1),
    T.Compose([lambda x: x.repeat(3, 1, 1), T.Normalize([0, 1, 2], [3, 2, 1]), T.RandomCrop(5)]),
    in_place,
    Scale(),
    Shift(),
    Shift().once,
    Twice(),
]


@pytest.mark.parametrize("step", STEPS, ids=range(len(STEPS)))
def test_arithmetic_and_changes_of_shape(step):
    before = [T.ToTensor()], [T.RandomCrop(8, 2), T.ToTensor()], [T.ToTensor(), T.RandomAffine(20)]
    for steps in before:
        assert_same_outcome(lambda s=steps: data.DataLoader(mnist(T.Compose([*s, step])), 16, True))


class Views:
    def __init__(self, base, count):
        self.base, self.count = base, count

    def __call__(self, x):
        return [self.base(x) for _ in range(self.count)]


class Named:
    def __init__(self, **pipelines):
        self.pipelines = pipelines

    def __call__(self, x):
        return {name: pipeline(x) for name, pipeline in self.pipelines.items()}


CROP, FLIP, TO_TENSOR = T.RandomCrop(8, 2), T.RandomHorizontalFlip(), T.ToTensor()


def interleaved(x):
    first, second = CROP(x), CROP(x)
    CROP(x)
    return TO_TENSOR(FLIP(second)), TO_TENSOR(FLIP(first))


def with_a_shared_start(x):
    cropped = CROP(x)
    return [TO_TENSOR(cropped), (TO_TENSOR(FLIP(cropped)), TO_TENSOR(x))]


@with_and_without_workers
@pytest.mark.parametrize(
    "transform",
    [Views(drawing(), 3), Named(a=drawing(), b=plain()), interleaved, with_a_shared_start],
    ids=range(4),
)
def test_several_views(transform, workers):
    assert_same_outcome(lambda: data.DataLoader(mnist(transform), 16, True, **workers))


def wrappers():
    base, bare, steps = mnist(drawing()), datasets.MNIST("."), drawing()
    rows = list(np.arange(COUNT)[::-1])
    soft, floats = torch.rand(COUNT, 10), np.linspace(0, 1, COUNT)
    weights, names = floats.tolist(), {label: label % 3 for label in range(10)}
    by_index = dict(enumerate(weights))
    joined = data.ConcatDataset([data.Subset(bare, range(9)), datasets.MNIST(".", False)])
    return {
        "picks": lambda at: base[rows[at]],
        "adds the index": lambda at: (*base[at], at),
        "a dictionary": lambda at: dict(zip(["x", "y"], base[at]), index=at),  # noqa: B905
        "soft labels": lambda at: (base[at][0], soft[at], floats[at], weights[at]),
        "a table of classes": lambda at: (base[at][0], names[base[at][1]], soft[base[at][1]][0]),
        "tensors": lambda at: tuple(map(torch.tensor, base[at])),
        "types": lambda at: (base[at][0], torch.tensor(weights[at]), float(at), int(soft[at][0])),
        "numbers": lambda at: (base[at % 7 + 1][0], base[at // 2][1] - 1, 0, 1.5, True),
        "a transform": lambda at: (steps(bare[at][0]), bare[at][1]),
        "a transform over a join": lambda at: (steps(joined[at][0]), joined[at][1]),
        "other spellings": lambda at: (steps(bare[at][0].copy()), soft[at, :], by_index[at]),
        "two samples": lambda at: (base[at], base[rows[at]], base[3]),
    }


@with_and_without_workers
@pytest.mark.parametrize("number", range(12))
def test_wrappers(number, workers):
    def program():
        item = list(wrappers().values())[number]
        yield from data.DataLoader(Wrapper(item), 16, True, **workers)
        part = data.Subset(Wrapper(item), np.arange(20))
        yield from data.DataLoader(data.ConcatDataset([part, Wrapper(item, 5)]), 8, True, **workers)

    assert_same_outcome(program)


class OwnMNIST(datasets.MNIST):
    def __getitem__(self, index):
        image, target = self.data[index], int(self.targets[index])
        image = Image.fromarray(image.numpy())
        if self.transform is not None:
            image = self.transform(image)
        if self.target_transform:
            target = self.target_transform(target)
        return image, target, index


class OwnCIFAR(datasets.CIFAR10):
    def __getitem__(self, index):
        image = Image.fromarray(self.data[index])
        return self.transform(image), self.transform(image), self.targets[index]


class OwnSVHN(datasets.SVHN):
    def __getitem__(self, index):
        image = Image.fromarray(np.transpose(self.data[index], (1, 2, 0)))
        return self.transform(image), int(self.labels[index])


class Indexed(datasets.MNIST):
    def __getitem__(self, index):
        return *super().__getitem__(index), index


class Spelled(datasets.MNIST):
    def __len__(self):
        return min(self.data.shape[0], self.data.size(0))

    def __getitem__(self, index):
        image, target = datasets.MNIST.__getitem__(self, index)
        return image, target, self.transform != None  # noqa: E711


SUBCLASSES = [
    ("MNIST", Spelled),
    ("MNIST", OwnMNIST),
    ("CIFAR10", OwnCIFAR),
    ("SVHN", OwnSVHN),
    ("MNIST", Indexed),
]


@with_and_without_workers
@pytest.mark.parametrize(("name", "cls"), SUBCLASSES)
def test_subclasses(name, cls, workers):
    def program():
        dataset = made_up(name, drawing(), cls)
        for batch in data.DataLoader(data.Subset(dataset, range(-9, 30)), 8, True, **workers):
            yield batch
            dataset.data[::2] //= 2
            dataset.data = dataset.data[np.arange(COUNT)[::-1].copy()]

    assert_same_outcome(program)


@posix_only
def test_a_length_that_grows_between_the_passes_of_persistent_workers():
    def program():
        base = mnist()
        dataset = Wrapper(lambda at: base[at], 8)
        loader = data.DataLoader(dataset, 8, True, num_workers=1, persistent_workers=True, **FORK)
        for dataset.count in 8, 16:
            yield from loader

    assert_same_outcome(program)


@with_and_without_workers
@pytest.mark.parametrize("length", [10**12, sys.maxsize])
def test_a_dataset_that_repeats_without_end(length, workers):
    def program():
        base = mnist(drawing())
        for count in COUNT, length:
            loader = data.DataLoader(Wrapper(lambda at: base[at % COUNT], count), 16, **workers)
            yield from itertools.islice(loader, 4)

    assert_same_outcome(program, native=not workers)


def test_a_dataset_with_an_object_that_has_odd_ways():
    class Secretive(type):
        def __getattribute__(cls, name):
            raise AttributeError(name)

    dataset = Wrapper(lambda at: at)
    dataset.other = Secretive("Other", (), {})()
    assert_same_outcome(lambda: data.DataLoader(dataset, 16), native=False)


def test_a_target_transform():
    def program():
        dataset = mnist(drawing())
        for dataset.target_transform in (lambda y: y - 1), torch.tensor, float:
            yield from data.DataLoader(dataset, 16)

    assert_same_outcome(program)


FACTOR = 2


def by_a_global(x):
    return x * FACTOR


@posix_only
@pytest.mark.parametrize("method", ["forkserver", "spawn"])
def test_workers_that_import_the_program_anew(method, monkeypatch):
    multiprocessing.set_forkserver_preload(["torch", "torchvision"])
    monkeypatch.setitem(globals(), "FACTOR", 3)  # Their own is 2.
    options = {"num_workers": 1, "multiprocessing_context": method}
    portable = made_up("CIFAR10", Views(drawing(), 2), OwnCIFAR)
    assert_same_outcome(lambda: data.DataLoader(portable, 16, **options))
    other = mnist(T.Compose([T.ToTensor(), by_a_global]))
    assert_same_outcome(lambda: data.DataLoader(other, 16, **options), native=False)


EDITABLE = """
import functools, types, numpy as np, torch
from torchvision import transforms as T
factor, config = 2, types.ModuleType("config")
config.offset = 1
order, means, mean = np.arange(64), [0.1, 0.2], torch.tensor([0.5])
def make(amount):
    def closed(x, default=3, *, option=4):
        return x * amount + default - option
    return closed
closed = make(5)
class Base:
    shared = 6
    def method(self, x):
        return x / self.shared
class Step(Base, torch.nn.Module):
    def forward(self, x):
        x = closed(super().method(x)) * factor + config.offset + self.own - means[0] - mean[0]
        for step in self.steps:
            x = step(x)
        return x.view(-1)[order][: len(means) + abs(-9)]
step = Step()
step.own, step.steps = 7, [T.Normalize([1], [2])]
class Wrapper(torch.utils.data.Dataset):
    def __len__(self):
        return 40
    def __getitem__(self, at):
        return step(self.base[self.rows[at]][0]), self.labels[at]
wrapper = Wrapper()
wrapper.rows, wrapper.labels = list(range(40)), torch.arange(40)
"""


@with_and_without_workers
@pytest.mark.parametrize(
    "edit",
    [
        "factor += 1",
        "factor = 2.5",
        "config.offset = 0",
        "order[:2] = 1, 0",
        "order = order[::-1].copy()",
        "means[0] = 9",
        "means.append(0)",
        "mean += 1",
        "mean.numpy()[0] = 4",
        "mean.data = torch.ones(1)",
        "closed.__closure__[0].cell_contents = 0",
        "closed.__defaults__ = (0,)",
        "closed.__kwdefaults__['option'] = 0",
        "closed = make(1)",
        "Base.method.__code__ = (lambda self, x: x).__code__",
        "Base.method = lambda self, x: -x",
        "Base.shared = 1",
        "Step.shared = 1",
        "step.shared = 1",
        "Step.own = property(lambda self: torch.rand(()))",
        "step.own = 0",
        "step.forward = torch.neg",
        "step.register_forward_hook(lambda *given: given[2] + torch.rand(()))",
        "step.steps.append(T.RandomHorizontalFlip())",
        "step.steps[0].std[0] = 5",
        "len = lambda values: 0",
        "abs = lambda value: 0",
        "wrapper.rows.reverse()",
        "wrapper.rows[-1] = np.int8(3)",
        "wrapper.labels *= 2",
        "wrapper.labels.data = wrapper.labels.float()",
        "wrapper.labels.resize_(4000).fill_(3)",
        "wrapper.labels = [str(at) for at in range(40)]",
        "wrapper.base.transform = T.Compose([T.RandomCrop(8, 1), T.ToTensor()])",
        "wrapper.__class__ = type('Other', (Wrapper,), {'__getitem__': lambda self, at: at})",
        "Wrapper.__getitem__ = lambda self, at: self.base[at]",
    ],
)
def test_an_edit_shows_when_it_would_under_python(edit, workers):
    def program(edit):
        names = {"__name__": "program"}
        exec(EDITABLE, names)
        names["wrapper"].base = mnist()
        for number, batch in enumerate(data.DataLoader(names["wrapper"], 10, **workers)):
            yield batch
            if number == 1:
                exec(edit, names)

    assert_same_outcome(lambda: program(edit), native=bool(workers))


def test_that_program_is_native_while_it_is_not_edited():
    names = {"__name__": "program"}
    exec(EDITABLE, names)
    names["wrapper"].base = mnist()
    assert_same_outcome(lambda: data.DataLoader(names["wrapper"], 10))


def unsound_items(log):
    base = mnist(drawing())
    calls = 0
    special = 3
    mixed = [*range(COUNT - 1), None]
    table = torch.zeros(COUNT, 2, dtype=torch.int64)

    def counts(at):
        nonlocal calls
        calls += 1
        return *base[at], calls

    def catches(at):
        try:
            if at == 7:
                return base[0]
        except BaseException:
            pass
        return base[at]

    def matches(at):
        match at:
            case 7:
                return base[0]
        return base[at]

    def imports(at):
        import random

        return *base[at], random.random()

    def edits_an_alias(at):
        image = base[at][0]
        flat = image.view(-1)
        image *= 2
        return flat

    def edits_a_row(at):
        row = table[at]
        row += 1
        return base[at][0], row

    class Noting:
        @property
        def value(self):
            log.append("property")
            return 1

        def __getattr__(self, name):
            log.append(name)
            return 2

        def __bool__(self):
            log.append("bool")
            return True

    noting = Noting()
    plain_part, marked_part = (lambda at: (base[at][0], False)), (lambda at: (base[at][0], True))
    flagged = Wrapper(plain_part, 3) + Wrapper(marked_part, 2) + Wrapper(plain_part, 35)
    return [
        counts,
        catches,
        matches,
        imports,
        edits_an_alias,
        edits_a_row,
        lambda at: base[0 if at is special else at],
        lambda at: (base[at][0], -1 if mixed[at] is None else mixed[at]),
        lambda at: (*base[at], len(f"{at}")),
        lambda at: (*base[at], len("%s" % at)),  # noqa: UP031
        lambda at: (*base[at], at in (3, 17)),
        lambda at: (*base[at], {3: 1}.get(at, 0)),
        lambda at: (*base[at], at.__class__ == int),  # noqa: E721
        lambda at: (*base[at], isinstance(at, int)),
        lambda at: (*base[at], noting.value),
        lambda at: (*base[at], noting.other),
        lambda at: (*base[at], 1 if noting else 0),
        lambda at: (*base[at], log.append(at) or 0),
        lambda at: (*base[at], print(at) or 0),
        lambda at: (*base[at], random.random(), np.random.rand()),
        lambda at: (*base[at], at * 2**70 % 5),
        lambda at: base[at][0] + torch.rand(1),
        lambda at: base[at][0] - base[at][0].mean(),
        lambda at: base[at][0] + base[0][0],
        lambda at: torch.add(base[at][0], 0.1, alpha=0.3).exp(),
        lambda at: (flagged[at][0], 1 if flagged[at][1] is True else 0),
        functools.partial(lambda extra, at: (*base[at], extra), 1),
    ]


@pytest.mark.parametrize("number", range(27))
def test_code_that_cannot_be_traced_runs_exactly_as_often(number, capsys):
    def program():
        random.seed(0)
        np.random.seed(0)
        log = []
        loader = data.DataLoader(Wrapper(unsound_items(log)[number]), 16, True)
        yield from (*loader, *loader)
        yield [repr(log), capsys.readouterr().out, random.random(), np.random.rand()]

    assert_same_outcome(program, native=False)


def test_a_length_of_the_programs_own_is_asked_for_as_often():
    def program():
        log = []

        class Noting(Wrapper):
            def __len__(self):
                log.append(0)
                return COUNT

        base = mnist()
        yield from data.DataLoader(Noting(lambda at: base[at]), 16, True)
        yield len(log)

    assert_same_outcome(program, native=False)


@pytest.mark.parametrize("name", ["__getitems__", "__getattr__"])
def test_a_wrapper_that_torch_does_not_ask_for_single_samples(name):
    base = mnist()
    methods = {
        "__getitems__": lambda self, indices: [base[0] for _ in indices],
        "__getattr__": lambda self, name: getattr(data.Subset(base, range(COUNT)[::-1]), name),
    }
    cls = type("Own", (Wrapper,), {name: methods[name]})
    assert_same_outcome(lambda: data.DataLoader(cls(lambda at: base[at]), 16), native=False)


@pytest.mark.parametrize("kind", [np.int32, np.int64, torch.tensor])
def test_an_index_keeps_its_type(kind):
    dataset = made_up("MNIST", plain(), Indexed)
    indices = kind([3, 1, 2])
    is_int64 = kind is not np.int32
    assert_same_outcome(lambda: data.DataLoader(data.Subset(dataset, indices), 2), is_int64)
    assert_same_outcome(lambda: data.DataLoader(dataset, 2, sampler=indices), is_int64)


@with_and_without_workers
@pytest.mark.parametrize("fault", ["row", "label", "view", "type"])
def test_an_error_comes_from_the_programs_own_line(fault, workers):
    base = mnist(drawing())
    rows = [*range(20), COUNT + 1, *range(19)]
    classes = dict.fromkeys(range(9), 0)
    items = {
        "row": lambda at: base[rows[at]],
        "label": lambda at: (base[at][0], classes[base[at][1]]),
        "view": lambda at: base[at][0].view(7),
        "type": lambda at: base[at][0].long().div_(2),
    }

    def program():
        with pytest.raises((LookupError, RuntimeError)) as caught:
            yield from batches_of(data.DataLoader(Wrapper(items[fault]), 4, **workers))
        text = "".join(traceback.format_exception(caught.value))
        lines = [line for line in text.splitlines() if __file__ in line]
        yield [caught.type.__name__, text.strip().splitlines()[-1], *lines]

    assert_same_outcome(program, native=False)


def test_a_warning_of_torchs_comes_from_the_programs_own_line():
    def program():
        base = mnist(drawing())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("default")
            yield from data.DataLoader(Wrapper(lambda at: torch.tensor(base[at][0])), 16)
        assert len(caught) == 1
        yield [str(caught[0].message), caught[0].filename, caught[0].lineno]

    assert_same_outcome(program)


def test_a_debugger_stops_in_each_real_call():
    def step(x):
        return 2 * x

    def note(frame, event, _):
        if frame.f_code is step.__code__:
            seen.append(type(frame.f_locals["x"]))

    seen = []
    before = sys.gettrace()
    with patched():
        sys.settrace(note)
        try:
            list(data.DataLoader(mnist(T.Compose([T.ToTensor(), step])), 16))
        finally:
            sys.settrace(before)
    assert seen == [torch.Tensor] * COUNT


def test_a_dataset_that_reaches_none_of_ours_is_left_alone():
    images, steps = pixels(COUNT, 8, 8), plain()
    dataset = Wrapper(lambda at: steps(Image.fromarray(images[at])))
    with patched():
        assert type(iter(data.DataLoader(dataset, 8))).__module__.startswith("torch.")


def test_tracing_leaves_the_programs_objects_as_they_were():
    step = Shift()
    loader = data.DataLoader(mnist(T.Compose([T.ToTensor(), step])), 16)
    objects = step, Shift, loader, loader.dataset, sys.modules[__name__]
    before = [list(vars(each)) for each in objects]
    with patched():
        outcome(lambda: loader)
    assert [list(vars(each)) for each in objects] == before
