"""Refuses the few things that code can do without asking a placeholder."""

import dis
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from types import CodeType

from idxmap._torch.transforms.reading import NotNative

# By the start of an instruction's name.
_REFUSED = {
    "STORE_GLOBAL": "stores into a global variable",
    "DELETE_GLOBAL": "deletes a global variable",
    "IMPORT_": "imports",
    "PUSH_EXC_INFO": "has `try` or `with`",  # It could catch the end of the trace.
    "MATCH_": "has `match`",
    "LOAD_BUILD_CLASS": "defines a class",
    "LOAD_FROM_DICT": "defines a class",
}
_ALLOWED_SPECIAL_NAMES = {"__getitem__", "__call__", "__len__"}
_FRAME_NAMES = {"gi_frame", "cr_frame", "ag_frame"}


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)


def _is_singleton(instruction: dis.Instruction) -> bool:
    is_constant = instruction.opname == "LOAD_CONST"
    return is_constant and type(instruction.argval) in (type(None), bool)


def _check(instruction: dis.Instruction, before: dis.Instruction, code: CodeType) -> None:
    name = instruction.opname
    for start, reason in _REFUSED.items():
        if name.startswith(start):
            raise NotNative(reason)
    if name in ("STORE_DEREF", "DELETE_DEREF") and instruction.argval in code.co_freevars:
        raise NotNative("stores into a nonlocal variable")
    # No placeholder stands for None, True or False. It may stand for any other object.
    if name == "IS_OP" and (instruction.is_jump_target or not _is_singleton(before)):
        raise NotNative("compares with `is`")


@lru_cache(256)
def _read(outer: CodeType) -> frozenset[str] | str:
    names = set()
    try:
        for code in _with_inner(outer):
            for name in set(code.co_names) - _ALLOWED_SPECIAL_NAMES:
                if name in _FRAME_NAMES or (name.startswith("__") and name.endswith("__")):
                    raise NotNative(f"uses {name}")
            for before, instruction in pairwise(dis.get_instructions(code)):
                _check(instruction, before, code)
                if instruction.opname == "LOAD_GLOBAL":
                    names.add(instruction.argval)
    except NotNative as refusal:
        return str(refusal)
    return frozenset(names)


def global_names(code: CodeType) -> frozenset[str]:
    """Return the global names that some code reads, or raise NotNative if it cannot be traced."""
    found = _read(code)
    if isinstance(found, str):
        raise NotNative(found)
    return found
