"""Reads the steps of --augment, such as "affine(15, scale=(0.9, 1.1)), pad(2), flip"."""

import ast
from argparse import ArgumentTypeError

from idxmap._batch.steps import STEPS, Step

_STEPS = {step.__name__.lower(): step for step in STEPS}
_WORDS = {"true": True, "false": False, "none": None}


def _value(node: ast.expr) -> object:
    """A literal. A bare word is a string, so that it needs no quotes inside the shell's."""
    if isinstance(node, ast.Name):
        return _WORDS.get(node.id, node.id)
    return ast.literal_eval(node)


def _step(node: ast.expr) -> Step:
    call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
    name = ast.unparse(call.func)
    if name.lower() not in _STEPS:
        raise ArgumentTypeError(f"unknown step {name!r}: expected one of {', '.join(_STEPS)}")
    keywords = {str(keyword.arg): _value(keyword.value) for keyword in call.keywords}
    try:
        step: Step = _STEPS[name.lower()](*map(_value, call.args), **keywords)  # type: ignore[arg-type]
    except TypeError as error:
        raise ArgumentTypeError(str(error).replace(".__init__", "")) from None
    return step


def parse_steps(text: str) -> list[Step]:
    try:
        tree = ast.parse(text.strip(), mode="eval").body
        return [*map(_step, tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree])]
    except (SyntaxError, ValueError):
        expected = "expected steps between commas, such as 'crop(28, 4), flip'"
        raise ArgumentTypeError(f"{expected}, found {text!r}") from None
