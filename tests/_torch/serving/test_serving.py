"""Stand-ins and patched classes in a DataLoader, against torchvision's own in the same one."""

import contextlib
import copy
import inspect
import multiprocessing
import random
import re
import threading
import warnings
from collections.abc import Sequence

import numpy as np
import pytest
from helpers import patched, pixels, posix_only, put, run_python

import idxmap

torch = pytest.importorskip("torch")
vision = pytest.importorskip("torchvision")
v2 = pytest.importorskip("torchvision.transforms.v2")
Image = pytest.importorskip("PIL.Image")
adapter = pytest.importorskip("idxmap.torch")
v1, data = vision.transforms, torch.utils.data

with warnings.catch_warnings(action="ignore"):
    DEPRECATED_TO_TENSOR = v2.ToTensor()


def usual():
    return v1.Compose([v1.ToTensor(), v1.Normalize([0.1307], torch.tensor([0.3081]))])


@pytest.fixture
def root(tmp_path):
    for split in "train", "t10k":
        put(tmp_path / f"MNIST/raw/{split}-images-idx3-ubyte", pixels(50, 17, 20))
        put(tmp_path / f"MNIST/raw/{split}-labels-idx1-ubyte", pixels(50) % 10)
    put(tmp_path / "QMNIST/raw/qmnist-train-images-idx3-ubyte", pixels(50, 17, 20))
    put(tmp_path / "QMNIST/raw/qmnist-train-labels-idx2-int", pixels(50, 8).astype("i4"))
    return tmp_path


def described(value):
    """Types, shapes and bits, all the way down."""
    if isinstance(value, torch.Tensor):
        bits = value.as_subclass(torch.Tensor).flatten().contiguous().view(torch.uint8)
        return type(value), value.dtype, tuple(value.shape), bits.numpy().tobytes()
    if isinstance(value, list | tuple):
        return type(value), [*map(described, value)]
    if isinstance(value, dict):
        return type(value), described(list(value.items()))
    if isinstance(value, Image.Image):
        return type(value), value.mode, value.size, value.tobytes()
    return type(value), value


def assert_no_difference(program):
    """`program(module)` gives batches: from torchvision's datasets, patched or not, or ours."""

    def result(module):
        for seed in torch.manual_seed, np.random.seed, random.seed:
            seed(0)
        made = list(program(module))
        return described([made, torch.get_rng_state(), np.random.rand(), random.random()])

    expected = result(vision.datasets)
    assert result(adapter) == expected
    with patched():
        assert result(vision.datasets) == expected
    with patched():
        assert result(adapter) == expected


@pytest.fixture
def only_native(monkeypatch):
    """Our classes fail if they make a single sample."""

    def refuse(self, index):
        raise AssertionError("image by image")

    # Only the body is replaced: a class with another __getitem__ would not be native at all.
    monkeypatch.setattr(inspect.unwrap(adapter.MNIST.__getitem__), "__code__", refuse.__code__)


EXACT = [
    [v1.ToTensor()],
    [DEPRECATED_TO_TENSOR],
    [v1.PILToTensor()],
    [usual()],
    [v2.ToImage()],
    [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize([0.5], [0.3], True)],
    [v2.PILToTensor(), v2.ToDtype(torch.float64), v2.Pad(1, 0.25)],
    [v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True), v2.Pad(2, 0.5), v2.ToPureTensor()],
    [v1.PILToTensor(), v1.ConvertImageDtype(torch.float16)],
    [v2.ToImage(), v2.ToDtype({vision.tv_tensors.Image: torch.int64}), v2.Pad([1], 7)],
    [v1.Pad((1, 2, 3, 4), 9), v1.CenterCrop(15), v1.ToTensor(), v1.Pad(2, 1), v1.Normalize(0.2, 3)],
    [usual(), v2.Pad((2, -1)), v1.Normalize(1, 2), v2.CenterCrop((20, 9))],
    [v1.CenterCrop((22, 23)), v1.ToTensor()],
]


@pytest.mark.parametrize("steps", EXACT, ids=range(len(EXACT)))
@pytest.mark.parametrize("collate", [None, lambda samples: samples], ids=["default", "own"])
def test_known_steps_are_native_and_the_same(root, only_native, steps, collate):
    for compose in v1.Compose, v2.Compose:
        transform = compose(steps)
        assert "Batches: native" in repr(adapter.MNIST(root, transform=transform))
        assert_no_difference(
            lambda m, t=transform: data.DataLoader(
                m.MNIST(root, transform=t), 16, True, collate_fn=collate
            )
        )


def test_single_samples_are_noticed(root, only_native):
    with pytest.raises(AssertionError, match="image by image"):
        list(data.DataLoader(adapter.MNIST(root, transform=usual(), fuse=False)))


def test_the_default_loader_gets_the_batch_unsplit(root, monkeypatch):
    part, _ = data.random_split(
        data.Subset(adapter.MNIST(root, transform=usual()), range(40)), [30, 10]
    )
    part[0]  # The trial of the plan splits a batch.
    monkeypatch.setattr(torch, "unbind_copy", lambda *_: pytest.fail("split"))
    assert sum(len(y) for _, y in data.DataLoader(part, 8)) == 30


class Inverted(v1.ToTensor):
    def __call__(self, image):
        return 1 - super().__call__(image)


def hooked():
    transform = v1.Normalize(0, 1)
    transform.register_forward_hook(lambda module, given, made: made + torch.rand(1))
    return transform


def on_pillow(image):
    """Writes into the image, which only works if it is Pillow's and its own."""
    assert type(image) is Image.Image
    image.load()[0, 0] = image.getpixel((3, 2))
    return image


def noisy(x):
    return x + torch.rand(1) + np.random.rand() + random.random()


def layout_and_sum(x):
    return torch.tensor([x.is_contiguous(), (x / 7).sum()])


NATIVE = "native, unless"
CROP = v1.RandomCrop(16, 2)
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
COLOUR = v1.Normalize((0.1, 0.2, 0.3), (0.4, 0.5, 0.6))
# The steps, and what the repr says of the batches.
PIPELINES = [
    ([v1.Resize(9), usual()], NATIVE),
    ([v1.RandomAffine(15), v1.Compose([CROP, v1.Compose([usual()])])], NATIVE),
    ([v1.Grayscale(3), v1.RandomResizedCrop(12), v1.ToTensor(), COLOUR, v1.Pad(1, 2)], NATIVE),
    ([v2.RGB(), v2.RandomHorizontalFlip(), *FLOATS], NATIVE),
    ([v1.Pad(2, padding_mode="edge"), v1.ToTensor()], NATIVE),
    ([v1.ToTensor(), CROP, v1.RandomVerticalFlip(), v1.Normalize(1, 2)], NATIVE),
    ([v2.ToImage(), v2.RandomCrop(16, 3, padding_mode="reflect"), FLOATS[1]], NATIVE),
    ([usual(), v1.RandomHorizontalFlip(), v1.RandomCrop(9)], NATIVE),
    ([usual(), CROP], NATIVE),
    ([v1.ToTensor(), v1.Resize(9), v1.Normalize(1, 2)], NATIVE),
    ([CROP, usual(), v1.RandomAffine(15, (0.1, 0.1), fill=-1), CROP], NATIVE),
    ([v2.RGB(), v2.ToImage(), v2.Resize(12), v2.RandomRotation(30), FLOATS[1]], NATIVE),
    ([v1.ToTensor(), v1.RandomRotation(30), layout_and_sum], "native up to RandomRotation"),
    ([v1.ToTensor(), v1.Resize(9, antialias=False)], "up to ToTensor, since Resize"),
    ([v1.ToTensor(), v1.RandomErasing(value="random")], "since RandomErasing [^.]*$"),
    ([v1.ToTensor(), v1.RandomErasing(), torch.flatten], "up to RandomErasing, since flatten"),
    ([v1.ColorJitter(0.5), CROP, usual(), v1.RandomErasing()], NATIVE),
    ([v1.ToTensor(), v1.Lambda(torch.flatten)], "native up to ToTensor, since Lambda is not a"),
    ([usual(), lambda x: x.view(-1)[torch.arange(339, -1, -1)]], "native up to Normalize"),
    ([v1.ToTensor(), torch.bernoulli], "native up to ToTensor, since bernoulli is not a"),
    ([v1.ToTensor(), lambda x: x.gt_(0.5), v1.Normalize(1, 2)], "native up to ToTensor"),
    ([v1.ToTensor(), lambda x: (x, {"twice": 2 * x})], "native up to ToTensor"),
    ([*FLOATS, lambda x: (x, x.flip(1)), v2.Normalize([1], [2])], "native up to ToDtype"),
    ([CROP, usual(), noisy], "image by image, native up to Normalize, since noisy"),
    ([v1.Resize(20), on_pillow, usual()], "native up to Resize, since on_pillow"),
    ([v2.RGB(), CROP, on_pillow, *FLOATS], "native up to RandomCrop, since on_pillow"),
    ([lambda image: image.convert("RGB"), v1.ToTensor(), COLOUR], "image by image, since <lambda>"),
    ([lambda image: image.convert("1"), usual()], "image by image, since <lambda>"),
    ([v1.GaussianBlur(3), CROP, *FLOATS], "image by image, since GaussianBlur is not a"),
    ([np.array, v1.ToTensor()], "image by image, since array"),
    ([v1.ToTensor(), v1.CenterCrop(9), layout_and_sum], "native up to CenterCrop"),
    ([v2.RGB(), *FLOATS, layout_and_sum], "native up to ToDtype"),
    ([v1.ToTensor(), CROP, v1.RandomHorizontalFlip(), layout_and_sum], "native up to RandomCrop"),
    ([v2.ToImage(), v1.RandomVerticalFlip(0.05)], "up to ToImage, since RandomVerticalFlip"),
    ([Inverted()], "image by image, since Inverted is not a known step"),
    ([v1.ToTensor(), hooked()], "up to ToTensor, since Normalize is not a known step"),
    ([v1.ToTensor(), v2.Normalize([0, 1, 2], [1, 1, 1])], "number of channels"),
]
each_pipeline = pytest.mark.parametrize(("steps", "words"), PIPELINES, ids=range(len(PIPELINES)))


@each_pipeline
def test_any_pipeline_in_batches_and_singly(root, steps, words):
    for compose in v1.Compose, v2.Compose:
        transform = compose(steps)
        assert re.search(f"Batches: .*{words}", repr(adapter.MNIST(root, transform=transform)))

        def program(module, transform=transform):
            dataset = module.MNIST(root, transform=transform)
            yield from data.DataLoader(dataset, 16, True)
            yield from data.DataLoader(dataset, 3, sampler=[4, 2, 0, 7, -1, 7], collate_fn=list)
            yield from (dataset[index] for index in (3, -2, np.int8(5), torch.tensor(49)))

        assert_no_difference(program)


@each_pipeline
def test_fuse_true_gives_the_same_or_names_the_step(root, steps, words):
    transform = v1.Compose(steps)
    if words != NATIVE:
        with pytest.raises(ValueError, match=r"fuse=True, but \S+ (is not|changes|lays out|gives)"):
            adapter.MNIST(root, transform=transform, fuse=True)
        return

    def program(module):
        options = {"fuse": True} if module is adapter else {}
        dataset = module.MNIST(root, transform=transform, **options)
        yield from data.DataLoader(dataset, 16, True)
        yield dataset[3]

    assert_no_difference(program)


@each_pipeline
def test_torch_dataset_gives_a_transform_what_torchvision_does(root, steps, words):
    options = {"transform": v1.Compose(steps), "target_transform": float}

    def program(module):
        if module is adapter:
            dataset = adapter.TorchDataset(idxmap.open_dataset(root / "MNIST")[::-2], **options)
        else:
            dataset = data.Subset(module.MNIST(root, **options), range(49, -1, -2))
        yield from data.DataLoader(dataset, 8, True)
        yield dataset[-1]

    assert_no_difference(program)


@pytest.mark.parametrize("transform", [None, v1.Resize(9), v1.Compose([v2.RGB(), CROP])], ids=str)
def test_pillow_images_as_samples(root, transform):
    def program(module):
        dataset = module.MNIST(root, transform=transform)
        yield from dataset
        yield from data.DataLoader(dataset, 8, collate_fn=list)
        dataset[0][0].paste(9, (0, 0, 5, 5))
        yield dataset.data

    assert_no_difference(program)


def test_known_steps_are_not_called_for_each_sample(root, monkeypatch):
    """Neither those before an unknown step, nor `ToTensor` and `Normalize` after it."""
    transform = v1.Compose([v1.Resize(20), on_pillow, usual()])
    dataset = adapter.MNIST(root, transform=transform)
    first = dataset[0]
    for function in "resize", "to_tensor", "normalize":
        monkeypatch.setattr(v1.functional, function, lambda *_: pytest.fail("called"))
    assert described(dataset[0]) == described(first)
    for wrapped in dataset, dataset + dataset, Forwarding(dataset):
        assert len(list(data.DataLoader(wrapped, 10))) == len(wrapped) / 10


@pytest.mark.parametrize("first", [v1.Resize(20), CROP], ids=["fixed", "random"])
def test_the_programs_functions_are_called_as_torchvision_calls_them(root, first):
    def program(module):
        calls = []

        def note(value):
            calls.append(value if isinstance(value, int) else value.clone())
            if len(calls) == 40:
                raise IndexError("the program's own")
            return noisy(value)

        for tail in [note], []:
            transform = v1.Compose([first, v1.ToTensor(), *tail])
            dataset = module.MNIST(root, transform=transform, target_transform=note)
            repr(dataset)
            with contextlib.suppress(IndexError):
                yield from data.DataLoader(dataset, 8)
        yield calls

    assert_no_difference(program)


def test_a_patched_method_is_not_tried(root, monkeypatch):
    calls = []
    monkeypatch.setattr(v1.Normalize, "forward", lambda _, x: calls.append(x) or x)
    list(data.DataLoader(adapter.MNIST(root, transform=usual()), 8))
    assert len(calls) == 50


def test_an_error_of_a_known_step_is_torchvisions(root):
    transform = v1.Compose([v1.RandomHorizontalFlip(), v1.RandomCrop(30), v1.ToTensor()])
    for module in adapter, vision.datasets:
        with pytest.raises(ValueError, match="Required crop size"):
            next(iter(data.DataLoader(module.MNIST(root, transform=transform), 8)))


@pytest.mark.parametrize("fuse", [None, True])
def test_planning_leaves_the_generator_to_other_threads(root, monkeypatch, fuse):
    """Another thread draws while a step is on trial."""
    drawn = []
    normalize = v1.functional.normalize

    def interrupted(*arguments):
        thread = threading.Thread(target=lambda: drawn.append(torch.rand(1)))
        thread.start()
        thread.join()
        return normalize(*arguments)

    monkeypatch.setattr(v1.functional, "normalize", interrupted)
    transform = v1.Compose([v1.RandomAffine(9), v1.RandomResizedCrop(9), usual()])
    torch.manual_seed(0)
    assert "Batches: native" in repr(adapter.MNIST(root, transform=transform, fuse=fuse))
    drawn.append(torch.rand(1))
    assert len(drawn) > 1
    torch.manual_seed(0)
    assert drawn == [torch.rand(1) for _ in drawn]


def test_datasets_that_share_a_transform(root):
    def program(module):
        transform = v1.Compose([CROP, usual()])
        both = [module.MNIST(root, train, transform) for train in (True, False)]
        for size in 16, 9:
            transform.transforms[0] = v1.RandomCrop(size)
            yield from zip(*(data.DataLoader(each, 8, True) for each in both), strict=True)
            yield from data.DataLoader(data.StackDataset(*both), 8)
            yield from data.DataLoader(data.ConcatDataset(both), 8, True)

    assert_no_difference(program)


def test_a_transform_that_is_replaced_for_each_sample(root):
    def program(module):
        dataset = module.MNIST(root)
        for step in range(160):
            if step < 80:
                dataset.transform = v1.Compose([v1.RandomRotation((step, step)), v1.ToTensor()])
            yield dataset[step % 50]

    assert_no_difference(program)


def test_a_deep_copy_of_all_attributes(root):
    def program(module):
        dataset = module.MNIST(root, transform=usual())
        yield dataset[0]
        vars(dataset).update(copy.deepcopy(vars(dataset)))
        dataset.targets[0] = 77
        dataset.data[0] = 5
        yield from (dataset[0], *data.DataLoader(dataset, 8))

    assert_no_difference(program)


def summed(batch, collate_fn_map):
    return sum(batch[1:], batch[0])


@pytest.mark.parametrize(
    "kind", [tuple, int, torch.Tensor, vision.tv_tensors.Image, (str, Sequence)], ids=str
)
def test_the_programs_own_rules_of_collation(root, monkeypatch, kind):
    monkeypatch.setitem(data._utils.collate.default_collate_fn_map, kind, summed)
    assert_no_difference(lambda m: data.DataLoader(m.MNIST(root, transform=v2.ToImage()), 8))


def test_a_rule_of_collation_from_before_the_import(root):
    code = """
        import sys, torch
        torch.utils.data._utils.collate.default_collate_fn_map[int] = lambda batch, **_: "own"
        import idxmap, idxmap.torch
        dataset = idxmap.torch.TorchDataset(idxmap.open_dataset(sys.argv[1]))
        print(next(iter(torch.utils.data.DataLoader(dataset, 4)))[1])
    """
    assert run_python(code, root / "MNIST").strip() == "own"


@pytest.mark.parametrize("fuse", [None, False])
def test_indices_as_an_iterator(root, fuse):
    def program(module):
        options = {"fuse": fuse} if module is adapter else {}
        dataset = module.MNIST(root, transform=v1.Compose([CROP, usual()]), **options)
        drawing = (int(torch.randint(50, ())) for _ in range(4))
        return data.DataLoader(dataset, batch_sampler=[iter([3, 1]), iter([2, -1]), drawing])

    assert_no_difference(program)


def filtering(samples):
    assert (type(samples), type(samples[0])) == (list, tuple)
    samples.sort(key=lambda sample: sample[1])
    samples[0][0].zero_()
    return data.default_collate(samples[:1] + [sample for sample in samples[1:] if sample[1] % 2])


class Forwarding(data.Dataset):
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def __len__(self):
        return len(self.inner)

    def __getitem__(self, index):
        return self.inner[index][0], index


def forwarding_without_a_frame(inner):
    """As a proxy that is written in C does."""
    wrapper = Forwarding(inner)
    wrapper.__getitems__ = getattr(inner, "__getitems__", None)
    return wrapper


class OwnSubset(data.Subset):
    def __getitems__(self, indices):
        if hasattr(self.dataset, "__getitems__"):
            return self.dataset.__getitems__([self.indices[i] for i in indices])
        return [self[i] for i in indices]


LOADERS = {
    "proxy": lambda ds: data.DataLoader(forwarding_without_a_frame(ds), 8),
    "own subset": lambda ds: data.DataLoader(OwnSubset(ds, [4, 2]), 8),
    "own subset of forwarding": lambda ds: data.DataLoader(OwnSubset(Forwarding(ds), [4, 2]), 8),
    "random_split": lambda ds: data.DataLoader(data.random_split(ds, [0.7, 0.3])[0], 8, True),
    "tensor indices": lambda ds: data.DataLoader(data.Subset(ds, torch.tensor([3, -1, 3, -50])), 3),
    "concat": lambda ds: data.DataLoader(data.ConcatDataset([ds, ds]), 8, True),
    "stack": lambda ds: data.DataLoader(data.StackDataset(ds, Forwarding(ds)), 8),
    "weighted": lambda ds: data.DataLoader(
        ds, 8, sampler=data.WeightedRandomSampler(range(50), 30)
    ),
    "batch_sampler": lambda ds: data.DataLoader(ds, batch_sampler=[np.array([4, 2]), (9,)]),
    "unbatched": lambda ds: data.DataLoader(ds, None),
    "filtering": lambda ds: data.DataLoader(ds, 8, collate_fn=filtering),
    "forwarding": lambda ds: data.DataLoader(Forwarding(ds), 8),
    "subset of forwarding": lambda ds: data.DataLoader(data.Subset(Forwarding(ds), [5, 1]), 8),
}


@pytest.mark.parametrize("loader", LOADERS.values(), ids=LOADERS)
def test_any_way_of_loading(root, loader):
    assert_no_difference(lambda m: loader(m.MNIST(root, transform=usual())))


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_workers(root, method):
    options = {"num_workers": 1 + (method == "fork"), "multiprocessing_context": method}

    def program(module):
        dataset = module.MNIST(root, transform=v1.Compose([CROP, usual()]))
        next(iter(data.DataLoader(dataset)))
        dataset.targets[3] = 77
        yield from data.DataLoader(data.random_split(dataset, [49, 1])[0], 8, True, **options)

    assert_no_difference(program)


@posix_only
@pytest.mark.parametrize(
    "steps",
    [
        [v1.Resize(300), v1.ToTensor()],
        [v2.ToImage(), v2.ToDtype(torch.bfloat16, scale=True)],
        [CROP, v1.ToTensor(), noisy],
    ],
    ids=["large", "bfloat16", "tail"],
)
def test_any_batch_comes_whole_and_writable_from_a_worker(root, steps):
    def program(module):
        dataset = module.MNIST(root, transform=v1.Compose(steps))
        for x, y in data.DataLoader(dataset, 16, num_workers=1, multiprocessing_context="fork"):
            yield x.neg_(), y.neg_()

    assert_no_difference(program)


@pytest.mark.parametrize("index", [50, -51, 1.5])
def test_a_wrong_index_fails_alike(root, index):
    for module in adapter, vision.datasets:
        with pytest.raises(IndexError):
            list(data.DataLoader(module.MNIST(root, transform=usual()), 2, sampler=[0, index]))


@pytest.mark.parametrize("compat", [True, False])
def test_targets(root, only_native, compat):
    for change in None, str, lambda y: y + torch.rand(1):
        assert_no_difference(
            lambda m, change=change: data.DataLoader(
                m.QMNIST(root, compat=compat, transform=usual(), target_transform=change), 8
            )
        )


@pytest.mark.parametrize(
    "edit",
    [
        "ds.data[9:] //= 2",
        "ds.data.numpy()[9:] = 3",
        "ds.data = ds.data.flip(2)",
        "patch.setitem(torch.nn.modules.module._global_forward_hooks, 0, lambda *_: torch.rand(1))",
        "ds.data = ds.data.transpose(1, 2)",
        "ds.data.transpose_(1, 2)",
        "ds.data.share_memory_(); ds.data += 1",
        "ds.targets[ds.targets > 4] = 0",
        "ds.targets = [y % 2 for y in ds.targets.tolist()]",
        "ds.targets = ds.targets.numpy()[::-1]",
        "ds.targets = ds.targets / 2",
        "ds.target_transform = float",
        "ds.transform = v1.PILToTensor()",
        "ds.transform.transforms.insert(0, v1.RandomRotation(30))",
        "ds.transform.transforms.pop()",
        "ds.transform.transforms[1].mean[0] = 5",
        "ds.transform.transforms[1].std *= 2",
        "ds.transform.transforms[1].mean = torch.tensor([[[0.5]] * 17])",
        "ds.transform.transforms.append(torch.neg)",
        "ds.transform.transforms[1].forward = torch.neg",
        "ds.transform.transforms[1].register_forward_pre_hook(lambda _, x: -x[0])",
        "patch.setattr(v1.Normalize, 'forward', lambda _, x: x.flip(1))",
        "torch.set_default_dtype(torch.float64)",
    ],
)
@pytest.mark.parametrize("batch_size", [8, None])
def test_edits_in_the_middle_of_an_epoch(root, edit, batch_size):
    def program(module):
        ds = module.MNIST(root, transform=usual())
        with pytest.MonkeyPatch.context() as patch:
            for step, batch in enumerate(data.DataLoader(ds, batch_size)):
                yield batch
                if step == 1:
                    exec(edit, {"ds": ds, "patch": patch, "v1": v1, "torch": torch})
        torch.set_default_dtype(torch.float32)

    assert_no_difference(program)


def test_tensor_subclasses_are_kept_when_torchvision_is_told_to(root, only_native):
    with vision.tv_tensors.set_return_type("TVTensor"):
        assert_no_difference(lambda m: data.DataLoader(m.MNIST(root, transform=v2.ToImage()), 8))


def test_subclasses_of_the_dataset(root):
    def program(module):
        class MNIST(module.MNIST):
            def __getitem__(self, index):
                return (*super().__getitem__(index), index)

        yield from data.DataLoader(MNIST(root, transform=usual()), 8)

        class MNIST(module.MNIST):
            def _load_data(self):
                images, targets = super()._load_data()
                return images[targets > 2], targets[targets > 2] - 3

        yield from data.DataLoader(MNIST(root, transform=usual()), 8)

        class Own(module.MNIST):
            def __init__(self):
                super(module.MNIST, self).__init__(root / "nowhere", transform=usual())
                self.data, self.targets = torch.from_numpy(pixels(5, 3, 3)), torch.arange(9)

        yield from data.DataLoader(Own(), 2, sampler=[0, 1, -1, -2])

    assert_no_difference(program)


@pytest.mark.parametrize("name", ["transform", "target_transform", "targets"])
def test_a_property_that_draws_each_time_it_is_read(root, name):
    def program(module):
        def read(self):
            torch.rand(1)
            return vars(self)[name]

        def write(self, value):
            vars(self)[name] = value

        cls = type("MNIST", (module.MNIST,), {name: property(read, write)})
        dataset = cls(root, True, v1.Compose([CROP, usual()]), float)
        torch.manual_seed(0)
        return data.DataLoader(dataset, 8)

    assert_no_difference(program)


def test_a_subclass_with_private_names_of_its_own(root):
    put(root / "MNIST/raw/t10k-images-idx3-ubyte", pixels(50, 17, 20, seed=1))

    def program(module):
        class MNIST(module.MNIST):
            def __init__(self):
                self._name = "own"
                self._split = "test"
                self._target = 3
                super().__init__(root, transform=usual())
                self.targets = self.targets.tolist()

        return data.DataLoader(MNIST(), 8)

    assert_no_difference(program)


@pytest.mark.parametrize(
    ("function", "changed", "outcome"),
    [
        ("normalize", lambda x, mean, std, _: (x - mean[0]) * (1 / std[0]), "Batches: native"),
        ("normalize", lambda x, *_: x - x.mean(), "other values"),
        ("normalize", lambda x, *_: x + 0 * torch.rand(1), "draws other random numbers"),
        ("center_crop", lambda x, size: x[..., : size[0], : size[1]], "other values"),
    ],
    ids=range(4),
)
def test_a_release_that_changes_a_step(root, monkeypatch, function, changed, outcome):
    monkeypatch.setattr(v1.functional, function, changed)
    transform = v1.Compose([usual(), v1.CenterCrop(9)])
    assert outcome in repr(adapter.MNIST(root, transform=transform))
    assert_no_difference(lambda m: data.DataLoader(m.MNIST(root, transform=transform), 8))


def test_fuse_false_and_wrong_values(root):
    for off in False, 0:
        assert "since fuse=False" in repr(adapter.MNIST(root, transform=usual(), fuse=off))
    with pytest.raises(ValueError, match="None, True or False"):
        adapter.MNIST(root, fuse="yes")
    dataset = adapter.MNIST(root, transform=usual(), fuse=True)
    dataset.transform.transforms.append(v1.RandomErasing(value="random"))
    with pytest.raises(ValueError, match=r"RandomErasing .*value=random"):
        next(iter(data.DataLoader(dataset)))
    assert "Batches: an error with fuse=True" in repr(dataset)


@pytest.mark.parametrize("version", [v1, v2], ids=["v1", "v2"])
def test_fuse_true_points_from_elastic_to_idxmaps_own(root, version):
    transform = v1.Compose([v1.ToTensor(), version.ElasticTransform(20.0, 2.0)])
    with pytest.raises(ValueError, match=r"ElasticTransform .*augment\.Elastic"):
        adapter.MNIST(root, transform=transform, fuse=True)
