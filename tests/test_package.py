"""The shape of the package: its layers, its public names and its extras."""

import ast
import builtins
import re
import sys
from functools import partial
from importlib.util import resolve_name
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import ROOT, run_python
from packaging.requirements import Requirement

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


def test_imports_point_down_the_documented_table():
    rows = re.findall(r"(?m)^\| (`_.*?) \|", (ROOT / "docs" / "architecture.md").read_text("utf-8"))
    depth = {name: at for at, row in enumerate(rows) for name in re.findall(r"\w+", row)}
    top = Path(idxmap.__file__).parent
    for path in top.rglob("*.py"):
        parts = path.relative_to(top).with_suffix("").parts
        importer, package = parts[0], ".".join(["idxmap", *parts[:-1]])
        for imported in imported_layers(path.read_text("utf-8"), package) - {importer}:
            assert depth[imported] > depth[importer], (path, imported)


def test_nothing_is_public_by_accident():
    for module in idxmap, idxmap.augment, idxmap.cache:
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


def wants_zlib_ng(monkeypatch, system, machine, version=(3, 12), bits=64, free_threaded=False):
    """What the wheel that setup.py would build for such a Python asks for."""
    given = {}
    monkeypatch.chdir(ROOT)
    stand_ins = {
        "setuptools": {"setup": given.update, "Extension": lambda *_, **__: None},
        "Cython.Build": {"cythonize": lambda *_, **__: None},
        "sysconfig": {"get_config_var": lambda _: free_threaded},
        "sys": vars(sys) | {"maxsize": 2 ** (bits - 1) - 1, "version_info": version},
    }

    def load(name, *rest):
        return SimpleNamespace(**stand_ins[name]) if name in stand_ins else __import__(name, *rest)

    exec((ROOT / "setup.py").read_text(), {"__builtins__": vars(builtins) | {"__import__": load}})
    where = {"sys_platform": system, "platform_machine": machine, "implementation_name": "cpython"}
    where["python_version"] = "{}.{}".format(*version)
    asked = map(Requirement, given["install_requires"])
    return any(each.name == "zlib-ng" and each.marker.evaluate(where) for each in asked)


def test_zlib_ng_is_asked_for_just_where_it_has_wheels(monkeypatch):
    wants = partial(wants_zlib_ng, monkeypatch)
    assert wants("linux", "x86_64") and wants("linux", "aarch64")
    assert wants("darwin", "x86_64") and wants("darwin", "arm64")
    assert wants("win32", "AMD64") and wants("win32", "ARM64")
    assert wants("linux", "x86_64", (3, 14), free_threaded=True)
    assert not wants("linux", "x86_64", (3, 13), free_threaded=True)
    assert not wants("win32", "AMD64", bits=32)  # That is the machine, not this Python.
    assert not wants("linux", "aarch64", bits=32)
    assert not wants("linux", "ppc64le") and not wants("freebsd14", "arm64")
    assert not wants("linux", "x86_64", (3, 16))
