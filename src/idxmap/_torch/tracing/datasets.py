"""A sample of a dataset that idxmap serves, or of a `Subset` or a `ConcatDataset`, in a trace."""

from __future__ import annotations

import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from idxmap._core.types import Array
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.samples import Channels
from idxmap._torch.serving.handover import GetItems
from idxmap._torch.serving.nest import Nest, is_nest
from idxmap._torch.serving.pixels import Pixels
from idxmap._torch.serving.planner import as_samples
from idxmap._torch.serving.server import SERVED, Served
from idxmap._torch.serving.tables import dtype_of, watch_place
from idxmap._torch.tracing.numbers import Number, Row, looked_up
from idxmap._torch.tracing.pictures import Family, Picture
from idxmap._torch.tracing.placeholder import Arguments, Options, meaning_of
from idxmap._torch.tracing.strands import Ended, FinishedStrand, Strand
from idxmap._torch.transforms.forms import TensorForm
from idxmap._torch.transforms.reading import NotNative, leaves

if TYPE_CHECKING:
    from idxmap._torch.tracing.trace import Trace


def sample_of(trace: Trace, dataset: Any, index: Number) -> Any:
    """Return the sample as torch's own code would get it: by `__getitems__`, if that can be."""
    if is_nest(dataset):
        return nest_sample(trace, dataset, index.placeholder)
    if trace.asks_for_batches:
        namespaces = vars(dataset), *map(vars, type(dataset).__mro__)
        for name in "__getitems__", "__getattr__":
            found = next((each[name] for each in namespaces if name in each), None)
            if found is not None and type(found) is not GetItems:
                raise Ended(f"{type(dataset).__name__} has its own {name}")
    cls = type(dataset)
    if getattr(cls, "__getitem__", None) in SERVED:  # As below, in a fraction of the time.
        trace.reads.read(type, dataset)
        function = trace.reads.read(getattr, cls, "__getitem__")
        return served_sample(trace, SERVED[function](dataset), index.placeholder)
    return trace.wrap(dataset, cls.__name__)[index.placeholder]


def _members_of(key: int, located: tuple[Any, Array]) -> Array | None:
    keys, indices = located
    members = np.flatnonzero(np.broadcast_to(keys == key, indices.shape))
    return members if len(members) else None


def _indices_of(members: Array, located: tuple[Any, Array]) -> Array:
    return located[1][members]


def _within(members: Array, outer_members: Array) -> Array:
    return outer_members[members]


def nest_sample(trace: Trace, dataset: Any, index: Any) -> Any:
    nest = Nest(dataset)
    trace.nests.append(nest)
    key = trace.number_of(index).as_key()
    trace.asks_for_batches &= not nest.joins
    if len(nest.parts) == 1:
        indices = trace.add_column(nest.indices, key)
        return sample_of(trace, nest.parts[0], Number(trace, indices, 0, is_index=True))

    located = trace.add_column(nest.locate, key)
    outer = trace.positions, trace.members
    members = [trace.add_column(partial(_members_of, id(part)), located) for part in nest.parts]
    samples = []
    for part, own in zip(nest.parts, members, strict=True):
        trace.positions = trace.add_column(_indices_of, own, located)
        trace.members = own if outer[1] is None else trace.add_column(_within, own, outer[1])
        samples.append(sample_of(trace, part, Number(trace, trace.positions, 0, is_index=True)))
    trace.positions, trace.members = outer
    return _merged(trace, samples, members, Family())


def _merged_column(positions: Array, *members_and_values: Array | None) -> Array | None:
    whole = None
    for members, values in zip(members_and_values[::2], members_and_values[1::2], strict=True):
        if values is not None:
            if whole is None:
                whole = np.empty((len(positions), *values.shape[1:]), values.dtype)
            whole[members] = values
    return whole


def _merged(trace: Trace, samples: list[Any], members: list[int], family: Family) -> Any:
    """Return one sample that stands for those of all parts, which must be of one form."""
    first = samples[0]
    if type(first) in (tuple, list, dict):
        keys = list(first) if type(first) is dict else list(range(len(first)))
        for sample in samples:
            is_alike = type(sample) is type(first) and len(sample) == len(first)
            if not is_alike or (type(first) is dict and list(sample) != keys):
                raise Ended("the parts of a ConcatDataset have samples of different forms")
        items = [_merged(trace, [each[key] for each in samples], members, family) for key in keys]
        return dict(zip(keys, items, strict=True)) if type(first) is dict else type(first)(items)

    pictures = [meaning for meaning in map(meaning_of, samples) if isinstance(meaning, Picture)]
    if len(pictures) == len(samples):
        strands = [strand for picture in pictures for strand in picture.strands]
        is_pillow = all(picture.family is None for picture in pictures)
        return Picture(trace, strands, None if is_pillow else family).placeholder

    if trace.depth and any(type(sample) is bool for sample in samples):  # `is` would not see it.
        raise NotNative("gets True or False from the parts of a ConcatDataset")
    numbers = [trace.number_of(each, own) for each, own in zip(samples, members, strict=True)]
    kinds = {(type(n.example), dtype_of(n.example), np.shape(n.example)) for n in numbers}
    if len(kinds) > 1:
        raise Ended("the parts of a ConcatDataset have labels of different types")
    inputs = [
        each for pair in zip(members, numbers, strict=True) for each in (pair[0], pair[1].column)
    ]
    column = trace.add_column(_merged_column, trace.positions, *inputs)
    is_index = any(number.is_index for number in numbers)
    return Number(trace, column, numbers[0].example, is_index).placeholder


def served_sample(trace: Trace, served: Served, index: Any) -> tuple[Any, Any]:
    """Return what torchvision's `__getitem__` would, without running it."""
    trace.reach(served)
    key = trace.number_of(index)
    rows = key.as_key()
    label = _label(trace, served, key)
    if served.assemblers:
        image = _finished_picture(trace, served, rows)
        if served.assemblers[0].spec.one_hot:
            label = _one_hot(trace, served.assemblers[0], label)
    else:
        image = _transformed_picture(trace, served, rows)
    target_transform = trace.reads.read(getattr, served.parts, "target_transform")
    if target_transform is None:
        return image, label.placeholder
    return image, trace.wrap(target_transform, "target_transform")(label.placeholder)


def _label(trace: Trace, served: Served, key: Number) -> Number:
    layout = served.layout
    labels = trace.reads.read(getattr, served.parts, layout.labels)
    if table := served.server.int_labels(served.parts, layout):  # The usual case, more quickly.
        return Number(trace, trace.add_lookup(copy.copy(table), key.as_key()), 0)
    if type(labels) not in (list, tuple, np.ndarray, torch.Tensor):
        raise Ended(f"the labels are a {type(labels).__name__}")
    label = looked_up(trace, labels, key)
    if layout.has_table:
        if not trace.reads.read(getattr, served.parts, "compat"):
            return label
        label = label.item(0)
    return label.converted(int, (), {}) if layout.is_int else label


def _one_hot(trace: Trace, assembler: Assembler, label: Number) -> Number:
    example = torch.from_numpy(assembler.one_hot(np.array([-1]))[0])
    return Number(trace, trace.add_column(assembler.one_hot, label.column), example)


def _finished_picture(trace: Trace, served: Served, rows: int) -> Any:
    if any(assembler.spec.has_steps for assembler in served.assemblers):
        if not trace.asks_for_batches:
            raise Ended("a TorchDataset with steps draws anew for each sample that it is asked for")
        trace.takes_a_key = True
    samples = served.parts.data
    pixels = trace.pixels.setdefault(samples, Pixels(samples, samples, None, served))
    trace.visit(pixels, rows)
    views = []
    for view, assembler in enumerate(served.assemblers):
        strand = FinishedStrand(pixels, rows, trace.members, assembler, view)
        views.append(Picture(trace, [strand], Family()).placeholder)
    return tuple(views) if served.has_views else views[0]


def _transformed_picture(trace: Trace, served: Served, rows: int) -> Any:
    server, layout, parts = served.server, served.layout, served.parts
    plan = server.plan(parts, layout)
    if not plan.head:
        raise Ended(plan.reason)

    pixels = trace.pixels.get(plan)
    if pixels is None:
        is_current = server.planner.watcher(parts)
        pixels = trace.pixels[plan] = Pixels(parts.data, plan.assembler.dataset, is_current, served)
    trace.visit(pixels, rows)
    strand = Strand(trace, pixels, rows, trace.members).after(*plan.steps)
    strand.plan = plan
    picture = Picture(trace, [strand], Family() if isinstance(plan.head.form, TensorForm) else None)
    image = picture.placeholder
    if plan.tail:
        for step in leaves(parts.transform)[len(plan.steps) :]:
            image = trace.wrap(step, "a step")(image)
    return image


def picture_from_array(trace: Trace, arguments: Arguments, options: Options) -> Any:
    """`Image.fromarray` of a row of the program's."""
    row = meaning_of(arguments[0])
    if not isinstance(row, Row) or type(row.example) is not np.ndarray or not trace.served:
        raise NotNative("makes an image of something other than a row of bytes")
    is_grey = row.example.ndim == 2
    modes = [*arguments[1:], *options.values()]
    if not options.keys() <= {"mode"} or modes not in ([], [None], ["L" if is_grey else "RGB"]):
        raise NotNative("makes an image of another mode")
    channels: Channels = None
    if not is_grey:
        channels = "first" if row.has_channels_first else "last"
    values = row.table.values
    samples = as_samples(values, channels)
    if samples is None:
        raise NotNative("makes an image that is neither grey nor RGB")
    owner = next(
        (each for each in trace.served if vars(each.parts).get("data") is values), trace.served[0]
    )
    pixels = Pixels(values, samples, watch_place(values), owner)
    pixels = trace.pixels.setdefault((id(values), channels), pixels)
    trace.visit(pixels, row.rows)
    return Picture(trace, [Strand(trace, pixels, row.rows, trace.members)], None).placeholder
