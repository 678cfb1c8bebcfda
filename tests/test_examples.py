"""The programs in examples/, run as a user would."""

import re
import shutil
import subprocess
import sys

import pytest
from helpers import FASHION, ROOT, needs_fashion

import idxmap

pytestmark = needs_fashion


def accuracy_of(*command):
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    (found,) = re.findall(r"test accuracy ([\d.]+)", done.stdout)
    return float(found)


@pytest.mark.training
def test_train_numpy():
    assert accuracy_of(ROOT / "examples" / "train_numpy.py", FASHION) >= 0.86


def test_training_with_numpy_on_a_few_images(tmp_path):
    data = idxmap.open_dataset(FASHION, "test")
    # Nine tenths make ten batches. A tiny last one would undo them.
    data[:1420].save(tmp_path, "train")
    data[-1000:].save(tmp_path, "test")
    assert accuracy_of(ROOT / "examples" / "train_numpy.py", tmp_path, "--epochs=2") > 0.6


@pytest.mark.training
@pytest.mark.parametrize("ranks", [1, 2])
def test_train_torch(ranks, monkeypatch, tmp_path):
    pytest.importorskip("torchvision")
    shutil.copytree(FASHION, tmp_path / "fashion-mnist")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torchrun = (
        f"-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node {ranks}"
    )
    launcher = torchrun.split() if ranks > 1 else []
    assert (
        accuracy_of(*launcher, ROOT / "examples" / "train_torch.py", tmp_path, "--epochs=1") > 0.75
    )


@pytest.mark.training
def test_compare_augmentation():
    pytest.importorskip("torch")
    program = ROOT / "examples" / "compare_augmentation.py"
    out = subprocess.check_output([sys.executable, program, FASHION, "--epochs=4", "--seeds=1"])
    plain, augmented = map(float, re.findall(rb"accuracy ([\d.]+)", out))
    assert min(plain, augmented) > 0.6
    assert plain != augmented
