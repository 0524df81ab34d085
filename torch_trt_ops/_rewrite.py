"""Opens optimised models that 0.1 saved. Their pickles name this module's former submodules.

Such a model holds all its original layers, beside a generated forward and folded copies of their
tensors. Without those two it is a plain model, to be optimised as any other.
"""

import sys
from functools import partial
from typing import Any

from torch import nn

from ._optimize.attaching import attach, drop_folded_tensors

sys.modules[f"{__name__}.rewritten"] = sys.modules[f"{__name__}.epilogue"] = sys.modules[__name__]

epilogue = None  # the generated forward called it


def _new_instance(base: type[nn.Module], *generated_forward: Any) -> nn.Module:
    module = object.__new__(base)
    vars(module)["__setstate__"] = partial(_restore, module)
    return module


def _restore(module: nn.Module, state: dict[str, Any]) -> None:
    del vars(module)["__setstate__"]
    drop_folded_tensors(module, state["_buffers"])
    module.__setstate__(state)
    attach(module)
