"""Moves a BatchNorm into the convolution that follows it, as in a pre-activation block."""

from typing import Any

from torch import fx

from ..fused import _norm_conv, fused_conv, fused_norm
from .calls import may_change
from .facts import known_facts

_STATISTICS = ("mean", "var", "scale", "shift", "eps")


def _has_a_kernel(conv: fx.Node) -> bool:
    """Any other would take the norm too, but in a pass of its own that cannot work in place."""
    given: dict[str, Any] = conv.kwargs
    result = known_facts(conv)
    return (
        result.device.type == "cuda"
        and result.dtype.itemsize == 2
        and known_facts(conv.all_input_nodes[0]).dtype == result.dtype
        and known_facts(given["weight"]).shape[2:] == (3, 3)
        and given["stride"] == given["dilation"] == [1, 1]
        and given["groups"] == 1
        and not given["transposed"]
    )


def _can_wait(norm: fx.Node, conv: fx.Node) -> bool:
    node = norm
    while (node := node.next) is not conv:
        if may_change(node, norm.all_input_nodes):
            return False
    return True


def absorb_input_norms(graph: fx.Graph) -> None:
    for conv in graph.find_nodes(op="call_function", target=fused_conv):
        norm = conv.all_input_nodes[0]
        is_plain_norm = norm.target is fused_norm and {*norm.kwargs} <= {*_STATISTICS, "order"}
        if not is_plain_norm or len(norm.users) > 1 or norm in conv.kwargs.values():
            continue
        if _has_a_kernel(conv) and _can_wait(norm, conv):
            moved = {
                f"input_{name}": norm.kwargs[name] for name in _STATISTICS if name in norm.kwargs
            }
            conv.target, conv.args, conv.kwargs = _norm_conv, norm.args, {**conv.kwargs, **moved}
            graph.erase_node(norm)
