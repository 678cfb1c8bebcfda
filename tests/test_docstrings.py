"""Every public name is documented in full, and the examples in its docstring run."""

import dataclasses
import doctest
import importlib
import inspect
import re
import socket

import numpy as np
import pytest
from helpers import ROOT

import idxmap

MODULES = "idxmap", "idxmap.augment", "idxmap.cache", "idxmap.torch", "idxmap.keras", "idxmap.dask"
# Users get these from a call, so the arguments that make them are not public.
RESULTS = "Batches", "CacheEntry", "Header", "Stats"
# torchvision's older names for `data` and `targets`, which MNIST lists among its attributes.
ALIASES = "train_data", "test_data", "train_labels", "test_labels"


def public_objects(module_name):
    """Each name in `__all__`, and the public methods and properties that its class defines."""
    module = importlib.import_module(module_name)
    for name in module.__all__:
        value = getattr(module, name)
        yield f"{module_name}.{name}", value
        for member, inner in vars(value).items() if inspect.isclass(value) else ():
            is_code = inspect.isroutine(inner) or isinstance(inner, property)
            if is_code and not member.startswith("_") and member not in ALIASES:
                yield f"{module_name}.{name}.{member}", inner


def collect():
    yield pytest.param("idxmap", idxmap, id="idxmap")
    for module in MODULES:
        try:
            yield from [pytest.param(*found, id=found[0]) for found in public_objects(module)]
        except ModuleNotFoundError as error:
            if error.name not in ("torch", "PIL", "keras", "dask"):
                raise
            skip = pytest.mark.skip(reason=f"{error.name} is not installed")
            yield pytest.param(module, None, id=module, marks=skip)


each_public_name = pytest.mark.parametrize(("name", "value"), list(collect()))


def docstring(value):
    """Its own, never one that it inherits."""
    return inspect.cleandoc(value.__doc__ or "")


def section(doc, title):
    found = re.search(rf"(?m)^{title}:\n((?: {{4}}.*\n?|\n)+)", doc)
    return found[1] if found else ""


def described(doc, title):
    """The names in a section that have a description."""
    return re.findall(r"(?m)^ {4}\**(\w+)(?: \(.*?\))?: \S", section(doc, title))


def arguments(value):
    """Empty for a class that inherits its constructor, since its base describes that."""
    if inspect.isclass(value):
        value = None if value.__name__ in RESULTS else vars(value).get("__init__")
    names = inspect.signature(value).parameters if inspect.isfunction(value) else ()
    return [name for name in names if name != "self"]


def faults(value):
    doc = docstring(value)
    if not doc:
        yield "no docstring"
    if not isinstance(value, property) and ">>> " not in section(doc, "Examples"):
        yield "no example"
    if described(doc, "Args") != arguments(value):
        yield f"Args must describe {arguments(value)}"
    if inspect.isfunction(value):
        returns = value.__annotations__["return"] not in (None, "None")
        if returns != bool(section(doc, "Returns")):
            yield "no Returns" if returns else "Returns, but no result"
    if inspect.isclass(value) and value.__name__ in RESULTS:
        fields = list(getattr(value, "_fields", ()))
        if dataclasses.is_dataclass(value):
            fields = [field.name for field in dataclasses.fields(value)]
        if described(doc, "Attributes") != fields:
            yield f"Attributes must describe {fields}"


@each_public_name
def test_the_docstring_is_complete(name, value):
    assert list(faults(value)) == []


def test_gaps_are_noticed():
    def double(number, exact) -> int:
        """Double a number.

        Args:
            number: Any number.
            exact:
        """

    expected = ["no example", "Args must describe ['number', 'exact']", "no Returns"]
    assert list(faults(double)) == expected


@each_public_name
def test_the_examples_run(name, value, tmp_path, monkeypatch):
    doc = docstring(value)
    if "from torchvision" in doc:
        pytest.importorskip("torchvision")
    monkeypatch.chdir(tmp_path)
    lookups = []

    def refuse(host, *args, **kwargs):
        lookups.append(host)
        raise OSError("examples must run offline")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    test = doctest.DocTestParser().get_doctest(doc, {"np": np, "idxmap": idxmap}, name, None, 0)
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    assert not outcome.failed, "".join(report)
    assert not lookups


@each_public_name
def test_the_reference_lists_it(name, value):
    listed = re.findall(r"(?m)^::: (\S+)", (ROOT / "docs" / "reference.md").read_text("utf-8"))
    owner = name.rpartition(".")[0]
    assert name in listed or name in MODULES or (owner in listed and owner not in MODULES)
