"""Reads sums and products as steps: residuals, gates, and BatchNorm written out by hand."""

from typing import Any

from torch import fx

from .calls import call_of, is_private
from .facts import facts_of, known_facts
from .steps import Step, is_operand


def _operands(node: Any, name: str) -> Any:
    """The two of a plain binary operation of that name, or else None."""
    if (
        isinstance(node, fx.Node)
        and call_of(node).name == name
        and len(node.args) == 2
        and not node.kwargs
    ):
        return node.args[0], node.args[1]
    return None


def _either_way(node: Any, name: str) -> list[tuple[Any, Any]]:
    pair = _operands(node, name)
    return [] if pair is None else [pair, (pair[1], pair[0])]


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _only_reader(node: fx.Node) -> fx.Node | None:
    return next(iter(node.users)) if len(node.users) == 1 else None


def _keeps_form(x: Any, result: fx.Node) -> bool:
    before, after = facts_of(x), facts_of(result)
    return (
        before is not None
        and after is not None
        and after.rank >= 2
        and before.has_shape_of(after)
        and before.dtype == after.dtype
    )


def _varies_by_channel(tensor: Any, result: fx.Node) -> bool:
    """And perhaps by sample, but not by position."""
    if not is_operand(tensor, result):
        return False
    own, positions = known_facts(tensor), known_facts(result).rank - 2
    has_positions = not all(known_facts(result).ones[2:])
    return has_positions and own.rank > positions and all(own.ones[-positions:])


def _vector_behind(node: Any) -> Any:
    """The 1-D tensor that `node` is, or only reshapes."""
    if isinstance(node, fx.Node) and call_of(node).name in ("reshape", "view"):
        node = node.args[0]
    facts = facts_of(node)
    return node if facts is not None and facts.rank == 1 else None


def _frozen_norm(scale: Any, shift: Any) -> dict[str, Any] | None:
    """If scale = weight * (var + eps).rsqrt() and shift = bias - mean * scale."""
    scale, shift = (
        node.args[0] if call_of(node).name in ("reshape", "view") else node
        for node in (scale, shift)
    )
    bias, moved = _operands(shift, "sub") or (None, None)
    means = [mean for mean, other in _either_way(moved, "mul") if other is scale]
    for weight, root in _either_way(scale, "mul"):
        if not (means and isinstance(root, fx.Node) and call_of(root).name == "rsqrt"):
            continue
        var, eps = _operands(root.args[0], "add") or (None, 0)
        found = {"mean": means[0], "var": var, "scale": weight, "shift": bias}
        vectors = {name: _vector_behind(node) for name, node in found.items()}
        if _is_number(eps) and None not in vectors.values():
            return vectors | {"eps": float(eps)}
    return None


def _scaled(tensor: fx.Node) -> tuple[Any, float]:
    """Takes a constant factor out of a product that has no other reader."""
    for source, factor in _either_way(tensor, "mul") if is_private(tensor) else []:
        if _is_number(factor) and _keeps_form(source, tensor):
            return source, float(factor)
    return tensor, 1.0


def _read_sum(node: fx.Node, x: fx.Node) -> Step | None:
    if call_of(node).name != "add" or len(node.args) != 2 or node.kwargs.keys() - {"alpha"}:
        return None
    first, second = node.args
    factor: Any = node.kwargs.get("alpha", 1)
    other: Any = second if first is x else first
    if (
        other is x
        or not _is_number(factor)
        or not _keeps_form(x, node)
        or not is_operand(other, node)
    ):
        return None
    if call_of(node).in_place and first is not x and not is_private(other):
        return None
    if factor == 1 and _varies_by_channel(other, node):
        return Step("norm", x, {"shift": other}, [node])
    if known_facts(other).dtype != known_facts(node).dtype:
        return None
    residual, beta = _scaled(other)
    alpha, beta = (1, beta * factor) if first is x else (factor, beta)
    nodes = [node] if residual is other else [other, node]
    return Step("add", x, {"residual": residual, "alpha": float(alpha), "beta": float(beta)}, nodes)


def _read_product(node: fx.Node, x: fx.Node) -> Step | None:
    others = [other for mine, other in _either_way(node, "mul") if mine is x and other is not x]
    if not others or not _keeps_form(x, node) or (call_of(node).in_place and node.args[0] is not x):
        return None
    factor, reader = others[0], _only_reader(node)
    then = _read_sum(reader, node) if reader is not None else None
    if _is_number(factor):
        if then is None or then.stage != "add":
            return None
        then.arguments["alpha"] *= factor
        return Step("add", x, then.arguments, [node, *then.nodes])
    if not _varies_by_channel(factor, node):
        return None
    if then is not None and then.stage == "norm":
        frozen = _frozen_norm(factor, then.arguments["shift"])
        channels = known_facts(node).shape[1:2]
        along_channels = known_facts(factor).shape[1 - known_facts(node).rank :][:1] == channels
        if (
            frozen
            and along_channels
            and all(
                known_facts(frozen[name]).shape == channels
                for name in ("mean", "var", "scale", "shift")
            )
        ):
            return Step("norm", x, frozen, [node, *then.nodes])
    return Step("norm", x, {"scale": factor}, [node])


def read_arithmetic(node: fx.Node, x: fx.Node) -> Step | None:
    """As a step on `x`, which is one of its operands."""
    facts = facts_of(node)
    if facts is None or not is_operand(node, node):
        return None
    return _read_sum(node, x) or _read_product(node, x)
