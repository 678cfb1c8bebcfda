"""The examples in the README and the manual run as written."""

import gzip
import os
import re
import shlex
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, pixels, put, run_command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# test_recipes.py runs the code of the other two.
RUN_HERE = [page for page in PAGES if page.name not in ("tutorial.md", "recipes.md")]


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


@pytest.fixture(autouse=True)
def _data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    emnist = Path(os.environ["IDXMAP_DATA_DIR"], "emnist", "emnist-letters-test")
    for prefix in "data/train", "data/t10k", "datasets/mnist/train", "root/MNIST/raw/train", emnist:
        put(Path(f"{prefix}-images-idx3-ubyte.gz"), pixels(200, 28, 28))
        put(Path(f"{prefix}-labels-idx1-ubyte.gz"), pixels(200) % 9 + 1)


@pytest.mark.parametrize(
    "page", [page for page in RUN_HERE if blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples(page):
    namespace = {}
    for block in blocks(page, "python"):
        for extra in re.findall(r"idxmap\.(?:torch|dask)|torchvision", block):
            pytest.importorskip(extra)
        exec(compile(block, page.name, "exec"), namespace)
    assert any("idxmap" in block for block in blocks(page, "python"))


@pytest.mark.parametrize(("suffix", "raw_type"), [(".gz", np.float32), ("", np.uint8)])
def test_the_first_example_gives_the_types_that_it_names(suffix, raw_type):
    (block,) = blocks(ROOT / "README.md", "python")
    for path in list(Path("datasets/mnist").glob("*.gz")):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
    names = {}
    exec(block.replace('.gz"', f'{suffix}"'), names)
    raw, x, y = names["raw"], names["x"], names["y"]
    assert isinstance(raw, np.memmap)
    assert (raw.dtype, x.dtype, y.dtype) == (raw_type, np.float32, np.int64)
    assert (raw.max(), x.max()) == (255, 1)


def test_command_line_examples():
    (block,) = blocks(ROOT / "docs" / "cli.md", "sh")
    for line in block.splitlines():
        if line.startswith("idxmap import") and ".csv" in line and not find_spec("pyarrow"):
            continue
        assert run_command(*shlex.split(line)[1:]) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text("utf-8")):
        assert (page.parent / file).exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", (page.parent / file).read_text("utf-8"))
            assert anchor in [re.sub(r"\W+", "-", heading.lower()) for heading in headings]
