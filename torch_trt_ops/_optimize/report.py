"""Keeps a model's `fusion_report` up to date as its parts are captured."""

import weakref
from collections.abc import Iterable

from torch import nn

from .._graph import Outcome
from .scripting import runs_in


def summary(outcomes: Iterable[Outcome], notes: Iterable[str] = ()) -> str:
    outcomes = list(outcomes)
    runs, fused = sum(o.runs for o in outcomes), sum(o.fused_layers for o in outcomes)
    total = fused + sum(o.stock_layers for o in outcomes)
    count = f"{runs} runs fused, with {fused} of the {total} norms and activations captured"
    return "\n".join([count, *notes, *(line for outcome in outcomes for line in outcome.lines)])


def _before_any_call(root: nn.Module) -> str:
    lines = ["0 runs fused so far: the first call captures the model. Its Sequentials show these:"]
    for path, module in root.named_modules(prefix="model"):
        for run in runs_in(module):
            lines.append("to be fused " + " + ".join(f"{path}.{name}" for name in run))
    return "\n".join(lines)


class Report:
    def __init__(self, root: nn.Module) -> None:
        self._root = weakref.ref(root)
        self._outcomes: dict[str, Outcome] = {}
        self._obstacles: dict[str, str] = {}
        vars(root)["fusion_report"] = _before_any_call(root)

    def captured(self, name: str, outcome: Outcome) -> None:
        self._outcomes[name] = outcome
        self._publish()

    def kept(self, name: str, reason: str) -> None:
        self._outcomes.pop(name, None)
        self._obstacles[name] = f"kept {name} in Python, with only its submodules fused: {reason}"
        self._publish()

    def _publish(self) -> None:
        if (root := self._root()) is not None:
            vars(root)["fusion_report"] = summary(self._outcomes.values(), self._obstacles.values())
