"""Moves a graph's inner tensors to channels_last, and restores the strides of all that leave.

A tensor is loose if its strides may differ from those that the model itself would give it. Only
operations that do not mind may read a loose tensor. It never exists in two layouts at once, so
writes and views behave as they did.
"""

import torch
from torch import fx

from .. import functional
from ..fused import fused_conv
from .calls import Kind, call_of, is_fresh
from .emitting import insert
from .facts import Facts, facts_of, known_facts
from .upscaling import shuffle_pixels

_MIN_CHANNELS = 8


def _uses_tensor_cores(dtype: torch.dtype) -> bool:
    precision = torch.backends.cudnn.conv.fp32_precision  # type: ignore[attr-defined]
    return dtype != torch.float32 or precision == "tf32"


def _pays(result: Facts) -> bool:
    if result.rank not in (4, 5) or result.dtype == torch.float64:
        return False
    if result.device.type == "cpu":
        return result.rank == 4 and result.shape[1] >= _MIN_CHANNELS
    # cuDNN's planar 3-D kernels are slow however few the channels.
    return _uses_tensor_cores(result.dtype) and (
        result.rank == 5 or result.shape[1] >= _MIN_CHANNELS
    )


def _may_be_loose(graph: fx.Graph) -> set[fx.Node]:
    tolerant: set[fx.Node] = set()  # of loose arguments
    allowed: set[fx.Node] = set()
    for node in reversed(graph.nodes):
        if tolerant.issuperset(node.users):
            allowed.add(node)
        kind, facts = call_of(node).kind, facts_of(node)
        if kind is Kind.FOLLOWS and is_fresh(node):
            accepts = facts is not None and facts.is_standard  # so that it can be restored
        elif kind in (Kind.FOLLOWS, Kind.VIEW):
            accepts = node in allowed  # its result is the argument's own memory
        else:
            accepts = kind is not Kind.UNKNOWN
        if accepts:
            tolerant.add(node)
    return allowed


def _restore(node: fx.Node) -> None:
    facts = known_facts(node)
    if facts.is_contiguous:
        # A slice of everything is a contiguous copy, and transposes faster than PyTorch's.
        copy = insert(node.next, functional.slice, node, [], [], facts=facts)
    else:
        layout = torch.channels_last if facts.rank == 4 else torch.channels_last_3d
        copy = insert(node.next, "clone", node, facts=facts, memory_format=layout)
    node.replace_all_uses_with(copy, lambda user: user is not copy)


def choose_layouts(graph: fx.Graph) -> None:
    """Leaves `meta["loose"]` on the nodes."""
    allowed = _may_be_loose(graph)
    for node in list(graph.nodes):
        call, inputs = call_of(node), node.all_input_nodes
        if node.target in (fused_conv, shuffle_pixels):
            facts = known_facts(node)
            node.meta["loose"] = facts.is_contiguous and node in allowed and _pays(facts)
            node.update_kwarg("channels_last", node.meta["loose"] or not facts.is_contiguous)
        elif call.kind is Kind.VIEW or call.in_place:
            node.meta["loose"] = inputs[0].meta.get("loose", False) if inputs else False
        elif call.kind is Kind.FOLLOWS and (
            node.meta.get("strays") or any(x.meta.get("loose") for x in inputs)
        ):
            node.meta["loose"] = node in allowed
            if node not in allowed:
                _restore(node)
