"""An upscaler's closing PixelShuffle, and the input that it adds after nearest upsampling."""

from typing import Any

from torch import Tensor, fx

from .. import functional
from ..fused import _pixel_shuffle
from .calls import call_of, may_change
from .emitting import insert
from .facts import FLOATS, facts_of, known_facts
from .outcome import Outcome
from .simplifying import erase_if_unused

_MAX_COLOURS = 4


def shuffle_pixels(
    x: Tensor, factor: int, skip: Tensor | None = None, channels_last: bool = False
) -> Tensor:
    """`pixel_shuffle(x, factor)`, plus `skip` with each pixel repeated to match."""
    # [samples, channels, rows, rows within a pixel, columns, columns within a pixel]
    cells = x.unflatten(1, [x.size(1) // (factor * factor), factor, factor]).permute(
        0, 1, 4, 2, 5, 3
    )
    repeated = None if skip is None else skip.contiguous().unsqueeze(3).unsqueeze(5)
    if channels_last:
        cells = functional.slice(cells.movedim(1, 5), [0], [1 << 62]).movedim(5, 1)
        if repeated is not None:
            functional.fused_prelu_(cells, None, residual=repeated)
    elif repeated is None:
        cells = functional.slice(cells, [0], [1 << 62])
    else:  # in one pass, whose result is laid out as its first operand
        cells = functional.fused_prelu(repeated.expand_as(cells), None, residual=cells)
    return cells.flatten(4, 5).flatten(2, 3)


def _nearest_factors(node: fx.Node) -> Any:
    def interpolate(
        input: Any,
        size: Any = None,
        scale_factor: Any = None,
        mode: Any = "nearest",
        *rest: Any,
        **others: Any,
    ) -> Any:
        return scale_factor if mode == "nearest" else None

    name = call_of(node).name
    if name == "interpolate" and node.args:
        factors = interpolate(*node.args, **node.kwargs)
        return list(factors) if isinstance(factors, list | tuple) else [factors] * 2
    return node.args[2] if name == "upsample_nearest2d" and len(node.args) == 3 else None


def _upsampled_skip(shuffle: fx.Node, factor: int) -> tuple[fx.Node, fx.Node] | None:
    """The sum that alone reads `shuffle`, and the small image that it adds."""
    add, facts = next(iter(shuffle.users), shuffle), known_facts(shuffle)
    if (
        len(shuffle.users) != 1
        or call_of(add).name != "add"
        or add.kwargs
        or len(add.all_input_nodes) != 2
    ):
        return None
    (upsampled,) = set(add.all_input_nodes) - {shuffle}
    if (
        _nearest_factors(upsampled) != [factor] * 2
        or len(upsampled.users) > 1
        or facts.dtype not in FLOATS
    ):
        return None
    if not all(
        (f := facts_of(n)) and f.has_shape_of(facts) and f.dtype == facts.dtype and f.is_standard
        for n in (add, upsampled)
    ):
        return None
    small, node = upsampled.all_input_nodes[0], min(shuffle, upsampled)
    while (node := node.next) is not add:
        if may_change(node, (small, shuffle.all_input_nodes[0])):
            return None
    return (add, small) if known_facts(small).dtype == facts.dtype else None


def fuse_upscaling(graph: fx.Graph, outcome: Outcome) -> None:
    for node in list(graph.nodes):
        if call_of(node).name != "pixel_shuffle" or len(node.args) != 2:
            continue
        (x, factor), facts = node.args, facts_of(node)
        if facts is None or facts.rank != 4 or not facts.is_standard or not isinstance(factor, int):
            continue
        last, skip = _upsampled_skip(node, factor) or (node, None)
        last.replace_all_uses_with(
            insert(last, shuffle_pixels, x, factor, skip, facts=facts_of(last))
        )
        sources = last.all_input_nodes
        graph.erase_node(last)
        for source in sources:
            erase_if_unused(source)
        if skip is not None:
            outcome.note(node, "added the upsampled skip within")


def shuffle_final_images(graph: fx.Graph) -> None:
    """Once the layouts are chosen: a GPU has a kernel from channels_last to a contiguous image."""
    for node in graph.find_nodes(op="call_function", target=shuffle_pixels):
        facts, loose = known_facts(node), node.all_input_nodes[0].meta.get("loose")
        is_image = facts.dtype in FLOATS and facts.shape[1] <= _MAX_COLOURS
        planar = not node.kwargs["channels_last"]
        if (
            facts.device.type == "cuda"
            and loose
            and is_image
            and planar
            and node.args[1] in (2, 3, 4)
        ):
            node.target, node.kwargs = _pixel_shuffle, {}
