"""Every call and command that takes a path expands `~`, and refuses an address."""

import os
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, pixels, posix_only, put, put_pair, run_command

import idxmap

IMAGES = "set/train-images-idx3-ubyte.gz"
LABELS = "set/train-labels-idx1-ubyte.gz"
HERE = f"../home/{IMAGES}"


def write_a_row(path):
    with idxmap.Writer(path) as writer:
        writer.append([1])


def dataset():
    return idxmap.open_dataset("../home/set")


def from_idx(*arguments, **options):
    return pytest.importorskip("idxmap.dask").from_idx(*arguments, **options).compute()


def stand_in(root):
    return pytest.importorskip("idxmap.torch").MNIST(root)


# Name: (a path in the home folder, what is done with it). Those in `new` must be written.
CALLS = {
    "load": (IMAGES, idxmap.load),
    "load_images": (IMAGES, idxmap.load_images),
    "load_labels": (LABELS, idxmap.load_labels),
    "read_header": (IMAGES, idxmap.read_header),
    "save": ("new", lambda path: idxmap.save(path, [1])),
    "Writer": ("new", write_a_row),
    "Dataset": (IMAGES, idxmap.Dataset),
    "Dataset, labels": (LABELS, lambda path: idxmap.Dataset(HERE, path)),
    "Dataset.save": ("new", lambda path: dataset().save(path)),
    "Dataset.sheet": ("new.png", lambda path: dataset().sheet(path)),
    "open_dataset": ("set", idxmap.open_dataset),
    "open_dataset, root": ("", lambda path: idxmap.open_dataset("mnist", root=path)),
    "load_splits": ("set", idxmap.load_splits),
    "load_splits, root": ("", lambda path: idxmap.load_splits("mnist", root=path)),
    "import_dataset": ("x.npy", lambda path: idxmap.import_dataset(path, "../out")),
    "import_dataset, folder": ("new", lambda path: idxmap.import_dataset("../home/x.npy", path)),
    "import_dataset, pair": (LABELS, lambda path: idxmap.import_dataset((HERE, path), "../out")),
    "export_dataset": ("new.npz", lambda path: idxmap.export_dataset(dataset(), path)),
    "from_idx": (IMAGES, from_idx),
    "MNIST": ("", stand_in),
    "load, cache": ("new", lambda path: idxmap.load(HERE, cache=path)),
    "Dataset, cache": ("new", lambda path: idxmap.Dataset(HERE, cache=path)),
    "open_dataset, cache": ("new", lambda path: idxmap.open_dataset("../home/set", cache=path)),
    "from_idx, cache": ("new", lambda path: from_idx(HERE, cache=path)),
}
COMMANDS = [
    f"info @{IMAGES}",
    "verify @set",
    f"demo @{IMAGES}",
    f"demo {HERE} --cache @new",
    f"show @{IMAGES}",
    "show mnist --root @",
    f"show {HERE} --png @new.png",
    f"show {HERE} --cache @new",
    "stats @set",
    f"convert @{IMAGES} ../out",
    f"convert {HERE} @new",
    "import @x.npy ../out",
    "import ../home/x.npy @new",
    "import ../home/x.npy ../out --labels @y.npy",
    "export @set ../out.npz",
    "export ../home/set @new.npz",
    "download mnist --root @",
    f"cache build @{IMAGES}",
    f"cache build {HERE} --cache @new",
]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    home = tmp_path / "home"
    for folder in "set", "MNIST/raw":
        for prefix in "train", "t10k":
            put(home / folder / f"{prefix}-images-idx3-ubyte.gz", pixels(12, 28, 28))
            put(home / folder / f"{prefix}-labels-idx1-ubyte.gz", pixels(12) % 10)
    np.save(home / "x.npy", pixels(12, 6, 5))
    np.save(home / "y.npy", pixels(12) % 10)
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(home))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return home


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("name", CALLS)
def test_a_call(home, name, kind):
    path, call = CALLS[name]
    with pytest.raises(idxmap.IdxError, match=r"^s3:.*only local paths work"):
        call(kind(f"s3://bucket/{path}"))
    call(kind(f"~/{path}"))
    assert (home / path).exists()
    assert os.listdir() == []


@pytest.mark.parametrize("kind", [str, Path])
def test_a_subclass_of_a_stand_in_which_has_a_folder_of_its_own(home, kind):
    class Mine(pytest.importorskip("idxmap.torch").MNIST):
        pass

    (home / "MNIST").rename(home / "Mine")
    with pytest.raises(idxmap.IdxError, match="only local paths work"):
        Mine(kind("s3://bucket"), download=True)
    assert Mine(kind("~"), download=True).root == kind(home)
    assert os.listdir() == []


@pytest.mark.parametrize("line", COMMANDS)
def test_a_command(home, capsys, line):
    assert run_command(*shlex.split(line.replace("@", "s3://bucket/"))) == 1
    assert "only local paths work" in capsys.readouterr().err
    assert run_command(*shlex.split(line.replace("@", "~/"))) == 0
    assert any(home.glob("new*")) == ("@new" in line)
    assert os.listdir() == []


@pytest.mark.parametrize("action", ["entries", "verify", "prune", "clear"])
def test_the_upkeep_of_a_cache(home, action):
    entry = idxmap.load(HERE, cache=home / "cache").filename
    os.truncate(entry, 100)
    with pytest.raises(idxmap.IdxError, match="only local paths work"):
        getattr(idxmap.cache, action)("gs://bucket/cache")
    assert [str(found.path) for found in getattr(idxmap.cache, action)("~/cache")] == [entry]


@pytest.mark.parametrize(
    ("variable", "call"),
    [
        ("IDXMAP_CACHE_DIR", lambda: idxmap.load(HERE)),
        ("IDXMAP_DATA_DIR", lambda: idxmap.open_dataset("mnist", cache="~")),
    ],
)
def test_a_variable(home, monkeypatch, variable, call):
    monkeypatch.setenv(variable, "s3://bucket")
    with pytest.raises(idxmap.IdxError, match="only local paths work"):
        call()
    monkeypatch.setenv(variable, "~")
    call()
    assert any(home.glob("*.idxmap2.npy"))
    assert os.listdir() == []


@pytest.mark.parametrize("address", ["https://host/a.gz", "file:///a", "simplecache::s3://b/a"])
def test_other_addresses(address):
    with pytest.raises(idxmap.IdxError, match="only local paths work"):
        idxmap.save(address, [1])


@posix_only
@pytest.mark.parametrize("name", ["12:30/a", "run:1/a", "c:/a", "./s3:/a", "a~/b", "./~/a"])
def test_names_that_only_look_alike(name):
    os.mkdir(os.path.dirname(name))
    idxmap.save(name, [3])
    assert os.path.isfile(name)
    assert idxmap.load(name).tolist() == [3]


def test_a_folder_that_is_named_with_a_tilde_is_not_the_home_folder():
    images, _ = put_pair(Path("~", "set"), suffix=".gz")
    assert_same(idxmap.open_dataset("./~/set").images, images)
    assert_same(idxmap.open_dataset(".").images, images)
