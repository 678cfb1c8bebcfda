"""What a dataset's `__getitem__` has done so far, and the placeholder for each thing it reaches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.overrides import has_torch_function_unary

from idxmap._torch.serving.batcher import Formula
from idxmap._torch.serving.nest import Nest
from idxmap._torch.serving.pixels import Pixels
from idxmap._torch.serving.planner import ANY_TENSOR
from idxmap._torch.serving.server import SERVED, Served, serving_function
from idxmap._torch.serving.snapshot import Snapshot
from idxmap._torch.serving.tables import Table
from idxmap._torch.tracing.containers import Dictionary, Numbers, Sequence
from idxmap._torch.tracing.datasets import picture_from_array
from idxmap._torch.tracing.numbers import Number, Row
from idxmap._torch.tracing.objects import Class, Function, Instance, Module, bound
from idxmap._torch.tracing.operations import CONVERSIONS, FUNCTIONS, PURE_BUILTINS, TENSOR_TYPES
from idxmap._torch.tracing.pictures import Picture
from idxmap._torch.tracing.placeholder import (
    Arguments,
    Callback,
    Meaning,
    Options,
    Routine,
    is_constant,
    meaning_of,
)
from idxmap._torch.tracing.reads import Reads
from idxmap._torch.tracing.strands import Ended, Strand, Turn
from idxmap._torch.transforms.reading import NotNative, kind_of, leaves, name_of

_PURE_IDS = set(map(id, PURE_BUILTINS))
_FUNCTION_IDS = set(map(id, [*FUNCTIONS, Image.fromarray]))
_CONTAINERS = {
    list: Sequence,
    tuple: Sequence,
    range: Sequence,
    torch.Size: Sequence,
    dict: Dictionary,
    np.ndarray: Numbers,
    torch.Tensor: Numbers,
}


def _is_undisturbed() -> bool:
    """A debugger must stop in the real calls, and a torch function mode must see them."""
    monitoring = getattr(sys, "monitoring", None)
    has_debugger = sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.DEBUGGER_ID))
    return not (has_debugger or has_torch_function_unary(ANY_TENSOR))


class _TensorType(Meaning):
    """Such as `torch.FloatTensor`, as an argument of `type`."""

    def __init__(self, trace: Trace, cls: Any) -> None:
        super().__init__(trace, cls.__name__)
        self._class = cls

    def constant(self) -> Any:
        return self._class


class _Transform(Routine):
    """One of torchvision's that is known, or a `Compose` of any steps."""

    def __init__(self, trace: Trace, transform: Any) -> None:
        super().__init__(trace, name_of(transform))
        self._transform = transform

    def call(self, arguments: Arguments, options: Options) -> Any:
        if len(arguments) != 1 or options:
            raise NotNative(f"passes several values to {self.name}")
        (value,) = arguments
        self.trace.watch(self._transform)
        for step in leaves(self._transform):
            picture = meaning_of(value)
            if not kind_of(step):
                value = self.trace.wrap(step, "a step")(value)
            elif isinstance(picture, Picture):
                value = picture.after(step).placeholder
            else:
                raise Ended(f"{name_of(step)} gets something other than one picture")
        return value


class Trace:
    def __init__(self) -> None:
        self.reads = Reads()
        self.formulas: list[Formula] = []
        self.positions = 0
        """The column of the index, in the part of a ConcatDataset that is being traced."""
        self.members: int | None = None
        """The column that says which samples of the batch are that part's."""
        self.turns: list[Turn] = []
        self.loose_ends: dict[Strand, None] = {}
        """The strands that no step has taken further. Even one that is thrown away has drawn."""
        self.visits: list[tuple[Pixels, int]] = []
        self.lookups: dict[int, Table] = {}
        """By the column that each gives, which is a new array for each batch."""
        self.constants: list[Any] = []
        """The arrays and tensors whose values went into steps."""
        self.nests: list[Nest] = []
        self.served: list[Served] = []
        self.calls: list[Hashable] = []
        """What has run besides the datasets and steps that idxmap knows."""
        self.depth = 0
        self.asks_for_batches = True
        self.takes_a_key = False
        self.is_portable = True
        self._tables: dict[int, Table] = {}
        self.pixels: dict[Hashable, Pixels] = {}
        self._watched: set[int] = set()

    def add_column(self, function: Callable[..., Any], first: int, *others: int) -> int:
        self.formulas.append(Formula(function, first, others))
        return len(self.formulas)

    def add_lookup(self, table: Table, keys: int) -> int:
        column = self.add_column(table.take, keys)
        self.lookups[column] = table
        return column

    def number_of(self, value: Any, like: int | None = None) -> Number:
        """A constant becomes a column as long as `like`, by default that of the index."""
        meaning = meaning_of(value)
        if isinstance(meaning, Number):
            return meaning
        if meaning:
            raise NotNative(f"has {meaning.name} in place of a number")
        return Number.constant_of(self, value, self.positions if like is None else like)

    def table_of(self, values: Any) -> Table:
        if id(values) not in self._tables:
            self._tables[id(values)] = Table(values)
        return self._tables[id(values)]

    def visit(self, pixels: Pixels, rows: int) -> None:
        if (pixels, rows) not in self.visits:
            self.visits.append((pixels, rows))

    def reach(self, served: Served) -> None:
        if served.server.lasting_plan:
            raise Ended(served.server.lasting_plan.reason)
        self.served.append(served)

    def watch(self, transform: Any) -> None:
        if id(transform) not in self._watched:
            self._watched.add(id(transform))
            Snapshot(transform).add_to(self.reads.are_unchanged, transform)

    def begin_own_code(self, call: Hashable) -> None:
        if not self.calls:
            if not self.reads.read(_is_undisturbed):
                raise Ended("a debugger or a torch function mode is on")
            self.reads.read(torch.get_default_dtype)
        self.calls.append(call)
        self.asks_for_batches = False

    def is_operation(self, value: Any) -> bool:
        return id(value) in _FUNCTION_IDS

    def _call_operation(self, function: Any, arguments: Arguments, options: Options) -> Any:
        name = function.__name__
        self.begin_own_code(name)
        if not arguments:
            raise NotNative(f"calls {name}")
        if function is Image.fromarray:
            return picture_from_array(self, arguments, options)
        first, *others = arguments
        is_sequence = type(first) in (list, tuple) and len(first) > 0
        meaning = meaning_of(first[0] if is_sequence else first)
        if isinstance(meaning, Picture) and function not in (int, float, np.transpose):
            return meaning.apply(name, function, arguments, options)
        if function is np.transpose and isinstance(meaning_of(first), Row):
            return first.transpose(*others, **options)
        if function in (int, float) and is_constant(first) and not (others or options):
            return function(first)
        if name not in CONVERSIONS or is_sequence:
            raise NotNative(f"calls {name} with such arguments")
        return self.number_of(first).converted(function, tuple(others), options).placeholder

    def wrap(self, value: Any, name: str) -> Any:
        """Return what traced code gets for a value of the program's."""
        if is_constant(value) or id(value) in _PURE_IDS:
            if not is_constant(value) and not self.calls:  # As a step, or as a target_transform.
                self.begin_own_code(value)
            return value
        cls = type(value)
        if cls is MethodType and type(value.__func__) is FunctionType:
            function = self.wrap(value.__func__, name)
            return bound(self, function, self.wrap(value.__self__, "self"))
        return self._meaning(value, name).placeholder

    def _meaning(self, value: Any, name: str) -> Meaning:
        cls = type(value)
        if self.is_operation(value):
            return Callback(self, value.__name__, partial(self._call_operation, value))
        if cls in _CONTAINERS:
            return _CONTAINERS[cls](self, name, value)
        if cls is FunctionType:
            return Function(self, value)
        if cls is ModuleType:
            return Module(self, value)
        if any(value is each for each in TENSOR_TYPES):
            return _TensorType(self, value)
        if issubclass(cls, type):
            return Class(self, value)
        if kind_of(value):
            return _Transform(self, value)
        if not cls.__dictoffset__ or issubclass(cls, np.ndarray | torch.Tensor | ModuleType):
            return Meaning(self, value.__name__ if cls is type(len) else name)
        if function := serving_function(cls):
            self.reach(SERVED[function](value))
        return Instance(self, name, value)
