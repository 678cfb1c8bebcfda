"""Keeps the time spent on plans below what they save, however short-lived a program's datasets are.

All figures are rough microseconds on one machine, and only their ratios matter. The budget decides
how a sample is made, never what it is, so a race between threads does no harm.
"""

TRACE = 70
TRACED_CALL = 100
TRACED_TRIAL = 1000
BINDING = 90
"""Reading a transform's settings, and joining a head that has been tried with some images."""
TRIAL = 3000

_STEP = 18  # What torchvision takes for one step on one sample.
_ALLOWANCE = 9000
_TOLERATED_LOSS = 0.5  # For each sample that gains nothing.

_credit: float = _ALLOWANCE


def has_credit() -> bool:
    """Whether to begin a plan. Once begun, it is finished, if need be in debt."""
    return _credit > 0


def spend(cost: int) -> None:
    global _credit
    _credit = min(_credit, _ALLOWANCE) - cost


def earn(samples: int, native_steps: int) -> None:
    global _credit
    _credit += samples * (native_steps * _STEP or _TOLERATED_LOSS)


def refill() -> None:
    global _credit
    _credit = _ALLOWANCE
