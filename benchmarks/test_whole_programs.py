"""A whole program from start to exit, under `python` and under `idxmap run`."""

import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torchvision")
PROGRAM = Path(__file__).with_name("program.py")
MODELS = {"none": "a model that costs next to nothing", "mlp": "an MLP", "cnn": "a CNN"}


@pytest.mark.parametrize("model", MODELS)
def test_whole_program(race, corpus, model):
    if corpus.shape[1:] != (28, 28) or corpus.labels.max() > 9:
        pytest.skip("needs images of 28 x 28 in ten classes")
    printed = set()

    def run(*command):
        words = [sys.executable, *command, PROGRAM, corpus.root, model]
        printed.add(subprocess.run(words, capture_output=True, check=True).stdout)

    race(
        f"whole program, {MODELS[model]}",
        "python",
        lambda: run,
        lambda: lambda: run("-m", "idxmap", "run"),
    )
    assert len(printed) == 1
