"""Has fused runs write their channels straight into the result of the `cat` that joins them.

A dense block's cats, of which each extends the one before, become ranges of one buffer.
"""

from dataclasses import replace
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, fx

from ..fused import _fused_norm_into_, fused_conv, fused_conv_into_, fused_norm
from .calls import Kind, call_of, is_fresh
from .emitting import insert
from .facts import facts_of, known_facts
from .outcome import Outcome

_ALIGNMENT = 8  # channels, so that every range starts a vector
_INTO: dict[Any, Any] = {fused_conv: fused_conv_into_, fused_norm: _fused_norm_into_}


def new_channels(
    x: Tensor,
    channels: int,
    up: list[int],
    margin: list[int],
    down: list[int],
    dtype: torch.dtype | None,
) -> Tensor:
    """An empty channels_last tensor, of the same size as the result of a convolution of `x`."""
    sizes = [(x.size(axis + 2) * up[axis] + margin[axis]) // down[axis] + 1 for axis in range(2)]
    return x.new_empty([x.size(0)] + sizes + [channels], dtype=dtype).movedim(-1, 1)  # noqa: RUF005


def _is_only_read(node: fx.Node) -> bool:
    """By operations that do not mind its strides, and keep no view of it."""
    readers = (Kind.QUERY, Kind.FOLLOWS, Kind.SETTLES)
    return is_fresh(node) and all(
        call_of(user).kind in readers and not call_of(user).in_place for user in node.users
    )


def _parts_of(cat: fx.Node) -> list[fx.Node] | None:
    def along_channels(tensors: Any, dim: Any = 0, axis: Any = None) -> Any:
        return list(tensors) if (dim if axis is None else axis) == 1 else None

    facts = facts_of(cat)
    # A buffer takes its memory early. In a 3-D network that raises the peak, and saves little time.
    if call_of(cat).name not in ("cat", "concat") or facts is None or facts.rank != 4:
        return None
    parts = along_channels(*cat.args, **cat.kwargs)
    if not parts or not cat.meta.get("loose") or not _is_only_read(cat):
        return None
    fits = all(
        (own := facts_of(part))
        and (own.rank, own.dtype) == (facts.rank, facts.dtype)
        and own.fixed[1]
        and own.shape[1] % _ALIGNMENT == 0
        for part in parts
    )
    return parts if fits and len(set(parts)) == len(parts) else None


def _chains(graph: fx.Graph) -> list[tuple[list[fx.Node], dict[fx.Node, int]]]:
    """Each buffer's parts, and how many of the first ones each of its cats joins."""
    chains: list[tuple[list[fx.Node], dict[fx.Node, int]]] = []
    for node in graph.nodes:
        if (parts := _parts_of(node)) is None:
            continue
        for known, cats in chains:
            # cat([cat([a, b]), c]) extends [a, b], as cat([a, b, c]) does.
            spelled = known[: cats[parts[0]]] + parts[1:] if parts[0] in cats else parts
            extends = spelled[: len(known)] == known and all(map(_is_only_read, known))
            if extends and len({*spelled, *cats}) == len(spelled) + len(cats):
                known[:], cats[node] = spelled, len(spelled)
                break
        else:
            chains.append((parts, {node: len(parts)}))
    return chains


def _can_write_anywhere(part: fx.Node) -> bool:
    return part.target in _INTO and part.meta.get("loose", False) and _is_only_read(part)


def _resizing(conv: fx.Node) -> tuple[list[int], list[int], list[int]]:
    """The `up`, `margin` and `down` of `new_channels`."""
    given: dict[str, Any] = conv.kwargs
    taps, stride = known_facts(given["weight"]).shape[2:], given["stride"]
    lost = [given["dilation"][a] * (taps[a] - 1) - 2 * given["padding"][a] for a in range(2)]
    if given["transposed"]:
        return stride, [lost[a] + given["output_padding"][a] - stride[a] for a in range(2)], [1, 1]
    return [1, 1], [-1 - lost[a] for a in range(2)], stride


def _allocate(before: fx.Node, like: fx.Node, channels: int) -> fx.Node:
    facts = known_facts(like)
    x, resizing = like, ([1, 1], [-1, -1], [1, 1])
    if before is like:  # which has yet to run
        x = like.all_input_nodes[0]
        resizing = _resizing(like) if like.target is fused_conv else resizing
    dtype = None if known_facts(x).dtype == facts.dtype else facts.dtype
    return insert(before, new_channels, x, channels, *resizing, dtype, facts=None)


def _share(parts: list[fx.Node], cats: dict[fx.Node, int], direct: list[fx.Node]) -> None:
    graph, first_cat = parts[0].graph, next(iter(cats))
    ends = list(accumulate(known_facts(part).shape[1] for part in parts))
    first = min(direct)
    buffer = (
        _allocate(first, first, ends[-1])
        if first < first_cat
        else _allocate(first_cat, parts[0], ends[-1])
    )

    def channels(before: fx.Node, like: fx.Node, end: int) -> fx.Node:
        facts = replace(known_facts(like), strides=(0,) * known_facts(like).rank)
        return insert(
            before, "narrow", buffer, 1, end - facts.shape[1], facts.shape[1], facts=facts
        )

    copied = 0
    for cat, count in cats.items():
        for part, end in zip(parts[copied:count], ends[copied:], strict=False):
            if part not in direct:
                insert(cat, _fused_norm_into_, channels(cat, part, end), part, facts=None)
        cat.replace_all_uses_with(channels(cat, cat, ends[count - 1]))
        copied = count
    for cat in cats:
        graph.erase_node(cat)
    for part in direct:
        part.args = (channels(part, part, ends[parts.index(part)]), *part.args)
        part.kwargs = {
            name: value for name, value in part.kwargs.items() if name != "channels_last"
        }
        part.target = _INTO[part.target]


def share_buffers(graph: fx.Graph, outcome: Outcome) -> None:
    writers = set(filter(_can_write_anywhere, graph.nodes))
    for parts, cats in _chains(graph):
        if any(part._erased for part in parts):  # a cat that now is a range of another buffer
            continue
        # Only our 16-bit kernels read part of a buffer in place. Others would copy it, as cat does.
        if len(cats) > 1 and known_facts(parts[0]).dtype.itemsize > 2:
            continue
        if direct := [part for part in parts if part in writers]:
            writers.difference_update(direct)
            for cat in cats:
                outcome.note(cat, "shared a buffer instead of")
            _share(parts, cats, direct)
