"""What the tests and the benchmarks share."""


def pytest_configure(config):
    # In pyproject.toml, this would import idxmap before coverage is measured.
    config.addinivalue_line("filterwarnings", "error::idxmap.IdxWarning")
