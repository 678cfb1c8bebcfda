"""The shape of the package: its layers, its public names and its extras."""

import ast
import re
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
from helpers import pixels, run_python

import idxmap


def imported_layers(code, package):
    """The parts of idxmap that code in a package imports. `idxmap` itself is `__init__`."""
    modules = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules.append(resolve_name("." * node.level + (node.module or ""), package))
    names = (f"{module}.__init__".split(".") for module in modules)
    return {name[1] for name in names if name[0] == "idxmap"}


@pytest.mark.parametrize(
    ("code", "layer"),
    [
        ("import os, idxmap.upper.parser as parser", "upper"),
        ("def late():\n    from idxmap.upper import main", "upper"),
        ("from ..upper import main", "upper"),
        ("import idxmap", "__init__"),
        ("from idxmap import Dataset", "__init__"),
        ("from .. import Dataset", "__init__"),
        ("from . import entry", "lower"),
    ],
)
def test_every_form_of_import_is_seen(code, layer):
    assert imported_layers(code, "idxmap.lower") == {layer}


LAYERS = ["_native", "_core", "_dataset", "_open"]
OPTIONAL = {"_exchange", "_torch", "_keras", "_dask"}


def test_imports_point_down_and_only_the_command_line_needs_an_optional_part():
    top = Path(idxmap.__file__).parent
    allowed = {layer: set(LAYERS[: at + 1]) for at, layer in enumerate(LAYERS)}
    allowed |= {part: {*LAYERS, part} for part in OPTIONAL}
    allowed |= {"_cli": {*LAYERS, *OPTIONAL, "_cli"}, "_data": set(), "_version": set()}
    private = [path for path in top.rglob("*.py") if re.match("_[a-z]", str(path.relative_to(top)))]
    assert len(private) > 100
    for path in private:
        parts = path.relative_to(top).with_suffix("").parts
        imported = imported_layers(path.read_text("utf-8"), ".".join(["idxmap", *parts[:-1]]))
        assert imported - {"_version"} <= allowed[parts[0]], path


def test_import_and_export_have_no_circle_even_through_the_table_of_readers():
    top = Path(idxmap.__file__).parent / "_exchange"
    needs = {}
    for path in top.rglob("*.py"):
        code = path.read_text("utf-8")
        imported = re.findall(r"from idxmap\._exchange\.([\w.]+) import", code)
        readers = re.findall(r'"([\w.]+):read_\w+"', code)
        needs[".".join(path.relative_to(top).with_suffix("").parts)] = imported + readers
    assert "tables.workbook" in needs["formats"]
    assert set(TopologicalSorter(needs).static_order()) == set(needs)


def test_a_load_imports_only_the_core(write):
    code = "import sys, idxmap; idxmap.load(sys.argv[1]); print(*sys.modules)"
    loaded = re.findall(r"\bidxmap\.(\w+)", run_python(code, write(pixels(3, 4), "a.gz")))
    assert set(loaded) == {"_core", "_native", "_version"}


def test_nothing_is_public_by_accident():
    for module in idxmap, idxmap.augment, idxmap.cache:
        public = {name for name in dir(module) if not name.startswith("_")} - {
            "torch",
            "keras",
            "dask",
        }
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
