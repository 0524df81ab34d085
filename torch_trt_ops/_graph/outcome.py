"""What the pass did to one graph, in the lines of `fusion_report`."""

import re
from dataclasses import dataclass, field

from torch import fx

from .calls import call_of
from .steps import Step, Unfusable, read_layer

_PATH_PART = re.compile(r"\['?([^]']+)'?\]|\.(\w+)|, '(\w+)'\)")
_ROUTE = re.compile(r"forward\w*\.args\.1\.?")  # back to the root, through one of its methods


@dataclass
class Outcome:
    path: str  # of the module whose forward the graph is
    lines: list[str] = field(default_factory=list)
    runs: int = 0
    fused_layers: int = 0  # norms and activations
    stock_layers: int = 0

    def add_run(self, steps: list[Step]) -> None:
        layers = sum("eps" in step.arguments or step.stage == "act" for step in steps)
        self.runs += 1
        self.fused_layers += layers
        self.lines.append("fused " + " + ".join(self._label(step) for step in steps))

    def keep(self, node: fx.Node, reason: str) -> None:
        name = call_of(node).name
        if name not in ("add", "mul"):
            self.stock_layers += not name.startswith("conv")
            self.lines.append(f"kept {self._name(node, name)}: {reason}")

    def keep_all(self, graph: fx.Graph, reason: str) -> None:
        for node in graph.nodes:
            try:
                if read_layer(node) is not None:
                    self.keep(node, reason)
            except Unfusable:
                self.keep(node, reason)

    def note(self, node: fx.Node, action: str) -> None:
        self.lines.append(f"{action} {self._name(node, call_of(node).name)}")

    def _label(self, step: Step) -> str:
        node = step.nodes[-1]
        name = call_of(node).name
        if name not in ("add", "mul"):
            return self._name(node, name)
        return self._name(node, "batch_norm") if "eps" in step.arguments else name

    def _name(self, node: fx.Node, operation: str) -> str:
        """A stock layer's path, or else the operation and the module that called it."""
        source, kind = next(reversed(node.meta.get("nn_module_stack", {}).values()), ("", ""))
        if "L[" in source:  # Dynamo's, which starts with the variable that holds the module
            parts = ["".join(groups) for groups in _PATH_PART.findall(source)][1:]
            source = _ROUTE.sub("", ".".join(part for part in parts if part != "_modules"))
        path = f"{self.path}.{source}".rstrip(".")
        home = kind if isinstance(kind, str) else kind.__module__
        return path if home.startswith("torch.nn.") else f"{operation} in {path}"
