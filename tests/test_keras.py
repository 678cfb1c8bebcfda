"""KerasDataset under each back end that is installed. A process can load only one."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_with_keras(backend, tmp_path):
    if not (find_spec("keras") and find_spec(backend)):
        pytest.skip(f"needs keras and {backend}")
    checks = Path(__file__).with_name("keras_checks.py")
    settings = {"KERAS_BACKEND": backend, "KERAS_HOME": str(tmp_path), "PYTEST_ADDOPTS": ""}
    command = [sys.executable, "-m", "pytest", "-q", checks, f"--basetemp={tmp_path / 'tmp'}"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
