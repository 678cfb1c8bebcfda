"""The read options reach datasets and commands, and what a message advises works for its call."""

import pickle
import re
import shlex

import pytest
from helpers import assert_same, encode, files_in, put, put_pair, run_command

import idxmap

IMAGES, LABELS = (
    "root/MNIST/raw/train-images-idx3-ubyte.gz",
    "root/MNIST/raw/train-labels-idx1-ubyte.gz",
)
CALLS = {
    "Dataset": lambda **options: idxmap.Dataset(IMAGES, LABELS, **options),
    "folder": lambda **options: idxmap.open_dataset("root", **options),
    "name": lambda **options: idxmap.open_dataset("mnist", root="root", **options),
    "splits of a folder": lambda **options: idxmap.load_splits("root", [12, 0], **options)[0],
    "splits by name": lambda **options: idxmap.load_splits(
        "mnist", [12, 0], root="root", **options
    )[0],
}
CACHING = ["show root", f"show {IMAGES}", "stats root", f"cache build {IMAGES}"]
READING = [*CACHING, f"verify {IMAGES}", f"convert {IMAGES} out", f"demo {IMAGES}"]


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    put_pair(tmp_path / "root/MNIST/raw", "t10k", suffix=".gz")
    return put_pair(tmp_path / "root/MNIST/raw", suffix=".gz")[0]


@pytest.fixture
def trailing(images):
    """Bytes after the images' whole gzip stream."""
    with open(IMAGES, "ab") as file:
        file.write(b"extra")


@pytest.fixture
def blocked(tmp_path):
    return put(tmp_path / "file", b"") / "cache"


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_strict_reaches_datasets_and_their_pickles(call, images, trailing):
    with pytest.raises(idxmap.FormatError, match="strict=False"):
        call()
    with pytest.warns(idxmap.IdxWarning, match="extra bytes were ignored"):
        dataset = pickle.loads(pickle.dumps(call(strict=False)))
    assert_same(dataset.images, images[dataset.indices])


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_cache_progress_and_classes_reach_datasets(
    call, blocked, tmp_path, cache_dir, capsys, monkeypatch
):
    with pytest.raises(idxmap.CacheError, match=r"cache=FOLDER.*cache=False"):
        call(cache=blocked)
    dataset = call(cache=False, progress=True, classes=iter("abcdefghij"))
    assert dataset.classes == list("abcdefghij")
    assert "train-images" in capsys.readouterr().err
    stored = pickle.dumps(call(cache="own"))
    monkeypatch.chdir("root")
    assert len(pickle.loads(stored)) == 12
    assert len(files_in(tmp_path / "own")) >= 2
    assert not cache_dir.exists()
    assert not (tmp_path / "root/own").exists()


@pytest.mark.filterwarnings("always::idxmap.IdxWarning")
@pytest.mark.parametrize("line", READING)
def test_commands_advise_their_own_flag(line, trailing, capsys):
    assert run_command(*line.split()) == 1
    message = capsys.readouterr().err
    assert "--no-strict" in message
    assert "strict=" not in message
    assert run_command(*line.split(), "--no-strict") == 0
    assert "extra bytes were ignored" in capsys.readouterr().err


@pytest.mark.parametrize("line", CACHING)
def test_commands_take_a_cache(line, blocked, capsys, cache_dir):
    assert run_command(*line.split(), "--cache", blocked) == 1
    offered = re.findall(r"--cache (\w+)", capsys.readouterr().err)
    assert offered == ["FOLDER"] + ["off"] * (not line.startswith("cache"))
    for choice in offered:
        assert run_command(*line.split(), "--cache", choice) == 0
    for other in "cache list", f"info {IMAGES}", "cache clear":
        capsys.readouterr()
        assert run_command(*other.split(), "--cache", "FOLDER") == 0
        assert re.search("fresh|cache +cached", capsys.readouterr().out)
    assert not cache_dir.exists()


@pytest.mark.filterwarnings("always::idxmap.IdxWarning")
def test_info_takes_no_strict(images, tmp_path, capsys):
    put(tmp_path / "plain", encode(images) + b"extra")
    assert run_command("info", "plain") == 1
    assert "strict=" not in capsys.readouterr().err
    assert run_command("info", "plain", "--no-strict") == 0
    assert "warning" in capsys.readouterr().err


def test_the_download_that_a_command_advises_goes_where_it_looked(published_mnist, capsys):
    line = ["stats", "mnist", "--root", "my data"]
    assert run_command(*line) == 1
    message = capsys.readouterr().err
    assert "download=True" not in message
    assert run_command(*shlex.split(re.search("`idxmap (.*)`", message)[1])) == 0
    assert run_command(*line) == 0


def test_a_stand_in_is_offered_no_option_that_it_lacks(trailing):
    with pytest.raises(idxmap.FormatError, match="trailing bytes") as caught:
        pytest.importorskip("idxmap.torch").MNIST("root")
    assert "strict" not in str(caught.value).partition(".gz")[2]
