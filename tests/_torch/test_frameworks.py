"""Real Lightning, Fabric and Accelerate, in two processes on loopback."""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from helpers import ROOT, linux_only, pixels, put

import idxmap

pytestmark = [linux_only, pytest.mark.training]
ALL = list(range(24))


def run(program, needs, folder, monkeypatch, *before):
    """What each rank saw."""
    if not (find_spec(needs) and find_spec("torchvision")):
        pytest.skip(f"needs {needs} and torchvision")
    for split in "train", "t10k":
        put(folder / f"MNIST/raw/{split}-images-idx3-ubyte", pixels(24, 2, 2))
        put(folder / f"MNIST/raw/{split}-labels-idx1-ubyte", np.array(ALL, "u1"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    launch = "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2"
    script = ROOT / "tests/_torch/frameworks.py"
    command = [sys.executable, *before, *launch.split(), script, program, folder]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, cwd=folder)
    assert done.returncode == 0, done.stderr
    (folder / "errors.txt").write_text(done.stderr)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in (0, 1)]


def assert_sharded_and_reshuffled(ranks, name, epochs):
    first, second = (rank[name] for rank in ranks)
    assert len({tuple(order) for order in first.values()}) == epochs
    assert [sorted(first[epoch] + second[epoch]) for epoch in first] == [ALL] * epochs


@pytest.mark.parametrize(("program", "needs"), [("fabric", "lightning"), ("accelerate",) * 2])
def test_loops_by_hand(program, needs, tmp_path, monkeypatch):
    ranks = run(program, needs, tmp_path, monkeypatch)
    for name in "stand-in", "TorchDataset":
        assert_sharded_and_reshuffled(ranks, name, 4)
        assert [rank[name] for rank in ranks] == [rank["theirs"] for rank in ranks]


def test_lightning(tmp_path, monkeypatch):
    ranks = run("lightning", "lightning", tmp_path, monkeypatch)
    for name in "stand-in", "TorchDataset", "Loader":
        assert_sharded_and_reshuffled(ranks, f"{name}, reloaded", 3)
    assert_sharded_and_reshuffled(ranks, "Loader", 4)
    for number, seen in enumerate(ranks):
        for how in "", ", reloaded":
            assert seen[f"stand-in{how}"] == seen[f"TorchDataset{how}"] == seen[f"theirs{how}"]
        assert len(seen["stand-in"]["3"]) == 12
        share = idxmap.open_dataset(tmp_path).batches(12, seed=0, rank=number, world_size=2)
        assert [*seen["Loader"].values()] == [next(iter(share))[1].tolist() for _ in range(4)]
        assert sorted(seen["whole"]["0"]) == ALL
    assert_sharded_and_reshuffled(ranks, "early", 2)


def test_two_ranks_see_the_same_under_idxmap_run(tmp_path, monkeypatch):
    pytest.importorskip("accelerate")
    theirs = run("unedited", "lightning", tmp_path, monkeypatch)
    assert run("unedited", "lightning", tmp_path, monkeypatch, "-m", "idxmap", "run") == theirs
    assert len(theirs[0]) == 5 and theirs[0] != theirs[1]
    closing_line = (tmp_path / "errors.txt").read_text().splitlines()[-1]
    assert closing_line.endswith("0 singly, 0 by torchvision (no workers were started)")
