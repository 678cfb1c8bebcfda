import pytest
from helpers import put
from hypothesis import HealthCheck, settings

from idxmap._native.convert import use_vector

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    """Keep every test away from the user's folders and from real mirrors."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("IDXMAP_CACHE_DIR", str(home / "cache"))
    monkeypatch.setenv("IDXMAP_DATA_DIR", str(home / "data"))
    monkeypatch.setenv("IDXMAP_MIRROR", "unset://")
    monkeypatch.delenv("IDXMAP_MAX_BYTES", raising=False)
    return home / "cache"


@pytest.fixture
def write(tmp_path):
    return lambda content, name="data.idx": put(tmp_path / name, content)


@pytest.fixture(params=["vector", "portable"])
def kernel(request):
    """Run a test on both kinds of native loop."""
    wanted = request.param == "vector"
    if use_vector(wanted) != wanted:
        pytest.skip("this processor or compiler has no AVX2 path")
    yield
    use_vector(True)
