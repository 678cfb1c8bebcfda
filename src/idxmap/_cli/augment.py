"""Reads the steps of --augment, such as "affine(15, scale=(0.9, 1.1)), pad(2), flip"."""

import ast
from argparse import ArgumentTypeError
from collections.abc import Callable

from idxmap._dataset.batch.steps import STEPS, Step

_STEPS: dict[str, Callable[..., Step]] = {step.__name__.lower(): step for step in STEPS}
_WORDS = {"true": True, "false": False, "none": None}


def _value(node: ast.expr) -> object:
    """Return a literal's value. A bare word is a string, which saves nested quotes."""
    if isinstance(node, ast.Name):
        return _WORDS.get(node.id, node.id)
    return ast.literal_eval(node)


def _step(node: ast.expr) -> Step:
    """Return the step for a call such as `crop(28, 4)`, or for a bare name such as `flip`."""
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    if name.lower() not in _STEPS:
        raise ArgumentTypeError(f"unknown step {name!r}: expected one of {', '.join(_STEPS)}")
    arguments = [_value(argument) for argument in call.args]
    keywords = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    try:
        return _STEPS[name.lower()](*arguments, **keywords)
    except TypeError as error:
        raise ArgumentTypeError(str(error).replace(".__init__", "")) from None


def parse_steps(text: str) -> list[Step]:
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        if isinstance(tree, ast.Tuple | ast.List):
            return [_step(node) for node in tree.elts]
        return [_step(tree)]
    except (SyntaxError, ValueError):
        expected = "expected steps between commas, such as 'crop(28, 4), flip'"
        raise ArgumentTypeError(f"{expected}, found {text!r}") from None
