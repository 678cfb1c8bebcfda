"""An archive of a dataset is named, and the command that the message gives unpacks it."""

import re
import shutil
import subprocess

import pytest
from helpers import CONTAINERS, assert_same, encode, gz, pixels, put, tarred, zipped

import idxmap
from idxmap import DatasetError, open_dataset
from idxmap._cli import main

IMAGES, LABELS = pixels(12, 6, 5), pixels(12) % 10
MEMBERS = {"train-images-idx3-ubyte": encode(IMAGES), "train-labels-idx1-ubyte": encode(LABELS)}
BUNDLES = {
    "archive.zip": zipped(MEMBERS),
    "my data's (1).zip": zipped({f"mnist/{name}": data for name, data in MEMBERS.items()}),
    "download": zipped(MEMBERS),
    "crowd.zip": zipped({**{f"{number}.png": b"" for number in range(2000)}, **MEMBERS}),
    "all.tar": tarred(MEMBERS),
    "all.tgz": gz(tarred(MEMBERS)),
    "all.gz": gz(tarred(MEMBERS)),
    "deep/all.tar.xz": CONTAINERS["xz"](tarred(MEMBERS)),
    "long.tar.bz2": CONTAINERS["bzip2"](tarred({"a.txt": bytes(2 << 20), **MEMBERS})),
}


def follow_advice(call, *arguments, **options):
    with pytest.raises(DatasetError) as caught:
        call(*arguments, **options)
    (command,) = re.findall("To unpack it, run `(.*)`", str(caught.value))
    subprocess.run(command, shell=True, check=True, capture_output=True)
    return str(caught.value)


@pytest.mark.parametrize("name", BUNDLES)
def test_the_command_unpacks_it(tmp_path, name):
    path = put(tmp_path / name, BUNDLES[name])
    assert f"{path} is an archive" in follow_advice(open_dataset, tmp_path)
    assert_same(open_dataset(tmp_path).images, IMAGES)


@pytest.mark.parametrize(
    "packing",
    ["7z a all.7z", "7z a -mm=Deflate64 all.zip", "tar --zstd -cf all.tar.zst"],
)
def test_formats_that_need_another_program(tmp_path, packing):
    if not shutil.which("7z" if "7z" in packing else "zstd"):
        pytest.skip("needs that program")
    images = pixels(12, 60, 50) // 128
    paths = put(tmp_path / "train-images", images), put(tmp_path / "train-labels", LABELS)
    command = [*packing.split(), *(path.name for path in paths)]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    for path in paths:
        path.unlink()
    follow_advice(open_dataset, tmp_path)
    assert_same(open_dataset(tmp_path).images, images)


@pytest.mark.parametrize("name", ["archive.zip", "all.tgz", "long.tar.bz2"])
def test_the_command_replaces_no_file(tmp_path, name):
    put(tmp_path / name, BUNDLES[name])
    own = put(tmp_path / "train-labels-idx1-ubyte", LABELS + 1)
    assert "open that new folder" in follow_advice(open_dataset, tmp_path)
    assert own.read_bytes() == encode(LABELS + 1)
    assert_same(open_dataset(tmp_path / "unpacked").images, IMAGES)


def test_by_name_and_in_place_of_a_folder(tmp_path):
    put(tmp_path / "mnist/archive.zip", zipped(MEMBERS))
    follow_advice(open_dataset, "mnist", root=tmp_path)
    assert_same(open_dataset("mnist", root=tmp_path).images, IMAGES)
    follow_advice(open_dataset, put(tmp_path / "other/archive.zip", zipped(MEMBERS)))
    assert_same(open_dataset(tmp_path / "other").images, IMAGES)


def test_the_test_pair_in_a_bundle(tmp_path):
    for name, data in MEMBERS.items():
        put(tmp_path / name, data)
    put(tmp_path / "b.zip", zipped({n.replace("train", "t10k"): d for n, d in MEMBERS.items()}))
    follow_advice(idxmap.load_splits, tmp_path)
    assert_same(idxmap.load_splits(tmp_path)[2].images, IMAGES)


def test_only_archives_that_may_hold_the_data_are_named(tmp_path, capsys):
    put(tmp_path / "code.zip", zipped({"a.py": b"", "b.py": b""}))
    put(tmp_path / "code.tar.gz", gz(tarred({"a.py": b""})))
    put(tmp_path / "notes.gz", gz(b"notes"))
    with pytest.raises(DatasetError, match=r"folders down. Check the path.$"):
        open_dataset(tmp_path)
    put(tmp_path / "cut.zip", zipped(MEMBERS)[:-30])
    assert main(["verify", str(tmp_path)]) == 1
    message = capsys.readouterr().err
    assert "cut.zip begins as a zip but cannot be read" in message
    assert "`" not in message
