import os
import shutil
import tempfile
from pathlib import Path

import pytest
from helpers import put, run_python
from hypothesis import HealthCheck, settings
from mirror import mirror, pauses, publish, published_mnist  # noqa: F401 (fixtures)

from idxmap._native.convert import use_vector

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.setdefault("KERAS_BACKEND", "torch")  # Its own default needs TensorFlow.


def pytest_ignore_collect(config):
    return config.getoption("benchmark_only", False) or None


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Keep every test away from the user's folders and from real mirrors."""
    home = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("IDXMAP_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("IDXMAP_DATA_DIR", str(home / "data"))
    monkeypatch.setenv("IDXMAP_MIRROR", "unset://")
    monkeypatch.delenv("IDXMAP_MAX_BYTES", raising=False)
    monkeypatch.delenv("IDXMAP_CACHE_MAX_BYTES", raising=False)
    yield home / "cache"
    shutil.rmtree(home, ignore_errors=True)


@pytest.fixture
def write(tmp_path):
    return lambda content, name="data.idx": put(tmp_path / name, content)


@pytest.fixture(scope="session")
def address_space_limit():
    code = "from resource import *; setrlimit(RLIMIT_AS, [2**40] * 2); print(getrlimit(RLIMIT_AS))"
    if str(2**40) not in run_python(code):
        pytest.skip("an emulator ignores the limit of address space")


@pytest.fixture(params=["vector", "portable"])
def kernel(request):
    """Run a test on both kinds of native loop."""
    wanted = request.param == "vector"
    if use_vector(wanted) != wanted:
        pytest.skip("this processor or compiler has no vector path")
    yield
    use_vector(True)


@pytest.fixture
def builds(monkeypatch):
    """Grows by one for each cache entry that gets its name."""
    names = []
    replace = os.replace

    def noting_replace(start, end):
        replace(start, end)
        if str(end).endswith(".idxmap2.npy"):
            names.append(end)

    monkeypatch.setattr(os, "replace", noting_replace)
    return names
