"""Routes a model's calls through captures, without changing its class or its state.

Everything here lives in the instances' own attributes, which Python looks at before their class:
the slot that `Module.compile` uses, the root's forward methods, and hooks for the protocols that
copy a module and would otherwise copy a route to the original.
"""

import copy
import inspect
import re
from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any

from torch import jit, nn

from .capture import Capture, call_captured
from .report import Report
from .scripting import fuse_for_scripting

_FOLDED_TENSOR = re.compile(r"(^|\.)_fused_(weight|scale|bias)_\d+$")


class _Route(partial[Any]):
    """Marks an attribute as ours."""

    def __reduce__(self) -> Any:
        return _stock_attribute, self.stock  # type: ignore[attr-defined]

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return _stock_attribute(*copy.deepcopy(self.stock, memo))  # type: ignore[attr-defined]


def _stock_attribute(module: nn.Module, name: str) -> Any:
    """What a route stands for in a copy that took the module's attributes as they are."""
    name = "_call_impl" if name == "_compiled_call_impl" else name
    if name == "__prepare_scriptable__":
        return partial(_itself, module)
    return partial(getattr(type(module), name), module)


def _itself(module: nn.Module) -> nn.Module:
    return module


def _route(module: nn.Module, name: str, function: Callable[..., Any], *args: Any) -> _Route:
    route = vars(module)[name] = _Route(function, *args, module)
    route.stock = (module, name)  # type: ignore[attr-defined]
    return route


def _without_routes(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not isinstance(value, _Route)}


def drop_folded_tensors(_: nn.Module, state: dict[str, Any], *rest: Any) -> None:
    """0.1 saved folded copies of the layers' tensors beside them."""
    for key in [key for key in state if _FOLDED_TENSOR.search(key)]:
        del state[key]


def _reduce(is_root: bool, module: nn.Module, protocol: int) -> tuple[Any, ...]:
    """A copy of the whole model is optimised anew, and a copy of a part is a plain module."""
    recipe: Any = type(module).__reduce_ex__(module, protocol)
    if len(recipe) < 3:  # the class has a way of its own
        return recipe
    create, arguments, state, *rest = recipe
    state = _without_routes(state) if isinstance(state, dict) else state
    return (
        (revive, (create, arguments), state, *rest)
        if is_root
        else (create, arguments, state, *rest)
    )


def revive(create: Callable[..., nn.Module], arguments: tuple[Any, ...]) -> nn.Module:
    """Pickles name this function. The submodules come with the state, so attaching must wait."""
    module = create(*arguments)

    def set_state(state: Any) -> None:
        del vars(module)["__setstate__"]
        module.__setstate__(state)
        attach(module)

    vars(module)["__setstate__"] = set_state
    return module


def _replicate(module: nn.Module) -> nn.Module:
    replica = type(module)._replicate_for_data_parallel(module)
    replica.__dict__ = _without_routes(vars(replica))
    return replica


def _prepare_scriptable(module: nn.Module) -> nn.Module:
    """A twin on the same tensors, since scripting replaces the children of what it is given."""
    twin = object.__new__(type(module))
    vars(twin).update(_without_routes(vars(module)), _modules=dict(module._modules))
    vars(twin).pop("fusion_report", None)
    fuse_for_scripting(twin)
    return getattr(twin, "__prepare_scriptable__", lambda: twin)()


def _is_worth_capturing(module: nn.Module) -> bool:
    """Alone, a stock layer would gain less than its guards cost."""
    is_stock = type(module).__module__.startswith(("torch.nn.", "torch_trt_ops."))
    return inspect.getattr_static(type(module), "forward") is not nn.Module.forward and (
        bool(module._modules) or not is_stock
    )


def _forward_methods(root: nn.Module) -> list[str]:
    """`forward`, and such as timm's `forward_features`, unless the instance replaces them."""
    names = [name for name in dir(type(root)) if name.partition("_")[0] == "forward"]
    methods = [n for n in names if inspect.isfunction(inspect.getattr_static(type(root), n))]
    return [name for name in methods if name not in _without_routes(vars(root))]


def attach(root: nn.Module) -> None:
    report, methods = Report(root), _forward_methods(root)
    for name in methods:
        route = _route(root, name, call_captured, Capture(name, "model", report))
        update_wrapper(route, getattr(type(root), name).__get__(root), updated=())
    for path, module in root.named_modules(prefix="model"):
        if isinstance(module, jit.ScriptModule) or not (
            module is root or _is_worth_capturing(module)
        ):
            continue
        _route(module, "__reduce_ex__", _reduce, module is root)
        _route(module, "_replicate_for_data_parallel", _replicate)
        _route(module, "__prepare_scriptable__", _prepare_scriptable)
        if module is not root or "forward" not in methods:
            _route(
                module, "_compiled_call_impl", call_captured, Capture("_call_impl", path, report)
            )
    hooks = [getattr(hook, "hook", None) for hook in root._load_state_dict_pre_hooks.values()]
    if drop_folded_tensors not in hooks:
        root.register_load_state_dict_pre_hook(drop_folded_tensors)
