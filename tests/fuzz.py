"""Fuzzing of the header decoder, the stream and the steps; see CONTRIBUTING.md.

With torchvision installed, it also holds the exact steps against the real transforms.

Usage: python tests/fuzz.py CORPUS_FOLDER [libFuzzer options]
"""

import importlib.util
import io
import os
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["idxmap"]):
    from idxmap import Dataset  # noqa: F401

from any_steps import check_steps
from helpers import CODES, WRAPPERS, encode, gz, hard_values, pixels, tarred
from oracle import check_right_or_refused

HAS_TORCHVISION = importlib.util.find_spec("torchvision") is not None
if HAS_TORCHVISION:
    from any_transforms import check_colours_of_tensors, check_transforms


def one_input(data):
    if data[:1] == b"S":
        check_steps(data[1:])
        return
    if data[:1] == b"T" and HAS_TORCHVISION:
        check_transforms(data[1:])
        return
    if data[:1] == b"C" and HAS_TORCHVISION:
        check_colours_of_tensors(data[1:])
        return
    # Mutation seldom gets past a checksum, so also try the input inside a sound container.
    for content in data, gz(data):
        check_right_or_refused(content, lambda content=content: io.BytesIO(content))


if __name__ == "__main__":
    os.environ["IDXMAP_MAX_BYTES"] = "16MiB"
    corpus = Path(sys.argv[1])
    corpus.mkdir(exist_ok=True)
    (corpus / "tar").write_bytes(tarred({"a": b"1", "b": b"2"})[:2048])
    for seed in range(200):
        (corpus / f"steps-{seed}").write_bytes(b"S" + pixels(100, seed=seed).tobytes())
        (corpus / f"transforms-{seed}").write_bytes(b"T" + pixels(200, seed=seed).tobytes())
        (corpus / f"colours-{seed}").write_bytes(b"C" + pixels(60, seed=seed).tobytes())
    for kind in CODES:
        for name, wrap in WRAPPERS.items():
            (corpus / f"{kind}-{name}").write_bytes(wrap(encode(hard_values(kind)[:5])))
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
