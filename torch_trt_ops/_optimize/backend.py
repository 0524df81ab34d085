"""`torch.compile(model, backend="torch_trt_ops")`: the graph pass, and then Inductor."""

from collections.abc import Callable
from typing import Any

import torch._inductor
from torch import fx

from .._graph import fuse
from .._graph.emitting import call_torch_ops


def compile_graph(
    graph: fx.GraphModule,
    inputs: list[Any],
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    fuse(graph.graph, "model", for_inductor=True)
    call_torch_ops(graph.graph)
    graph.recompile()
    settings = torch._inductor.list_mode_options(mode or "default") | (options or {})
    return torch._inductor.compile(graph, inputs, settings)
