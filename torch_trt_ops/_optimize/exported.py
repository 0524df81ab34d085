"""`optimize` for an exported program: a plain GraphModule, which TorchScript can compile."""

import copy
import inspect
import math
from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram
from torch.utils._pytree import tree_leaves, tree_structure, tree_unflatten

from .._graph import fuse
from .._graph.emitting import call_torch_ops
from .report import summary

_aten = torch.ops.aten
# What export uses for sizes, and what TorchScript calls it.
_SCRIPTABLE: dict[Any, Any] = {
    _aten.sym_size: _aten.size,
    _aten.sym_numel: _aten.numel,
    _aten.sym_stride: _aten.stride,
    _aten._assert_scalar: torch._assert,
    **dict.fromkeys((torch.sym_max, max), torch.ops.prim.max),
    **dict.fromkeys((torch.sym_min, min), torch.ops.prim.min),
    **dict.fromkeys((torch.sym_int, math.trunc), _aten.Int),
    torch.sym_float: _aten.Float,
    torch.sym_not: _aten.__not__,
}


class _GuardTracer(fx.proxy.GraphAppendingTracer):
    def to_bool(self, obj: fx.Proxy) -> bool:
        """Each part of a compound guard becomes a guard."""
        torch._assert(obj, "Guard failed: the inputs' sizes are not those that were exported")
        return True

    def recording(self, function: Any) -> Any:
        return lambda *args: self.create_proxy("call_function", function, args, {})


def _inline_guards(module: fx.GraphModule) -> None:
    """Export checks the inputs' sizes in a function that has no source code."""
    for call in module.graph.find_nodes(op="call_module", target="_guards_fn"):
        wrapper = module.get_submodule("_guards_fn").forward
        check = inspect.unwrap(inspect.getclosurevars(wrapper).nonlocals.get("func", wrapper))
        tracer = _GuardTracer(module.graph)
        rounding = {f.__name__: tracer.recording(f) for f in (math.floor, math.ceil, math.trunc)}
        scope = {f.__name__: tracer.recording(f) for f in (max, min, round)}
        scope |= {"math": SimpleNamespace(**vars(math) | rounding)}
        with module.graph.inserting_before(call):
            FunctionType(check.__code__, check.__globals__ | scope)(
                *map(partial(fx.Proxy, tracer=tracer), call.args)
            )
        module.graph.erase_node(call)


def _respell(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        target = getattr(node.target, "overloadpacket", node.target)
        if target is _aten._assert_tensor_metadata:  # it would forbid a later cast or move
            graph.erase_node(node)
        elif node.op == "call_function":
            node.target = _SCRIPTABLE.get(target, target)


def _annotation(example: Any) -> type | None:
    """TorchScript takes an argument without one for a tensor."""
    if isinstance(example, torch.SymInt):
        return int
    return type(example) if isinstance(example, int | float | str) else None


def _spell_out_containers(program: ExportedProgram, graph: fx.Graph) -> None:
    """TorchScript cannot run pytrees, so plain arguments and results are written as they are."""
    inputs, outputs = program.call_spec
    placeholders, output = graph.find_nodes(op="placeholder"), graph.output_node()
    args, kwargs = tree_unflatten(placeholders, inputs)
    result = tree_unflatten(tree_leaves(output.args), outputs)

    def is_plain(value: Any) -> bool:
        items = value.values() if type(value) is dict else value
        return (
            all(map(is_plain, items))
            if type(value) in (dict, list, tuple)
            else tree_structure(value).is_leaf()
        )

    if all(isinstance(value, fx.Node) for value in (*args, *kwargs.values())) and is_plain(result):
        graph.set_codegen(fx.graph.CodeGen())
        output.args = (result,)
        for placeholder in placeholders:
            placeholder.type = _annotation(placeholder.meta.get("val"))


def optimize_program(program: ExportedProgram) -> fx.GraphModule:
    source = program.module()
    graph = source.graph
    _inline_guards(source)
    outcome = fuse(graph, "model")
    call_torch_ops(graph)
    _respell(graph)
    _spell_out_containers(program, graph)
    for node in graph.nodes:
        node.meta = {}
    graph._tracer_cls = None  # export's own, with which a pickle could not be loaded
    module = copy.deepcopy(fx.GraphModule(source, graph))
    module.training = False
    vars(module)["fusion_report"] = summary([outcome])
    return module
