"""Turns known transforms into a chain of native steps.

The transforms that map each value by itself are run on all 256 bytes, which gives a table with
their bits, whatever the release of torchvision.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from idxmap._core.types import Array, DType, Shape
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.batch.steps import Numbers, Step, operations_for
from idxmap._native.operation import Operation
from idxmap._native.rearrange import Lookup
from idxmap._torch.transforms.exact import exact_step
from idxmap._torch.transforms.forms import as_array, as_pillow
from idxmap._torch.transforms.fused import MATCHES, Match, interpolates
from idxmap._torch.transforms.on_tensors import FLOAT, mixing_steps, normalize_step
from idxmap._torch.transforms.reading import (
    Kind,
    NotNative,
    fill_of,
    is_v2_transform,
    kind_of,
    name_of,
    stated_fill,
)
from idxmap._torch.transforms.trial import assembler_for

_BYTES = np.arange(256, dtype=np.uint8).reshape(16, 16)


@dataclass(frozen=True)
class Table(Step):
    """Replaces each byte by one of the 256 values of its channel."""

    values: bytes
    dtype: DType

    def _operation(self, shape: Shape, dtype: DType) -> Operation:
        return Lookup(shape, dtype, self.values, self.dtype)


def all_bytes(channels: int) -> Any:
    """Return a Pillow image that has every byte, in order, in each channel."""
    return as_pillow(np.stack([_BYTES] * channels))


def map_values(image: Any, transforms: list[Any]) -> Any:
    """Return an image after those of the transforms that map each value by itself."""
    for transform in transforms:
        if kind_of(transform) is Kind.VALUES:
            image = transform(image)
    return image


def _arithmetic_for(table: Array, transforms: list[Any]) -> BatchSpec | None:
    """Return a spec that computes the table's very bits, which is faster than a look-up."""
    spec = BatchSpec(scale=True, channels_first=True)
    for transform in transforms:
        if name_of(transform) == "Normalize":
            spec = replace(spec, mean=transform.mean, std=transform.std)
    probe = as_array(all_bytes(len(table)))[None]
    try:
        computed = assembler_for(probe, spec).image(0)
    except ValueError:  # Such as a negative std.
        return None
    if computed.dtype == table.dtype and computed.tobytes() == table.tobytes():
        return spec
    return None


def _writes_fill(transform: Any) -> bool:
    name = type(transform).__name__
    if name == "RandomCrop" and transform.padding is None and not transform.pad_if_needed:
        return False
    if name in ("Pad", "RandomCrop"):
        return bool(transform.padding_mode == "constant")
    return name == "CenterCrop"


class Chain:
    """The steps for some known transforms, on uint8 images of `shape`. Raises NotNative.

    They are steps on bytes, then one table for all the changes of values, then steps on its values.
    If a transform mixes the floats of a tensor, the table ends there, and the rest are such steps.
    With `own_draws`, a transform becomes its match in `idxmap.augment` if it has one.
    """

    def __init__(self, transforms: list[Any], shape: Shape, own_draws: bool) -> None:
        self.is_exact = True
        self.takes_torchs_draws = False
        self.takes_own_draws = False
        self.mixes_tensors = False
        self._transforms = transforms
        self._own_draws = own_draws
        self._shape = shape
        self._on_bytes: list[Step] = []
        self._on_values: list[Step] = []
        self._probe = all_bytes(shape[0])  # What the transforms so far make of each byte.
        self._values_changed = False
        self._final_table: Array | None = None
        for at, transform in enumerate(transforms):
            if kind_of(transform) is Kind.VALUES:
                self._add_to_table(transform)
                continue
            try:
                self._add_step(transform, transforms[at + 1 :])
            except (NotNative, ValueError) as reason:
                raise NotNative(f"is not native with {reason}") from None

    def spec(self) -> BatchSpec:
        steps = tuple(self._on_bytes)
        if self._final_table is not None:
            steps = (*steps, Table(self._final_table.tobytes(), FLOAT), *self._on_values)
        elif self._values_changed:
            table = as_array(self._probe)
            arithmetic = _arithmetic_for(table, self._transforms)
            if arithmetic and not self._on_values:
                return replace(arithmetic, augment=steps)
            steps = (*steps, Table(table.tobytes(), table.dtype), *self._on_values)
        return BatchSpec(dtype="native", augment=steps, channels_first=True)

    def _add_to_table(self, transform: Any) -> None:
        before = as_array(self._probe).tobytes()
        self._probe = transform(self._probe)
        values = as_array(self._probe)
        if len(values) != self._shape[0]:
            raise NotNative("changes the number of channels")
        if values.dtype != np.uint8 or (values != _BYTES).any():
            self._values_changed = True
        if self._final_table is None:
            return
        if name_of(transform) == "Normalize":
            self._on_values.append(normalize_step(transform))
        elif values.dtype != FLOAT or values.tobytes() != before:
            raise NotNative("changes the type of a tensor whose pixels were mixed")

    def _add_step(self, transform: Any, later: list[Any]) -> None:
        if self._needs_tensor_steps(transform, later):
            self._add_on_tensor(transform)
            return
        match = MATCHES.get(name_of(transform))
        if match and self._own_draws:
            try:
                self._add_match(match, transform, later)
            except NotNative:
                if match.is_random:
                    raise
                self._add_exact(transform)
            return
        try:
            self._add_exact(transform)
        except NotNative:
            if not (match and match.is_exact):
                raise
            self._add_match(match, transform, later)

    def _needs_tensor_steps(self, transform: Any, later: list[Any]) -> bool:
        if self._own_draws or not isinstance(self._probe, torch.Tensor):
            return False
        if self._final_table is not None or kind_of(transform) is Kind.MIXES:
            return True
        if not self._values_changed or Kind.MIXES not in map(kind_of, later):
            return False
        return np.size(stated_fill(transform)) > 1 or not self._can_precede_table(transform)

    def _add_on_tensor(self, transform: Any) -> None:
        values = as_array(self._probe)
        if self._values_changed and values.dtype != FLOAT:
            raise NotNative(f"a tensor of {self._probe.dtype}")
        if self._may_drop_subclass(transform):
            raise NotNative("a subclass of tensor")
        if kind_of(transform) is Kind.MIXES:
            steps = mixing_steps(transform, self._shape, values.dtype)
        else:
            steps = [exact_step(transform, self._shape, values.dtype)]
        self._shape = operations_for(steps, self._shape, values.dtype)[-1].shape
        self.takes_torchs_draws |= any(step.is_random for step in steps)
        self.mixes_tensors = True
        if not self._values_changed:
            self._on_bytes += steps
            return
        if self._final_table is None:
            self._final_table = values.copy()  # A later Normalize may work in place.
        self._on_values += steps

    def _may_drop_subclass(self, transform: Any) -> bool:
        """A v1 transform keeps a subclass only if it leaves the image as it is."""
        return type(self._probe) is not torch.Tensor and not is_v2_transform(transform)

    def _can_precede_table(self, transform: Any) -> bool:
        """Whether a transform of a tensor could as well come before the table."""
        if kind_of(transform) is not Kind.MOVES or self._on_values:
            return False
        if self._may_drop_subclass(transform):
            return False
        if not _writes_fill(transform):
            return True
        black = as_array(self._probe)[:, 0, 0]
        return fill_of(transform) == 0 and not any(black.tobytes())

    def _add_exact(self, transform: Any) -> None:
        has_tensor = isinstance(self._probe, torch.Tensor)
        if has_tensor and not self._can_precede_table(transform):
            raise NotNative("a tensor")
        step = exact_step(transform, self._shape)
        if step.is_random and self._own_draws:
            raise NotNative("the other steps of fuse=True")
        self._shape = operations_for([step], self._shape, _BYTES.dtype)[0].shape
        self._on_bytes.append(step)
        self.takes_torchs_draws |= step.is_random
        if not has_tensor:
            self._probe = all_bytes(self._shape[0])

    def _add_match(self, match: Match, transform: Any, later: list[Any]) -> None:
        fill: Numbers = fill_of(transform)
        dtype: DType = _BYTES.dtype
        steps = self._on_bytes
        if self._values_changed:  # The table does the later changes too, so the fill needs them.
            filled = torch.full_like(self._probe, fill_of(transform))
            final: Array = as_array(map_values(filled.as_subclass(type(self._probe)), later))
            fill = final[: self._shape[0], 0, 0].tolist()
            dtype = final.dtype
            steps = self._on_values
        step = match.step(transform, self._shape, fill)
        if self._values_changed and interpolates(step) and dtype.kind != "f":
            raise NotNative("a result that is neither float32 nor float64")
        self._shape = operations_for([step], self._shape, dtype)[0].shape
        steps.append(step)
        self.is_exact &= match.is_exact
        self.takes_own_draws |= match.is_random
