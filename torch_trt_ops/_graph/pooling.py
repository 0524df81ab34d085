"""Max pooling of an inner channels_last tensor, without the indices that PyTorch's writes too."""

from contextlib import suppress
from typing import Any

from torch import fx

from ..fused import _max_pool2d
from .calls import call_of
from .facts import facts_of
from .steps import Unfusable, per_axis


def _settings(
    input: Any,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: Any = False,
    return_indices: Any = False,
) -> tuple[Any, ...]:
    if return_indices or per_axis(dilation, 2) != [1, 1]:
        raise Unfusable
    sizes = (per_axis(value, 2) for value in (kernel_size, stride or kernel_size, padding))
    return (*sizes, ceil_mode)


def replace_max_pools(graph: fx.Graph) -> None:
    for node in graph.nodes:
        facts = facts_of(node)
        if call_of(node).name != "max_pool2d" or "loose" not in node.meta or facts is None:
            continue
        if facts.device.type == "cuda" and facts.rank == 4 and facts.dtype.is_floating_point:
            with suppress(Unfusable):
                node.args = (node.all_input_nodes[0], *_settings(*node.args, **node.kwargs))
                node.target, node.kwargs = _max_pool2d, {}
