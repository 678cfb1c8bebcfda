"""The table of what traced code may do to a picture's tensor, and to an index or a label.

Each operation on values rounds in one way only, so its bits depend neither on a value's place nor
on the size of the tensor. That is not so for `exp`, `pow` or a sum, or for `alpha=`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from idxmap._torch.tracing.placeholder import COMPARISONS
from idxmap._torch.transforms.own import Kind

THE_PICTURE = object()
"""Among the arguments of an operation, the tensor that it is applied to."""

TENSOR_TYPES = torch.FloatTensor, torch.DoubleTensor, torch.LongTensor, torch.ByteTensor
_DTYPES = torch.float32, torch.float64, torch.int64, torch.int32, torch.uint8, torch.bool


def _is_number(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.ndim == 0
    return value is None or value is THE_PICTURE or isinstance(value, int | float | np.number)


def _is_type(value: Any) -> bool:
    return any(value is each for each in (*_DTYPES, *TENSOR_TYPES))


def _is_size(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_size, value))
    return isinstance(value, int | np.integer)


def _is_index(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_index, value))
    if isinstance(value, slice):
        return _is_index([value.start, value.stop, value.step])
    return (
        value is None
        or value is ...
        or isinstance(value, int | np.integer | np.ndarray | torch.Tensor)
    )


def _is_size_or_copies(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple)
    return _is_size(value) or (is_sequence and all(item is THE_PICTURE for item in value))


class Allowed(NamedTuple):
    kind: Kind
    accepts: Callable[[Any], bool]
    """Whether it takes an argument, other than the picture as the first."""
    options: tuple[str, ...] = ()
    is_in_place: bool = False


def _rows(names: str, row: Allowed) -> dict[str, Allowed]:
    return dict.fromkeys(names.split(), row)


_WITH_NUMBERS = Allowed(Kind.VALUES, _is_number, ("min", "max"))
_IN_PLACE = _WITH_NUMBERS._replace(is_in_place=True)
_ARITHMETIC = (
    "add sub mul div true_divide neg abs sign round floor ceil clamp clip clamp_min clamp_max"
)
_OPERATORS = "add", "sub", "mul", "truediv"

ON_PICTURES = {
    **_rows(_ARITHMETIC, _WITH_NUMBERS),
    **dict.fromkeys([*COMPARISONS, "where", "type_as"], _WITH_NUMBERS),
    **{f"{name}_": _IN_PLACE for name in (*_ARITHMETIC.split(), *COMPARISONS)},
    **{f"__{name}__": _WITH_NUMBERS for name in (*_OPERATORS, *COMPARISONS, "neg", "abs")},
    **{f"__r{name}__": _WITH_NUMBERS for name in _OPERATORS},
    **{f"__i{name}__": _IN_PLACE for name in _OPERATORS},
    **_rows("float double long int byte bool to type", Allowed(Kind.VALUES, _is_type, ("dtype",))),
    **_rows("tensor as_tensor", Allowed(Kind.VALUES, _is_type, ("dtype",))),
    **_rows(
        "view reshape flatten ravel squeeze unsqueeze permute transpose swapaxes movedim t "
        "repeat tile repeat_interleave expand flip rot90 contiguous clone detach",
        Allowed(Kind.SHAPE, _is_size, ("dim", "dims", "axis", "start_dim", "end_dim", "shape")),
    ),
    **_rows("cat stack", Allowed(Kind.SHAPE, _is_size_or_copies, ("dim", "axis"))),
    **_rows("__getitem__ index_select", Allowed(Kind.SHAPE, _is_index)),
}
"""By name: a method of the tensor, or torch's function."""

ABOUT_PICTURES = {"shape", "ndim", "dtype", "size", "dim", "numel"}
"""What is the same for each sample, so that traced code gets the real answer."""

CONVERSIONS = {"int", "float", "long", "double", "item", "numpy", "clone", "detach", "to"}
CONVERSIONS |= {"tensor", "as_tensor", "from_numpy"}
"""For an index, a label or a row of a table. They change at most the type of its values."""

FUNCTIONS: list[Any] = [int, float, np.transpose, torch.from_numpy]
FUNCTIONS += [
    getattr(torch, name)
    for name in ON_PICTURES
    if not name.startswith("_") and callable(getattr(torch, name, None))
]

PURE_BUILTINS = range, len, tuple, list, dict, zip, enumerate, map, reversed, abs, min, max
"""They do nothing but through their arguments, so traced code gets the real ones."""
