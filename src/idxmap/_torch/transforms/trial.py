"""What it takes to run torchvision's transforms on trial, unnoticed by the program."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from idxmap._core.types import Array, DType, Shape
from idxmap._dataset.batch.assembler import Assembler
from idxmap._dataset.batch.seeds import Draws
from idxmap._dataset.batch.spec import BatchSpec
from idxmap._dataset.samples import Samples
from idxmap._dataset.segment import Segment
from idxmap._torch.transforms.draws import choices_for, choosers_among
from idxmap._torch.transforms.forms import as_array
from idxmap._torch.transforms.step import FLOAT, ExactStep, NotNative, operations_of

NO_MATCH = "the rounding of this build of torch"
_DRAWING = ("rand", "uniform", "normal", "bernoulli", "multinomial", "poisson", "exponential")


def trial_generator() -> torch.Generator:
    """Return a new generator. Each gives the same draws."""
    return torch.Generator().manual_seed(0)


class PrivateDraws(TorchFunctionMode):
    """Inside it, this thread's draws come from `generator`, and the global one is left alone.

    Saving and restoring the global state would make other threads repeat their draws.
    While `coin` is set, `torch.rand` draws as ever but gives that, which forces a step's branch.
    """

    def __init__(self) -> None:
        self.generator = trial_generator()
        self.coin: float | None = None

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        if getattr(func, "__name__", "").startswith(_DRAWING) and not kwargs.get("generator"):
            kwargs["generator"] = self.generator
        result = func(*args, **kwargs)
        if self.coin is not None and func is torch.rand:
            result.fill_(self.coin)
        return result

    def require_state_of(self, other: torch.Generator) -> None:
        if not torch.equal(self.generator.get_state(), other.get_state()):
            raise NotNative("draws other random numbers in this torchvision")


def product_settings() -> tuple[bool, str]:
    """Return what may make torch multiply matrices in 16 bits, and so changes a warp."""
    # Each newer way of asking makes the older one warn or raise.
    products = getattr(torch.backends.mkldnn, "matmul", None)
    precision = products.fp32_precision if products else torch.get_float32_matmul_precision()
    if hasattr(torch, "get_autocast_dtype"):
        return torch.is_autocast_enabled("cpu"), precision
    return torch.is_autocast_cpu_enabled(), precision


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def noise_images(shape: Shape, dtype: DType, shortest_side: int) -> Array:
    """Return enough images for a wrong last bit to show, as bytes or as floats from 0 to 1."""
    images = noise(2 + 64 // shortest_side, *shape)
    return images / np.float32(255) if dtype == FLOAT else images


def assembler_for(images: Array, spec: BatchSpec) -> Assembler:
    """`images` have their channels first."""
    return Assembler(Samples.of(Segment(images, None), channels="first"), spec)


def agree(
    steps: list[ExactStep],
    transform: Any,
    images: Array,
    as_given: Callable[[Array], Any] = torch.from_numpy,
) -> bool:
    """Whether native steps give what a transform gives for these images."""
    choosers = choosers_among(operations_of(steps, images.shape[1:], images.dtype))
    draws = Draws(choices=choices_for(choosers, len(images), trial_generator()))
    assembler = assembler_for(images, BatchSpec(dtype="native", augment=tuple(steps)))
    ours = assembler.images(np.arange(len(images), dtype=np.int64), draws)
    with PrivateDraws():
        theirs = np.stack([as_array(transform(as_given(planes))) for planes in images])
    return ours.dtype == theirs.dtype and np.array_equal(ours, theirs)


def require_alike(ours: Any, theirs: Any) -> None:
    """Raise NotNative unless two samples have one class, shape and type, and the same bits."""
    our_values = as_array(ours)
    their_values = as_array(theirs)
    alike = type(ours) is type(theirs) and our_values.dtype == their_values.dtype
    alike = alike and our_values.shape == their_values.shape
    if not alike or our_values.tobytes() != their_values.tobytes():
        raise NotNative("gives other values in this torchvision")
