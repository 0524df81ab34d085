"""Which operators there are, and where arguments stand in fused_norm and fused_conv."""

from collections.abc import Sequence
from typing import Any

from ._loader import bindings

PUBLIC_OPERATORS = [name for name in vars(bindings) if not name.startswith("_")]

# Among the steps, which both end with.
NUM_GROUPS, RESIDUAL = 6, 10
# Before them, fused_conv has this many of a convolution's, and then channels_last.
CONVOLUTION_ARGUMENTS = 8


def with_default_format(args: Sequence[Any]) -> list[Any]:
    """The arguments of fused_conv, from those of fused_conv_into_ after `out`."""
    own, steps = args[:CONVOLUTION_ARGUMENTS], args[CONVOLUTION_ARGUMENTS:]
    return [*own, None, *steps] if steps else [*own]
