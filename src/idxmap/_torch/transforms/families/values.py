"""The transforms that map each value by itself. A chain runs them to fill its table."""

from typing import Any

import numpy as np
import torch

from idxmap._native import floats
from idxmap._torch.transforms.own import Kind
from idxmap._torch.transforms.step import ExactStep, Given, Row


def _normalize(transform: Any, given: Given) -> list[ExactStep]:
    """For floats that the table no longer tells."""
    mean = np.array(torch.as_tensor(transform.mean, dtype=torch.float32).tolist())
    std = np.array(torch.as_tensor(transform.std, dtype=torch.float32).tolist())
    return [ExactStep(floats.Normalize, (mean, std))]


ROWS = {
    "ToTensor": Row(Kind.VALUES),
    "PILToTensor": Row(Kind.VALUES),
    "ToImage": Row(Kind.VALUES),
    "ToPureTensor": Row(Kind.VALUES),
    "ToDtype": Row(Kind.VALUES),
    "ConvertImageDtype": Row(Kind.VALUES),
    "Normalize": Row(Kind.VALUES, on_tensor=_normalize),
}
