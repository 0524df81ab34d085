"""Fuses under `torch.jit.trace`, which cannot run Dynamo.

The model runs once as it is, traced as usual, while its calls are noted down as an fx graph. The
fused graph then runs under the tracer too, and its results take the place of the model's. The
tracer drops the model's own operations, which nothing reads any more.
"""

import operator
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, fx
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from .._graph import fuse
from .._graph.calls import call_of
from .._graph.facts import Facts

_thread = threading.local()


def is_recording() -> bool:
    return getattr(_thread, "recording", False)


@contextmanager
def _tracer_paused() -> Iterator[None]:
    state = torch._C._get_tracing_state()
    torch._C._set_tracing_state(None)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch._C._set_tracing_state(state)  # type: ignore[attr-defined]


def _autocast_state() -> list[Any]:
    return [
        (torch.is_autocast_enabled(kind), torch.get_autocast_dtype(kind))
        for kind in ("cpu", "cuda")
    ]


class _Recorder(TorchFunctionMode):
    """The tracer hands out sizes as tensors, so the graph follows those too."""

    def __init__(self) -> None:
        super().__init__()
        self.graph = fx.Graph()
        self.inputs: dict[fx.Node, Tensor] = {}
        self.nodes = WeakTensorKeyDictionary()
        self.autocast = _autocast_state()
        self.can_replay = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        items = result if isinstance(result, list | tuple) else [result]
        if result is None or any(isinstance(item, Tensor) for item in items):
            self.can_replay &= _autocast_state() == self.autocast
            with _tracer_paused():
                self._note(func, args, kwargs or {}, result)
        return result

    def _note(self, func: Any, args: Any, kwargs: Any, result: Any) -> None:
        first = next(iter(args), None)
        args, kwargs = fx.node.map_aggregate((args, kwargs), self.node_of)
        node = self.graph.create_node("call_function", func, args, kwargs, name="call")
        if getattr(func, "__self__", None) is Tensor.shape:
            node.op, node.target = "call_method", "size"
        self.can_replay &= not self._writes_an_input(node, first)
        self._bind(result, node)
        for index, item in enumerate(result if isinstance(result, list | tuple) else []):
            self._bind(item, self.graph.call_function(operator.getitem, (node, index)))

    def _bind(self, value: Any, node: fx.Node) -> None:
        node.meta["facts"] = Facts.of(value)
        if isinstance(value, Tensor):
            self.nodes[value] = node

    def node_of(self, value: Any) -> Any:
        if not isinstance(value, Tensor):
            return value
        if value not in self.nodes:
            self._bind(value, self.graph.placeholder(f"input_{len(self.inputs)}"))
            self.inputs[self.nodes[value]] = value
        return self.nodes[value]

    def _writes_an_input(self, node: fx.Node, first: Any) -> bool:
        """A second run would repeat that write."""
        if call_of(node).in_place:
            return any(torch._C._is_alias_of(first, x) for x in self.inputs.values())  # type: ignore[attr-defined]
        schema = getattr(node.target, "_schema", None)
        return node.kwargs.get("out") is not None or (schema is not None and schema.is_mutable)


@contextmanager
def _recording() -> Iterator[_Recorder]:
    # Without scopes: the tracer would keep a submodule's dead operations as a method call.
    scopes, torch.jit._trace._trace_module_map = torch.jit._trace._trace_module_map, None
    _thread.recording = True
    try:
        with _Recorder() as recorder:
            yield recorder
    finally:
        _thread.recording = False
        torch.jit._trace._trace_module_map = scopes


def trace_fused(call: Callable[[], Any]) -> Any:
    with _recording() as recorder:
        result = call()
    graph = recorder.graph
    outputs = [
        x
        for x in torch.utils._pytree.tree_leaves(result)
        if isinstance(x, Tensor) and x in recorder.nodes
    ]
    graph.output([recorder.nodes[x] for x in outputs])
    if not recorder.can_replay:
        return result
    with _tracer_paused():
        fuse(graph, "model")
    fused = fx.Interpreter(torch.nn.Module(), graph=graph).run(
        *recorder.inputs.values(), enable_io_processing=False
    )
    for stock, replacement in zip(outputs, fused, strict=True):
        torch._C._set_value_trace(stock, torch._C._get_value_trace(replacement))  # type: ignore[attr-defined]
    return result
