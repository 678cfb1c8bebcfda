"""The program's functions, objects and modules in a trace.

A function is rebuilt from its code, with a placeholder for all that it could reach: globals,
builtins, closure, defaults and `self`. So it has no effect but through those.
"""

from __future__ import annotations

import abc
import sys
from functools import partial
from types import CellType, FunctionType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import torch

from idxmap._torch.serving import budget
from idxmap._torch.serving.handover import defining_module
from idxmap._torch.serving.nest import is_nest
from idxmap._torch.serving.server import SERVED
from idxmap._torch.tracing.code import global_names
from idxmap._torch.tracing.datasets import nest_sample, served_sample
from idxmap._torch.tracing.placeholder import (
    Arguments,
    Callback,
    Meaning,
    Options,
    Routine,
    meaning_of,
)
from idxmap._torch.tracing.reads import MISSING
from idxmap._torch.tracing.strands import Ended
from idxmap._torch.transforms.reading import GLOBAL_HOOKS, NotNative, name_of

if TYPE_CHECKING:
    from idxmap._torch.tracing.trace import Trace

_LIBRARIES = {*sys.stdlib_module_names, "torch", "torchvision", "numpy", "PIL", "idxmap"}
_PLAIN_LOOKUPS = object.__getattribute__, SimpleNamespace.__getattribute__
_MODULE_HOOKS = "_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"
_PICKLING = {"__getstate__", "__setstate__", "__reduce__", "__reduce_ex__"}
_MAX_DEPTH = 30


def is_of_a_library(value: Any) -> bool:
    """For a function or a class. Such a one is the same in each process, and has no datasets."""
    return str(getattr(value, "__module__", "")).partition(".")[0] in _LIBRARIES


def _imported(trace: Trace, value: Any, name: str) -> Any:
    """Return the placeholder for a global, or for what a module or a class has."""
    if type(value) in (FunctionType, type, abc.ABCMeta):
        is_as_defined = is_of_a_library(value) or value.__name__ == name
    else:
        is_as_defined = type(value) in (ModuleType, torch.dtype, type(len))
    if not is_as_defined and not trace.is_operation(value):
        trace.is_portable = False
    return trace.wrap(value, name)


def _found_in(cls: type, name: str) -> Any:
    """Return what a class has or inherits under a name, or MISSING, and run no descriptor."""
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), MISSING)


class Module(Meaning):
    def __init__(self, trace: Trace, module: ModuleType) -> None:
        super().__init__(trace, module.__name__)
        self._module = module

    def attribute(self, name: str) -> Any:
        value = self.trace.reads.entry(vars(self._module), name)
        if value is MISSING:
            return super().attribute(name)
        return _imported(self.trace, value, name)


class Function(Routine):
    def __init__(self, trace: Trace, function: FunctionType) -> None:
        super().__init__(trace, function.__qualname__.rpartition("<locals>.")[2])
        self._function = function
        if "<" in function.__qualname__ and not is_of_a_library(function):
            trace.is_portable = False

    def call(self, arguments: Arguments, options: Options) -> Any:
        trace = self.trace
        owner = meaning_of(arguments[0]) if arguments else None
        if self._function in SERVED and isinstance(owner, Instance) and not options:
            _, index = arguments
            return served_sample(trace, SERVED[self._function](owner.value), index)
        trace.begin_own_code(self._function.__code__)
        budget.spend(budget.TRACED_CALL)
        trace.depth += 1
        try:
            if trace.depth > _MAX_DEPTH:
                raise NotNative("calls too deep")
            return self._rebuilt(arguments)(*arguments, **options)
        except Ended:
            raise
        except Exception as error:
            if is_of_a_library(self._function):
                raise NotNative(f"calls {self.name}") from None
            if isinstance(error, NotNative):
                raise Ended(f"{self.name} {error}") from None
            raise Ended(
                f"{self.name} does what cannot be traced ({type(error).__name__})"
            ) from None
        finally:
            trace.depth -= 1

    def _rebuilt(self, arguments: Arguments) -> Any:
        trace = self.trace
        function = self._function
        read = partial(trace.reads.read, getattr)
        code = read(function, "__code__")
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        names: dict[str, Any] = {"__builtins__": {}}
        for name in global_names(code):
            value = self._global(name)
            if value is super:
                cls = closure["__class__"].cell_contents if "__class__" in closure else None
                names[name] = Callback(trace, name, partial(_super, cls, arguments[:1])).placeholder
            elif value is not MISSING:
                names[name] = _imported(trace, value, name)
        cells = [
            CellType(trace.wrap(read(cell, "cell_contents"), name))
            for name, cell in closure.items()
        ]
        defaults = [
            trace.wrap(value, "a default") for value in read(function, "__defaults__") or ()
        ]
        rebuilt = FunctionType(code, names, None, tuple(defaults), tuple(cells))
        options = read(function, "__kwdefaults__") or {}
        rebuilt.__kwdefaults__ = {
            name: trace.wrap(trace.reads.entry(options, name), name) for name in options
        }
        return rebuilt

    def _global(self, name: str) -> Any:
        function: Any = self._function
        for namespace in function.__globals__, function.__builtins__:
            if type(namespace) is not dict:
                raise NotNative("has globals that are not a plain dictionary")
            value = self.trace.reads.entry(namespace, name)
            if value is not MISSING:
                return value
        return MISSING


def bound(trace: Trace, function: Any, owner: Any) -> Any:
    """Return the placeholder for a method, from those for its function and its `self`."""

    def call(arguments: Arguments, options: Options) -> Any:
        return function(owner, *arguments, **options)

    return Callback(trace, function.__meaning__.name, call).placeholder


class Class(Meaning):
    def __init__(self, trace: Trace, cls: type) -> None:
        super().__init__(trace, cls.__name__)
        self.value = cls

    def attribute(self, name: str) -> Any:
        """For a method that is called with its `self`, in place of `super()`."""
        if type(_found_in(self.value, name)) is not FunctionType:
            return super().attribute(name)
        return _imported(self.trace, self.trace.reads.read(getattr, self.value, name), name)

    def operate(self, operator: str, arguments: Arguments) -> Any:
        # A placeholder answers to this name itself. `cls[key]` would have one argument.
        if operator == "__getitem__" and len(arguments) == 2:
            return self.attribute(operator)(*arguments)
        return super().operate(operator, arguments)


class Instance(Meaning):
    """An object whose attributes are looked up as Python would, unless that would run code."""

    def __init__(self, trace: Trace, name: str, value: Any) -> None:
        super().__init__(trace, name)
        self.value = value
        self._class = trace.reads.read(type, value)
        for cls in self._class.__mro__:
            if not is_of_a_library(cls) and not _PICKLING.isdisjoint(vars(cls)):
                trace.is_portable = False

    def inherited(self, name: str) -> Any:
        """Return what the class has under a name, or MISSING."""
        cls = self._class
        if type(cls) not in (type, abc.ABCMeta):
            raise NotNative(f"uses {self.name}, which has a metaclass")
        found = _found_in(cls, name)
        is_descriptor = hasattr(type(found), "__get__")
        if (
            is_descriptor
            and type(found) not in (FunctionType, staticmethod)
            and not name.startswith("__")
        ):
            raise NotNative(f"uses {name}, which is a {type(found).__name__}")
        if found is not MISSING or name != "__call__":  # That of its metaclass is new each time.
            self.trace.reads.read(getattr, cls, name, MISSING)
        return found

    def _as_attribute(self, found: Any, name: str) -> Any:
        if type(found) is staticmethod:
            return _imported(self.trace, found.__func__, name)
        if type(found) is FunctionType:
            return bound(self.trace, _imported(self.trace, found, name), self.placeholder)
        if hasattr(type(found), "__get__"):
            raise NotNative(f"uses {name} of {self.name}")
        return _imported(self.trace, found, name)

    def attribute(self, name: str) -> Any:
        reads = self.trace.reads
        if self.inherited("__getattribute__") not in _PLAIN_LOOKUPS:
            return super().attribute(name)
        found = self.inherited(name)
        attributes = reads.read(vars, self.value)
        own = reads.entry(attributes, name)
        if own is MISSING and found is not MISSING:
            return self._as_attribute(found, name)
        if own is MISSING and self.inherited("__getattr__") is torch.nn.Module.__getattr__:
            own = reads.entry(reads.entry(attributes, "_buffers"), name)
            if own is MISSING:
                own = reads.entry(reads.entry(attributes, "_modules"), name)
        if own is MISSING:
            return super().attribute(name)
        return self.trace.wrap(own, name)

    def _special(self, name: str) -> Any:
        found = self.inherited(name)
        if type(found) is not FunctionType:
            raise NotNative(f"uses {name} of {self.name}")
        return self._as_attribute(found, name)

    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator == "__getitem__" and is_nest(self.value):
            return nest_sample(self.trace, self.value, *arguments)
        if operator in ("__getitem__", "__len__"):
            return self._special(operator)(*arguments)
        if operator == "__bool__" and self.inherited(operator) is MISSING:
            return self.inherited("__len__") is MISSING or len(self.placeholder) > 0
        compares = operator in ("__eq__", "__ne__") and arguments[0] is None
        if (
            compares
            and self.inherited("__eq__") is object.__eq__
            and self.inherited("__ne__") is object.__ne__
        ):
            return operator == "__ne__"
        return super().operate(operator, arguments)

    def call(self, arguments: Arguments, options: Options) -> Any:
        try:
            if self.inherited("__call__") is not torch.nn.Module.__call__:
                return self._special("__call__")(*arguments, **options)
            self.trace.reads.hold(partial(_has_no_hooks, self.value), "calls a module with hooks")
            return self._forward(arguments, options)
        except Ended:
            raise
        except NotNative:
            named = self.value if is_of_a_library(self._class) else self._class
            raise Ended(f"{name_of(named)} is not a known step") from None

    def _forward(self, arguments: Arguments, options: Options) -> Any:
        is_lambda = (
            self._class.__module__.startswith("torchvision.") and self._class.__name__ == "Lambda"
        )
        if not is_lambda:
            return self.attribute("forward")(*arguments, **options)
        # v2's Lambda would take a tuple or a dictionary apart.
        (argument,) = arguments
        if meaning_of(argument) is None or options:
            raise NotNative("passes several values to a Lambda")
        self.trace.reads.hold(partial(_is_plain_lambda, self.value), "has an altered Lambda")
        return self.attribute("lambd")(argument)


def _has_no_hooks(module: Any) -> bool:
    own = vars(module)
    hooks = *GLOBAL_HOOKS, *map(own.get, _MODULE_HOOKS), own.get("_compiled_call_impl")
    return not any(hooks)


def _is_plain_lambda(step: Any) -> bool:
    methods = [getattr(step, name, step.forward) for name in ("forward", "transform", "_transform")]
    are_its_own = all(defining_module(method).startswith("torchvision.") for method in methods)
    return are_its_own and bool(step.types == (object,))


class _Super(Meaning):
    def __init__(self, cls: type, owner: Instance) -> None:
        super().__init__(owner.trace, "super()")
        self._owner = owner
        self._bases = type(owner.value).__mro__
        self._bases = self._bases[self._bases.index(cls) + 1 :]

    def attribute(self, name: str) -> Any:
        for base in self._bases:
            found = self.trace.reads.entry(vars(base), name)
            if found is not MISSING:
                return self._owner._as_attribute(found, name)
        return super().attribute(name)

    # A placeholder answers to these names itself.
    def operate(self, operator: str, arguments: Arguments) -> Any:
        if operator in ("__getitem__", "__len__"):
            return self.attribute(operator)(*arguments)
        return super().operate(operator, arguments)

    def call(self, arguments: Arguments, options: Options) -> Any:
        return self.attribute("__call__")(*arguments, **options)


def _super(cls: type | None, first: Arguments, arguments: Arguments, options: Options) -> Any:
    if arguments:
        named = meaning_of(arguments[0])
        cls = named.value if isinstance(named, Class) else None
        first = arguments[1:]
    owner = meaning_of(first[0]) if len(first) == 1 else None
    if cls is None or options or not isinstance(owner, Instance):
        raise NotNative("calls super")
    return _Super(cls, owner).placeholder
