"""Names a node's operation however it was spelled, and says what it does to memory."""

import inspect
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, fx

from .facts import facts_of


class Kind(Enum):
    """All but the last work on tensors of any strides and change nothing, unless in place."""

    QUERY = auto()  # reads no element and no stride
    VIEW = auto()  # of its first argument
    FOLLOWS = auto()  # makes a new tensor, whose strides depend on its arguments'
    SETTLES = auto()  # makes a new tensor, whose strides do not
    UNKNOWN = auto()


_NAMES = {
    Kind.QUERY: "dim numel size sym_size sym_numel",
    Kind.VIEW: "chunk narrow permute slice split split_with_sizes",
    Kind.FOLLOWS: """
        abs add clamp clip div exp floordiv maximum minimum mod mul neg pow rsqrt rsub sqrt sub
        elu gelu hardsigmoid hardswish hardtanh leaky_relu mish prelu relu relu6 sigmoid silu
        softplus tanh amax mean sum cat concat pad pixel_shuffle pixel_unshuffle
        adaptive_avg_pool2d adaptive_avg_pool3d avg_pool2d avg_pool3d max_pool2d max_pool3d
        interpolate upsample_bicubic2d upsample_bilinear2d upsample_nearest2d upsample_nearest3d
        upsample_trilinear3d conv1d conv2d conv3d conv_transpose1d conv_transpose2d
        conv_transpose3d convolution fused_norm""",
    Kind.SETTLES: "layer_norm linear fused_conv shuffle_pixels _max_pool2d _pixel_shuffle",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
# These change nothing, but may mind strides.
_READ_ONLY_NAMES = """
    group_norm contiguous expand expand_as flatten float half reshape
    squeeze to transpose type_as unsqueeze view getattr _assert_tensor_metadata"""
_READ_ONLY = frozenset(_READ_ONLY_NAMES.split())
NORMS = ("batch_norm", "group_norm", "instance_norm")
_SYNONYMS = {
    **{"iadd": "add_", "isub": "sub_", "imul": "mul_", "itruediv": "div_", "ipow": "pow_"},
    **{"radd": "add", "rmul": "mul", "truediv": "div", "setitem": "setitem_"},
    **{f"i{name}": f"{name}_" for name in ("and", "or", "xor", "mod", "floordiv", "matmul")},
}
_HOMES = (torch, F, torch._C._nn, operator, Tensor)


@dataclass(frozen=True)
class Call:
    name: str  # without a trailing underscore, and empty if the operation is not PyTorch's or ours
    in_place: bool  # it writes to its first argument and returns that
    kind: Kind


def _spelling(node: fx.Node) -> str:
    target: Any = node.target
    if node.op == "call_method":
        return target
    if node.op != "call_function":
        return ""
    name = getattr(target, "__name__", "")
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        packet: Any = getattr(target, "overloadpacket", target)
        namespace, _, name = packet._qualified_op_name.partition("::")
        return name if namespace in ("aten", "torch_trt_ops") else ""
    ours = str(getattr(target, "__module__", "")).startswith("torch_trt_ops.")
    known = ours or target is getattr or any(getattr(home, name, None) is target for home in _HOMES)
    return name if known else ""


@cache
def _inplace_position(function: Any) -> int | None:
    names = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
    return names.index("inplace") if "inplace" in names else None


def call_of(node: fx.Node) -> Call:
    if node.meta.get("described") is not node.target:
        node.meta.update(described=node.target, call=_describe(node))
    return node.meta["call"]


def _describe(node: fx.Node) -> Call:
    name = _spelling(node).removeprefix("__").removesuffix("__")
    name = _SYNONYMS.get(name, name)
    position = _inplace_position(node.target) if name else None
    asked = position is not None and node.kwargs.get("inplace", any(node.args[position:][:1]))
    in_place = (name.endswith("_") or bool(asked)) and facts_of(
        next(iter(node.args), None)
    ) is not None
    name = name.removesuffix("_")
    if node.kwargs.get("out") is not None:
        return Call("", False, Kind.UNKNOWN)
    if name == "getitem":
        picks = any(map(facts_of, node.all_input_nodes[1:]))
        return Call(name, False, Kind.UNKNOWN if picks else Kind.VIEW)
    return Call(name, in_place, _KINDS.get(name, Kind.UNKNOWN))


def is_fresh(node: fx.Node) -> bool:
    """Whether nothing else shares its memory when it is made."""
    call = call_of(node)
    return (call.kind in (Kind.FOLLOWS, Kind.SETTLES) or call.name in NORMS) and not call.in_place


def is_private(node: fx.Node) -> bool:
    """Whether its one reader may overwrite it."""
    return is_fresh(node) and len(node.users) == 1


def owner_of(node: fx.Node) -> fx.Node | None:
    """The node that made the memory which this one shares: an input's is itself. None if unsure."""
    while not is_fresh(node) and node.op not in ("placeholder", "get_attr"):
        call = call_of(node)
        if not (call.in_place or call.kind is Kind.VIEW or call.name in _READ_ONLY):
            return None
        node = node.all_input_nodes[0]
    return node


def _keeps_statistics(norm: fx.Node) -> bool:
    """Every spelling has its flag for using the input's statistics in the same place."""
    flags = (*norm.args[5:6], *(norm.kwargs.get(name) for name in ("training", "use_input_stats")))
    return False in flags


def changes_nothing(node: fx.Node) -> bool:
    call = call_of(node)
    if call.name in ("batch_norm", "instance_norm"):
        return _keeps_statistics(node)
    known = call.kind is not Kind.UNKNOWN or call.name in _READ_ONLY
    return node.op in ("placeholder", "get_attr") or (known and not call.in_place)


def may_change(node: fx.Node, tensors: Iterable[fx.Node]) -> bool:
    call = call_of(node)
    if not call.in_place or call.kind is Kind.UNKNOWN:
        return not changes_nothing(node)
    owner = owner_of(node)
    if owner is None or not is_fresh(owner):  # two inputs may share memory
        return True
    return any(owner_of(tensor) in (owner, None) for tensor in tensors)
