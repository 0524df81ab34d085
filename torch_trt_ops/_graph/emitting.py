"""Adds calls of this package's functions to a graph, and readies them for running."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import fx

from ..fused import fused_norm, fused_norm_
from .calls import is_private
from .facts import Facts, known_facts


def insert(before: fx.Node, target: Any, *args: Any, facts: Facts | None, **kwargs: Any) -> fx.Node:
    """`target` is a function, or the name of a method."""
    kind = "call_method" if isinstance(target, str) else "call_function"
    with before.graph.inserting_before(before):
        node = before.graph.create_node(kind, target, args, kwargs)
    node.meta["facts"] = facts
    return node


def write_in_place(graph: fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=fused_norm):
        x = node.all_input_nodes[0]
        if is_private(x) and known_facts(x).is_dense and x not in node.kwargs.values():
            node.target = fused_norm_


@cache
def _defaults(function: Callable[..., Any]) -> dict[str, Any]:
    return {name: p.default for name, p in inspect.signature(function).parameters.items()}


def call_operators_of(namespace: Any, graph: fx.Graph) -> None:
    """Turns calls of our functions into calls of the bindings or of `torch.ops`, by position."""
    for node in graph.nodes:
        function: Any = node.target
        if getattr(function, "__module__", None) in (
            "torch_trt_ops.fused",
            "torch_trt_ops.functional",
        ):
            given = _defaults(function) | node.kwargs
            node.args, node.kwargs = (*node.args, *list(given.values())[len(node.args) :]), {}
            node.target = getattr(namespace, function.__name__)


def call_torch_ops(graph: fx.Graph) -> None:
    call_operators_of(torch.ops.torch_trt_ops, graph)
