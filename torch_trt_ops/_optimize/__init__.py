"""`optimize`: hands PyTorch's captures of a model to the graph pass."""

from typing import overload

from torch import fx, nn
from torch.export import ExportedProgram

from .attaching import attach
from .copying import copy_model


@overload
def optimize[Model: nn.Module](model: Model) -> Model: ...
@overload
def optimize(model: ExportedProgram) -> fx.GraphModule: ...


def optimize(model: nn.Module | ExportedProgram) -> nn.Module:
    """Return a faster copy of `model` for inference, which behaves as `model` does.

    Each run of convolution, norm, residual and activation becomes one call, on the layers' own
    tensors. A module is captured when it is first called, and again when it changes. An exported
    program gives a module that `torch.jit.script` takes. The result's `fusion_report` says what
    was fused, what was not, and why.
    """
    if isinstance(model, ExportedProgram):
        from .exported import optimize_program

        return optimize_program(model)
    for name, module in model.named_modules():
        if module.training:
            raise ValueError(
                f"optimize: {name or 'the model'} is in training mode; expected a model for "
                "inference, so call model.eval() first"
            )
    result = copy_model(model)
    attach(result)
    return result
