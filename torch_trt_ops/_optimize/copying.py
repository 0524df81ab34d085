"""A deep copy of a model, whose hooks and other functions work on the copy.

`copy.deepcopy` shares functions, so one that closes over part of the model would go on using the
original's.
"""

import copy
import dis
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from torch import Tensor, nn


def _holders(model: nn.Module) -> Iterator[dict[Any, Any]]:
    """The dicts in which modules keep functions: their attributes, and their hooks."""
    for module in model.modules():
        yield vars(module)
        yield from (
            hooks
            for name, hooks in vars(module).items()
            if name.endswith("_hooks") and isinstance(hooks, dict)
        )


def _globals_used(code: CodeType, operation: str) -> set[str]:
    inner = (_globals_used(c, operation) for c in code.co_consts if isinstance(c, CodeType))
    return {step.argval for step in dis.get_instructions(code) if step.opname == operation}.union(
        *inner
    )


class _Rebinder:
    def __init__(self, copies: dict[int, Any]) -> None:
        self.copies = copies  # by the original's id, as deepcopy leaves them
        self.cells: dict[int, CellType] = {}  # so that closures which shared a variable still do
        self.visiting: set[int] = set()

    def rebound(self, value: Any) -> Any:
        """`value` itself, unless it was copied or refers to something that was."""
        value = self.copies.get(id(value), value)
        if isinstance(value, MethodType):
            function, owner = (self.rebound(part) for part in (value.__func__, value.__self__))
            return (
                value
                if function is value.__func__ and owner is value.__self__
                else MethodType(function, owner)
            )
        if type(value) is partial and (function := self.rebound(value.func)) is not value.func:
            twin = partial(function, *value.args, **value.keywords)
            vars(twin).update(vars(value))
            return twin
        if not isinstance(value, FunctionType) or id(value) in self.visiting:
            return value
        self.visiting.add(id(value))
        twin_function = self._function(value)
        self.visiting.remove(id(value))
        return twin_function

    def _cell(self, cell: CellType) -> CellType:
        with suppress(ValueError):  # an empty cell
            if (contents := self.rebound(cell.cell_contents)) is not cell.cell_contents:
                return self.cells.setdefault(id(cell), CellType(contents))
        return cell

    def _function(self, function: FunctionType) -> FunctionType:
        scope = function.__globals__
        names = _globals_used(function.__code__, "LOAD_GLOBAL") & scope.keys()
        moved = {
            name: self.copies[id(scope[name])] for name in names if id(scope[name]) in self.copies
        }
        if moved and _globals_used(function.__code__, "STORE_GLOBAL"):
            raise ValueError(
                f"optimize: {function.__qualname__} reaches the model through the global "
                f"{min(moved)} and assigns to a global, so it cannot serve a copy; expected it to "
                "be added after optimize"
            )
        cells = tuple(self._cell(cell) for cell in function.__closure__ or ())
        defaults = tuple(self.rebound(value) for value in function.__defaults__ or ())
        before = (*(function.__closure__ or ()), *(function.__defaults__ or ()))
        if not moved and all(a is b for a, b in zip((*cells, *defaults), before, strict=True)):
            return function
        if moved:  # without its name, by which Dynamo would look the original's globals up
            scope = {name: value for name, value in scope.items() if name != "__name__"} | moved
        twin = FunctionType(function.__code__, scope, function.__name__, defaults, cells)
        twin.__kwdefaults__, twin.__qualname__ = function.__kwdefaults__, function.__qualname__
        vars(twin).update(vars(function))
        return twin


def copy_model[Model: nn.Module](model: Model) -> Model:
    # deepcopy refuses computed tensors, such as the one that weight_norm leaves on a layer.
    values = (value for module in model.modules() for value in vars(module).values())
    computed = [value for value in values if isinstance(value, Tensor) and not value.is_leaf]
    copies: dict[int, Any] = {id(tensor): tensor.detach().clone() for tensor in computed}
    result = copy.deepcopy(model, copies)
    rebinder = _Rebinder(copies)
    for holder in _holders(result):
        holder.update(
            {key: rebinder.rebound(value) for key, value in holder.items() if callable(value)}
        )
    return result
