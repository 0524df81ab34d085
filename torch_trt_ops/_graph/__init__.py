"""The graph pass behind `optimize` and the torch.compile backend.

It takes an fx graph from Dynamo, from torch.export or from a recording, whose nodes carry example
values, and matches operations by name, whichever layer or function called them.
"""

from torch import fx

from .calls import call_of
from .concatenation import share_buffers
from .emitting import write_in_place
from .layout import choose_layouts
from .outcome import Outcome
from .pooling import replace_max_pools
from .runs import fuse_runs
from .simplifying import simplify
from .upscaling import fuse_upscaling, shuffle_final_images

# Each changes a tensor's shape, and with it the example value of every earlier node that shares it.
_RESHAPES = {
    "as_strided",
    "resize",
    "resize_as",
    "set",
    "squeeze",
    "swapaxes",
    "swapdims",
    "t",
    "transpose",
    "unsqueeze",
}

__all__ = ["Outcome", "fuse"]


def fuse(graph: fx.Graph, path: str, *, for_inductor: bool = False) -> Outcome:
    """Rewrites `graph`, the forward of the module at `path`. Inductor plans memory itself."""
    outcome = Outcome(path)
    for node in graph.nodes:
        call = call_of(node)
        # `weight.data = ...` shows as set_, and Dynamo allows it only for the same shape.
        assigns_data = call.name == "set" and node.all_input_nodes[0].op == "placeholder"
        if call.in_place and call.name in _RESHAPES and not assigns_data:
            outcome.keep_all(graph, f"the forward calls {call.name}_")
            return outcome
    simplify(graph)
    fuse_runs(graph, outcome)
    if not for_inductor:
        fuse_upscaling(graph, outcome)
    choose_layouts(graph)
    if not for_inductor:
        replace_max_pools(graph)
        shuffle_final_images(graph)
        share_buffers(graph, outcome)
        write_in_place(graph)
    return outcome
