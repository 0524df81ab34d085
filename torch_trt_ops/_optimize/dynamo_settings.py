"""How Dynamo is set up while it captures for us. In some versions this affects all threads."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch._dynamo
from torch import _jit_internal, fx
from torch._dynamo.trace_rules import get_torch_obj_rule_map
from torch._dynamo.variables import UserFunctionVariable
from torch._prims_common import suggest_memory_format
from torch.fx.experimental import _config as shape_config

from .._graph.calls import NORMS, Kind, call_of

_SETTINGS = {
    # Guards on all that the original would follow: new hooks, and casts that keep the parameters.
    "skip_nnmodule_hook_guards": False,
    "skip_tensor_guards_with_matching_dict_tags": False,
    "use_recursive_dict_tags_for_guards": False,
    "specialize_float": True,
    "trace_numpy": False,  # it would draw NumPy's random numbers from PyTorch's generator
    "suppress_errors": False,
    "recompile_limit": 256,  # we keep a lower one of our own
}

# Plain Python that Dynamo would refuse to follow, only because it lives in torch.jit.
_FOLLOWED = (torch.jit.isinstance, _jit_internal._isinstance, _jit_internal.check_args_exist)

# What these conclude from comparing sizes decides their result's shape.
_COMPARES_SIZES = {
    "add",
    "cat",
    "clamp",
    "clip",
    "concat",
    "div",
    "floordiv",
    "maximum",
    "minimum",
    "mod",
    "mul",
    "pow",
    "rsub",
    "sub",
}
_ALSO_ONE_FORMULA = {*NORMS, "contiguous", "flatten", "to"}


def _last_window_may_be_dropped(
    input: Any, kernel_size: Any, stride: Any = None, padding: Any = 0, *rest: Any, **others: Any
) -> bool:
    """By ceil_mode, depending on the input's size."""

    def values(setting: Any) -> list[Any]:
        return list(setting) if isinstance(setting, list | tuple) else [setting]

    kernel, steps, margins = values(kernel_size), values(stride or kernel_size), values(padding)
    if not all(isinstance(value, int) for value in (*kernel, *steps, *margins)):
        return True
    may_round_up = others.get("ceil_mode") or any(value is True for value in rest)
    return bool(may_round_up) and max(margins) + max(steps) > min(kernel)


def _has_one_shape_formula(node: fx.Node) -> bool:
    call = call_of(node)
    if call.name.startswith(("max_pool", "avg_pool")):
        return bool(node.args) and not _last_window_may_be_dropped(*node.args, **node.kwargs)
    known = call.kind in (Kind.FOLLOWS, Kind.SETTLES) or call.name in _ALSO_ONE_FORMULA
    return known and call.name not in _COMPARES_SIZES


@contextmanager
def capture_settings(ones_vary: bool) -> Iterator[None]:
    """With `ones_vary`, a symbolic capture treats a size of 1 as any other: it cannot broadcast."""
    run_node = torch._dynamo.utils.run_node

    def run_node_quietly(tracer: Any, node: fx.Node, *rest: Any) -> Any:
        """A fake kernel guards on what picks a real one, such as a batch of 1 or an even height.

        Generated code would need those guards. Real operators choose again in each call.
        """
        if not _has_one_shape_formula(node):
            return run_node(tracer, node, *rest)
        with tracer.shape_env.suppress_guards():
            result = run_node(tracer, node, *rest)
            if call_of(node).name == "group_norm" and rest[0] and result.is_cpu:
                # The real kernel keeps channels_last, which the fake one of torch 2.14 may lose.
                return result.contiguous(memory_format=suggest_memory_format(rest[0][0]))
            return result

    with (
        torch._dynamo.config.patch(_SETTINGS),
        shape_config.patch(use_duck_shape=False, backed_size_oblivious=ones_vary),  # type: ignore[attr-defined]
        mock.patch.object(torch._dynamo.utils, "run_node", run_node_quietly),
        mock.patch.dict(get_torch_obj_rule_map(), dict.fromkeys(_FOLLOWED, UserFunctionVariable)),
    ):
        yield
