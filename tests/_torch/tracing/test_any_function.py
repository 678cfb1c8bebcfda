"""Random small functions, sound and unsound, give the same under the patch as with plain torch.

IDXMAP_TEST_SCALE=20 writes twenty times as many.
"""

import os
import random
import textwrap
import traceback

import numpy as np
import pytest
from helpers import posix_only
from loaders import (
    FORK,
    assert_same_outcome,
    batches_of,
    data,
    made_up,
    quiet_loaders,
)

pytestmark = quiet_loaders
SCALE = int(os.environ.get("IDXMAP_TEST_SCALE", "1"))

START = """
import random, numpy as np, torch
from PIL import Image
from torchvision import transforms as T
factor, calls, log, seen = 2, 0, [], {}
rows, soft = list(range(39, -1, -1)), torch.arange(120.0).view(40, 3)
classes = np.arange(10)[::-1]
crop, flip, jitter = T.RandomCrop(8, 2), T.RandomHorizontalFlip(), T.ColorJitter(0.3, 0.3)
to_tensor, normalize, turn = T.ToTensor(), T.Normalize([0.3], [0.4]), T.RandomRotation(30)
"""
ON_PILLOW = ["x = crop(x)", "x = flip(x)", "x = jitter(x)", "crop(x)", "x = turn(x)"]
ON_PLANES = ["x = normalize(x)", "x = turn(x)", "x = x.flip(2)", "x = x.transpose(1, 2).clone()"]
ON_VALUES = [
    "x = x * {number}",
    "x = {number} - x",
    "x = x / {number} + factor",
    "x = {number} / (x.abs() + 1)",
    "x = (x > 0.4).float()",
    "x = x.clamp(-{number}, {number})",
    "x = x.clone().mul_({number})",
    "x = x + x",
    "x = x * 2 if factor > 2 else -x",
]
ON_SHAPES = ["x = x.reshape(-1)", "x = x[None]", "x = x[..., ::2]", "x = torch.stack([x, x])"]
ON_LABELS = ["y = classes[y]", "y = y % 3", "y = int(y)", "y = 9 - y"]
RESULTS = ["x, y", "x, y, at", "[x, 2 * x], soft[at]", "{'x': x, 'y': torch.tensor(y)}", "x"]
UNSOUND = [
    "calls += 1",
    "log.append(y)",
    "seen[at] = y",
    "print(at)",
    "x = x + random.random()",
    "x = x * np.random.rand()",
    "x = x + torch.rand(())",
    "x = -x if y == 3 else x",
    "x = -x if at > 37 else x",
    "x = x / x.max()",
    "x = x * len(log)\n    log.append(0)",
    "y = y if isinstance(y, int) else 0",
    "assert at != 17, 'a bad sample'",
    "y = rows[at + 1] % 10",
    "x = x.view(7)",
    "alias = x[None]\n    x += 1\n    x = alias",
    "try:\n        y = [1, 2][y]\n    except Exception:\n        pass",
    "soft[at] += 1",
]
EDITS = ["factor += 1", "rows.reverse()", "soft *= 2", "classes = classes[::-1]", "flip.p = 0.9"]


def any_function(rng, is_sound):
    """Return the text of a function from an index to a sample."""

    def some(lines, most):
        return rng.choices(lines, k=rng.randint(0, most))

    index = rng.choice(["at", "rows[at]", "at // 2"])
    first = f"x, y = base[{index}]"
    if rng.random() < 0.3:
        first = f"x, y = Image.fromarray(base.data[{index}]), base.targets[at]"
    lines = [first, *some(ON_PILLOW, 2), "x = to_tensor(x)", *some(ON_PLANES, 1)]
    later = some(ON_VALUES, 3) + some(ON_SHAPES, 2) + some(ON_LABELS, 2)
    if not is_sound:
        later.append(rng.choice(UNSOUND))
    rng.shuffle(later)
    later = [line.replace("{number}", str(rng.choice([3, 0.7, 255]))) for line in later]
    body = "\n    ".join(["global calls", *lines, *later, f"return {rng.choice(RESULTS)}"])
    return f"def item(at):\n    {body}\n"


def any_dataset(rng):
    forms = [
        "__getitem__ = lambda self, at: item(at)",
        "def __getitem__(self, at):\n    return self.item(at)",
    ]
    methods = textwrap.indent(f"def __len__(self):\n    return 40\n{rng.choice(forms)}", "    ")
    return (
        f"class Own(torch.utils.data.Dataset):\n{methods}\ndataset = Own()\ndataset.item = item\n"
    )


def run(seed, is_sound, workers, capfd):
    rng = random.Random(seed)
    text = START + any_function(rng, is_sound) + any_dataset(rng)
    names = {"__name__": "program", "base": made_up(rng.choice(["USPS", "CIFAR10"]), None)}
    exec(compile(text, "<program>", "exec"), names)
    random.seed(0)
    np.random.seed(0)
    loader = data.DataLoader(names["dataset"], rng.choice([3, 16, 40]), True, **workers)
    try:
        for batch in (batch for _ in range(2) for batch in batches_of(loader)):
            yield batch
            if rng.random() < 0.15:
                exec(rng.choice(EDITS), names)
    except Exception as error:
        assert not is_sound, text
        report = "".join(traceback.format_exception(error)).strip().splitlines()
        yield [report[-1], *(line for line in report if "<program>" in line)]
    effects = names["calls"], names["log"], names["seen"], names["soft"].tolist()
    printed = "" if workers else capfd.readouterr().out  # Workers print in any order.
    yield [repr(effects), printed, random.random(), np.random.rand()]


@pytest.mark.parametrize("is_sound", [True, False], ids=["sound", "unsound"])
@pytest.mark.parametrize(
    ("workers", "programs"),
    [({}, 60), pytest.param({"num_workers": 2, **FORK}, 10, marks=posix_only)],
    ids=["0", "2"],
)
def test_batches_generators_and_effects(workers, programs, is_sound, capfd, monkeypatch):
    # These programs edit so often that traces would not pay.
    monkeypatch.setattr("idxmap._torch.serving.budget.has_credit", lambda: True)
    for seed in range(programs * SCALE):
        try:
            assert_same_outcome(lambda s=seed: run(s, is_sound, workers, capfd), native=is_sound)
        except AssertionError as error:
            error.add_note(any_function(random.Random(seed), is_sound))
            raise
