import gzip
import json
import lzma
import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from helpers import (
    CODES,
    assert_same,
    encode,
    files_in,
    gz,
    hard_values,
    pixels,
    put,
    put_pair,
    run_command,
)
from PIL import Image

import idxmap
from idxmap.augment import Affine, Flip, Pad

COMMAND = [sys.executable, "-m", "idxmap"]
IMAGES = "t10k-images-idx3-ubyte.gz"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command in the test's folder; give its output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        ended = run_command(*line.split())
        captured = capsys.readouterr()
        assert ended == status, captured.err
        return captured

    return run


@pytest.fixture
def pair(tmp_path):
    return put_pair(tmp_path, "t10k", 40, suffix=".gz", classes=[0, 1, 3])


def test_demo_cleans_up(run, pair, tmp_path, cache_dir, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    generated, given = run("demo").out, run(f"demo {IMAGES}").out
    assert all(text in generated for text in ("synthetic", "60000 x 28 x 28", "label", "██"))
    assert all(text in given for text in ("40 x 6 x 5", "first load", "cached load"))
    assert "synthetic" not in given
    assert list(scratch.iterdir()) == []
    assert not cache_dir.exists()


def test_info(run, pair, tmp_path):
    facts = json.loads(run(f"info {IMAGES} --json").out)
    expected = {"dtype": "uint8", "shape": [40, 6, 5], "nbytes": 1200, "compression": "gzip"}
    assert facts.items() >= {**expected, "magic": 2051, "cache": "not cached"}.items()
    idxmap.load(IMAGES)
    assert json.loads(run(f"info {IMAGES} --json").out)["cache"] == "cached"
    assert "00 00 00 28  size of dimension 0: 40" in run(f"info --hex {IMAGES}").out
    put(tmp_path / "cut", encode(pair[0])[:-1])
    out, err = run(f"info cut --hex {IMAGES}", 1)
    assert "truncated" in err
    assert "40 x 6 x 5" in out


def test_verify_reports_every_file(run, pair, tmp_path, cache_dir):
    put(tmp_path / "crc", gz(encode(pair[0]))[:-8] + bytes(8))
    out, err = run(f"verify crc absent {IMAGES}", 1)
    assert out == f"crc: BAD\nabsent: BAD\n{IMAGES}: ok, 40 x 6 x 5 uint8\n"
    assert err.startswith("idxmap: crc: corrupt")
    assert [f["ok"] for f in json.loads(run(f"verify --json crc {IMAGES}", 1).out)] == [False, True]
    assert json.loads(run(f"verify --json {IMAGES}").out)["shape"] == [40, 6, 5]
    assert not cache_dir.exists()


def test_show(run, pair, tmp_path):
    images, labels = pair

    def captions(line):
        return [row for row in run(line).out.splitlines() if row.startswith("#")]

    expected = [f"#{index}: label {labels[index]}" for index in (2, 39)]
    assert captions("show . 2 --split test -1") == captions(f"show {IMAGES} 2 39") == expected
    threes = {f"#{index}: label 3" for index in np.flatnonzero(labels == 3)}
    assert set(captions("show . --label 3 --random 99")) == threes
    assert len(set(captions("show . --random 5"))) == 5
    assert captions("show t10k-labels-idx1-ubyte.gz 2") == [f"#2: {labels[2]}"]
    put(tmp_path / "alone" / "x", images)
    assert run("show alone/x 2").out.splitlines()[1:] == run("show . 2").out.splitlines()[1:]


def test_contact_sheet(run, pair, monkeypatch):
    run("show . 5 6 --png sheet.png")
    with Image.open("sheet.png") as picture:
        sheet = np.asarray(picture.convert("L"))
    assert_same(sheet[8:116:18, 8:98:18], pair[0][5])
    assert sheet[122:152, 8:120].min() < 100  # The caption.
    monkeypatch.setitem(sys.modules, "PIL", None)
    assert "idxmap[png]" in run("show . --png other.png", 1).err


def test_show_augment(run, pair):
    steps = [Affine(20, scale=(1, 2), interpolation="nearest"), Pad(1, 255), Flip(1, True)]
    line = (
        "--augment affine(20,scale=[1,2],interpolation=nearest),Pad(1,255) --augment flip(1,true)"
    )
    batches = idxmap.Dataset(*pair).batches(40, False, 5, dtype="native", augment=steps)
    epochs = [next(iter(batches))[0] for _ in range(2)]
    out = run(f"show . 3 3 {line} --seed 5").out
    assert out == "".join(idxmap.Dataset(x, pair[1]).show(3) + "\n" for x in epochs)
    run(f"show {IMAGES} 3 {line} --seed 5 --png sheet.png")
    with Image.open("sheet.png") as picture:
        sheet = np.asarray(picture.convert("L"))
    assert_same(sheet[8:116:18, 8:98:18], pair[0][3])
    assert_same(sheet[8:120:14, 248:346:14], epochs[1][3])
    chosen = [run(f"show . --random 5 --seed {seed}").out for seed in (1, 1, 2)]
    assert chosen[0] == chosen[1] != chosen[2]
    assert "Crop(size=9): the crop" in run("show . --augment crop(9)", 1).err
    assert "holds labels" in run("show t10k-labels-idx1-ubyte.gz --augment flip", 1).err


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ("blur(2)", "unknown step 'blur'"),
        ("__import__('os').getcwd()", "unknown step"),
        ("pad(1+1)", "expected steps"),
        ("pad(", "expected steps"),
        ("pad", "Pad() missing"),
        ("flip(q=1)", "unexpected keyword"),
    ],
)
def test_wrong_steps_are_wrong_usage(run, steps, cause):
    assert cause in run(f"show . --augment {steps}", 2).err


def test_stats(run, pair):
    images, labels = pair
    facts = json.loads(run("stats . --json").out)
    assert facts["class_counts"] == np.bincount(labels).tolist()
    assert facts["shape"] == [40, 6, 5]
    assert facts["std"] == pytest.approx(images.std() / 255)
    out = run("stats .").out
    assert f"{images.mean() / 255:.4f}" in out
    assert "█" * 40 in out


def test_stats_of_an_images_file(run, pair, tmp_path):
    assert run(f"stats {IMAGES} --json").out == run("stats . --json").out
    put(tmp_path / "alone" / "x", pair[0])
    facts = json.loads(run("stats alone/x --json").out)
    assert (facts["class_counts"], facts["mean"]) == ([], pytest.approx(pair[0].mean() / 255))
    assert "no labels" in run("stats alone/x").out
    assert "holds labels" in run("stats t10k-labels-idx1-ubyte.gz", 1).err


def test_stats_in_json_give_nan_as_null(run, tmp_path):
    put(tmp_path / "x", np.full((2, 3, 3), np.nan, "f4"))
    facts = json.loads(run("stats x --json").out)
    assert (facts["mean"], facts["channel_mean"], facts["channel_std"]) == (None, [None], [None])


def test_a_program_named_like_a_dataset_is_not_opened(run, tmp_path):
    put_pair(tmp_path / "root/mnist")
    put(tmp_path / "mnist", b"#!/bin/sh")
    assert "12 images" in run("stats mnist --root root").out


@pytest.mark.filterwarnings("always::idxmap.IdxWarning")
def test_labels_that_are_not_the_files_are_left_out_aloud(run, pair, tmp_path):
    put(tmp_path / (copy := f"{IMAGES}.1"), gz(encode(255 - pair[0])))
    assert "labels beside it cannot be used" in run(f"stats {copy}", 1).err
    out, err = run(f"show {copy}")
    assert "labels beside it are left out" in err
    assert not any(text in out for text in (": label", "classes"))


def test_one_large_label(run, tmp_path):
    put(tmp_path / "train-images", pixels(3, 2, 2))
    put(tmp_path / "train-labels", np.array([2**31 - 1, -1, 0], "i4"))
    facts = json.loads(run("stats . --json").out)
    assert (facts["classes"], facts["class_counts"]) == (["0", "2147483647"], [1, 1])
    assert facts["mean"] == pytest.approx(pixels(3, 2, 2).mean() / 255)
    assert "and 2,147,483,646 classes without a sample" in run("stats .").out
    assert "no image has the label" in run("show . --label shirt", 1).err
    ds = idxmap.open_dataset(".")
    with pytest.raises(idxmap.LimitError, match="highest label") as caught:
        len(ds.classes)
    advised = eval(str(caught.value).partition(" use ")[2].rstrip("."))
    assert advised.labels.tolist() == [1, -1, 0]
    with pytest.raises(idxmap.LimitError, match="too many to count"):
        ds.with_labels([2**62, 0, 0]).stats()


@pytest.mark.parametrize("command", ["info", "verify"])
def test_a_folder_stands_for_its_idx_files(run, tmp_path, command):
    put(tmp_path / "d" / "README", b"Hello")
    put(tmp_path / "d" / "labels.csv", b"1,2")
    assert "no IDX files" in run(f"{command} d", 1).err
    put(tmp_path / "d" / "deep" / "sensor.gz", pixels(3))
    (facts,) = json.loads(run(f"{command} d --json").out)
    assert (facts["path"], facts["shape"]) == (os.path.join("d", "deep", "sensor.gz"), [3])
    put(tmp_path / "d" / "a.idx", b"<html>")
    put(tmp_path / "d" / "train-images", b"")
    listed = json.loads(run(f"{command} d --json", 1).out)
    assert [facts["ok"] for facts in listed] == [False, True, False]


def test_info_reads_no_other_files_entries(run, pair, monkeypatch):
    own = idxmap.load(IMAGES).filename
    other = os.path.basename(idxmap.load("t10k-labels-idx1-ubyte.gz").filename)
    opened = []

    def spy(call):
        return lambda path, *rest, **options: opened.append(path) or call(path, *rest, **options)

    monkeypatch.setattr(os, "open", spy(os.open))
    monkeypatch.setattr("builtins.open", spy(open))
    assert json.loads(run(f"info {IMAGES} --json").out)["cache_entries"] == [str(own)]
    assert os.path.basename(own) in str(opened)
    assert other not in str(opened)


@pytest.mark.parametrize("kind", CODES)
def test_convert(run, tmp_path, cache_dir, kind):
    values = hard_values(kind)
    put(tmp_path / "a.gz", values)
    for line in "a.gz b.npy", "b.npy c.xz", "c.xz d", "d e.gz":
        run(f"convert {line}")
    assert_same(np.load("b.npy"), values)
    assert lzma.decompress((tmp_path / "c.xz").read_bytes()) == encode(values)
    assert gzip.decompress((tmp_path / "e.gz").read_bytes()) == encode(values)
    assert not cache_dir.exists()


def test_convert_overwrites_only_when_forced_and_only_with_good_data(run, tmp_path):
    out = put(tmp_path / "out", b"precious")
    put(tmp_path / "bad", gz(encode(pixels(9)))[:-1])
    put(tmp_path / "good", pixels(9))
    assert "--force" in run("convert good out", 1).err
    assert "truncated" in run("convert bad out --force", 1).err
    assert (out.read_bytes(), files_in(tmp_path)) == (b"precious", ["bad", "good", "out"])
    run("convert good out --force")
    assert out.read_bytes() == encode(pixels(9))


def test_download(run, published_mnist, tmp_path):
    assert "emnist-letters" in run("download").out
    assert "LeCun" in run("download mnist --root data").out
    assert len(files_in(tmp_path / "data" / "mnist")) == 4
    assert json.loads(run("stats mnist --root data --split test --json").out)["shape"][0] == 12


def test_cache(run, pair, cache_dir):
    run(f"cache build {IMAGES} --dtype native")
    (entry,) = json.loads(run("cache list --json").out)
    assert (entry["state"], entry["dtype"], entry["shape"]) == ("fresh", "uint8", [40, 6, 5])
    assert IMAGES in run("cache list").out
    run("cache verify")
    os.truncate(entry["path"], 200)
    assert "damaged" in run("cache verify", 1).out
    run(f"cache build {IMAGES} t10k-labels-idx1-ubyte.gz")
    os.remove(IMAGES)
    assert "1 entry" in run("cache prune").out
    assert "1 entry" in run("cache clear").out
    assert files_in(cache_dir) == []


@pytest.mark.parametrize(
    "line",
    [
        "info absent",
        "show . 40",
        "show . --label 2",
        "show . --png absent/x.png",
        "stats mnist",
        "stats . --split train",
        "download cifar",
        "convert cut.npy out",
        "cache build absent",
        "demo absent",
        f"show . --png {IMAGES}",
        f"convert {IMAGES} out.csv",
        "stats ~nobody-at-all/x",
    ],
)
def test_errors_are_short_messages(run, pair, tmp_path, line):
    put(tmp_path / "cut.npy", b"\x93NUMPY\x01\x00\x10")
    out, err = run(line, 1)
    assert (out, err[:8]) == ("", "idxmap: ")


@pytest.mark.parametrize(
    "line",
    ["", "info", "cache", "show . x", "show . --random 0", "show . 1 --random 1", "stats . --what"],
)
def test_wrong_usage(run, line):
    assert "usage:" in run(line, 2).err


@pytest.mark.parametrize(
    "command", ["", "demo", "info", "show", "stats", "verify", "convert", "download", "cache"]
)
def test_help_has_examples(run, command):
    assert f"examples:\n  idxmap {command}" in run(f"{command} --help").out


def test_version(run):
    assert run("--version").out == f"idxmap {idxmap.__version__}\n"


def test_a_closed_pipe(tmp_path):
    put_pair(tmp_path, count=5000)
    command, pipe = [*COMMAND, "show", tmp_path, "--random", "5000"], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.parametrize("command", ["show", "stats"])
def test_a_terminal_without_unicode(tmp_path, monkeypatch, command):
    put_pair(tmp_path / "kmnist")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    out = subprocess.check_output([*COMMAND, command, "kmnist", "--root", tmp_path])
    assert b"##" in out
    assert out.isascii()
    assert b"\\u25" not in out
