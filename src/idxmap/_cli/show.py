"""idxmap show."""

import os
import random
from argparse import Namespace
from collections import Counter

import numpy as np

from idxmap._batch.seeds import choose_seed
from idxmap._cli.output import print_written
from idxmap._cli.source import open_source
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.preview import Variant, picture_of, text_of
from idxmap._dataset.samples import Samples
from idxmap._display.png import contact_sheet
from idxmap._display.text import text_picture
from idxmap._errors import IdxError
from idxmap._images_labels import could_be_images
from idxmap._io.output import is_stream, replacing

_SHEET_IMAGES, _SHEET_ROWS, _SHEET_EPOCHS = 32, 4, 7


def _having_label(options: Namespace, dataset: Dataset | None) -> list[int]:
    if dataset is None:
        raise IdxError._about(options.source, "--label needs labels, and none were found for it.")
    label, names = options.label, dataset._samples.classes.names or ()
    found: list[int] = []
    if label.isdecimal() or label in names:
        number = int(label) if label.isdecimal() else names.index(label)
        found = np.flatnonzero(dataset.labels == number).tolist()
    if not found:
        raise IdxError._about(options.source, f"no image has the label {options.label!r}.")
    return found


def _choose(options: Namespace, count: int, dataset: Dataset | None) -> list[int]:
    """With --label, an INDEX counts within that class."""
    pool = range(count) if options.label is None else _having_label(options, dataset)
    if not pool:
        raise IdxError._about(options.source, "has no items.")
    if options.random:
        return random.Random(options.seed).sample(pool, min(options.random, len(pool)))
    for index in options.indices:
        if not -len(pool) <= index < len(pool):
            raise IdxError._about(options.source, f"index {index} is outside 0 to {len(pool) - 1}.")
    shown = (_SHEET_ROWS if options.augment else _SHEET_IMAGES) if options.png else 1
    return [pool[index] for index in options.indices] or list(pool[:shown])


def _sheet(samples: Samples, chosen: list[int], variant: Variant, labelled: bool) -> bytes:
    """With steps, each image begins a row, and its draws in the first epochs follow."""
    epochs = range(_SHEET_EPOCHS if variant.steps else 0)
    tiles = []
    for index in chosen:
        image, label = picture_of(samples, index)
        text = samples.describe(label)
        text = text if text.isascii() else str(label)  # Pillow's font has no kana.
        tiles.append((image, f"#{index}\nlabel {text}" if labelled else f"#{index}"))
        for epoch in epochs:
            image, _ = picture_of(samples, index, variant._replace(epoch=epoch))
            tiles.append((image, f"epoch {epoch}"))
    return contact_sheet(tiles, 1 + len(epochs) if epochs else None)


def _is_png(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(4) in (b"\x89PNG", b"")


def show(options: Namespace) -> None:
    """Draw images with their labels."""
    items, dataset = open_source(options)
    chosen = _choose(options, len(items), dataset)
    if dataset is None and not could_be_images(items.dtype, items.shape):
        if options.png or options.augment:
            flag = "--png" if options.png else "--augment"
            raise IdxError._about(options.source, f"holds labels, not images. Leave out {flag}.")
        for index in chosen:
            print(f"#{index}: {items[index]}")
        return

    samples = (Dataset(items) if dataset is None else dataset)._samples
    variant = Variant(tuple(options.augment), choose_seed(options.seed))
    if options.png:
        if os.path.exists(options.png) and not (is_stream(options.png) or _is_png(options.png)):
            raise IdxError._about(options.png, "exists and is not a PNG. Choose another name.")
        sheet = _sheet(samples, chosen, variant, dataset is not None)
        with replacing(options.png) as file:
            file.write(sheet)
        print_written(options.png, f"{len(chosen)} images")
        return
    shown: Counter[int] = Counter()  # An image that is named again gets its next epoch's draws.
    for index in chosen:
        drawn = variant._replace(epoch=shown[index])
        shown[index] += 1
        if dataset is None:
            print(f"#{index}\n{text_picture(picture_of(samples, index, drawn)[0])}")
        else:
            print(text_of(samples, index, drawn))
