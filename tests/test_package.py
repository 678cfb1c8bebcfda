"""The shape of the package: its layers, its public names and its extras."""

import re
from pathlib import Path

import pytest
from helpers import ROOT, run_python

import idxmap


def test_imports_point_down_the_documented_table():
    rows = re.findall(r"(?m)^\| (`_.*?) \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    depth = {name: at for at, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    package = Path(idxmap.__file__).parent
    for path in package.rglob("*.py"):
        importer = path.relative_to(package).parts[0].removesuffix(".py")
        for imported in re.findall(r"from idxmap\.(\w+)", path.read_text("utf-8")):
            assert imported == importer or depth[imported] > depth[importer], (path, imported)


def test_nothing_is_public_by_accident():
    for module in idxmap, idxmap.cache:
        public = {name for name in dir(module) if not name.startswith("_")} - {"torch", "dask"}
        assert public == set(module.__all__)
        assert all(getattr(module, name).__doc__ for name in public)


@pytest.mark.parametrize("extra", ["torch", "dask"])
def test_a_missing_extra_says_what_to_install(extra):
    code = f"""
        import sys; sys.modules["{extra}"] = None
        try:
            import idxmap.{extra}
        except ImportError as error:
            print(error)
    """
    assert f'pip install ".[{extra}]"' in run_python(code)
