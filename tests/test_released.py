"""What was released still holds: signatures, flags, seeded results and saved stand-ins.

The listings in stored/ may grow with a release. A line in them changes only together with an
upgrade step in CHANGELOG.md.
"""

import argparse
import ast
import builtins
import dataclasses
import hashlib
import inspect
import io
import pickle
import pkgutil
import re
import runpy
import shutil
import struct
import zipfile
from functools import cached_property
from inspect import Parameter

import numpy as np
import pytest
from helpers import ROOT, assert_same, put

import idxmap
from idxmap._core.known_file import KnownFile
from idxmap._core.options import ReadOptions
from idxmap._dataset.segment import Segment

STORED = ROOT / "tests" / "stored"


def listing(name):
    lines = (STORED / name).read_text("utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def resolve(name):
    for extra in "torch", "keras", "dask":
        if extra in name.split(".")[:2]:
            pytest.importorskip(extra)
    return pkgutil.resolve_name(f"builtins.{name}" if hasattr(builtins, name) else name)


def declared(kind):
    """The name, and the text in brackets, of each line of a kind in the listing of the API."""
    lines = [re.fullmatch(r"(\w+) ([\w.]+)(?:\((.*)\))?", line) for line in listing("api.txt")]
    found = [pytest.param(line[2], line[3], id=line[2]) for line in lines if line[1] == kind]
    assert found
    return found


def broken_calls(released, current):
    """How a call that fitted the released signature could now fail, or mean something else."""

    def parameters(function):
        found = inspect.signature(function).parameters.values()
        # A caller never writes the name of **options.
        return {"**" if p.kind == Parameter.VAR_KEYWORD else p.name: p for p in found}

    old, new = parameters(released), parameters(current)
    if gone := [name for name in old if name not in new]:
        return [f"{name} is gone" for name in gone]
    problems = []
    positional = [name for name in old if old[name].kind <= Parameter.POSITIONAL_OR_KEYWORD]
    if list(new)[: len(positional)] != positional or [n for n in new if n in old] != list(old):
        problems.append("the order has changed")
    for name, now in new.items():
        if (was := old.get(name)) is None:
            variadic = now.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
            if now.default is Parameter.empty and not variadic:
                problems.append(f"{name} is new and required")
        elif now.kind != was.kind:
            problems.append(f"{name} is now {now.kind.description}")
        elif was.default is not Parameter.empty and repr(now.default) != repr(was.default):
            problems.append(f"{name} has another default")
    return problems


def taking(parameters):
    return eval(f"lambda {parameters}: None")


@pytest.mark.parametrize(
    ("current", "holds"),
    [
        ("a=None, b=1, e=0, *, f=0, c=2, d=3, **options", True),
        ("a, b=1, *, c=2", False),
        ("x, b=1, *, c=2, d=3", False),
        ("a, e=0, b=1, *, c=2, d=3", False),
        ("a, b=1, *, d=3, c=2", False),
        ("a, *, b=1, c=2, d=3", False),
        ("a, b=True, *, c=2, d=3", False),
        ("a, b, *, c=2, d=3", False),
        ("a, b=1, *, c=2, d=3, e", False),
    ],
)
def test_which_changes_to_a_signature_are_allowed(current, holds):
    assert (not broken_calls(taking("a, b=1, *, c=2, d=3"), taking(current))) == holds


@pytest.mark.parametrize(("name", "names"), declared("module"))
def test_modules_export(name, names):
    module = resolve(name)
    assert set(names.split(", ")) <= {name for name in module.__all__ if hasattr(module, name)}


@pytest.mark.parametrize(("name", "parameters"), declared("def"))
def test_signatures(name, parameters):
    assert broken_calls(taking(parameters), resolve(name)) == []


@pytest.mark.parametrize(("name", "bases"), declared("class"))
def test_bases(name, bases):
    assert {*map(resolve, bases.split(", "))} <= {*resolve(name).__mro__}


@pytest.mark.parametrize(("name", "members"), declared("properties"))
def test_properties(name, members):
    for member in members.split(", "):
        assert isinstance(getattr(resolve(name), member), property | cached_property), member


@pytest.mark.parametrize(("name", "members"), declared("attributes"))
def test_attributes(name, members):
    assert set(members.split(", ")) <= set(dir(resolve(name)))


@pytest.mark.parametrize(("name", "fields"), declared("fields"))
def test_fields(name, fields):
    record, released = resolve(name), fields.split(", ")
    if dataclasses.is_dataclass(record):
        assert [field.name for field in dataclasses.fields(record)][: len(released)] == released
    else:  # One more field in a tuple would break the code that unpacks it.
        assert list(record._fields) == released


@pytest.fixture
def parser(monkeypatch):
    """The parser of `python -m idxmap`, caught as it starts its work."""

    def catch(self, *arguments, **options):
        raise SystemExit(self)

    with monkeypatch.context() as patch, pytest.raises(SystemExit) as caught:
        patch.setattr(argparse.ArgumentParser, "parse_known_args", catch)
        runpy.run_module("idxmap", run_name="__main__")
    return caught.value.code


# The ways to take values that accept all that a released way did.
AT_LEAST = {"X": (None, "?", "+", "*"), "[X]": ("?", "*"), "X...": ("+", "*"), "[X...]": ("*",)}


@pytest.mark.parametrize("line", listing("commands.txt"), ids=lambda line: line.split(":")[0])
def test_commands_and_flags(parser, line):
    command, _, usage = line.partition(":")
    for word in command.split()[1:]:
        (commands,) = (action for action in parser._actions if action.nargs == argparse.PARSER)
        parser = commands.choices[word]
    flags = {flag: action for action in parser._actions for flag in action.option_strings}
    places = [a for a in parser._actions if not a.option_strings and a.nargs != argparse.PARSER]
    for word in usage.split():
        if word.startswith("-"):
            flag, takes_value, default = word.partition("=")
            assert flags[flag].nargs == (None if takes_value else 0), word
            assert not takes_value or flags[flag].default == ast.literal_eval(default), word
        else:
            assert places.pop(0).nargs in AT_LEAST[re.sub("[A-Z]+", "X", word)], word
    assert [action.dest for action in places if action.nargs not in ("?", "*")] == []
    assert [flag for flag, action in flags.items() if action.required] == []


@pytest.fixture(scope="module")
def numbered(tmp_path_factory):
    """A root with a "mnist" whose pixels are the row numbers, and whose classes are uneven.

    Its "FashionMNIST" has a few images that show what a step has drawn.
    """
    root = tmp_path_factory.mktemp("numbered")
    # Enough that nine tenths of them still fill more than one window of a block shuffle.
    for prefix, count in ("train", 80_021), ("t10k", 50):
        rows = np.arange(count, dtype="i4")
        put(root / "mnist" / f"{prefix}-images-idx3-ubyte", rows.repeat(4).reshape(-1, 2, 2))
        put(
            root / "mnist" / f"{prefix}-labels-idx1-ubyte",
            ((rows % 23) ** 2 % 23 % 10).astype("u1"),
        )
    images = (np.arange(20 * 12 * 12) ** 2 % 251).astype("u1").reshape(20, 12, 12)
    put(root / "FashionMNIST/raw/train-images-idx3-ubyte", images)
    put(root / "FashionMNIST/raw/train-labels-idx1-ubyte", np.arange(20, dtype="u1") % 10)
    return root


def parts(*views):
    return [(view.indices, view.labels) for view in views]


def two_passes(batches):
    return [(np.asarray(x).reshape(len(x), -1)[:, 0], y) for _ in range(2) for x, y in batches]


def epochs(view, *arguments, **options):
    return two_passes(view.batches(*arguments, dtype="native", normalize=False, **options))


def loader(view, *arguments, **options):
    made = resolve("idxmap.torch.Loader")
    return two_passes(made(view, *arguments, dtype="native", normalize=False, **options))


def drawn_by_torch(dataset):
    """Two shuffled passes, and then the next draw. Rounding hides the last bit of a division."""
    torch = pytest.importorskip("torch")
    torch.manual_seed(5)
    batches = torch.utils.data.DataLoader(dataset, 7, True)
    found = []
    for x, y in [*batches, *batches]:
        found.append(((np.asarray(x) * 255).round(), y))
    return [*found, [torch.randint(2**30, ())]]


def augmented(root, **options):
    view = idxmap.open_dataset(root / "FashionMNIST")
    return drawn_by_torch(resolve("idxmap.torch.TorchDataset")(view, **options))


def fused(root, *steps):
    """Each step is spelled as in `torchvision.transforms`."""
    transforms = pytest.importorskip("torchvision.transforms")
    transform = transforms.Compose([eval(step, vars(transforms).copy()) for step in steps])
    return drawn_by_torch(resolve("idxmap.torch.FashionMNIST")(root, True, transform, fuse=True))


def seeded_digest(expression, root):
    """A hash of the rows and labels in each part or batch that an expression gives."""
    names = {"parts": parts, "epochs": epochs, "loader": loader, "load_splits": idxmap.load_splits}
    names |= {"augmented": augmented, "fused": fused, "A": idxmap.augment}
    names |= {"root": root, "folder": root / "mnist", "ds": idxmap.open_dataset(root / "mnist")}
    names["repeated"] = np.arange(70_000, dtype="i8") ** 2 % 50_021
    found = [[np.asarray(array).tolist() for array in pair] for pair in eval(expression, names)]
    return hashlib.sha256(repr(found).encode()).hexdigest()[:12]


@pytest.mark.parametrize("line", listing("seeded.txt"), ids=lambda line: line[13:])
def test_seeded_results(numbered, line):
    digest, expression = line.split(" ", 1)
    assert seeded_digest(expression, numbered) == digest


# Each sample is stored/CLASS-mapped.pt and stored/CLASS-altered.pt, from torch.save of
# CLASS("/datasets", transform=np.array, target_transform=float, **options). In the second, `data`
# was first inverted. Placeholders stand for the stamps, which no other file could have.
# Class: options, the start of the files' names, their rows, and the rows that it shows.
STAND_INS = {
    "MNIST": ({"train": False}, "t10k", 5, slice(None)),
    "EMNIST": ({"split": "letters"}, "emnist-letters-train", 5, slice(None)),
    "QMNIST": ({"what": "test50k"}, "qmnist-test", 10_005, slice(10_000, None)),
}
STAMPS = [f"the stamp of the {role}".ljust(40) for role in ("images", "labels")]


def stand_in_files(name):
    """The arrays behind a sample, by their paths below the root."""
    _, prefix, count, _ = STAND_INS[name]
    images = (np.arange(count * 6) * 7 % 251).astype("u1").reshape(count, 2, 3)
    labels, ending = (np.arange(count) % 9 + 1).astype("u1"), "idx1-ubyte"
    if name == "QMNIST":
        labels, ending = labels[:, None] + np.arange(0, 800, 100, dtype="i4"), "idx2-int"
    start = f"{name}/raw/{prefix}"
    return {f"{start}-images-idx3-ubyte": images, f"{start}-labels-{ending}": labels}


def stamp(path):
    """As docs/architecture.md specifies it, and as text, since that is how a pickle holds bytes."""
    status, content, ends = path.stat(), path.read_bytes(), 0xCBF29CE484222325
    for byte in content[:264] + content[-264:]:
        ends = (ends ^ byte) * 0x100000001B3 % 2**64
    times = status.st_mtime_ns, status.st_ctime_ns
    return struct.pack("<5Q", status.st_size, *times, status.st_ino % 2**64, ends).decode("latin1")


def substituted(saved, replacements):
    """What torch.save wrote, with some strings in its pickle replaced."""

    def pickled(text):
        return pickle.BINUNICODE + struct.pack("<I", len(text.encode())) + text.encode()

    result = io.BytesIO()
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(result, "w") as target:
        for member in source.namelist():
            content = source.read(member)
            if member.endswith("/data.pkl"):
                for old, new in replacements.items():
                    assert content.count(pickled(old)) == 1, old
                    content = content.replace(pickled(old), pickled(new))
            target.writestr(zipfile.ZipInfo(member), content)
    return result.getvalue()


def saved_over(root, name):
    """Lay the files of a mapped sample, and give it as if it had been saved from them."""
    replacements = {"/datasets": str(root)}
    for (file, array), placeholder in zip(stand_in_files(name).items(), STAMPS, strict=True):
        path = put(root / file, array)
        replacements |= {f"/datasets/{file}": str(path), placeholder: stamp(path)}
    return substituted(STORED / f"{name}-mapped.pt", replacements)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def assert_opens_whole(torch, saved, name, root, inverted):
    options, _, _, rows = STAND_INS[name]
    images, targets = (array[rows] for array in stand_in_files(name).values())
    images, labels = ~images if inverted else images, targets.reshape(5, -1)[:, 0].astype("f8")
    opened = torch.load(io.BytesIO(saved), weights_only=False)
    torch.save(opened, again := io.BytesIO())
    for dataset in opened, torch.load(io.BytesIO(again.getvalue()), weights_only=False):
        assert type(dataset) is resolve(f"idxmap.torch.{name}")
        assert {option: getattr(dataset, option) for option in options} == options
        assert (len(dataset), dataset.root) == (5, root)
        assert dataset.raw_folder in repr(dataset)
        assert dataset.class_to_idx["a" if name == "EMNIST" else "1 - one"] == 1
        assert_same(dataset.data.numpy(), images)
        assert_same(dataset.targets.numpy(), targets.astype("i8"))
        assert_same(dataset[3][0], images[3])
        assert repr(dataset[3][1]) == repr(float(labels[3]))
        ((x, y),) = torch.utils.data.DataLoader(dataset, 5)
        assert_same(x.numpy(), images)
        assert_same(y.numpy(), labels)
    return opened


@pytest.mark.parametrize("name", STAND_INS)
def test_a_saved_stand_in_with_its_own_data_opens_without_the_files(torch, name):
    saved = (STORED / f"{name}-altered.pt").read_bytes()
    assert_opens_whole(torch, saved, name, "/datasets", inverted=True)


@pytest.mark.parametrize("name", STAND_INS)
def test_a_saved_stand_in_maps_its_files_again(torch, tmp_path, name):
    saved = saved_over(tmp_path, name)
    dataset = assert_opens_whole(torch, saved, name, str(tmp_path), inverted=False)
    dataset.data[:] = 0
    file, images = next(iter(stand_in_files(name).items()))
    assert_same(idxmap.load(tmp_path / file), images)


def test_a_saved_stand_in_refuses_other_images(torch, tmp_path):
    saved = saved_over(tmp_path, "MNIST")
    file, images = next(iter(stand_in_files("MNIST").items()))
    put(tmp_path / file, ~images)
    with pytest.raises(idxmap.ChangedError, match="has changed since"):
        torch.load(io.BytesIO(saved), weights_only=False)


@pytest.mark.parametrize(
    ("name", "module"),
    [("made-before-patch", "torchvision.datasets"), ("made-after-patch", "idxmap.torch")],
)
def test_a_dataset_that_was_saved_after_patch_opens(torch, name, module):
    """Both are KMNIST("datasets", transform=ToTensor()) of 0.2.0, over the files of "MNIST"."""
    pytest.importorskip("torchvision")
    opened = torch.load(STORED / f"KMNIST-{name}.pt", weights_only=False)
    assert type(opened) is resolve(f"{module}.KMNIST")
    images, labels = stand_in_files("MNIST").values()
    ((x, y),) = torch.utils.data.DataLoader(opened, 5)
    assert_same(x.numpy(), images[:, None] / np.float32(255))
    assert y.tolist() == labels.tolist()


def test_pictures_that_0_2_0_exported_import_whole_and_can_be_replaced(tmp_path):
    pytest.importorskip("PIL")
    export = shutil.copytree(STORED / "exports-v1" / "with-split", tmp_path / "export")
    idxmap.import_dataset(export, tmp_path / "out")
    opened = idxmap.open_dataset(tmp_path / "out", "test")
    assert_same(opened.images, np.arange(24, dtype="u1").reshape(4, 2, 3))
    assert (opened.labels.tolist(), opened.classes) == ([2, 0, -1, 2], ["z/y", "unused", "b"])
    idxmap.export_dataset(opened[:1], export, force=True)
    assert len(list(export.rglob("*.png"))) == 1


@pytest.mark.parametrize(
    ("name", "files"),
    [("without-files", None), ("with-files", ["cat/1.png", "cat/inner/2.png", "dög/1.png"])],
)
def test_imported_pictures_open_with_or_without_their_files(name, files):
    opened = idxmap.open_dataset(STORED / "datasets-v1" / name)
    assert_same(opened.images, np.arange(3, dtype="u1").repeat(4).reshape(3, 2, 2))
    assert (opened.labels.tolist(), opened.classes) == ([0, 0, 1], ["cat", "dög"])
    assert opened.files == files


@pytest.mark.parametrize(("name", "channels"), [("channels-last", 7), ("channels-unknown", 0)])
def test_saved_volumes_keep_what_their_notes_say_of_the_channels(name, channels):
    opened = idxmap.open_dataset(STORED / "datasets-v1" / name)
    assert_same(opened.images, (np.arange(420) % 251).astype("u1").reshape(2, 5, 6, 7))
    assert len(opened.stats().channel_mean) == channels


def test_a_pickle_keeps_column_0_of_any_table_of_labels(tmp_path):
    idxmap.save(path := tmp_path / "labels.gz", np.array([[2, 7], [1, 8]], "u1"))
    # What a release pickled for a dataset's data: the class, and these arguments.
    stored = np.zeros((2, 4, 4), "u1"), KnownFile.at(path, ReadOptions()), False, 0, False
    assert Segment(*stored).labels.tolist() == [2, 1]
    with pytest.raises(idxmap.DatasetError, match="2 columns"):
        idxmap.Dataset(stored[0], path)
