"""Clears away what would hide a run."""

from typing import Any

from torch import fx

from .calls import call_of, changes_nothing

_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "dropout3d", "feature_dropout", "alpha_dropout"}


def _is_idle_dropout(node: fx.Node) -> bool:
    def is_idle(
        input: Any, p: Any = 0.5, training: Any = True, inplace: Any = False, train: Any = True
    ) -> bool:
        return training is False or train is False

    return (
        call_of(node).name in _DROPOUTS and bool(node.args) and is_idle(*node.args, **node.kwargs)
    )


def simplify(graph: fx.Graph) -> None:
    position = {node: index for index, node in enumerate(graph.nodes)}
    for node in list(graph.nodes):
        if _is_idle_dropout(node):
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
