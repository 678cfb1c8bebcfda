import hashlib
import shutil
import tempfile
from pathlib import Path

import pytest
from helpers import put, put_pair, run_python
from hypothesis import HealthCheck, settings
from mirror import Mirror

from idxmap._catalog.published import CATALOG
from idxmap._native.convert import use_vector

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    # In pyproject.toml, this would import idxmap before coverage is measured.
    config.addinivalue_line("filterwarnings", "error::idxmap.IdxWarning")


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
def mirror(monkeypatch):
    server = Mirror()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("IDXMAP_MIRROR", server.url("good"))
    yield server
    server.close()


@pytest.fixture
def publish(mirror, monkeypatch):
    """Serve small files in place of a dataset's, with their checksums in the catalog."""

    def publish(name, files):
        mirror.files.update(files)
        checksums = CATALOG[name].checksums
        for file, content in files.items():
            algorithm = checksums[file].partition(":")[0]
            digest = hashlib.new(algorithm, content).hexdigest()
            monkeypatch.setitem(checksums, file, f"{algorithm}:{digest}")

    return publish


@pytest.fixture
def published_mnist(publish, tmp_path_factory):
    """The images and labels of each split of a stand-in for MNIST on the mirror."""
    folder = tmp_path_factory.mktemp("published")
    train = put_pair(folder, count=20, suffix=".gz")
    test = put_pair(folder, "t10k", seed=1, suffix=".gz")
    publish("mnist", {path.name: path.read_bytes() for path in folder.iterdir()})
    return {"train": train, "test": test}
