"""Keeps the time spent on plans below what they save, however short-lived a program's datasets are.

The unit is the time that torchvision takes for a sample. The budget decides only how a sample is
made, never what it is, so a race between threads does no harm.
"""

NEST = 2
"""Tracing a dataset that has no code of the program's."""
BINDING = 8
"""Reading a transform's settings, and joining a head that has been tried with some images."""
TRIAL = 100
TRACED_CALL = 4
TRACED_TRIAL = 40

_ALLOWANCE = 300
_TOLERATED_LOSS = 0.02  # Of the time of the samples that gain nothing.

_credit: float = _ALLOWANCE


def has_credit() -> bool:
    """Whether to begin a plan. Once begun, it is finished, if need be in debt."""
    return _credit > 0


def spend(cost: int) -> None:
    global _credit
    _credit = min(_credit, _ALLOWANCE) - cost


def earn(samples: int, are_native: bool) -> None:
    global _credit
    _credit += samples if are_native else samples * _TOLERATED_LOSS


def refill() -> None:
    global _credit
    _credit = _ALLOWANCE
