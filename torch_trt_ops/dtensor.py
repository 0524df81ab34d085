"""Importing this module lets the operators take DTensors.

It is not imported by default, because `torch.distributed.tensor` is slow to load. A rule lists,
for one mesh dimension, placements of the result and of each tensor argument that give the right
answer. DTensor picks the cheapest, and falls back to replicating everything.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import RuntimeSchemaInfo
from torch.distributed.tensor.experimental import register_sharding

from ._schemas import CONVOLUTION_ARGUMENTS, NUM_GROUPS, PUBLIC_OPERATORS, RESIDUAL

# The result's placement, then one for each tensor parameter, whether or not it is given.
Choice = tuple[Placement, ...]
Rule = Callable[..., Iterable[Choice]]

_without_rule = set(PUBLIC_OPERATORS)


def _rule_for(*names: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        def strategies(results: int, *args: Any) -> list[tuple[list[Any], list[Any]]]:
            given = [isinstance(arg, DTensorSpec) for arg in args]
            choices = [(Replicate(),) * (len(args) + 1), *rule(*args)]
            return [
                (
                    [result] * results,
                    [inputs[i] if is_given else None for i, is_given in enumerate(given)],
                )
                for result, *inputs in choices
            ]

        for name in names:
            _without_rule.remove(name)
            operator = getattr(torch.ops.torch_trt_ops, name).default
            register_sharding(operator)(partial(strategies, len(operator._schema.returns)))
            # By default, plans are cached without regard to the arguments before the first int.
            keys = DTensor._op_dispatcher.sharding_propagator.op_to_schema_info
            keys[operator] = RuntimeSchemaInfo(static_argnum=0, needs_pytree=True)
        return rule

    return register


def _following(operand: DTensorSpec | None, x: DTensorSpec, last: int, dim: int) -> Placement:
    """For an operand whose last dimension lies on dimension `last` of x, sharded along `dim`."""
    if operand is None:
        return Replicate()
    own = dim - last % x.ndim - 1 + operand.ndim
    return Shard(own) if 0 <= own < operand.ndim and operand.shape[own] != 1 else Replicate()


def _slopes_last_dim(weight: DTensorSpec | None, mode: str | None, dim: int) -> int:
    return dim if weight is not None and weight.ndim == 1 and mode != "element" else -1


@_rule_for("prelu", "prelu_")
def _prelu(
    x: DTensorSpec, weight: DTensorSpec, mode: str | None = None, dim: int = 1
) -> Iterator[Choice]:
    last = _slopes_last_dim(weight, mode, dim)
    return ((Shard(d), Shard(d), _following(weight, x, last, d)) for d in range(x.ndim))


@_rule_for("fused_prelu", "fused_prelu_")
def _fused_prelu(
    x: DTensorSpec,
    weight: DTensorSpec | None = None,
    scale: DTensorSpec | None = None,
    bias: DTensorSpec | None = None,
    residual: DTensorSpec | None = None,
    dim: int = 1,
) -> Iterator[Choice]:
    operands = (
        (weight, _slopes_last_dim(weight, None, dim)),
        (scale, dim),
        (bias, dim),
        (residual, -1),
    )
    for d in range(x.ndim):
        yield Shard(d), Shard(d), *(_following(operand, x, last, d) for operand, last in operands)


def _steps_following(steps: Sequence[Any], x: DTensorSpec, dim: int) -> Iterator[Placement]:
    for index, operand in enumerate(steps):
        given = operand if isinstance(operand, DTensorSpec) else None
        by_channel = given is not None and given.ndim == 1 and index != RESIDUAL
        yield _following(given, x, 1 if by_channel else -1, dim)


@_rule_for("fused_norm", "fused_norm_")
def _fused_norm(x: DTensorSpec, *steps: Any) -> Iterator[Choice]:
    has_own_statistics = len(steps) > NUM_GROUPS and steps[NUM_GROUPS] is not None
    for d in range(1 if has_own_statistics else x.ndim):
        yield Shard(d), Shard(d), *_steps_following(steps, x, d)


@_rule_for("fused_conv")
def _fused_conv(x: DTensorSpec, *rest: Any) -> Iterator[Choice]:
    own, steps = rest[:CONVOLUTION_ARGUMENTS], rest[CONVOLUTION_ARGUMENTS:]
    yield Shard(0), Shard(0), *[Replicate()] * len(own), *_steps_following(steps, x, 0)


@_rule_for("fused_conv_into_")
def _fused_conv_into(out: DTensorSpec, x: DTensorSpec, *rest: Any) -> Iterator[Choice]:
    own, steps = rest[: CONVOLUTION_ARGUMENTS - 1], rest[CONVOLUTION_ARGUMENTS - 1 :]
    yield *[Shard(0)] * 3, *[Replicate()] * len(own), *_steps_following(steps, x, 0)


def _batch_rank(x: DTensorSpec, batch_dims: int) -> int:
    return len(x.shape[:batch_dims])


@_rule_for("bincount")
def _bincount(
    x: DTensorSpec,
    weights: DTensorSpec | None = None,
    minlength: int = 0,
    size: int | None = None,
    dtype: torch.dtype | None = None,
    batch_dims: int = 0,
    binary: bool = False,
    cumulative: bool = False,
) -> Iterator[Choice]:
    if size is None:
        raise ValueError("bincount: size is None; expected a size, so that all ranks agree on it")
    for d in range(x.ndim):
        if d < _batch_rank(x, batch_dims):
            yield Shard(d), Shard(d), Shard(d)
        elif not binary:
            yield Partial(), Shard(d), Shard(d)


@_rule_for("bincount_add_")
def _bincount_add(counts: DTensorSpec, x: DTensorSpec, weights: Any = None) -> Iterator[Choice]:
    for d in range(x.ndim):
        totals = Shard(d) if d < counts.ndim - 1 else Partial()
        yield totals, totals, Shard(d), Shard(d)


@_rule_for("confusion_matrix")
def _confusion_matrix(
    target: DTensorSpec,
    prediction: DTensorSpec,
    num_classes: int,
    ignore_index: int | None = None,
    weights: DTensorSpec | None = None,
    batch_dims: int = 0,
) -> Iterator[Choice]:
    for d in range(target.ndim):
        totals = Shard(d) if d < _batch_rank(target, batch_dims) else Partial()
        past_classes = prediction.ndim > target.ndim and d > 0
        yield totals, Shard(d), Shard(d + past_classes), Replicate(), Replicate(), Shard(d)


@_rule_for("counting_sort")
def _counting_sort(*_: Any) -> Iterable[Choice]:
    return ()  # an id's position depends on all the others


@_rule_for("slice")
def _slice(
    x: DTensorSpec, starts: list[int], ends: Any, axes: Any = None, steps: Any = None
) -> Iterator[Choice]:
    cut = {axis % x.ndim for axis in axes or range(len(starts))}
    return ((Shard(d), Shard(d)) for d in range(x.ndim) if d not in cut)


@_rule_for("diag", "diag_part")
def _diagonal(x: DTensorSpec, offset: int = 0, batch_dims: int = 0) -> Iterator[Choice]:
    return ((Shard(d), Shard(d)) for d in range(_batch_rank(x, batch_dims)))


@_rule_for(*_without_rule)
def _elementwise(x: DTensorSpec, *_: Any) -> Iterator[Choice]:
    """The default, for an elementwise operator on one tensor. It must come last."""
    return ((Shard(d), Shard(d)) for d in range(x.ndim))
