"""Clears away what would hide a run."""

from typing import Any

from torch import fx

from .calls import call_of, changes_nothing, is_private
from .facts import facts_of

_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout", "alpha_dropout"}


def _is_idle_dropout(node: fx.Node) -> bool:
    def is_idle(
        input: Any, p: Any = 0.5, training: Any = True, inplace: Any = False, train: Any = True
    ) -> bool:
        return training is False or train is False

    return (
        call_of(node).name in _DROPOUTS and bool(node.args) and is_idle(*node.args, **node.kwargs)
    )


def _is_idle_pad(node: fx.Node) -> bool:
    """It copies a tensor that nobody else reads, as a U-Net's pads do at even sizes."""

    def adds_nothing(input: Any, pad: Any, *_: Any, **__: Any) -> bool:
        return isinstance(pad, list | tuple) and all(size == 0 for size in pad)

    if call_of(node).name != "pad" or not node.args or not adds_nothing(*node.args, **node.kwargs):
        return False
    x, facts = node.all_input_nodes[0], facts_of(node)
    return is_private(x) and facts is not None and facts.is_contiguous and facts == facts_of(x)


def simplify(graph: fx.Graph) -> None:
    position = {node: index for index, node in enumerate(graph.nodes)}
    for node in list(graph.nodes):
        if _is_idle_dropout(node) or _is_idle_pad(node):
            node.replace_all_uses_with(node.all_input_nodes[0])
            graph.erase_node(node)
        elif call_of(node).in_place and call_of(node).name != "setitem":
            # Later readers of what it wrote now read it through its result.
            written = node.all_input_nodes[0]
            for reader in [user for user in written.users if position[user] > position[node]]:
                reader.replace_input_with(written, node)


def erase_if_unused(node: Any) -> None:
    """And then whatever only it used."""
    if not isinstance(node, fx.Node) or node.users or node._erased or node.op == "placeholder":
        return
    if changes_nothing(node):
        inputs = node.all_input_nodes
        node.graph.erase_node(node)
        for source in inputs:
            erase_if_unused(source)
