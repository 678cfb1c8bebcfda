"""idxmap show."""

import random
from argparse import Namespace
from collections import Counter

import numpy as np

from idxmap._cli.output import print_written
from idxmap._cli.source import open_source, without_labels
from idxmap._core.errors import IdxError
from idxmap._core.images_labels import could_be_images
from idxmap._core.types import Array
from idxmap._dataset.batch.seeds import choose_seed
from idxmap._dataset.batch.steps import Step
from idxmap._dataset.dataset import Dataset
from idxmap._dataset.display.png import save_sheet
from idxmap._dataset.display.text import text_picture
from idxmap._dataset.preview import ascii_caption, picture_and_label, sample_as_text
from idxmap._dataset.samples import Samples

_SHEET_IMAGES = 32
_AUGMENTED_IMAGES = 4
_AUGMENTED_EPOCHS = 7


def _positions_with_label(options: Namespace, dataset: Dataset | None) -> list[int]:
    if dataset is None:
        raise IdxError._about(options.source, "--label needs labels, and none were found for it.")
    label = options.label
    names = dataset._samples.classes.names or ()
    positions: list[int] = []
    if label.isdecimal():
        positions = np.flatnonzero(dataset.labels == int(label)).tolist()
    elif label in names:
        positions = np.flatnonzero(dataset.labels == names.index(label)).tolist()
    if not positions:
        raise IdxError._about(options.source, f"no image has the label {label!r}.")
    return positions


def _choose_positions(options: Namespace, count: int, dataset: Dataset | None) -> list[int]:
    """Return the positions to show. With --label, an INDEX counts within that class."""
    pool = range(count) if options.label is None else _positions_with_label(options, dataset)
    if not pool:
        raise IdxError._about(options.source, "has no items.")
    if options.random:
        return random.Random(options.seed).sample(pool, min(options.random, len(pool)))
    for index in options.indices:
        if not -len(pool) <= index < len(pool):
            raise IdxError._about(options.source, f"index {index} is outside 0 to {len(pool) - 1}.")
    if options.indices:
        return [pool[index] for index in options.indices]
    if not options.png:
        return [pool[0]]
    if options.augment:
        return list(pool[:_AUGMENTED_IMAGES])
    return list(pool[:_SHEET_IMAGES])


def _tiles(
    samples: Samples, positions: list[int], steps: tuple[Step, ...], seed: int, labelled: bool
) -> list[tuple[Array, str]]:
    """Return captioned images. With steps, each begins a row of its draws in the first epochs."""
    tiles = []
    for position in positions:
        image, label = picture_and_label(samples, position)
        caption = f"#{position}"
        if labelled:
            caption += f"\nlabel {ascii_caption(samples.describe(label), label)}"
        tiles.append((image, caption))
        if steps:
            for epoch in range(_AUGMENTED_EPOCHS):
                image, _ = picture_and_label(samples, position, steps, seed, epoch)
                tiles.append((image, f"epoch {epoch}"))
    return tiles


def show(options: Namespace) -> None:
    """Draw images with their labels."""
    items, dataset = open_source(options)
    positions = _choose_positions(options, len(items), dataset)
    if dataset is None and not could_be_images(items.dtype, items.shape):
        if options.png or options.augment:
            flag = "--png" if options.png else "--augment"
            raise IdxError._about(options.source, f"holds labels, not images. Leave out {flag}.")
        for position in positions:
            print(f"#{position}: {items[position]}")
        return

    labelled = dataset is not None
    if dataset is None:
        dataset = without_labels(options, items)
    samples = dataset._samples
    steps = tuple(options.augment)
    seed = choose_seed(options.seed)
    if options.png:
        columns = 1 + _AUGMENTED_EPOCHS if steps else None
        save_sheet(options.png, _tiles(samples, positions, steps, seed, labelled), columns)
        print_written(options.png, f"{len(positions)} images")
        return
    times_shown: Counter[int] = Counter()
    for position in positions:
        epoch = times_shown[position]  # An image that is named again gets its next draws.
        times_shown[position] += 1
        if labelled:
            print(sample_as_text(samples, position, steps, seed, epoch))
        else:
            image, _ = picture_and_label(samples, position, steps, seed, epoch)
            print(f"#{position}\n{text_picture(image)}")
