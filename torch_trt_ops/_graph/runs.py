"""Finds runs of convolution, norm, residual and activation, and makes each one call."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from ..fused import fused_conv, fused_norm
from .arithmetic import read_arithmetic
from .calls import call_of, is_private, may_change
from .emitting import insert
from .facts import known_facts
from .outcome import Outcome
from .simplifying import erase_if_unused
from .steps import Step, Unfusable, read_layer

_ORDERS = ("norm_add_act", "norm_act_add", "act_norm_add")
# The parts of the norm stage, in the order in which they apply.
_NORM_PARTS = ("eps", "scale", "shift")


@dataclass
class Run:
    """Steps of which each but the last is read only by the next."""

    steps: list[Step] = field(default_factory=list)

    @property
    def nodes(self) -> list[fx.Node]:
        return [node for step in self.steps for node in step.nodes]

    @property
    def result(self) -> fx.Node:
        return self.steps[-1].nodes[-1]

    @property
    def convolves(self) -> bool:
        return self.steps[0].stage == "conv"

    @property
    def arguments(self) -> dict[str, Any]:
        return {k: v for step in self.steps for k, v in step.arguments.items() if v is not None}

    def order(self) -> str | None:
        """One in which the operators apply these steps, if there is any."""
        stages = [step.stage for step in self.steps[self.convolves :]]
        parts = [
            _NORM_PARTS.index(name)
            for step in self.steps
            for name in _NORM_PARTS
            if step.arguments.get(name) is not None
        ]
        if (
            "conv" in stages
            or parts != sorted(set(parts))
            or max(map(stages.count, ("add", "act"))) > 1
        ):
            return None
        return next((o for o in _ORDERS if stages == sorted(stages, key=o.index)), None)

    def keeps_strides(self) -> bool:
        x, result = known_facts(self.steps[0].x), known_facts(self.result)
        return not self.convolves and x.is_dense and x.strides == result.strides

    def can_wait(self) -> bool:
        """The fused call stands where the last step did, so nothing may change its inputs first."""
        inputs = [v for step in self.steps for v in (step.x, *step.arguments.values())]
        own = set(self.nodes)
        tensors = [v for v in inputs if isinstance(v, fx.Node) and v not in own]
        node, left = self.result, len(own)
        while left:
            if node in own:
                left -= 1
            elif may_change(node, tensors):
                return False
            node = node.prev
        return True

    def is_valid(self) -> bool:
        # A BatchNorm's example keeps unusual strides, but most of its real kernels do not.
        follows_input = self.keeps_strides() and "eps" not in self.arguments
        laid_out = known_facts(self.result).is_standard or follows_input
        return self.order() is not None and laid_out and self.can_wait()

    def is_worthwhile(self) -> bool:
        """A lone sum is as quick as it gets."""
        return len(self.nodes) > 1 or call_of(self.result).name != "add"


def _next_step(run: Run) -> Step | None:
    if len(run.result.users) != 1:
        return None
    (reader,) = run.result.users
    with suppress(Unfusable):
        step = read_layer(reader) or read_arithmetic(reader, run.result)
        if (
            step is not None
            and step.x is run.result
            and known_facts(step.nodes[-1]).dtype == known_facts(step.x).dtype
        ):
            return None if run.result in step.arguments.values() else step
    return None


def _run_from(node: fx.Node) -> Run | None:
    steps = (read_arithmetic(node, x) for x in node.all_input_nodes)
    first = read_layer(node) or next(filter(None, steps), None)
    if first is None:
        return None
    if any(call_of(n).in_place and n.args[0] is first.x for n in first.nodes) and not is_private(
        first.x
    ):
        raise Unfusable("it overwrites a tensor that others may read")
    run = Run([first])
    if not run.is_valid():
        raise Unfusable("its result has unusual strides")
    while (step := _next_step(run)) and (longer := Run([*run.steps, step])).is_valid():
        run = longer
    return run if run.is_worthwhile() else None


def _replace(run: Run) -> None:
    x, result, facts = run.steps[0].x, run.result, known_facts(run.result)
    keeps_strides = run.keeps_strides()
    if not run.convolves and known_facts(x).dtype != facts.dtype:  # as autocast would have
        x = insert(result, "to", x, facts.dtype, facts=facts)
        keeps_strides = False
    operator = fused_conv if run.convolves else fused_norm
    fused = insert(result, operator, x, facts=facts, order=run.order(), **run.arguments)
    fused.meta["strays"] = not run.convolves and not keeps_strides
    result.replace_all_uses_with(fused)
    sources = [source for node in run.nodes for source in node.all_input_nodes]
    for node in reversed(run.nodes):
        node.graph.erase_node(node)
    for source in sources:
        erase_if_unused(source)


def fuse_runs(graph: fx.Graph, outcome: Outcome) -> None:
    for node in list(graph.nodes):
        if node._erased:
            continue
        try:
            run = _run_from(node)
        except Unfusable as obstacle:
            outcome.keep(node, str(obstacle))
        else:
            if run is not None:
                outcome.add_run(run.steps)
                _replace(run)
